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


def own_size(scene: Scene) -> str:
    """Of an input whose axes are not all pixels; nothing for a picture's."""
    slices, height, width = scene.input.shape[-3:]
    return {
        "clip": f"{slices} frames of {height}×{width} px",
        "volume": f"{slices}×{height}×{width} voxels",
        "spectrogram": f"{width} time frames (across) by {height} frequency bins (upwards)",
    }.get(noun_of(scene), "")


def input_size(shapes: Collection[tuple[int, int]]) -> str:
    """Of one or more (height, width)."""
    if len(shapes) == 1:
        return "{}×{} px".format(*next(iter(shapes)))
    least, most = min(map(max, shapes)), max(map(max, shapes))
    return f"{most if least == most else f'{least}–{most}'} px on the longer side"
