"""An evaluation's summary in words, and as a booktabs table."""

import math
from functools import cached_property

import pandas as pd

from vitviz.analysis.score_tables import accuracy, score_summary
from vitviz.render.formulas import for_latex
from vitviz.render.panels import Naming
from vitviz.render.plot_words import in_a_list
from vitviz.render.sheets import counted
from vitviz.vocabulary import CENTRE, CHANCE, MAP_NAMES, SCORE_NAMES, Score


def method_name(method: str) -> str:
    """The user's own keep their names."""
    known = (MAP_NAMES | {CENTRE: "centred Gaussian", CHANCE: "chance"}).get(method)
    return known[0].upper() + known[1:] if known else method


def answer_words(label: str, prediction: str, *, is_right: bool) -> str:
    return label if is_right else " → ".join(filter(None, [label, prediction]))


class ScoreSummary:
    def __init__(self, table: pd.DataFrame, against: str | None = None) -> None:
        self.table, self.summary = table, score_summary(table, against=against)
        self.names: list[Score] = self.summary["score"].unique().tolist()
        self.models: list[str] = self.summary["model"].unique().tolist()
        self.methods: list[str] = self.summary["method"].unique().tolist()

    def against(self, name: Naming = str) -> str:
        against = self.summary["against"].iloc[0]
        if against in self.methods:
            return "the Gaussian" if against == CENTRE else MAP_NAMES.get(against, against)
        return name(against)

    def difference_words(self, name: Naming = str) -> str:
        return f"the differences from {self.against(name)}, paired image by image"

    @cached_property
    def _accuracy(self) -> dict[str, tuple[int, int]]:
        return accuracy(self.table)

    def _model_words(self, model: str, name: Naming) -> str:
        right, known = self._accuracy.get(model, (0, 0))
        return f"{name(model)} ({right:,} of {known:,} answers right)" if known else name(model)

    def caption(self, name: Naming = str) -> str:
        least, most = self.summary["images"].agg(["min", "max"])
        images = counted(most, "image") if least == most else f"{least:,} to {most:,} images"
        every = self.table["image"].nunique()
        left_out = f" of {every:,}; the others lack a usable mask or map" if least < every else ""
        models = in_a_list([self._model_words(model, name) for model in self.models])
        return f"Scores of the maps of {models}; higher is better. Means and 95% intervals over {images}{left_out}."

    def booktabs(self, name: Naming = str) -> str:
        """Each model's best mean is bold, even a baseline's. It is too wide for one column of two, so it is starred."""
        headings = ["Method", *(SCORE_NAMES[score] for score in self.names)]
        caption = f"{self.caption(name)} The lower part has {self.difference_words(name)}."
        lines = [_row([for_latex(heading) for heading in headings])]
        for column, margin in (("value", "margin"), ("difference", "difference_margin")):
            for model, rows in self.summary.dropna(subset=column).groupby("model", sort=False):
                parts = [name(model)] if len(self.models) > 1 else []
                parts += [f"minus {self.against(name)}"] if column == "difference" else []
                lines.append(r"\midrule")
                if parts:
                    lines.append(
                        _row([rf"\multicolumn{{{len(headings)}}}{{l}}{{\emph{{{for_latex(', '.join(parts))}}}}}"])
                    )
                lines += self._rows(rows, column, margin)
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}.",
                r"\begin{table*}[t]",
                r"  \centering\small\setlength{\tabcolsep}{4pt}",
                rf"  \caption{{{for_latex(caption)}}}",
                rf"  \begin{{tabular}}{{l{'r' * len(self.names)}}}",
                *(f"    {line}" for line in (r"\toprule", *lines, r"\bottomrule")),
                r"  \end{tabular}",
                "\\end{table*}\n",
            ]
        )

    def _rows(self, rows: pd.DataFrame, column: str, margin: str) -> list[str]:
        best, lines = rows.groupby("score")[column].max(), []
        for method, own in rows.groupby("method", sort=False):
            cells = dict.fromkeys(self.names, "--")
            for score, value, half in own[["score", column, margin]].itertuples(index=False):
                number = f"{value:.2f}" if column == "value" else f"{value:+.2f}"
                number = rf"\mathbf{{{number}}}" if column == "value" and value == best[score] else number
                cells[score] = f"${number}$" if math.isnan(half) else rf"${number} \pm {half:.2f}$"
            lines.append(_row([f"{{{for_latex(method_name(method))}}}", *cells.values()]))
        return lines


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
