"""How the models are run, whatever the view. The command offers these and the recipe stores them."""

from typing import Annotated, Any

from pydantic import Field

from vitviz.declaration import Options, Spelled, read_pair
from vitviz.options import Reading
from vitviz.vocabulary import Precision, Ranges, Size


def _read_heads(texts: list[str]) -> list[tuple[int, int]]:
    return [read_pair(text, "LAYER.HEAD") for text in texts]


class RunSettings(Options):
    size: Annotated[Size, Spelled(read=str)] = Field(
        None,
        description="Feed the whole picture at 448x672 (height x width), 448 (a square) or long:672 (its own shape).",
    )
    same_part: Annotated[bool, Spelled("--same-part/--own-crops")] = Field(
        True,
        title="All models see the same part of a picture",
        description="Models whose crops differ all get the whole picture. Otherwise one model's crop against "
        "another's squash would confound the comparison.",
    )
    precision: Precision = Field("float32", description="bfloat16 is faster where the hardware has it, and less exact.")
    heads_off: Annotated[tuple[tuple[int, int], ...], Spelled("--off", _read_heads, repeated=True)] = Field(
        (), description="Switch a head off, as 11.3 (layer.head)."
    )
    reading: Reading = Reading()
    ranges: Ranges | None = None
    """From black to white, for a survey's deep pictures: those that it was measured in, or is to be."""

    def of_a_set(self) -> dict[str, Any]:
        """The keywords of `cka`, and of the others that stream many pictures."""
        return {"size": self.size, **self.reading.keywords()}

    def of_a_pass(self) -> dict[str, Any]:
        """The keywords of `Model.trace` and `explain`."""
        return {"size": self.size, "heads_off": self.heads_off}
