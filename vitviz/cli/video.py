"""The command that writes a video."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vitviz.cli.groups import with_groups
from vitviz.cli.shared import ModelOptions, SizeAlone
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.views.frame_by_frame import FrameByFrame
from vitviz.views.video import VideoJob


@with_groups
def video(
    source: Annotated[Path, Argument(metavar="VIDEO", help="A video, or an animated GIF.")],
    view: FrameByFrame,
    models: ModelOptions,
    settings: SizeAlone,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="An .mp4 or .gif file. By default the video's name with -attention.mp4 or the like."
        ),
    ] = None,
) -> None:
    """A head, rollout or PCA over every frame of a video, on one colour scale."""
    usual = Path(f"{source.stem}-{view.show}.mp4")
    if output is None and usual.exists():
        raise VitvizError(f"{usual} exists; say where to write with -o.")
    job = VideoJob(view, InputFile.of(source), output or usual)
    print(job.write(models.sources([], settings).model, settings.size))
