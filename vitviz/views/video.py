"""From a video to the file of its maps, whole or not at all."""

from __future__ import annotations

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tqdm import tqdm

from vitviz.errors import VitvizError
from vitviz.files import InputFile, cannot_write, check_writable, write_whole
from vitviz.views.frame_by_frame import FrameByFrame, VideoKeywords
from vitviz.vocabulary import Size

if TYPE_CHECKING:
    from vitviz.images import Box
    from vitviz.models.model import Model


def video(
    model: Model,
    source: str | os.PathLike[str] | bytes,
    output: str | os.PathLike[str],
    *,
    size: Size = None,
    crop: Box | None = None,
    **options: Unpack[VideoKeywords],
) -> Path:
    """Writes an .mp4 or a .gif of a head, rollout or PCA over each frame. `size` and `crop` are as in `Model.trace`."""
    job = VideoJob(FrameByFrame.from_keywords(options), InputFile.of(source), Path(output).expanduser())
    return job.write(model, size, crop)


class VideoJob:
    """Making one finds the mistakes that need no model."""

    def __init__(self, view: FrameByFrame, source: InputFile, output: Path) -> None:
        from vitviz.images.video import Video
        from vitviz.views.filming import Filming

        if (suffix := output.suffix.lower()) not in (".mp4", ".gif"):
            raise VitvizError(f"{output.name} does not end in .mp4 or .gif; choose one of those.")
        self._output = output
        self._filming = Filming(view, Video.open(source), "gif" if suffix == ".gif" else "mp4")
        check_writable(output)
        if isinstance(source.source, Path) and output.exists() and output.samefile(source.source):
            raise VitvizError(f"{output} is the input and would be replaced; choose another name for the output.")

    def write(self, model: Model, size: Size, crop: Box | None = None) -> Path:
        progress = partial(tqdm, unit=" frames", leave=False, delay=1, disable=None)
        try:
            with tempfile.TemporaryFile() as draft:
                self._filming.write(draft, model, size, crop, progress)
                write_whole({self._output: draft})
        except OSError as error:
            raise cannot_write(Path(tempfile.gettempdir()), error) from error
        return self._output
