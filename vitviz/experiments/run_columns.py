"""The columns with which a table of one picture says what it is of, so that its plot can too."""

from typing import Any

from vitviz.images import Picture
from vitviz.models.labels import short_label
from vitviz.models.model import Model


def run_columns(model: Model, picture: Picture, target: int, size: tuple[int, ...]) -> dict[str, Any]:
    return {
        "model": model.name,
        "task": model.task,
        "image": picture.name,
        "target": short_label(model.require_labels()[target]),
        "input_height": size[-2],
        "input_width": size[-1],
    }
