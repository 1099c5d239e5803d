"""The patches that speak for a class, or for a detection."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from pydantic import Field

from vitviz.declaration import Spelled
from vitviz.errors import VitvizError
from vitviz.views.evidence_targets import Targets, listed_targets, plain_target
from vitviz.views.rollout import FIRST_AND_LAST
from vitviz.views.sheet import SheetKeywords, SheetView, drawn, of_one_model
from vitviz.views.view import Origin, with_page, with_reading
from vitviz.vocabulary import Method, Size

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.experiments.evidence.request import Explanation
    from vitviz.experiments.evidence.targets import Target
    from vitviz.images import Box, PictureSource, ReadingKeywords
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
    layers: Annotated[tuple[int, int] | None, FIRST_AND_LAST] = Field(
        None, title="Layers", description="The first and last layer. By default the method's own."
    )
    signed: bool = Field(False, title="Evidence against, too", description="Also draw what speaks against the class.")

    def sheet(self, sources: Sources, *, bare: bool = False, with_scores: bool = True) -> Sheet:
        from vitviz.experiments.explain import explain_each

        def explained(row: int, **options: Any) -> Explanation:
            settings = sources.settings.of_a_pass()
            return sources.run(explain_each, sources.model, sources.pictures[row], **options, **settings)

        traces = of_one_model(sources.traces)
        asked = Targets.of(sources.model, traces, self.targets, self.against)
        return self.sheet_from(asked, traces, explained, with_scores=with_scores)

    def sheet_from(
        self,
        asked: Targets,
        traces: Sequence[Trace],
        explained: Callable[..., Explanation],
        *,
        with_scores: bool = True,
    ) -> Sheet:
        """`explained` runs `explain_each` on the picture of a row."""
        from vitviz.render.evidence_maps import evidence_panel, evidence_words, quantity_of
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        if self.signed and self.method not in SIGNED_METHODS:
            raise VitvizError(f"The method {self.method} finds no evidence against a class; leave signed out.")
        options = {"method": self.method, "layers": self.layers, "signed": self.signed}
        found = [explained(row, targets=asked.targets, against=asked.against, **options) for row in range(len(traces))]
        panel = partial(evidence_panel, quantity=quantity_of(self.method, signed=self.signed))
        rows = [
            [Panel(trace, "Input"), *map(partial(panel, trace, own.layers), own.values, asked.titles, asked.targets)]
            for trace, own in zip(traces, found, strict=True)
        ]
        how = evidence_words(self.method, found[0], signed=self.signed)
        scores = asked.scores(traces) if with_scores else ""
        return Sheet(rows, f"Evidence for {asked.subject(self.method)} by {how}. {scores}".strip(), self.display)


if TYPE_CHECKING:

    class EvidenceKeywords(SheetKeywords, ReadingKeywords, total=False):
        method: Method
        layers: tuple[int, int] | None
        signed: bool


def evidence(
    model: Model,
    images: PictureSource | list[PictureSource],
    *,
    targets: Target | Iterable[Target] = (),
    against: Target = None,
    size: Size = None,
    crop: Box | None = None,
    **options: Unpack[EvidenceKeywords],
) -> PrintFigure:
    """Each picture beside its evidence for each of the `targets`, which are as in `vitviz.explain`."""
    from vitviz.experiments.explain import explain_each
    from vitviz.images import open_pictures

    listed, against = listed_targets(targets), plain_target(against)
    has_function = any(map(callable, [*listed, against]))
    stored = {} if has_function else {"targets": listed, "against": against}
    own, reading = with_reading(options)
    view, page = with_page(Evidence, own | stored)
    pictures = open_pictures(images if isinstance(images, list | tuple) else [images], slices=model.slices, **reading)
    if not pictures:
        raise VitvizError("The list of pictures is empty; give one or more.")
    traces = [model.trace(picture, size=size, crop=crop) for picture in pictures]

    def explained(row: int, **asked: Any) -> Explanation:
        return explain_each(model, pictures[row], size=size, crop=crop, **asked)

    sheet = view.sheet_from(Targets.of(model, traces, listed, against), traces, explained)
    no_recipe = "A function of your own is explained, which no file can hold." if has_function else ""
    return drawn(sheet, page, options, None, Origin(view, [[trace] for trace in traces], no_recipe=no_recipe))
