"""How a sheet's files were read, for its caption."""

from collections.abc import Iterable

from vitviz.core.grid import Scene

MOST_WAYS = 3
VARIOUS = {
    "frames": "Each file has its own choice of frames or slices.",
    "bands": "Each file has its own choice of bands.",
    "window": "Each file has its own window from black to white.",
}


def how_read(scenes: Iterable[Scene]) -> str:
    """Files go unnamed, since a scan's name may be a patient's."""
    every, sentences = [scene.shown for scene in scenes], list[str]()
    for what, various in VARIOUS.items():
        ways = dict.fromkeys(shown[what].removesuffix(".") for shown in every if shown.get(what))
        if ways:
            is_shared = len(ways) == 1 and all(shown.get(what) for shown in every)
            words = "; or ".join(ways) if is_shared else f"depending on the file, {'; or '.join(ways)}"
            sentences.append(various if len(ways) > MOST_WAYS else f"{words[0].upper()}{words[1:]}.")
    return " ".join(sentences)
