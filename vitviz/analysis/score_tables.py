"""The table of an evaluation, with a row for each model, picture and method: its summary, and its cases."""

from collections.abc import Collection
from enum import StrEnum
from typing import Literal

import numpy as np
import pandas as pd

from vitviz.analysis.columns import check_table
from vitviz.analysis.summary import mean_with_interval
from vitviz.errors import VitvizError, listed
from vitviz.vocabulary import CENTRE, CHANCE, SCORE_NAMES, Score

KEYS = ["model", "image", "method"]
VERDICTS = (
    "right answer, wrong place",
    "wrong answer, wrong place",
    "wrong place",
    "wrong answer, right place",
    "wrong answer",
    "right answer, right place",
    "right place",
    "right answer",
    "",
)
"""In the order in which they deserve a look."""


class Problem(StrEnum):
    """Why a row has no scores against a mask."""

    NONE = ""
    MISSING = "no mask"
    UNREADABLE = "mask is unreadable"
    OTHER_SHAPE = "mask has another shape"
    EMPTY = "mask is empty"
    NO_SUCH_CLASS = "label is no class of the masks"
    OUTSIDE = "mask is outside the crop"
    TOO_SMALL = "mask is smaller than a pixel of the input"
    EVERYTHING = "mask covers the whole input"
    NO_MAP = "no saved map"
    MAY_BE_TURNED = "picture has an EXIF turn that its mask may lack; save both upright"
    GREYS = "mask has white among other greys; choose its objects"


def scores_in(table: pd.DataFrame) -> list[Score]:
    """Those that were measured."""
    check_table(table, KEYS, "vitviz.evaluate")
    if table.duplicated(KEYS).any():
        raise VitvizError("The table has one model, picture and method twice; give each its own name.")
    present = [score for score in SCORE_NAMES if score in table and table[score].notna().any()]
    if text := [score for score in present if table[score].dtype.kind not in "iuf"]:
        raise VitvizError(f"The column {text[0]!r} has text in it; leave only numbers and blanks.")
    return present


def score_summary(table: pd.DataFrame, *, against: str | None = None) -> pd.DataFrame:
    """model, method, score, value, margin, images, against, difference, difference_margin.

    A margin is half of Student's 95% interval. A difference is paired, picture by picture, from the method `against`
    of the same model, by default the centred Gaussian; or from the same method of the model `against`. Each score is
    averaged over the pictures that have it for every model and method.
    """
    if not (scores := scores_in(table)):
        raise VitvizError("This table has no scores; evaluate with masks, or with deletion.")
    against = against or CENTRE
    _check_among(against, [*table["method"].unique(), *table["model"].unique()], "method or model")
    level, partner = ("method", "model") if (table["method"] == against).any() else ("model", "method")
    order = pd.MultiIndex.from_frame(table[["model", "method"]].drop_duplicates())
    parts = []
    for score in scores:
        rows = table.loc[table[score].notna(), [*KEYS, score]]
        counts = rows.groupby("image")["method"].transform("size")
        rows = rows[counts == len(rows[["model", "method"]].drop_duplicates())]
        theirs = rows[rows[level] == against].drop(columns=level).rename(columns={score: "theirs"})
        rows = rows.merge(theirs, "left", [partner, "image"])
        rows["difference"] = (rows[score] - rows["theirs"]).where(rows[level] != against)
        own, paired = (mean_with_interval(rows.groupby(["model", "method"])[name]) for name in (score, "difference"))
        own = own.rename(columns={"count": "images"}).reindex(order.intersection(own.index, sort=False))
        parts.append(
            own.assign(score=score, against=against, difference=paired["value"], difference_margin=paired["margin"])
        )
    summary = pd.concat(parts).reset_index()
    if summary.empty:
        raise VitvizError("No picture has a score for every model and method; select the rows of some that agree.")
    return summary[
        ["model", "method", "score", "value", "margin", "images", "against", "difference", "difference_margin"]
    ]


def accuracy(table: pd.DataFrame) -> dict[str, tuple[int, int]]:
    """For each model, its right answers, and the pictures whose label is one of its classes."""
    if "correct" not in table:
        return {}
    known = table.dropna(subset="correct").drop_duplicates(["model", "image"]).groupby("model", sort=False)
    return {str(model): (int(rows["correct"].sum()), len(rows)) for model, rows in known}


def problems(table: pd.DataFrame) -> dict[str, list[str]]:
    """The pictures that lack some score, by the cause."""
    rows = table[table["problem"] != ""].drop_duplicates(["problem", "image"])
    return {str(problem): own["image"].tolist() for problem, own in rows.groupby("problem", sort=False)}


def cases(
    table: pd.DataFrame,
    *,
    model: str | None = None,
    method: str | None = None,
    label: str | None = None,
    answer: Literal["right", "wrong"] | None = None,
    by: Score | Literal["probability"] | None = None,
    highest_first: bool = False,
) -> pd.DataFrame:
    """The rows of one model and method, by default the first, in the order in which to look at them.

    The new column `verdict` has "wrong place" where the map's peak is off the mask. Right answers from the wrong place
    come first, and within each verdict the lowest scores. `by` sorts on one column alone.
    """
    scores = scores_in(table)
    check_table(table, ("label", "correct", "pointing"), "vitviz.evaluate")
    rows = table
    for column, wanted in (("model", model), ("method", method)):
        names = [name for name in rows[column].unique() if column == "model" or name not in (CENTRE, CHANCE)]
        _check_among(chosen := wanted or next(iter(names), CENTRE), rows[column].unique(), column)
        rows = rows[rows[column] == chosen]
    if label is not None:
        _check_among(str(label), table["label"].unique(), "label")
        rows = rows[rows["label"] == str(label)]
    right = rows["correct"].map({True: "right answer", False: "wrong answer"}).fillna("")
    place = np.select([rows["pointing"] < 0.5, rows["pointing"] >= 0.5], ["wrong place", "right place"], "")
    rows = rows.assign(verdict=[", ".join(filter(None, pair)) for pair in zip(right, place, strict=True)])
    if answer is not None:
        _check_among(answer, ["right", "wrong"], "answer")
        rows = rows[right == f"{answer} answer"]
    if by is not None:
        _check_among(by, [*scores, "probability"], "score")
        return rows.sort_values(by, ascending=not highest_first, kind="stable", ignore_index=True)
    rows = rows.sort_values(scores[:1], kind="stable")
    rows = rows.iloc[np.argsort([VERDICTS.index(verdict) for verdict in rows["verdict"]], kind="stable")]
    return (rows[::-1] if highest_first else rows).reset_index(drop=True)


def _check_among(name: str, names: Collection[str], what: str) -> None:
    if name not in names:
        raise VitvizError(f"The table has no {what} {name!r}; choose {listed(list(map(repr, names)))}.")
