"""What the views of an evaluation's tables share."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from vitviz.views.protocol import Protocol
from vitviz.views.view import View

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.views.sources import Sources


class OfAnEvaluation(View):
    numbers_suffix: ClassVar[str] = ".csv"
    protocol: Protocol | None = None

    def table_of(self, run: Evaluation, names: list[str]) -> pd.DataFrame:
        raise NotImplementedError

    def table(self, sources: Sources) -> pd.DataFrame:
        from vitviz.analysis.own_tables import read_own_table
        from vitviz.views.evaluated import finished

        if sources.table_files:
            return read_own_table(sources.table_files[0])
        run = finished(self.protocol or Protocol(), sources)
        return self.table_of(run, [one.file.name for one in sources.pictures if one.file.name in run.rows.places])
