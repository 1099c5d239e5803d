"""The options of a picture model over a video."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypedDict

from pydantic import Field, model_validator
from pydantic.fields import FieldInfo

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.views.heads import DIRECTION, WEIGHTED, QueryOption, QueryView
from vitviz.views.pca import FOREGROUND
from vitviz.views.rollout import FIRST_AND_LAST, Rollout
from vitviz.vocabulary import Direction, Fusion, Query

if TYPE_CHECKING:
    from matplotlib.colors import Colormap


Shown = Literal["attention", "rollout", "pca"]
VideoFormat = Literal["mp4", "gif"]

ONLY_FOR: dict[str, tuple[Shown, ...]] = {
    "layer": ("attention", "pca"),
    **dict.fromkeys(("head", "direction", "weighted"), ("attention",)),
    "query": ("attention", "rollout"),
    **dict.fromkeys(("layers", "fusion", "discard"), ("rollout",)),
    "foreground": ("pca",),
}
OF_SHEETS = ("scale", "frame", "notes", "slices", "through")


def _as_in(view: type[Options], name: str) -> Any:
    field = view.model_fields[name]
    return Field(field.default, title=field.title, description=field.description)


class FrameByFrame(Options):
    """A head, rollout or PCA over every frame of a video, on one colour scale."""

    show: Shown = Field("attention", title="Show", description="A layer's attention, rollout, or the features' PCA.")
    layer: int | None = Field(
        None, title="Layer", description="By default the last; for pca, after the model's last norm."
    )
    head: int | None = Field(None, title="Head", description="By default the mean of the layer's heads.")
    query: QueryOption = _as_in(QueryView, "query")
    direction: Direction = DIRECTION
    weighted: bool = WEIGHTED
    layers: Annotated[tuple[int, int], FIRST_AND_LAST] = _as_in(Rollout, "layers")
    fusion: Fusion = _as_in(Rollout, "fusion")
    discard: Annotated[float, Field(ge=0, lt=1)] = _as_in(Rollout, "discard")
    foreground: bool = FOREGROUND
    start: float = Field(0, ge=0, title="From (s)", description="In seconds.")
    end: float | None = Field(None, gt=0, title="To (s)", description="In seconds. By default the video's end.")
    every: int = Field(1, ge=1, title="One frame in", description="Take one frame in this many. The pace stays.")
    side: int | None = Field(
        None,
        ge=64,
        le=3840,
        title="Longer side",
        description="In pixels. By default the video's own, from 480 to 1280 (960 for pca); for a GIF, 480.",
    )
    bare: bool = Field(False, title="Bare", description="No words, no colour bar, and no video beside a PCA.")
    display: Display = Display()

    @classmethod
    def offered(cls) -> dict[str, tuple[FieldInfo, Any]]:
        return {name: option for name, option in super().offered().items() if name not in OF_SHEETS}

    @classmethod
    def unused_by(cls, show: Shown) -> dict[str, Any]:
        """Each with its default."""
        return {name: cls.model_fields[name].default for name, owners in ONLY_FOR.items() if show not in owners}

    @model_validator(mode="after")
    def _has_only_its_own(self) -> Self:
        for name, default in self.unused_by(self.show).items():
            if getattr(self, name) != default:
                raise VitvizError(
                    f"{name} is for {' or '.join(ONLY_FOR[name])}, and this shows {self.show}; leave it out."
                )
        return self


class VideoKeywords(TypedDict, total=False):
    show: Shown
    layer: int | None
    head: int | None
    query: Query
    direction: Direction
    weighted: bool
    layers: tuple[int, int]
    fusion: Fusion
    discard: float
    foreground: bool
    start: float
    end: float | None
    every: int
    side: int | None
    bare: bool
    smooth: bool
    opacity: float
    cmap: str | Colormap | None
    log: bool
    vmin: float | None
    vmax: float | None
    clip: bool
    grey: bool
    outline: bool
