"""A video being made in the background."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from vitviz.errors import VitvizError
from vitviz.ui.background_run import STARTING, BackgroundRun

if TYPE_CHECKING:
    from vitviz.views.filming import Filming
    from vitviz.views.sources import Sources

MOST_FRAMES = 3000  # the result is held in memory


class _StoppedError(Exception):
    """Ends the writing of a video from within."""


class VideoRun(BackgroundRun):
    noun = "video"

    def __init__(self, filming: "Filming", sources: "Sources", request: object) -> None:
        """`request` is all that decides the video. It is shown only while the page asks for the same."""
        if len(filming.numbers) > MOST_FRAMES:
            raise VitvizError(
                f"That is {len(filming.numbers):,} frames, and this page makes up to {MOST_FRAMES:,}; take a part or "
                "fewer frames, or use the command vitviz video."
            )
        super().__init__(self._work, filming, sources)
        self.request, self.result, self.progress = request, b"", STARTING

    def _work(self, filming: "Filming", sources: "Sources") -> None:
        with self._keeping_problems(), suppress(_StoppedError):
            draft = io.BytesIO()
            filming.write(draft, sources.model, sources.settings.size, sources.picture.crop, self._counted)
            self.result = draft.getvalue()

    def _counted(self, frames: Sequence[int], stage: str) -> Iterator[int]:
        for done, frame in enumerate(frames):
            if self.stopping.is_set():
                raise _StoppedError
            self.progress = done / len(frames), f"{stage}: {done:,} of {len(frames):,} frames"
            yield frame
