"""The photos of a large sheet, which wait on the disk until each is drawn."""

import io
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image
from PIL.ContainerIO import ContainerIO

from vitviz.core.grid import Scene
from vitviz.files import cannot_write
from vitviz.render.overlays import ShelvedPhoto, screen_photo

IN_MEMORY = 2**22  # bytes


class Shelf:
    """One temporary file, which lasts as long as any photo on it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put_by(self, scene: Scene, *, whole: bool = False) -> Scene:
        """With its photo at screen size, or `whole`."""
        open_on_screen = self._stored(screen_photo(scene))
        photo = self._stored(scene.image)() if whole else open_on_screen()
        photo.open_on_screen = open_on_screen
        return replace(scene, image=photo)

    def _stored(self, photo: Image.Image) -> Callable[[], ShelvedPhoto]:
        try:
            start = self._file.seek(0, io.SEEK_END)
            photo.save(self._file, "PPM")
            return partial(self._opened, start, self._file.tell() - start)
        except OSError as error:
            raise cannot_write(Path(tempfile.gettempdir()), error) from error

    def _opened(self, start: int, length: int) -> ShelvedPhoto:
        return ShelvedPhoto(ContainerIO(self._file, start, length))
