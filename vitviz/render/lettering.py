"""A figure's words: in the author's font, replaced as the author asks, and wrapped to their room."""

import re
from bisect import bisect
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any, Self

import matplotlib
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.textpath import text_to_path

from vitviz.errors import VitvizError, did_you_mean
from vitviz.options import Page
from vitviz.render.formulas import FORMULA, as_read, for_latex, for_matplotlib, formulas_in, typed

CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")
OWN_FONTS = {"sans": ("DejaVu Sans", "dejavusans"), "serif": ("STIXGeneral", "stix")}
"""Matplotlib ships these, each with math to match."""
LINE = 1.25  # ems
LONGEST = 500
CUT = "…"


@cache
def font_settings(font: str) -> dict[str, Any]:
    installed = {name.casefold(): name for name in get_font_names()}
    family, math = OWN_FONTS.get(font.casefold()) or (installed.get(font.casefold(), ""), "custom")
    if not family:
        raise VitvizError(
            f"Matplotlib knows no font {font!r} on this machine; choose serif, sans or an installed family."
            f"{did_you_mean(font, installed.values())}"
        )
    others = [name for name in CJK_FONTS if name.casefold() in installed][:1]
    styles: dict[str, Any] = {"rm": {}, "sf": {}, "cal": {}, "it": {"style": "italic"}, "bf": {"weight": "bold"}}
    return {
        "font.family": list(dict.fromkeys([family, "DejaVu Sans", *others, "sans-serif"])),
        "mathtext.fontset": math,
        "mathtext.fallback": "stix",
    } | {
        f"mathtext.{name}": FontProperties(family=[family], **style).get_fontconfig_pattern()
        for name, style in styles.items()
        if math == "custom"
    }


