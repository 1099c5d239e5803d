"""How fast the prediction falls as each method's top patches are deleted."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from vitviz.options import Page, PageKeywords
from vitviz.views.view import View

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


class Deletion(View):
    kind: Literal["deletion"] = "deletion"
    numbers_suffix: ClassVar[str] = ".csv"

    def curves(self, sources: Sources) -> pd.DataFrame:
        from vitviz.experiments.deletion import faithfulness

        return sources.run(faithfulness, sources.model, sources.picture, size=sources.settings.size)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.models.labels import short_label
        from vitviz.render.print_plots import draw_deletion

        name = sources.model.require_labels()[sources.traces[0][0].predicted]
        return draw_deletion(self.curves(sources), sources.model.name, short_label(name), page)


def deletion_curves(
    curves: pd.DataFrame, *, model: str = "One model", target: str = "the class", **options: Unpack[PageKeywords]
) -> PrintFigure:
    """The table of `vitviz.faithfulness`."""
    from vitviz.render.print_plots import draw_deletion

    return draw_deletion(curves, model, target, Page.from_keywords(options))
