"""Math in what the author typed. All other text, such as a file's name, stays text wherever it goes.

`typed` puts each formula between two marks that are no letters. Such a string can be joined with any other, and is
turned into Matplotlib's or LaTeX's markup only at the end.
"""

import re
import unicodedata
from collections.abc import Callable

OPENS, CLOSES = "\ufdd0", "\ufdd1"  # Unicode keeps these for a program's own use
FORMULA = f"{OPENS}[^{OPENS}{CLOSES}]*{CLOSES}"
DOLLAR = re.compile(r"(?<!\\)\$")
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
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "…": r"\ldots{}",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
} | {letter: f"\\{letter}" for letter in "&%$#_{}"}
# The accents that pdflatex sets with no package: grave to diaeresis, ring to caron, and cedilla.
ACCENTED = re.compile("[a-zA-Z][\u0300-\u0304\u0306-\u0308\u030a-\u030c]|[cCsS]\u0327|[ßøØæÆœŒłŁ°]")


def typed(text: str) -> str:
    r"""As in Matplotlib, dollars that pair up hold math, and \$ is a dollar."""
    parts = DOLLAR.split(text)
    if len(parts) % 2 == 0:
        parts = [text]
    return "".join(
        f"{OPENS}{part}{CLOSES}" if number % 2 else part.replace(r"\$", "$")
        for number, part in enumerate(parts)
        if part
    )


def formulas_in(text: str) -> list[str]:
    return [as_read(formula) for formula in re.findall(FORMULA, text)]


def as_read(text: str) -> str:
    """For a person, or a page."""
    return _around_formulas(text, str)


def for_matplotlib(text: str) -> str:
    return _around_formulas(text, lambda words: words.replace("$", r"\$"))


def for_latex(text: str) -> str:
    """Letters that pdflatex cannot set, such as Chinese, are written as their code points."""
    return _around_formulas(text, lambda words: "".join(map(_spelled, unicodedata.normalize("NFC", words))))


def _around_formulas(text: str, escape: Callable[[str], str]) -> str:
    parts = re.split(f"({FORMULA})", text)
    return "".join(f"${part[1:-1]}$" if number % 2 else escape(part) for number, part in enumerate(parts))


def _spelled(letter: str) -> str:
    if letter.isspace():
        return " "
    known = " " <= letter <= "~" or (letter < "\u0180" and ACCENTED.fullmatch(unicodedata.normalize("NFD", letter)))
    return SPELLED.get(letter, letter if known else f"[U+{ord(letter):04X}]")
