"""The LaTeX snippet that goes with a figure."""

import re

from vitviz.options import Page
from vitviz.render.formulas import for_latex


def snippet(file_name: str, caption: str, page: Page) -> str:
    environment = "figure*" if page.inches > 6.5 else "figure"
    stem, _, suffix = file_name.rpartition(".")
    path = re.sub(r"[{}\\\n^]", "_", file_name)
    include = r"\includesvg" if suffix == "svg" else r"\includegraphics"
    lines = [
        rf"\begin{{{environment}}}[t]",
        r"  \centering",
        *(rf"  \catcode`\{letter}=12" for letter in "#%" if letter in path),
        rf"  {include}[width={page.inches:.6g}in]{{{path}}}",
        rf"  \caption{{{for_latex(caption)}}}",
        rf"  \label{{fig:{re.sub(r'[^A-Za-z0-9]+', '-', stem).strip('-') or 'attention'}}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
