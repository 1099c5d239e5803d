"""A finished or stopped evaluation, joined to its models again, as the page shows and exports it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from vitviz.ui.evaluation_run import EvaluationRun
from vitviz.views.evaluated import settled
from vitviz.views.sources import ChosenPicture, Sources
from vitviz.views.view import View


class EvaluationResult:
    def __init__(self, run: EvaluationRun, sources: Sources) -> None:
        """`sources` gives the run's models."""
        self.protocol = run.protocol
        self.pictures = {file.name: ChosenPicture(file) for file in sorted(run.used, key=lambda file: file.name)}
        self.sources = Sources(sources.models, list(self.pictures.values()), run.settings)
        self.evaluation, self._examples = run.restored(self.sources)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.evaluation.table(list(self.pictures))

    def subject(self, view: View, names: Sequence[str] | None = None) -> tuple[View, Sources]:
        """For Export: the view with all that its recipe needs, of the pictures named or of all."""
        sources = replace(self.sources, pictures=[self.pictures[name] for name in names or self.pictures])
        protocol, evaluated = settled(self.protocol, sources, self.evaluation, self._examples)
        return view.changed(protocol=protocol), evaluated

    def of_model(self, at: int) -> Sources:
        """One model, with the view of the pictures that it had among the others."""
        size = self.sources.sizes[at]
        size = "{}x{}".format(*size) if isinstance(size, tuple) else size
        return replace(self.sources.with_settings(size=size), models=[self.sources.models[at]])
