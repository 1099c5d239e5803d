"""vitviz app"""

from pathlib import Path
from typing import Annotated

from typer import Option

from vitviz.cli.groups import with_groups
from vitviz.cli.shared import ModelOptions, SizeAlone
from vitviz.errors import VitvizError


@with_groups
def serve(
    models: ModelOptions,
    settings: SizeAlone,
    images: Annotated[Path | None, Option(help="A folder on this machine that the page may survey.")] = None,
    host: Annotated[
        str | None,
        Option(help="Serve a class or a lab at this address: a fixed model list, no checkpoint upload."),
    ] = None,
    allow_name: Annotated[
        list[str] | None, Option(help="Another name by which visitors reach this machine. Repeatable.")
    ] = None,
    port: Annotated[int | None, Option(help="By default 8501, or the next that is free.")] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open the app. Models named here come first in its list."""
    from vitviz.ui import launch, server

    if images and not images.is_dir():
        raise VitvizError(f"There is no folder {images}; check the path.")
    own = [] if models == ModelOptions(device=models.device) else models.choices()
    size = str(settings.size) if settings.size else None
    allowed = server.Settings(own, images and images.resolve(), models.device, size, bool(host or allow_name))
    launch.start(allowed, host or "127.0.0.1", allow_name or [], port, browser=browser)
