"""Parts of the plots' captions."""

from collections.abc import Collection, Sequence


def in_a_list(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def input_size(shapes: Collection[tuple[int, int]]) -> str:
    """Of one or more (height, width)."""
    if len(shapes) == 1:
        return "{}×{} px".format(*next(iter(shapes)))
    least, most = min(map(max, shapes)), max(map(max, shapes))
    return f"{most if least == most else f'{least}–{most}'} px on the longer side"
