"""Each patch's class, as the model's own head reads it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.options import Display
from vitviz.views.of_features import BY_DEPTH
from vitviz.views.sheet import SheetKeywords, SheetView, drawn
from vitviz.views.view import Origin, with_page, with_reading

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vitviz.experiments.readings import ReadPatches
    from vitviz.images import PictureSource, ReadingKeywords
    from vitviz.models.model import Model
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources
    from vitviz.vocabulary import Size

MOST_CLASSES = 7
WORDS = (
    "The class that the model's own head reads from each patch alone; these are readings, not the model's "
    "predictions. Opacity follows the probability, and only the leading classes have a colour."
)


class PatchClasses(SheetView):
    """Each patch's class, as the model's own head reads it: a reading, not the model's prediction."""

    kind: Literal["patch_classes"] = "patch_classes"
    display: Display = Display(smooth=False, scale="shared")
    layer: int = Field(-1, title="Layer", description="Whose output the head reads.")
    by_depth: bool = BY_DEPTH

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        from vitviz.experiments.readings import likeliest_classes

        options = {"layer": None if self.by_depth else self.layer, **sources.settings.of_a_pass()}
        pictures = sources.progress(sources.pictures_of_a_sheet())
        return self.sheet_from(
            [sources.run(likeliest_classes, sources.model, one, **options) for one in pictures], bare
        )

    def sheet_from(self, pictures: Sequence[ReadPatches], bare: bool) -> Sheet:
        from vitviz.models.labels import short_label
        from vitviz.render.feature_maps import classes_panel
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        totals, labels = Counter[int](), pictures[0].trace.labels or ()
        for best, scores in (layer for picture in pictures for layer in picture.layers.values()):
            totals.update({int(index): scores[best == index].sum() for index in set(best.flat)})
        names = {index: short_label(labels[index]) for index, _ in totals.most_common(MOST_CLASSES)}
        repeats = Counter(names.values())
        names = {index: f"{name} ({index})" if repeats[name] > 1 else name for index, name in names.items()}
        rows = [
            ([] if bare else [Panel(own.trace, "Input")])
            + [classes_panel(own.trace, layer, *read, names) for layer, read in own.layers.items()]
            for own in pictures
        ]
        return Sheet(rows, WORDS, self.display)


if TYPE_CHECKING:

    class PatchClassesKeywords(SheetKeywords, ReadingKeywords, total=False):
        layer: int
        by_depth: bool


@overload
def patch_classes(
    model: Model, images: PictureSource, *, size: Size = None, ax: Axes, **options: Unpack[PatchClassesKeywords]
) -> Axes: ...
@overload
def patch_classes(
    model: Model,
    images: PictureSource | Iterable[PictureSource],
    *,
    size: Size = None,
    **options: Unpack[PatchClassesKeywords],
) -> PrintFigure: ...
def patch_classes(model: Model, images: Any, *, size: Size = None, ax: Axes | None = None, **options: Any) -> Any:
    """Each picture beside the class that the model's head reads from each of its patches."""
    from vitviz.errors import VitvizError
    from vitviz.experiments.readings import likeliest_classes
    from vitviz.folders import each_picture

    own, reading = with_reading(options)
    view, page = with_page(PatchClasses, own)
    listed = [images] if model.slices and hasattr(images, "ndim") else each_picture(images)
    layer = None if view.by_depth else view.layer
    if not (pictures := [likeliest_classes(model, image, layer, size=size, **reading) for image in listed]):
        raise VitvizError("There are no pictures to read; give at least one.")
    origin = Origin(view, [[picture.trace] for picture in pictures])
    return drawn(view.sheet_from(pictures, page.bare), page, options, ax, origin)
