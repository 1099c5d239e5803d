"""A class's evidence and score, before and after some heads are switched off."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from vitviz.errors import VitvizError
from vitviz.views.evidence import METHOD, Evidence
from vitviz.views.sheet import SheetView
from vitviz.vocabulary import Method

if TYPE_CHECKING:
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources


class Ablation(SheetView):
    kind: Literal["ablation"] = "ablation"
    target: int | str | None = None
    """None is the class predicted with all heads on."""
    method: Method = METHOD

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        from vitviz.models.labels import class_index

        if not sources.settings.heads_off:
            raise VitvizError("An ablation compares all heads on with some switched off; switch one off first.")
        sources = replace(sources, pictures=[sources.picture])
        whole, labels = sources.with_settings(heads_off=()), sources.model.require_labels()
        target = whole.traces[0][0].predicted if self.target is None else class_index(self.target, labels)
        view, panels = Evidence(targets=[target], method=self.method, display=self.display), []
        for words, own in (("All heads on", whole), ("Switched off", sources)):
            sheet, trace = view.sheet(own, with_scores=False), own.traces[0][0]
            (panel,) = sheet.maps
            panels.append(replace(panel, title=f"{words}: {trace.score_text(trace.scores()[target])}", saved_as=words))
        score = "probability" if trace.has_probabilities else "value"
        return replace(
            sheet,
            rows=[[sheet.rows[0][0], *panels]],
            description=f"{sheet.description} Each heading gives the {score} that the model then predicts.",
        )
