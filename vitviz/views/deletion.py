"""How fast the prediction falls as each method's top patches are deleted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack, overload

from vitviz.options import Page, PageKeywords
from vitviz.views.plot import FROM_A_TABLE, OwnAxes, plotted
from vitviz.views.view import Origin, View
from vitviz.vocabulary import COMPARED, Ranking

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


class Deletion(View):
    kind: Literal["deletion"] = "deletion"
    numbers_suffix: ClassVar[str] = ".csv"
    target: int | str | None = None
    """None is the predicted class."""
    methods: tuple[Ranking, ...] = COMPARED

    def curves(self, sources: Sources) -> pd.DataFrame:
        from vitviz.experiments.deletion import faithfulness

        options = {"target": self.target, "methods": self.methods, "size": sources.settings.size}
        return sources.run(faithfulness, sources.model, sources.picture, **options)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.class_plots import Curves
        from vitviz.render.print_class_plots import DeletionPlot

        return DeletionPlot(Curves(self.curves(sources))).figure(page)


@overload
def deletion_curves(
    curves: pd.DataFrame, *, model: str = "", target: str = "", ax: None = None, **options: Unpack[PageKeywords]
) -> PrintFigure: ...
@overload
def deletion_curves(
    curves: pd.DataFrame, *, model: str = "", target: str = "", ax: OwnAxes, **options: Unpack[PageKeywords]
) -> OwnAxes: ...
def deletion_curves(
    curves: pd.DataFrame, *, model: str = "", target: str = "", ax: Any = None, **options: Unpack[PageKeywords]
) -> Any:
    """The table of `vitviz.faithfulness`, or the mean of several that are joined. `ax` is a pair of axes."""
    from vitviz.render.class_plots import Curves
    from vitviz.render.print_class_plots import DeletionPlot

    origin = Origin(Deletion(), no_recipe=FROM_A_TABLE.format("faithfulness"))
    return plotted(DeletionPlot(Curves(curves, model, target)), Page.from_keywords(options), ax, options, origin)
