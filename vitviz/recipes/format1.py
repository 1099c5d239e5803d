"""Format 1 of the recipe file. It is frozen: users' files rely on these names, shapes and defaults.

It shares no class with the views, which are free to change and which check the values. It carries a kind of figure,
an option or a run setting that came later as it finds it. docs/figures.md describes each field.
"""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from vitviz.declaration import Options

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Plain = bool | int | float | str | None


class Stored(Options):
    model_config = ConfigDict(extra="allow")


class Display(Stored):
    smooth: bool = True
    opacity: float = 0.6
    cmap: str = "inferno"
    scale: str = "each"
    log: bool = False
    clip: bool = False
    outline: bool = False


class Page(Stored):
    width: str | float = "neurips"
    font_size: float = 8
    dpi: int = 300
    title: str = ""
    text: dict[str, str] = {}
    bare: bool = False


class Heads(Stored):
    kind: Literal["heads"] = "heads"
    display: Display = Display()
    layer: int = -1
    query: str | tuple[int, int] | None = None
    direction: str = "from"


class ChosenHeads(Stored):
    kind: Literal["chosen_heads"] = "chosen_heads"
    display: Display = Display()
    heads: list[tuple[int, int | None]]
    query: str | tuple[int, int] | None = None
    direction: str = "from"


class LayerMeans(Stored):
    kind: Literal["layer_means"] = "layer_means"
    display: Display = Display()
    layer: int = -1


class Rollout(Stored):
    kind: Literal["rollout"] = "rollout"
    display: Display = Display()
    look: str = "heatmap"
    layers: tuple[int, int] = (0, -1)
    fusion: str = "mean"
    discard: float = 0
    by_depth: bool = False


class Evidence(Stored):
    kind: Literal["evidence"] = "evidence"
    display: Display = Display(clip=True)
    targets: list[int | str] = []
    method: str = "libra"


class Depth(Stored):
    kind: Literal["depth"] = "depth"
    statistic: str | None = None
    layout: str = "shared"
    relative_depth: bool = False
    relative_distance: bool = False
    from_trace: bool = False


class Embeddings(Stored):
    kind: Literal["embeddings"] = "embeddings"
    parts: list[str] = ["filters", "positions"]
    depth: Depth | None = None


class Deletion(Stored):
    kind: Literal["deletion"] = "deletion"


class Effects(Stored):
    kind: Literal["effects"] = "effects"
    target: int | str | None = None


Kind = Annotated[
    Heads | ChosenHeads | LayerMeans | Rollout | Evidence | Depth | Embeddings | Deletion | Effects,
    Field(discriminator="kind"),
]


class LaterFigure(Stored):
    """Another kind, or one of those above with a value of another shape."""

    kind: str


class FileEntry(Options):
    name: str
    path: str
    """From the recipe's folder."""
    sha256: Digest
    crop: tuple[float, float, float, float] | None = None


class LoadOptions(Options):
    """These go straight to `vitviz.load`, so no others are let through."""

    weight_set: str | None = None
    labels: list[str] | None = None
    size: str | tuple[int, int] | None = None
    mean: float | list[float] | None = None
    std: float | list[float] | None = None
    arch: dict[str, Plain | list[Plain]] | None = None
    task: Literal["classes", "labels", "regression", "features"] | None = Field(
        None, exclude_if=lambda value: value is None
    )
    normalization: str | None = Field(None, exclude_if=lambda value: value is None)


class ModelEntry(Options):
    name: str
    source: str
    origin: Literal["name", "folder", "code"]
    weights: FileEntry | None = None
    options: LoadOptions = LoadOptions()
    sha256: Digest
    """Of the weights as loaded."""
    setup: dict[str, list[float]]


class Recipe(Stored):
    vitviz_recipe: Literal[1] = 1
    vitviz_version: str = ""
    figure: Kind | LaterFigure = Field(union_mode="left_to_right")
    page: Page
    format: Literal["pdf", "svg", "png"]
    models: list[ModelEntry] = Field([], max_length=64)
    pictures: list[FileEntry] = []
    tables: list[FileEntry] = []
    size: str | tuple[int, int] | None = None
    same_part: bool = True
    precision: str = "float32"
    heads_off: list[tuple[int, int]] = []
    ranges: dict[str, tuple[float, float]] | None = Field(None, exclude_if=lambda ranges: not ranges)
    """Of a survey's deep pictures. One that was stopped took them from more pictures than it lists."""
    wrote: dict[str, Digest] = {}
    """The digest of each file written with the recipe, by suffix: only these may be replaced later."""
