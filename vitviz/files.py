"""Files coming in, from disk or an upload, and files going out, whole or not at all."""

import hashlib
import io
import os
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Self

from vitviz.errors import VitvizError


@dataclass(frozen=True, eq=False)
class InputFile:
    name: str
    source: Path | bytes = field(repr=False)

    @classmethod
    def of(cls, source: "Self | str | os.PathLike[str] | bytes") -> Self:
        if isinstance(source, cls):
            return source
        if isinstance(source, bytes):
            return cls(f"file {digest_of(source)[:12]}", source)
        if not isinstance(source, str | os.PathLike):
            raise VitvizError(f"A file is given by its path or its bytes; got {type(source).__name__}.")
        path = Path(source).expanduser()
        return cls(path.name, path)

    def open(self) -> BinaryIO:
        if isinstance(self.source, bytes):
            return io.BytesIO(self.source)
        try:
            return self.source.open("rb")
        except OSError as error:
            raise VitvizError(f"Cannot open {self.source} ({error.strerror}); check the path.") from error

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    @cached_property
    def digest(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, or `name (2)` and so on where it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Write every file under a spare name first, so that a full disk spoils none of the old ones."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = path.with_name(f".{secrets.token_hex(8)}.part")
            drafts[path].write_bytes(data)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()
        raise VitvizError(f"Cannot write {path} ({error.strerror}); make room or choose another place.") from error