class Lettering:
    """Every text of a figure comes from `say` or `wrapped`, which give Matplotlib's markup. Lengths are in inches."""

    def __init__(self, page: Page) -> None:
        """Takes the font that is in force."""
        self.page = page
        self.words: dict[str, None] = {}
        """The figure's own words, each of which `page.text` may replace."""
        self._font = FontProperties(size=page.font_size)

    @classmethod
    def of_axes(cls, axes: Axes, page: Page) -> Self:
        """For the user's own axes, in their style. Its page is as wide as those axes."""
        width = axes.bbox.width / axes.figure.dpi
        sizes = {"width": min(max(width, 1), 30), "font_size": matplotlib.rcParams["font.size"]}
        return cls(page.model_copy(update=sizes))

    def name(self, words: str) -> str:
        """A model's name, or any other words, as the author wants them: a part for a longer label or a caption."""
        if words:
            self.words[as_read(words)] = None
        return typed(replaced) if (replaced := self.page.text.get(as_read(words))) else words

    def say(self, words: str, width: float, most_lines: int = 3) -> str:
        """A whole label. The author may replace it, or hide it."""
        return self.wrapped(self._shown(words), width, most_lines)

    def say_apart(
        self, names: Sequence[str], width: float, most_lines: int = 3, endings: Sequence[str] = ()
    ) -> list[str]:
        """`say` for each. Where one would be cut, its ending, which follows a comma, gets lines of its own."""
        starts, kept = [self._shown(name) for name in names], [""] * len(names)
        for number, ending in enumerate(endings):
            text = starts[number]
            is_cut = self.wrapped(text, width, most_lines) != self.wrapped(text, width, most_lines + 1)
            if is_cut and text.endswith(f", {ending}"):
                starts[number], kept[number] = text.removesuffix(f", {ending}"), self.wrapped(ending, width, most_lines)
        said = self._told_apart(starts, width, most_lines)
        return ["\n".join(filter(None, parts)) for parts in zip(said, kept, strict=True)]

    def _told_apart(self, whole: list[str], width: float, most_lines: int) -> list[str]:
        """Names that would be cut to the same words lose their common start instead."""
        said = [self.wrapped(text, width, most_lines) for text in whole]
        for cut in dict.fromkeys(said):
            alike = [number for number, own in enumerate(said) if own == cut]
            if len(texts := {whole[number] for number in alike}) > 1:
                columns = zip(*map(_atoms, texts), strict=False)
                start = len(list(takewhile(lambda atoms: len(set(atoms)) == 1, columns)))
                for number in alike:
                    said[number] = self._from(_atoms(whole[number]), start, width, most_lines)
        return said

    def _from(self, atoms: list[str], differs_at: int, width: float, most_lines: int) -> str:
        """The end of a name, from the start of the word in which it differs if there is room for that."""
        word = max((at + 1 for at in range(differs_at) if not atoms[at].isalnum()), default=0)
        longer, shorter = (self.wrapped(CUT + "".join(atoms[at:]), width, most_lines) for at in (word, differs_at))
        return shorter if longer.endswith(CUT) else longer

    def _shown(self, words: str) -> str:
        named = self.name(words)
        return "" if self.page.bare or self.page.text.get(as_read(words)) == "" else named

    def title(self, width: float) -> str:
        return self.wrapped(typed(self.page.title), width, 3)

    def width_of(self, markup: str) -> float:
        return max(_points_wide(line, self._font) for line in markup.split("\n")) / 72

    def height_of(self, markup: str) -> float:
        return LINE * self.page.em * len(markup.splitlines())

    def wrapped(self, text: str, width: float, most_lines: int) -> str:
        for formula in formulas_in(text):
            _check_math(formula, self._font)
        rest, lines = _atoms(text), list[str]()
        while rest and len(lines) < most_lines:
            ending = CUT if len(lines) == most_lines - 1 else ""
            fits = len(rest) if self._wide(rest) <= width else self._line_length(rest, ending, width)
            lines.append("".join(rest[:fits]) + (ending if fits < len(rest) else ""))
            rest = _atoms("".join(rest[fits:]))
        return "\n".join(map(for_latex if matplotlib.rcParams["text.usetex"] else for_matplotlib, lines))

    def _wide(self, atoms: list[str]) -> float:
        return self.width_of(for_matplotlib("".join(atoms)))

    def _line_length(self, atoms: list[str], ending: str, width: float) -> int:
        fits = max(1, bisect(range(1, len(atoms)), width, key=lambda count: self._wide([*atoms[:count], ending])))
        letters = "".join(atom[0] for atom in atoms)
        breaks = [found.end() for found in re.finditer(r"[_@/-]|.(?= )", letters) if found.end() <= fits]
        # A count stays with its noun where it can.
        breaks = [at for at in breaks if not re.match(r"\d images?\b|[dry] \d", letters[at - 1 :])] or breaks
        return breaks[-1] if breaks and not ending else fits


def check_replacements(page: Page, words: Sequence[str]) -> None:
    for key in page.text:
        if key not in words:
            known = did_you_mean(key, words) or f" It has {', '.join(map(repr, dict.fromkeys(words))) or 'none'}."
            raise VitvizError(f"The figure has no label {key!r} to replace.{known}")


def _atoms(text: str) -> list[str]:
    """Its letters and its whole formulas, on one line."""
    atoms = re.findall(f"{FORMULA}|.", " ".join(text.split()))[:LONGEST]
    return [atom if len(atom) > 1 or atom.isprintable() else " " for atom in atoms]


@lru_cache(4096)
def _points_wide(line: str, font: FontProperties) -> float:
    is_math = matplotlib.cbook.is_math_text(line)
    text = line if is_math else line.replace(r"\$", "$")
    try:
        return text_to_path.get_text_width_height_descent(text, font, is_math)[0]
    except ValueError:  # LaTeX's own, which only LaTeX can measure
        return len(line) * font.get_size_in_points() / 2


def _check_math(formula: str, font: FontProperties) -> None:
    try:
        if not matplotlib.rcParams["text.usetex"]:
            text_to_path.get_text_width_height_descent(formula, font, True)
    except (ValueError, RecursionError) as error:
        raise VitvizError(rf"Matplotlib cannot set {formula} as math; correct it, or write a dollar as \$.") from error
