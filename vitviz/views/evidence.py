"""The patches that speak for a class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from vitviz.declaration import Spelled
from vitviz.views.sheet import SheetView, of_one_model
from vitviz.vocabulary import Method

if TYPE_CHECKING:
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources


class Evidence(SheetView):
    kind: Literal["evidence"] = "evidence"
    targets: Annotated[list[int | str], Spelled("--target", list, repeated=True)] = Field(
        [], max_length=16, description="A class's name or number. By default the one predicted for the first picture."
    )
    method: Method = Field("libra", title="Method", description="Libra FullGrad+, or gradient-weighted rollout.")

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        from vitviz.experiments.explain import METHOD_NAMES, explain_each
        from vitviz.models.labels import class_index, short_label
        from vitviz.render.maps import evidence_panel
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        labels, traces = sources.model.require_labels(), of_one_model(sources.traces)
        classes = tuple(class_index(target, labels) for target in self.targets) or (traces[0].predicted,)
        options = {"targets": classes, "method": self.method, **sources.settings.of_a_pass()}
        evidence = [sources.run(explain_each, sources.model, picture, **options) for picture in sources.pictures]
        names = [short_label(labels[index]) for index in classes]
        signed = self.method == "libra"
        rows = [
            [Panel(trace, "Input")]
            + [evidence_panel(trace, values, name, signed=signed) for name, values in zip(names, maps, strict=True)]
            for trace, maps in zip(traces, evidence, strict=True)
        ]
        return Sheet(rows, f"Evidence for each class by {METHOD_NAMES[self.method]}.", self.display)
