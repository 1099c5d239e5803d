"""The patches that speak for a class, or for a detection."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from pydantic import Field

from vitviz.declaration import Spelled, read_pair
from vitviz.errors import VitvizError
from vitviz.views.sheet import SheetKeywords, SheetView, drawn, of_one_model
from vitviz.views.view import Origin, with_page
from vitviz.vocabulary import Method, Size

if TYPE_CHECKING:
    from vitviz.core.trace import Detection, Trace
    from vitviz.experiments.evidence.request import Explanation
    from vitviz.images import PictureSource
    from vitviz.models.model import Model
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources

SIGNED_METHODS = ("combined", "libra_fullgrad", "libra")
METHOD: Any = Field("combined", title="Method", description="combined is vitviz's own; the others are published.")


class Evidence(SheetView):
    kind: Literal["evidence"] = "evidence"
    targets: Annotated[list[int | str], Spelled("--target", list, repeated=True)] = Field(
        [],
        max_length=16,
        description="A class's name or number, or a detector's query. By default the first picture's prediction.",
    )
    against: Annotated[int | str | None, Spelled(read=str)] = Field(
        None, title="And not", description="Another class: why the target, and not this one?"
    )
    method: Method = METHOD
    layers: Annotated[tuple[int, int] | None, Spelled(read=partial(read_pair, form="FIRST,LAST"))] = Field(
        None, title="Layers", description="The first and last layer. By default the method's own."
    )
    signed: bool = Field(False, title="Evidence against, too", description="Also draw what speaks against the class.")

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        from vitviz.experiments.explain import explain_each

        def explained(row: int, **options: Any) -> Explanation:
            settings = sources.settings.of_a_pass()
            return sources.run(explain_each, sources.model, sources.pictures[row], **options, **settings)

        return self.sheet_from(sources.model, of_one_model(sources.traces), explained)

    def sheet_from(self, model: Model, traces: Sequence[Trace], explained: Callable[..., Explanation]) -> Sheet:
        """`explained` runs `explain_each` on the picture of a row."""
        from vitviz.models.labels import class_index, short_label
        from vitviz.models.phrases import EMPTY_PHRASE
        from vitviz.render.evidence_maps import evidence_panel, evidence_words, quantity_of
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        if self.signed and self.method not in SIGNED_METHODS:
            raise VitvizError(f"The method {self.method} finds no evidence against a class; leave signed out.")
        if traces[0].detections:
            targets: Sequence[Any] = self._detections(traces)
            titles, against, subject = [one.name for one in targets], None, "each detection, shown with its box,"
        else:
            labels = model.require_labels()
            targets = [class_index(target, labels) for target in self.targets] or [traces[0].predicted]
            against = None if self.against is None else class_index(self.against, labels)
            but_not = "" if against is None else f", not {short_label(labels[against])}"
            titles = [short_label(labels[index]) + but_not for index in targets]
            subject = "each class" if against is None else f"each class against {short_label(labels[against])}"
            if model.prompts and against is None and self.method == "combined":
                subject += " against the other phrases" if len(labels) > 1 else f" against “{EMPTY_PHRASE}”"
        options = {"targets": tuple(targets), "against": against, "method": self.method, "layers": self.layers}
        found = [explained(row, **options) for row in range(len(traces))]
        panel = partial(evidence_panel, quantity=quantity_of(self.method, signed=self.signed))
        rows = [
            [Panel(trace, "Input"), *map(partial(panel, trace), own.values, titles, targets)]
            for trace, own in zip(traces, found, strict=True)
        ]
        return Sheet(rows, f"Evidence for {subject} by {evidence_words(self.method, found[0])}.", self.display)

    def _detections(self, traces: Sequence[Trace]) -> list[Detection]:
        found = {str(one.query): one for one in traces[0].detections}
        if len(traces) > 1 or self.against is not None:
            raise VitvizError("A detection is explained on one picture, and against no class; leave the rest out.")
        for target in self.targets:
            if str(target) not in found:
                raise VitvizError(f"A detector's target is a query, from 0 to {len(found) - 1}; got {target!r}.")
        return [found[str(target)] for target in self.targets] or [traces[0].detections[0]]


class EvidenceKeywords(SheetKeywords, total=False):
    targets: Sequence[int | str]
    against: int | str | None
    method: Method
    layers: tuple[int, int] | None
    signed: bool


def evidence(
    model: Model,
    images: PictureSource | list[PictureSource],
    *,
    size: Size = None,
    **options: Unpack[EvidenceKeywords],
) -> PrintFigure:
    """Each picture beside its evidence for each of the `targets`."""
    from vitviz.experiments.explain import explain_each
    from vitviz.images import open_pictures

    view, page = with_page(Evidence, options)
    pictures = list(open_pictures(images if isinstance(images, list | tuple) else [images]))
    if not pictures:
        raise VitvizError("The list of pictures is empty; give one or more.")
    traces = [model.trace(picture, size=size) for picture in pictures]
    sheet = view.sheet_from(model, traces, lambda row, **asked: explain_each(model, pictures[row], size=size, **asked))
    return drawn(sheet, page, options, None, Origin(view, [[trace] for trace in traces]))
