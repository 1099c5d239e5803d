"""PyTorch's pickled files as plain data. torch's restricted reader does the reading, so none of their code runs."""

import io
import pickle
import pickletools
import re
import threading
import zipfile
from collections import OrderedDict
from itertools import count
from typing import Any, BinaryIO

import torch

LIKE_A_DICT = re.compile(r"(dict|cfgnode|munch|bunch)$", re.I)
MAX_UNPACKED_BYTES = 32 * 2**30
PICKLES_IN_THE_OLD_FORMAT = 5  # before torch 1.6: three small ones, the content, and its storages' names
NEWER_PROTOCOLS = (b"\x80\x03", b"\x80\x04", b"\x80\x05")
AS_SEQUENCES = {"EMPTY_SET": pickle.EMPTY_LIST, "ADDITEMS": pickle.APPENDS, "FROZENSET": pickle.TUPLE}

_allow_list_lock = threading.Lock()  # torch keeps one allow-list for all threads


class Inert:
    """Stands in for an object of a class that the checkpoint names, and keeps what it would be built from."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def unpickled(stream: BinaryIO, *, zipped: bool) -> Any:
    stream = _archive_for_torch(stream) if zipped else _pickles_for_torch(stream)
    with _allow_list_lock:
        stream.seek(0)
        if zipped:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(stream)
        else:
            steps = (step for _ in range(PICKLES_IN_THE_OLD_FORMAT) for step in pickletools.genops(stream))
            names = [str(name).replace(" ", ".") for code, name, _ in steps if code.name == "GLOBAL"]
        stream.seek(0)
        with torch.serialization.safe_globals([(_stand_in(name), name) for name in set(names)]):
            return torch.load(stream, map_location="cpu", weights_only=True)


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")


def _stand_in(name: str) -> type:
    """torch fills only plain dicts and lists."""
    plain = OrderedDict if LIKE_A_DICT.search(name) else list if name.lower().endswith(("deque", "list")) else None

    class StandIn(Inert):
        def __new__(cls, *arguments: Any, **_: Any) -> Any:
            if plain:
                return plain()
            inert = super().__new__(cls)
            inert.name, inert.arguments = name, arguments
            return inert

    return StandIn


def _archive_for_torch(stream: BinaryIO) -> BinaryIO:
    archive = zipfile.ZipFile(stream)
    check_unpacked_size(archive)
    if any(name.endswith("/constants.pkl") for name in archive.namelist()):
        raise ValueError("it is TorchScript, which is code")
    content = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
    if content is None or not archive.open(content).read(2).startswith(NEWER_PROTOCOLS):
        return stream
    with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            copy.writestr(
                name, _as_protocol_2(io.BytesIO(archive.read(name))) if name == content else archive.read(name)
            )
    return rewritten


def _pickles_for_torch(stream: BinaryIO) -> BinaryIO:
    if not stream.read(2).startswith(NEWER_PROTOCOLS):
        return stream
    stream.seek(0)
    whole = io.BytesIO(stream.read())
    return io.BytesIO(b"".join(_as_protocol_2(whole) for _ in range(PICKLES_IN_THE_OLD_FORMAT)) + whole.read())


def _as_protocol_2(stream: io.BytesIO) -> bytes:
    """The next pickle in the only protocol that torch's restricted reader knows; sets become sequences.

    Protocol 4 names a class by two strings on the stack, either of which may come from the memo. So short strings
    are held as text, and written out wherever they are used.
    """
    steps: list[bytes | str] = []
    texts: dict[int, str] = {}
    slots = count()
    for code, value, start in pickletools.genops(stream):
        argument: Any = value
        match code.name:
            case "PROTO" | "FRAME":
                pass
            case "SHORT_BINUNICODE":
                steps.append(argument)
            case "SHORT_BINBYTES" | "BINBYTES" | "BINBYTES8" | "BYTEARRAY8":
                steps.append(_text(argument.decode("latin-1")))
            case "MEMOIZE" if isinstance(steps[-1], str):
                texts[next(slots)] = steps[-1]
            case "MEMOIZE":
                steps.append(pickle.LONG_BINPUT + next(slots).to_bytes(4, "little"))
            case "BINGET" | "LONG_BINGET" if argument in texts:
                steps.append(texts[argument])
            case "STACK_GLOBAL":
                steps[-2:] = [pickle.GLOBAL + f"{steps[-2]!s}\n{steps[-1]!s}\n".encode()]
            case name:
                steps.append(AS_SEQUENCES.get(name) or bytes(stream.getbuffer()[start : stream.tell()]))
    return b"\x80\x02" + b"".join(_text(step) if isinstance(step, str) else step for step in steps)


def _text(text: str) -> bytes:
    encoded = text.encode("utf-8", "surrogatepass")
    return pickle.BINUNICODE + len(encoded).to_bytes(4, "little") + encoded
