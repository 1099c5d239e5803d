"""Making a video of maps. The model sees all frames before any is drawn, since they set the colour scale together."""

import contextlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, islice
from typing import IO

import numpy as np
from PIL import Image

from vitviz.analysis.features import fitted_pca
from vitviz.analysis.rollout import rollout
from vitviz.core.trace import checked_index
from vitviz.errors import VitvizError, tell
from vitviz.experiments.frames import FrameTracer
from vitviz.images import Box, Picture
from vitviz.images.video import Video
from vitviz.models.model import Model
from vitviz.models.probe import not_finite
from vitviz.render import video_files
from vitviz.render.arrangement import even_steps
from vitviz.render.feature_maps import layer_words, placed
from vitviz.render.maps import Asked, attention_words, head_name, head_panel, rollout_panel
from vitviz.render.panels import Panel
from vitviz.render.video_frames import FramePainter, Reel
from vitviz.views.frame_by_frame import FrameByFrame, VideoFormat
from vitviz.vocabulary import Size

Progress = Callable[[Sequence[int], str], Iterable[int]]
"""Wraps the frames of a stage, given its name, as tqdm does."""

SIDES = {"mp4": (480, 1280), "gif": (480, 480)}
SIDE_BY_SIDE = 960
FITTED_FRAMES, FITTED_TOKENS = 32, 50_000
PALETTE_FRAMES = 8
STAGES = ("Running the model", "Drawing")


class Filming:
    def __init__(self, view: FrameByFrame, video: Video, format: VideoFormat) -> None:
        self.view, self.video, self.format = view, video, format
        first = bisect_left(video.times, view.start, hi=video.count, key=float)
        stop = video.count if view.end is None else bisect_left(video.times, view.end, hi=video.count, key=float)
        if first >= stop:
            raise VitvizError(
                f"{video.file.name} lasts {float(video.times[-1]):g} s, and has no frame between that start and end; "
                "choose others."
            )
        self.numbers, stay = [first], video_files.SHORTEST_STAY[format]
        for number in range(first + view.every, stop, view.every):
            if video.times[number] - video.times[self.numbers[-1]] >= stay:
                self.numbers.append(number)
        self.times: list[Fraction] = [video.times[number] for number in self.numbers]
        self.times.append(max(video.times[stop], self.times[-1] + stay))

    @property
    def size(self) -> tuple[int, int]:
        """Of a frame as it is drawn. H.264 needs even sides."""
        least, most = SIDES[self.format]
        most = min(most, SIDE_BY_SIDE) if self.view.show == "pca" else most
        side = self.view.side or min(max(least, *self.video.size), most)
        width, height = (2 * max(1, round(own * side / max(self.video.size) / 2)) for own in self.video.size)
        return width, height

    @property
    def _asked(self) -> Asked:
        return Asked(self.view.query, self.view.direction, self.view.weighted)

    def write(self, to: IO[bytes], model: Model, size: Size, crop: Box | None, progress: Progress) -> None:
        if not isinstance(model, Model):
            raise VitvizError(f"The first argument is a model from vitviz.load; got {type(model).__name__}.")
        if model.slices:
            raise VitvizError(f"{model.name} takes a whole clip or volume at once; trace the video with it instead.")
        for note in self.video.notes:
            tell(note)
        tracer = FrameTracer(model, next(self._pictures(self.numbers[:1])), size, crop)
        with contextlib.closing(Reel()) as reel:
            words = None
            for place, panel in self._panels(tracer, progress):
                if not np.isfinite(panel.values).all():
                    raise not_finite(model.network.module)
                words = words or self._words(panel)
                reel.put(place, panel)
            painter = FramePainter(reel, self.view.display, self.size, None if self.view.bare else words)
            places = range(len(self.numbers))
            frames = self._painted(painter, progress(places, STAGES[1]))
            if self.format == "mp4":
                video_files.write_mp4(to, frames, self.times)
            else:
                samples = self._painted(painter, even_steps(len(places), PALETTE_FRAMES))
                video_files.write_gif(to, frames, self.times, samples)

    def _pictures(self, numbers: Iterable[int]) -> Iterator[Picture]:
        return (Picture(Image.fromarray(frame.rgb), self.video.file.name) for frame in self.video.frames(numbers))

    def _painted(self, painter: FramePainter, places: Iterable[int]) -> Iterator[np.ndarray]:
        for frame in self.video.frames((self.numbers[place] for place in places), self.size):
            yield painter.paint(bisect_left(self.numbers, frame.number), frame.rgb)

    def _panels(self, tracer: FrameTracer, progress: Progress) -> Iterator[tuple[int, Panel]]:
        """Each with its place in the result."""
        view = self.view
        if view.show == "pca":
            yield from self._components(tracer, progress)
            return
        layer = -1 if view.layer is None else view.layer
        pictures = self._pictures(progress(self.numbers, STAGES[0]))
        layers = view.layers if view.show == "rollout" else (layer, layer)
        for place, trace in enumerate(tracer.attention(pictures, layers)):
            if view.show == "rollout":
                values = rollout(trace, query=view.query, layers=layers, fusion=view.fusion, discard=view.discard)
                yield place, rollout_panel(trace, values, layers, view.query, "heatmap")
            else:
                yield place, head_panel(trace, (layer, view.head), self._asked)

    def _components(self, tracer: FrameTracer, progress: Progress) -> Iterator[tuple[int, Panel]]:
        """The frames that the components are fitted to, from all over the video, come first."""
        places = range(len(self.numbers))
        fitted = even_steps(len(places), min(FITTED_FRAMES, max(2, FITTED_TOKENS // tracer.tokens)))
        others = [place for place in places if place not in fitted]
        counted = iter(progress([self.numbers[place] for place in (*fitted, *others)], STAGES[0]))
        sample = list(tracer.features(self._pictures(islice(counted, len(fitted))), self.view.layer))
        colours_of = fitted_pca(sample, None, self.view.foreground)
        traces = chain(sample, tracer.features(self._pictures(counted), self.view.layer))
        for place, trace in zip((*fitted, *others), traces, strict=True):
            yield place, Panel(trace, map=placed(trace, None, colours_of(trace)), look="rgb")

    def _words(self, panel: Panel) -> str:
        view, trace = self.view, panel.trace
        assert trace
        if view.show == "pca":
            return f"PCA of the patch features {layer_words([trace], view.layer)}."
        scale = " Log scale." if view.display.log else ""
        if view.show == "rollout":
            first, last = map(trace.layer_index, view.layers)
            start = trace.query_name(view.query, trace.layers[last].queries)
            changes = "" if view.fusion == "mean" else f", {view.fusion} of heads"
            changes += f", weakest {view.discard:.0%} discarded" if view.discard else ""
            return f"Rollout from {start}, layers {first} to {last}{changes}.{scale}"
        layer = trace.layer_index(-1 if view.layer is None else view.layer)
        head = view.head if view.head is None else checked_index(view.head, trace.heads[layer], "Head")
        return f"{attention_words(trace, layer, self._asked)} in {head_name(trace, (layer, head)).lower()}.{scale}"
