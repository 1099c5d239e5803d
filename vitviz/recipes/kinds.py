"""Each kind of figure: its options, as a recipe stores them, and how it is made from its sources."""

from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import Field

from vitviz.analysis.tables import table_of
from vitviz.experiments.deletion import faithfulness
from vitviz.experiments.explain import METHOD_NAMES, explain_each
from vitviz.experiments.head_effects import head_effects
from vitviz.figures import maps
from vitviz.figures.canvas import PrintFigure
from vitviz.figures.depth import DepthPlot
from vitviz.figures.print_embeddings import draw_embeddings
from vitviz.figures.print_plots import draw_deletion, draw_depth, draw_effects
from vitviz.figures.print_sheet import draw_sheet
from vitviz.figures.sheets import Sheet
from vitviz.models.labels import class_index, short_label
from vitviz.options import Display, Options, Page
from vitviz.views.sources import Sources
from vitviz.vocabulary import Direction, Fusion, Layout, Method, Part, Query, Statistic


class SheetKind(Options):
    display: Display = Display()

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        raise NotImplementedError

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        return draw_sheet(self.sheet(sources, bare=page.bare), page)


class Heads(SheetKind):
    kind: Literal["heads"] = "heads"
    layer: int = -1
    query: Query = None
    direction: Direction = "from"

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        return maps.layer_sheet(sources.one_trace_each, self.layer, self.query, self.direction, self.display)


class ChosenHeads(SheetKind):
    kind: Literal["chosen_heads"] = "chosen_heads"
    heads: list[maps.Head] = Field(min_length=1, max_length=64)
    query: Query = None
    direction: Direction = "from"

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        return maps.chosen_sheet(sources.one_trace_each, self.heads, self.query, self.direction, self.display)


class LayerMeans(SheetKind):
    kind: Literal["layer_means"] = "layer_means"
    layer: int = -1

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        return maps.models_sheet(sources.traces, self.layer, self.display)


class Rollout(SheetKind):
    kind: Literal["rollout"] = "rollout"
    look: maps.Look = "heatmap"
    layers: tuple[int, int] = (0, -1)
    fusion: Fusion = "mean"
    discard: float = Field(0, ge=0, lt=1)
    by_depth: bool = False

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        options = (self.look, self.layers, self.fusion, self.discard, self.display)
        if self.by_depth:
            return maps.buildup_sheet(sources.one_trace_each, *options)
        return maps.rollout_sheet(sources.traces, *options, with_input=not bare)


class Evidence(SheetKind):
    kind: Literal["evidence"] = "evidence"
    targets: list[int | str] = Field([], max_length=16)
    """None named: the class predicted for the first picture."""
    method: Method = "libra"
    display: Display = Display(clip=True)  # one sink can outweigh the subject tenfold

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        labels, traces = sources.model.require_labels(), sources.one_trace_each
        classes = tuple(class_index(target, labels) for target in self.targets) or (traces[0].predicted,)
        options = {
            "targets": classes,
            "method": self.method,
            "size": sources.size,
            "heads_off": sources.heads_off,
        }
        evidence = [sources.run(explain_each, sources.model, picture, **options) for picture in sources.pictures]
        names = [short_label(labels[index]) for index in classes]
        return maps.evidence_sheet(
            traces, evidence, names, METHOD_NAMES[self.method], self.display, signed=self.method == "libra"
        )


class Depth(Options):
    kind: Literal["depth"] = "depth"
    statistic: Statistic | None = None
    layout: Layout = "shared"
    relative_depth: bool = False
    relative_distance: bool = False
    from_trace: bool = False
    """One picture, as the other views see it, in place of a survey."""

    def plot(self, sources: Sources) -> DepthPlot:
        options = self.statistic, self.relative_depth, self.relative_distance
        if not self.from_trace:
            return maps.remembered(_survey_plot, sources, *options)
        tables = [maps.remembered(table_of, trace) for row in sources.traces for trace in row]
        return DepthPlot(pd.concat(tables, ignore_index=True), *options)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        return draw_depth(self.plot(sources), self.layout, page)


def _survey_plot(sources: Sources, *options: Any) -> DepthPlot:
    return DepthPlot(sources.table(), *options)


class Embeddings(Options):
    kind: Literal["embeddings"] = "embeddings"
    parts: list[Part] = Field(["filters", "positions"], min_length=1, max_length=2)
    depth: Depth | None = None

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        return draw_embeddings(sources.model, self.parts, self.depth.plot(sources) if self.depth else None, page)


class Deletion(Options):
    kind: Literal["deletion"] = "deletion"

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        model, trace = sources.model, sources.one_trace_each[0]
        curves = sources.run(faithfulness, model, sources.picture, size=sources.size)
        return draw_deletion(curves, model.name, short_label(model.require_labels()[trace.predicted]), page)


class Effects(Options):
    kind: Literal["effects"] = "effects"
    target: int | str | None = None

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        model, labels = sources.model, sources.model.require_labels()
        target = sources.one_trace_each[0].predicted if self.target is None else class_index(self.target, labels)
        effects = sources.run(head_effects, model, sources.picture, target=target, size=sources.size)
        return draw_effects(effects, model.name, short_label(labels[target]), page)


Kind = Annotated[
    Heads | ChosenHeads | LayerMeans | Rollout | Evidence | Depth | Embeddings | Deletion | Effects,
    Field(discriminator="kind"),
]
