"""Chosen pictures of an evaluation, each with its answer, its mask and the maps that were scored."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, Unpack

from vitviz.errors import VitvizError
from vitviz.views.protocol import Protocol
from vitviz.views.sheet import SheetKeywords, SheetView, drawn
from vitviz.views.view import Origin, with_page

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.datasets import Images
    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources

USUAL_COUNT = 8


class Cases(SheetView):
    kind: Literal["cases"] = "cases"
    protocol: Protocol | None = None

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        """Of the sources' pictures."""
        from vitviz.render.evaluation_sheets import cases_sheet
        from vitviz.views.evaluated import finished

        chosen = {one.file.name: one.file for one in sources.pictures_of_a_sheet()}
        return cases_sheet(finished(self.protocol or Protocol(), sources), chosen, self.display)


def cases(
    run: Evaluation,
    chosen: pd.DataFrame | Iterable[str] | None = None,
    *,
    images: Images | None = None,
    **options: Unpack[SheetKeywords],
) -> PrintFigure:
    """`chosen` are rows of `vitviz.cases`, or pictures' names; by default the first eight cases.

    A loader's pictures are not kept, so it is given again as `images`.
    """
    import pandas as pd

    from vitviz.analysis.score_tables import cases as in_order
    from vitviz.datasets import examples_of
    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.render.evaluation_sheets import cases_sheet
    from vitviz.views.sources import MOST_TRACES

    if not isinstance(run, Evaluation):
        raise VitvizError(
            f"A sheet of cases takes a vitviz.Evaluation, which holds the maps; got {type(run).__name__}."
        )
    view, page = with_page(Cases, options)
    rows = in_order(run.table()).head(USUAL_COUNT) if chosen is None else chosen
    names = dict.fromkeys(
        rows["image"] if isinstance(rows, pd.DataFrame) else [rows] if isinstance(rows, str) else rows
    )
    if not 0 < len(names) <= MOST_TRACES:
        raise VitvizError(f"A sheet holds 1 to {MOST_TRACES} cases; got {len(names)}.")
    examples = () if images is None else examples_of(images)
    given = {one.name: one.detached() for one in examples if one.name in names}
    origin = Origin(view, no_recipe="vitviz evaluate and the app write a recipe for a sheet of cases.")
    return drawn(cases_sheet(run, names | given, view.display), page, options, None, origin)
