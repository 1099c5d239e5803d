"""How an evaluation is run, for the views that show one. The command offers this, and the recipe stores it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from vitviz.declaration import Options, Spelled
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.vocabulary import On, Ranking

if TYPE_CHECKING:
    from vitviz.datasets import Example
    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.views.sources import Sources

MASKS, MAPS = "masks", "maps"
RULES = ("order", "numbers", "groups")


def _read_classes(texts: list[str]) -> Any:
    if len(texts) == 1 and texts[0] in RULES:
        return texts[0]
    if not all("=" in text for text in texts):
        raise VitvizError("--classes is order, numbers or groups, or else LABEL=CLASS for each label that needs it.")
    return {label: own or None for label, _, own in (text.partition("=") for text in texts)}


def companion_files(masks: Iterable[InputFile], saved: Mapping[str, Iterable[InputFile]]) -> list[InputFile]:
    """For `Sources.map_files`: masks and each method's saved maps, told apart by how their names start."""
    from vitviz.images.companions import masks_among

    masks = masks_among(given := list(masks)) or given
    if odd := [name for name in saved if "/" in name]:
        raise VitvizError(f"A method's name has no slash in it; got {odd[0]!r}.")
    groups = {MASKS: masks} | {f"{MAPS}/{name}": files for name, files in saved.items()}
    return [replace(file, name=f"{group}/{file.name}") for group, files in groups.items() for file in files]


class Protocol(Options):
    methods: Annotated[tuple[Ranking, ...], Spelled("--method", list, repeated=True)] = Field(
        (),
        title="Methods",
        description="By default combined, gradcam and rollout; for a backbone, attention and rollout.",
    )
    target: Literal["prediction", "label"] | None = Field(
        None, title="Explain", description="By default the prediction, or the label where that chooses the mask."
    )
    deletion: bool = Field(False, title="Deletion gap", description="It needs no masks, and ten passes for each map.")
    objects: Annotated[tuple[int | str, ...], Spelled("--object", list, repeated=True)] = Field(
        (),
        title="Objects",
        description="A class of the masks that counts, or all. By default the label's, where they have names.",
    )
    classes: Annotated[
        Literal["order", "numbers", "groups"] | dict[str, int | str | None] | None,
        Spelled("--classes", _read_classes, repeated=True),
    ] = Field(
        None,
        description="Where labels are not the names of the model's classes: order (alphabetical), numbers, "
        "groups (no classes), or LABEL=CLASS.",
    )
    on: On | None = Field(None, description="What a saved map covers, if its shape does not tell.")
    labels: dict[str, int | float | str] = Field({})
    """By the pictures' names, for the recipe."""
    mask_classes: dict[int, str] = Field({})

    def evaluation(
        self, sources: Sources, labels: Any = None, limit: int | None = None, seed: int = 0
    ) -> tuple[Evaluation, list[Example]]:
        """Not yet begun, with what `advance` takes. `labels` is a CSV file or a mapping; by default class folders.

        Where the labels are not the model's classes, an `AmbiguousError` gives the choices for `classes`.
        """
        from vitviz.experiments.evaluation.methods import usual_methods
        from vitviz.experiments.evaluation.run import Evaluation

        models, saved = [model for _, model in sources.models], dict[str, list[InputFile]]()
        for file in sources.map_files:
            if file.name.startswith(f"{MAPS}/"):
                _, method, name = file.name.split("/", 2)
                saved.setdefault(method, []).append(replace(file, name=name))
        run = Evaluation(
            models,
            masks=[file for file in sources.map_files if file.name.startswith(f"{MASKS}/")] or None,
            mask_classes=self.mask_classes or None,
            objects=self.objects or None,
            methods=[saved, *(self.methods or usual_methods(models))],
            on=self.on,
            classes=self.classes,
            target=self.target,
            deletion=self.deletion,
            size=sources.settings.size,
            same_part=sources.settings.same_part,
            **sources.settings.reading.keywords(),
        )
        run.feeder.ranges = sources.settings.ranges
        files = [one.file for one in sources.pictures]
        return run, list(run.examples(files, labels=labels or self.labels or None, limit=limit, seed=seed))
