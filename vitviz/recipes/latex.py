"""The LaTeX snippet that goes with a figure."""

import re
import unicodedata

from vitviz.options import Page

SPELLED = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "×": r"$\times$",
    "÷": r"$\div$",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "’": "'",
} | {letter: f"\\{letter}" for letter in "&%$#_{}"}
# The accents that pdflatex sets with no package: grave to diaeresis, ring to caron, and cedilla.
ACCENTED = re.compile("[a-zA-Z][\u0300-\u0304\u0306-\u0308\u030a-\u030c]|[cCsS]\u0327|[ßøØæÆœŒłŁ°]")


def escaped(text: str) -> str:
    """Letters that pdflatex cannot set, such as Chinese, are written as their code points."""

    def spelled(letter: str) -> str:
        if letter.isspace():
            return " "
        known = " " <= letter <= "~" or (letter < "\u0180" and ACCENTED.fullmatch(unicodedata.normalize("NFD", letter)))
        return SPELLED.get(letter, letter if known else f"[U+{ord(letter):04X}]")

    return "".join(map(spelled, unicodedata.normalize("NFC", text)))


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
        rf"  \caption{{{escaped(caption)}}}",
        rf"  \label{{fig:{re.sub(r'[^A-Za-z0-9]+', '-', stem).strip('-') or 'attention'}}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
