"""Parts of the plots' captions."""

from collections.abc import Collection, Sequence

from vitviz.core.cuts import is_clip
from vitviz.core.grid import Scene


def in_a_list(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def noun_of(scene: Scene) -> str:
    if scene.stack:
        return "clip" if is_clip(scene) else "volume"
    return "spectrogram" if scene.is_spectrogram else "image"


def size_of(scenes: Sequence[Scene]) -> str:
    """Of the inputs of one model."""
    shapes = sorted({scene.input.shape[1:] for scene in scenes})
    words = {
        "image": "{}×{}",
        "clip": "{} frames of {}×{} px",
        "volume": "{}×{}×{} voxels",
        "spectrogram": "{1} time frames (across) by {0} frequency bins (upwards)",
    }[noun := noun_of(scenes[0])]
    each = " or ".join(words.format(*shape) for shape in shapes)
    if noun != "image":
        return each
    is_one_side = len(shapes) > 1 and len(set(map(max, shapes))) == 1
    return f"a longer side of {max(shapes[0])} px" if is_one_side else f"{each} px"


def input_size(shapes: Collection[tuple[int, int]]) -> str:
    """Of one or more (height, width)."""
    if len(shapes) == 1:
        return "{}×{} px".format(*next(iter(shapes)))
    least, most = min(map(max, shapes)), max(map(max, shapes))
    return f"{most if least == most else f'{least}–{most}'} px on the longer side"
