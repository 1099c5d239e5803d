"""What is kept between reruns, bounded in bytes. Keys hold digests, so a visitor finds only what they brought."""

import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache, cached

from vitviz.files import InputFile
from vitviz.options import Reading

if TYPE_CHECKING:
    from vitviz.vocabulary import Ranges

SMALLEST_ENTRY = 2**20


class ByteCache:
    def __init__(self, limit: int) -> None:
        # One entry larger than the limit pushes all others out, and is kept.
        self._entries: LRUCache[Hashable, Any] = LRUCache(
            limit, lambda value: min(limit, max(SMALLEST_ENTRY, _size(value)))
        )
        # The condition makes a second request for a key wait for the first, not repeat its work.
        self.get = cached(self._entries, key=lambda key, _: key, condition=threading.Condition())(_make)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries


def _make(_: Hashable, make: Callable[[], Any]) -> Any:
    return make()


def _size(value: Any) -> int:
    return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)


models = ByteCache(3 * 2**30)
pictures = ByteCache(256 * 2**20)
facts = ByteCache(4096 * SMALLEST_ENTRY)  # that many, of a few numbers each
results = ByteCache(2**30)


def picture(file: InputFile, reading: Reading, slices: int | None = None, ranges: "Ranges | None" = None) -> Any:
    from vitviz.images import open_picture

    key = (file.name, file.digest, reading, slices, repr(ranges or None))
    return pictures.get(
        key, lambda: open_picture(file, ranges or None, with_digest=True, slices=slices, **reading.keywords())
    )


def extent(file: InputFile, reading: Reading, slices: int | None) -> Any:
    from vitviz.images import extent_of

    return facts.get(
        ("extent", file.digest, reading, slices), lambda: extent_of(file, slices=slices, **reading.keywords())
    )


def offer(file: InputFile, reading: Reading, slices: int | None) -> Any:
    from vitviz.images.offers import offer_of

    return facts.get(("offer", file.digest, reading, slices), lambda: offer_of(file, reading, slices))


def is_video(file: InputFile) -> bool:
    from vitviz.images import video

    def by_its_header() -> bool:
        with file.open() as stream:
            return video.is_video(stream)

    return facts.get(("is_video", file.digest), by_its_header)
