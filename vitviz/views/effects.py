"""Each head's estimated effect on a class."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from vitviz.options import Page, PageKeywords
from vitviz.views.view import View

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


class Effects(View):
    kind: Literal["effects"] = "effects"
    numbers_suffix: ClassVar[str] = ".csv"
    target: int | str | None = None
    """None is the predicted class."""

    def table(self, sources: Sources) -> pd.DataFrame:
        from vitviz.experiments.head_effects import head_effects

        options = {"target": self._class_index(sources), "size": sources.settings.size}
        return sources.run(head_effects, sources.model, sources.picture, **options)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.models.labels import short_label
        from vitviz.render.print_plots import draw_effects

        name = sources.model.require_labels()[self._class_index(sources)]
        return draw_effects(self.table(sources), sources.model.name, short_label(name), page)

    def _class_index(self, sources: Sources) -> int:
        from vitviz.models.labels import class_index

        if self.target is None:
            return sources.traces[0][0].predicted
        return class_index(self.target, sources.model.require_labels())


def head_effects(
    effects: pd.DataFrame, *, model: str = "One model", target: str = "the class", **options: Unpack[PageKeywords]
) -> PrintFigure:
    """The table of `vitviz.head_effects`."""
    from vitviz.render.print_plots import draw_effects

    return draw_effects(effects, model, target, Page.from_keywords(options))
