"""Each head's effect on a class."""

from __future__ import annotations

from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack, overload

from vitviz.options import Page, PageKeywords
from vitviz.views.plot import FROM_A_TABLE, OwnAxes, plotted
from vitviz.views.view import Origin, View

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


class Effects(View):
    kind: Literal["effects"] = "effects"
    numbers_suffix: ClassVar[str] = ".csv"
    counted: ClassVar[str] = "heads"
    target: int | str | None = None
    """None is the predicted class."""
    exact: bool = False
    """From a pass without each head, in place of an estimate."""

    def table(self, sources: Sources) -> pd.DataFrame:
        from vitviz.experiments.head_effects import head_effects

        # A run is remembered by its function's name and its options, and the progress bar is neither.
        with_progress = update_wrapper(partial(head_effects, progress=sources.progress), head_effects)
        options = {"target": self.target, "exact": self.exact, "size": sources.settings.size}
        return sources.run(with_progress, sources.model, sources.picture, **options)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.class_plots import HeadEffects
        from vitviz.render.print_class_plots import EffectsPlot

        return EffectsPlot(HeadEffects(self.table(sources))).figure(page)


@overload
def head_effects(
    effects: pd.DataFrame, *, model: str = "", target: str = "", ax: None = None, **options: Unpack[PageKeywords]
) -> PrintFigure: ...
@overload
def head_effects(
    effects: pd.DataFrame, *, model: str = "", target: str = "", ax: OwnAxes, **options: Unpack[PageKeywords]
) -> OwnAxes: ...
def head_effects(
    effects: pd.DataFrame, *, model: str = "", target: str = "", ax: Any = None, **options: Unpack[PageKeywords]
) -> Any:
    """The table of `vitviz.head_effects`, or the mean of several that are joined."""
    from vitviz.render.class_plots import HeadEffects
    from vitviz.render.print_class_plots import EffectsPlot

    origin = Origin(Effects(), no_recipe=FROM_A_TABLE.format("heads"))
    return plotted(EffectsPlot(HeadEffects(effects, model, target)), Page.from_keywords(options), ax, options, origin)
