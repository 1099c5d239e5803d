"""From a recipe of format 1 to one of format 2 that has the same numbers and meaning, in the present look."""

import re
from typing import Any

DISPLAY = {"opacity": 0.6, "cmap": "inferno", "clip": False}
DEPTH = {"layout": "shared", "relative_distance": False}
DELETION = {"methods": ["libra", "gradient_rollout", "rollout", "attention", "random"]}
"""The defaults that format 2 changed."""
PEAK_OPACITY = 1.5  # a map had one opacity all over, and 0.6 of it stands for 0.9 at the peak
SHEETS = ("heads", "chosen_heads", "layer_means", "rollout", "evidence", "cross")
REWORDED = {
    r"Rollout": "Attention",
    r"Rollout weight.*": "Attention rollout",
    r"Attention (from|to|of) .*": "Attention",
    r"Evidence against \(blue\).*": "Evidence against and for",
    r"Evidence for the class.*": "Evidence",
    r"Mean distance \(÷ input side\)": "Mean distance / image side",
    r"Libra FullGrad\+(, gap .*)": r"Libra Input×Gradient\1",
    r"Deleted \(%\)": "Patches deleted (%)",
    r"(.*\d) picture(s?)": r"\1 image\2",
}
"""The figure's own words, which the author may have replaced."""


def migrated(recipe: dict[str, Any]) -> dict[str, Any]:
    """`recipe` has been checked to have a recipe's shape."""
    names = [model["name"] for model in recipe.get("models", [])]
    return recipe | {"figure": _figure(recipe["figure"], names), "page": _page(recipe["page"], names)}


def _figure(figure: dict[str, Any], models: list[str]) -> dict[str, Any]:
    kind, given = figure["kind"], figure.get("display")
    if kind == "depth":
        return DEPTH | figure
    if kind == "deletion":
        return DELETION | figure
    if kind == "evidence":
        figure = {"method": "libra", "signed": figure.get("method", "libra") == "libra"} | figure
    if kind == "embeddings" and isinstance(figure.get("depth"), dict):
        return figure | {"depth": DEPTH | figure["depth"]}
    if kind not in SHEETS or not isinstance(given, dict | None):
        return figure
    display = DISPLAY | {"clip": kind == "evidence" and given is None} | (given or {})
    if isinstance(display["opacity"], int | float):
        display["opacity"] = round(min(1, PEAK_OPACITY * display["opacity"]), 4)
    if kind == "evidence" and figure["signed"]:  # a signed map ignored these
        display |= {"cmap": None, "log": False}
    if kind == "layer_means":
        layer = figure.get("layer", -1)
        columns = [{"model": place, "layer": layer, "name": _as_text(name)} for place, name in enumerate(models)]
        return {"kind": "grid", "columns": columns, "display": display}
    return figure | {"display": display}


def _page(page: dict[str, Any], models: list[str]) -> dict[str, Any]:
    text = {old if old in models else _reworded(old): _as_text(new) for old, new in page.get("text", {}).items()}
    return page | {"title": _as_text(page.get("title", "")), "text": text}


def _reworded(words: str) -> str:
    matches = ((re.fullmatch(old, words), new) for old, new in REWORDED.items())
    return next((found.expand(new) for found, new in matches if found), words)


def _as_text(words: str) -> str:
    """Format 1 had no math."""
    return words.replace("$", r"\$")
