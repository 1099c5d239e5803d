"""A figure of a table that is summed over many pictures as they stream by."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from vitviz.views.view import View

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.files import InputFile
    from vitviz.views.sources import Sources


class Streamed(View):
    numbers_suffix: ClassVar[str] = ".csv"

    def measured(self, sources: Sources, files: list[InputFile], **options: Any) -> pd.DataFrame:
        raise NotImplementedError

    def blank_table(self, sources: Sources) -> pd.DataFrame:
        """To try the figure's options on, before the work."""
        raise NotImplementedError

    def table(self, sources: Sources) -> pd.DataFrame:
        """A page keeps it as `sources.surveyed`, and watches it through `sources.progress`."""
        from vitviz.analysis.own_tables import read_own_table

        if sources.surveyed is not None:
            return sources.surveyed
        if sources.table_files:
            return read_own_table(sources.table_files[0])
        files = [picture.file for picture in sources.pictures]
        return self.measured(sources, files, progress=sources.progress, **sources.settings.of_a_set())
