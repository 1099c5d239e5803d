"""A video being made in the background, which any tab of its browser can watch and stop."""

import io
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vitviz.errors import VitvizError, first_line

if TYPE_CHECKING:
    from vitviz.views.filming import Filming
    from vitviz.views.sources import Sources

MOST_FRAMES = 3000  # the result is held in memory


class VideoRun:
    """It holds its model and its source only while it works."""

    def __init__(self, filming: "Filming", sources: "Sources") -> None:
        if len(filming.numbers) > MOST_FRAMES:
            raise VitvizError(
                f"That is {len(filming.numbers):,} frames, and this page makes up to {MOST_FRAMES:,}; take a part or "
                "fewer frames, or use the command vitviz video."
            )
        self.subject, self.format = (filming.video.file.digest, filming.view.show), filming.format
        self.model_name = sources.model.name
        self.result, self.problem = b"", ""
        self.progress = 0.0, "Starting…"
        self.stopping = threading.Event()
        self.worker = threading.Thread(target=self._work, args=(filming, sources), daemon=True)

    def _work(self, filming: "Filming", sources: "Sources") -> None:
        draft = io.BytesIO()
        try:
            filming.write(draft, sources.model, sources.settings.size, sources.picture.crop, self._counted)
        except VitvizError as error:
            self.problem = "" if self.stopping.is_set() else str(error)
        except Exception as error:
            self.problem = f"The video failed ({first_line(error)}); try it again."
            raise
        else:
            self.result = draft.getvalue()

    def _counted(self, frames: Sequence[int], stage: str) -> Iterator[int]:
        for done, frame in enumerate(frames):
            if self.stopping.is_set():
                raise VitvizError("It was stopped.")
            self.progress = done / len(frames), f"{stage}: {done:,} of {len(frames):,} frames"
            yield frame
