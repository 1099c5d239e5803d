"""See what a Vision Transformer attends to. Each name is imported when first used, so this costs nothing."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "VitvizError": "errors",
    "AmbiguousError": "errors",
    "load": "models.loading",
    "rollout": "analysis.rollout",
    "head_stats": "analysis.head_stats",
    "position_similarity": "analysis.embeddings",
    "embedding_filters": "analysis.embeddings",
    "read_table": "analysis.tables",
    "survey": "experiments.survey",
    "explain": "experiments.explain",
    "faithfulness": "experiments.deletion",
    "head_effects": "experiments.head_effects",
    "walk_through": "experiments.walkthrough",
    "view": "viewer.standalone",
    "redo": "recipes.redo",
}
__all__ = [*_HOMES, "figures"]


def __getattr__(name: str) -> Any:
    if name == "figures":
        return import_module("vitviz.figures")
    if name not in _HOMES:
        raise AttributeError(f"module 'vitviz' has no attribute {name!r}")
    return getattr(import_module(f"vitviz.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
