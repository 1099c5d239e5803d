"""A figure's ZIP, which holds its recipe and its pictures: written, and read without unpacking."""

import contextlib
import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from vitviz.errors import VitvizError, first_line
from vitviz.files import Content, HeldFile, InputFile, copy

LARGEST_MEMBER = 2**30
README = """\
To make {name} again, run this on the ZIP as it is, or on {stem}.json once it is unpacked:

    vitviz redo {stem}.zip -o again{suffix}

{stem}.tex includes the figure in LaTeX, and {stem}.{numbers} holds its numbers.
A checkpoint of your own is not included; keep it beside the ZIP, or name it with --weights.
"""
LEFT_OUT = "The ZIP leaves out {names}, since a scan's header may name the patient; redo needs --images for that."


def zip_of(name: PurePosixPath, files: Mapping[str, Content], inputs: Mapping[str, InputFile], remark: str) -> bytes:
    """`name` is the figure's, and `files` are by suffix. `remark` ends its README."""
    stream, numbers = io.BytesIO(), "npz" if "npz" in files else "csv"
    with zipfile.ZipFile(stream, "w") as archive:
        readme = README.format(name=name, stem=name.stem, suffix=name.suffix, numbers=numbers)
        archive.writestr("README.txt", f"{readme}{remark}\n" if remark else readme)
        for suffix, data in files.items():
            copy(data, side := io.BytesIO())
            archive.writestr(f"{name.stem}.{suffix}", side.getvalue(), zipfile.ZIP_DEFLATED)
        for path, file in inputs.items():
            with file.open_for_recipe() as content:
                archive.writestr(path, content.read())
    return stream.getvalue()


class Archives(contextlib.ExitStack):
    """Each ZIP is opened once, since that reads the list of all its members."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Path, zipfile.ZipFile] = {}

    def recipe_in(self, path: Path) -> Path:
        """Where the recipe is in a ZIP, which may have been unpacked and packed again with its folder."""
        with self._reading(path) as archive:
            names = [PurePosixPath(name) for name in archive.namelist() if name.endswith(".json")]
        recipes = [name for name in names if not name.name.startswith(".") and "inputs" not in name.parts]
        if len(recipes) != 1:
            raise VitvizError(f"{path.name} holds {len(recipes)} .json files, not one recipe; unpack it, and name one.")
        return path / recipes[0]

    def file_at(self, path: Path, name: str) -> InputFile | None:
        """A file on the disk, or one that the path reaches through a ZIP."""
        holder = next((place for place in (path, *path.parents) if os.path.isfile(place)), None)  # noqa: PTH113
        if holder == path:
            return InputFile(name, path)
        if holder is None or holder.suffix.lower() != ".zip":
            return None
        with self._reading(holder) as archive:
            if (member := archive.NameToInfo.get(path.relative_to(holder).as_posix())) is None:
                return None
            if member.file_size > LARGEST_MEMBER:
                raise VitvizError(f"{member.filename} is over {LARGEST_MEMBER >> 30} GB; unpack {holder.name} first.")
            return HeldFile(name, archive.read(member), path)

    @contextlib.contextmanager
    def _reading(self, path: Path) -> Iterator[zipfile.ZipFile]:
        try:
            if path not in self._open:
                self._open[path] = zipfile.ZipFile(self.enter_context(InputFile.of(path).open()))
            yield self._open[path]
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise VitvizError(
                f"{path.name} cannot be read as a ZIP ({first_line(error)}); download it again."
            ) from error
