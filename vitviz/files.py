"""Files coming in, from disk or an upload, and files going out, whole or not at all."""

import contextlib
import errno
import hashlib
import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, BinaryIO, Self

from vitviz.errors import VitvizError

LONGEST_NAME = 255  # bytes, on every common file system
LARGEST_IN_MEMORY = 2**26

Content = bytes | IO[bytes]


@dataclass(frozen=True, eq=False)
class InputFile:
    name: str
    source: "Path | bytes | tuple[InputFile, ...]" = field(repr=False)
    """Several files are the slices of one scan."""

    @classmethod
    def of(cls, source: "Self | str | os.PathLike[str] | bytes") -> Self:
        if isinstance(source, cls):
            return source
        if isinstance(source, bytes):
            return cls(f"file {digest_of(source)[:12]}", source)
        if not isinstance(source, str | os.PathLike):
            raise VitvizError(f"A file is given by its path or its bytes; got {type(source).__name__}.")
        path = Path(source).expanduser()
        return cls(as_text(path.name), path)

    @property
    def parts(self) -> "tuple[InputFile, ...]":
        return self.source if isinstance(self.source, tuple) else (self,)

    @property
    def place(self) -> Path | None:
        """Its path, or the folder of its parts."""
        first = self.parts[0].source
        return None if not isinstance(first, Path) else first.parent if isinstance(self.source, tuple) else first

    def open(self) -> BinaryIO:
        """Of several files, the first."""
        if isinstance(self.source, tuple):
            return self.source[0].open()
        if isinstance(self.source, bytes):
            return io.BytesIO(self.source)
        try:
            return self.source.open("rb")
        except OSError as error:
            raise VitvizError(f"Cannot open {self.source} ({error.strerror}); check the path.") from error

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    @contextlib.contextmanager
    def open_for_recipe(self) -> Iterator[BinaryIO]:
        """From then on `digest` is that of the very bytes in this stream, whatever becomes of the file."""
        changed = VitvizError(f"{self.name} changed while vitviz was using it; try again.")
        with self.open() as stream:
            if isinstance(self.source, bytes):
                yield stream
                return
            before = os.fstat(stream.fileno())
            held = io.BytesIO(stream.read()) if before.st_size <= LARGEST_IN_MEMORY else stream
            digest = digest_of(held)
            if vars(self).setdefault("digest", digest) != digest:
                raise changed
            held.seek(0)
            yield held
            if held is stream and os.fstat(stream.fileno()).st_mtime_ns != before.st_mtime_ns:
                raise changed

    @cached_property
    def digest(self) -> str:
        if isinstance(self.source, tuple):
            return digest_of("".join(sorted(part.digest for part in self.source)).encode())
        with self.open() as stream:
            return digest_of(stream)


@dataclass(frozen=True, eq=False)
class HeldFile(InputFile):
    """Bytes in memory that also have a path for a recipe to give: one through a ZIP, or one yet to be written."""

    path: Path


def digest_of(data: Content) -> str:
    if isinstance(data, bytes):
        return hashlib.sha256(data).hexdigest()
    data.seek(0)
    return hashlib.file_digest(data, "sha256").hexdigest()  # type: ignore[call-overload]


def copy(data: Content, to: IO[bytes]) -> None:
    source = io.BytesIO(data) if isinstance(data, bytes) else data
    source.seek(0)
    shutil.copyfileobj(source, to)


def spooled(parts: Iterable[bytes]) -> IO[bytes]:
    """Content that may be too large for memory, such as a long survey's table."""
    file = tempfile.SpooledTemporaryFile(LARGEST_IN_MEMORY)  # noqa: SIM115
    try:
        for part in parts:
            file.write(part)
    except OSError as error:
        raise cannot_write(Path(tempfile.gettempdir()), error) from error
    return file


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, or `name (2)` and so on where it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


class Names:
    """`unused_name` for many names in a row, where counting up from 2 each time would take quadratic time."""

    def __init__(self) -> None:
        self._last_number: dict[str, int] = {}

    def unused(self, name: str) -> str:
        candidate = name
        while candidate in self._last_number:
            self._last_number[name] += 1
            candidate = f"{name} ({self._last_number[name]})"
        self._last_number[candidate] = 1
        return candidate


def as_text(name: str) -> str:
    """A file name's bytes that are not UTF-8, which no table or figure can hold, are spelled out as \\xe9."""
    return os.fsencode(name).decode(errors="backslashreplace")


def check_writable(path: Path) -> None:
    """Raises what `write_whole` would, short of a full disk, and leaves nothing behind."""
    try:
        target = _target(path)
        with tempfile.TemporaryFile(dir=next(filter(os.path.lexists, target.parents))):
            pass
    except OSError as error:
        raise cannot_write(path, error) from error


def write_whole(files: Mapping[Path, Content]) -> None:
    """Write every file under a spare name first, so that a full disk spoils none of the old ones.

    A link stays a link, and a file keeps its permissions.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            target = _target(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = drafts[path] = target.with_name(f".{secrets.token_hex(8)}.part")
            if target.exists():
                draft.touch(0o600)
                shutil.copymode(target, draft)
            if isinstance(data, bytes):
                draft.write_bytes(data)
            else:
                with draft.open("wb") as stream:
                    copy(data, stream)
        for path, draft in drafts.items():
            draft.replace(_target(path))
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()


def cannot_write(path: Path, error: OSError) -> VitvizError:
    remedy = "make room or choose another place" if error.errno == errno.ENOSPC else "choose another place"
    return VitvizError(f"Cannot write {path} ({error.strerror}); {remedy}.")


def _target(path: Path) -> Path:
    """The file that `path` leads to. Renaming a draft onto it would replace even what may not be written."""
    target = Path(os.path.realpath(path))
    if any(len(os.fsencode(part)) > LONGEST_NAME for part in target.parts):
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    if os.path.lexists(target) and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError(errno.EACCES, "it is read-only, or not a file")
    return target
