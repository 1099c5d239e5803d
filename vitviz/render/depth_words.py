"""What a `DepthPlot` says: its labels, the names of its series, and its caption."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from vitviz.analysis.columns import DISTANCES
from vitviz.analysis.summary import Summary
from vitviz.render.depth import MOST_DOTTED, DepthPlot
from vitviz.render.depth_lines import MOST_BANDS, Chart, Line
from vitviz.render.formulas import OPENS
from vitviz.render.plot_words import in_a_list, input_size
from vitviz.render.sheets import counted

HOLLOW = "Mostly on extra tokens"
UNIFORM = "Uniform attention"
STEP = "Training step"
LONG_START = 12
"""Letters from which a start that many names share is said once."""
QUANTITIES = {"entropy": "Entropy (nats)", "extra_share": "Share on extra tokens"} | {
    "slice_distance": "Mean distance across slices",
    "time_distance": "Mean distance in time (frames)",
    "frequency_distance": "Mean distance in frequency (bins)",
}
MEANINGS = {
    "distance": "Mean attention distance of each head, over patches only and without renormalising, "
    "as in Dosovitskiy et al. (2021).",
    "distance_renormalized": "Mean attention distance of each head, with each row renormalised over the patches.",
    "entropy": "Entropy of each head's attention, averaged over the patch queries.",
    "extra_share": "Share of each head's attention that patches give to tokens that are not patches.",
    "slice_distance": "Mean attention distance of each head along the third axis alone, in the input's frames or "
    "slices, over patches only and without renormalising.",
    "time_distance": "Mean attention distance of each head in time alone, in the spectrogram's frames, over patches "
    "only and without renormalising.",
    "frequency_distance": "Mean attention distance of each head in frequency alone, in mel bins, over patches only "
    "and without renormalising.",
}


@dataclass(frozen=True)
class DepthWords:
    plot: DepthPlot
    name: Callable[[str], str] = str
    """Gives a model's name as the author wants it. A label that is a name alone is left to `Lettering.say`."""
    picture: str = "image"

    @property
    def noun(self) -> str:
        return "input" if self.plot.has_slices else "spectrogram" if self.plot.is_of_spectrograms else self.picture

    @property
    def quantity(self) -> str:
        if self.plot.statistic in DISTANCES:
            return "Mean distance / image side" if self.plot.in_fractions else "Mean distance (px)"
        return QUANTITIES.get(self.plot.statistic, self.plot.statistic)

    def x_label(self, chart: Chart) -> str:
        by_depth = "Depth (fraction)" if self.plot.relative_depth else "Layer"
        return {"sorted": "Sorted head", "steps": STEP}.get(chart.layout, by_depth)

    def title(self, models: list[Summary]) -> str:
        """What the series of one panel have in common."""
        first, names = models[0], list(dict.fromkeys(model.series.model for model in models))
        if len(self.plot.models) == 1:
            return self._label(first.series.model, [counted(first.pictures, self.noun)])
        shared = [part for part in self._details(first) if all(part in self._details(model) for model in models)]
        return (
            self._label(names[0], shared) if len(names) == 1 else ", ".join(filter(None, [self._start[:-1], *shared]))
        )

    def legend(self, line: Line) -> str:
        """What sets a line apart from the others of its panel."""
        if isinstance(line.of, str):
            return line.of
        model, details = line.of.series.model, self._details(line.of)
        if len({other.series.model for other in self.plot.models}) == 1:
            return ", ".join(details)
        return ", ".join([self._end(model), *details]) if self._start else self._label(model, details)

    def panel_titles(self, groups: list[list[Summary]]) -> list[str]:
        """Many names that start alike leave that start to the caption."""
        if self._start and all(len(models) == 1 for models in groups):
            return [", ".join([self._end(model.series.model), *self._details(model)]) for (model,) in groups]
        return [self.title(models) for models in groups]

    def _label(self, model: str, details: list[str]) -> str:
        return ", ".join(filter(None, [self.name(model), *details])) if details else model

    def _details(self, model: Summary) -> list[str]:
        """Its size and its step, where the same model is in the plot with others, and its label."""
        series, details = model.series, []
        twins = [other.series for other in self.plot.models if other.series.model == series.model]
        if len({twin.shapes for twin in twins}) > 1:
            details.append(input_size(series.shapes))
        if len({twin.step for twin in twins}) > 1:
            details.append("no step" if series.step is None else f"step {_step(series.step)}")
        return details if series.label is None else [*details, _class_words(series.label)]

    @property
    def _start(self) -> str:
        """What many names begin with, such as a run's name before its epochs, up to and with a separator."""
        names = list({self.name(model.series.model) for model in self.plot.models})
        start = re.match(f"[^{OPENS}]{{{LONG_START},}}[_@/]", os.path.commonprefix(names))  # noqa: RUF071
        return start[0] if start and len(names) > MOST_DOTTED and start[0] not in names else ""

    def _end(self, model: str) -> str:
        return self.name(model).removeprefix(self._start)

    def caption(self, chart: Chart | None) -> str:
        """With no chart, of the heatmap."""
        plot = self.plot
        parts = [MEANINGS.get(plot.statistic) or f"{self.name(plot.statistic)} of each head, averaged over images."]
        if plot.statistic in DISTANCES and plot.has_slices:
            parts.append("Distances are within the frame or slice, leaving out the third axis.")
        parts += self._subjects()
        if plot.in_fractions:
            parts.append("Distances are fractions of the input's side.")
        elif plot.sizes_differ and plot.statistic in DISTANCES:
            parts.append("The inputs differ in size, and distances are in each one's own pixels.")
        if chart:
            parts += self.marks(chart)
        if (chart or plot).has_hollow_dots:
            parts.append("Hollow dots mark heads that give over half of their attention to extra tokens.")
        return " ".join(parts)

    def marks(self, chart: Chart) -> list[str]:
        """What the lines, bands and bars stand for."""
        if chart.layout in ("lines", "steps"):
            is_thinned = any(len(panel.lines) > MOST_BANDS for panel in chart.panels)
            bands = "the bands of the first and the last line are" if is_thinned else "bands are"
            return [f"Lines are means over a layer's heads, and {bands} ±1 standard deviation over those heads."]
        marks = ["Each dot is a head, and the line is their mean."]
        if chart.layout == "sorted":
            marks = ["The heads of each layer are sorted by their value, as in Raghu et al. (2021)."]
        if any(model.pictures > 1 for model in self.plot.models):
            marks.append(f"Bars are 95% intervals over {self.noun}s.")
        return marks

    def _subjects(self) -> list[str]:
        """The models with their pictures and sizes. Those that have the same share a sentence."""
        alike: dict[str, list[Summary]] = {}
        for model in self.plot.models:
            has_size = model.series.shapes and not self.plot.is_of_spectrograms  # whose patches overlap
            size = (
                f" at {input_size(model.series.shapes)}{' a slice' if self.plot.has_slices else ''}" if has_size else ""
            )
            of = "" if model.series.label is None else f" ({self.name(_class_words(model.series.label))})"
            alike.setdefault(f"{counted(model.pictures, self.noun)}{of}{size}", []).append(model)
        facts_of: dict[str, list[str]] = {}
        for facts, models in alike.items():
            every = [model.series for model in models]
            names = in_a_list(list(dict.fromkeys(self._end(series.model) or "One model" for series in every)))
            subject = f"{self.name(self._start[:-1])} ({names})" if self._start else names
            steps = list(dict.fromkeys(_step(series.step) for series in every if series.step is not None))
            if steps and all(series.step is not None for series in every):
                subject += f", at {'steps' if len(steps) > 1 else 'step'} {in_a_list(steps)}"
            facts_of.setdefault(subject, []).append(facts)
        return [f"{subject}; {in_a_list(facts)}." for subject, facts in facts_of.items()]


def _class_words(label: str) -> str:
    return f"label {label}" if label.lstrip("-").isdecimal() else label


def _step(step: float) -> str:
    return f"{step:.10g}"
