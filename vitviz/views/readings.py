"""What the model's own head would answer after each layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack, overload

from vitviz.options import Page, PageKeywords
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.view import Origin, View, with_reading

if TYPE_CHECKING:
    from vitviz.images import PictureSource, ReadingKeywords
    from vitviz.models.model import Model
    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources
    from vitviz.vocabulary import Size

    class ReadingsKeywords(PageKeywords, ReadingKeywords):
        pass


class Readings(View):
    """The model's own head, read after each layer: a reading, not the model's prediction."""

    kind: Literal["readings"] = "readings"
    numbers_suffix: ClassVar[str] = ".csv"

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.experiments.readings import layer_readings
        from vitviz.render.feature_plots import ReadingsPlot

        table = sources.run(layer_readings, sources.model, sources.picture, **sources.settings.of_a_pass())
        return ReadingsPlot(table, sources.traces[0][0].scene).figure(page)


@overload
def readings(
    model: Model, image: PictureSource, *, size: Size = None, ax: None = None, **options: Unpack[ReadingsKeywords]
) -> PrintFigure: ...
@overload
def readings(
    model: Model, image: PictureSource, *, size: Size = None, ax: OwnAxes, **options: Unpack[ReadingsKeywords]
) -> OwnAxes: ...
def readings(
    model: Model, image: PictureSource, *, size: Size = None, ax: Any = None, **options: Unpack[ReadingsKeywords]
) -> Any:
    """The leading classes' probabilities by layer, as the model's own head reads them."""
    from vitviz.experiments.readings import readings_table
    from vitviz.render.feature_plots import ReadingsPlot

    own, reading = with_reading(options)
    page, trace = Page.from_keywords(own), model.trace(image, size=size, **reading)
    plot = ReadingsPlot(readings_table(model, trace), trace.scene)
    return plotted(plot, page, ax, options, Origin(Readings(), [[trace]]))
