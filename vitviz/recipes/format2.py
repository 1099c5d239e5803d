"""Format 2 of the recipe file. It is frozen: users' files rely on these names, shapes and defaults.

It shares no class with the views, which are free to change and which check the values. It carries a kind of figure,
an option or a run setting that came later as it finds it. docs/recipes.md describes each field.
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
    opacity: float = 0.9
    cmap: str | list[str] | None = None
    scale: str = "each"
    log: bool = False
    vmin: float | None = None
    vmax: float | None = None
    clip: bool = True
    frame: str = "tile"
    grey: bool = True
    notes: bool = False
    outline: bool = False


class Page(Stored):
    width: str | float = "neurips"
    font: str = "sans"
    font_size: float = 8
    dpi: int = 300
    title: str = ""
    text: dict[str, str] = {}
    bare: bool = False


class Point(Options):
    x: float
    y: float


class RelativePoint(Options):
    across: float
    down: float


Query = str | tuple[int, int] | Point | RelativePoint | None


class OfAQuery(Stored):
    display: Display = Display()
    query: Query = None
    direction: str = "from"
    weighted: bool = False
    look: str = "heatmap"


class Heads(OfAQuery):
    kind: Literal["heads"] = "heads"
    layer: int = -1


class ChosenHeads(OfAQuery):
    kind: Literal["chosen_heads"] = "chosen_heads"
    heads: list[tuple[int, int | None]]


class Cross(Stored):
    kind: Literal["cross"] = "cross"
    display: Display = Display()
    layer: int = -1
    queries: list[int] = []
    head: int | None = None
    weighted: bool = False


class Column(Stored):
    show: str = "head"
    name: str = ""
    model: int = 0
    minus: int | None = None
    minus_head: tuple[int, int | None] | None = None
    look: str = "heatmap"
    layer: int = -1
    head: int | None = None
    direction: str = "from"
    weighted: bool = False
    target: int | str | None = None
    method: str = "combined"
    vmin: float | None = None
    vmax: float | None = None
    cmap: str | list[str] | None = None
    files: list[int] = []
    label: str = "Value"
    on: str | None = None


class Grid(Stored):
    kind: Literal["grid"] = "grid"
    display: Display = Display()
    columns: list[Column]
    queries: list[Query] = []
    row_labels: list[str] = []
    transpose: bool = False
    show_input: bool = True


class Rollout(Stored):
    kind: Literal["rollout"] = "rollout"
    display: Display = Display()
    look: str = "heatmap"
    layers: tuple[int, int] = (0, -1)
    fusion: str = "mean"
    discard: float = 0
    query: Query = None
    by_depth: bool = False


class Evidence(Stored):
    kind: Literal["evidence"] = "evidence"
    display: Display = Display()
    targets: list[int | str] = []
    against: int | str | None = None
    method: str = "combined"
    layers: tuple[int, int] | None = None
    signed: bool = False


class Ablation(Stored):
    kind: Literal["ablation"] = "ablation"
    display: Display = Display()
    target: int | str | None = None
    method: str = "combined"


class Depth(Stored):
    kind: Literal["depth"] = "depth"
    statistic: str | None = None
    layout: str | None = None
    layers: list[int] = []
    steps: list[float] = []
    relative_depth: bool = False
    relative_distance: bool | None = None
    from_trace: bool = False


class Embeddings(Stored):
    kind: Literal["embeddings"] = "embeddings"
    parts: list[str] = ["filters", "positions"]
    depth: Depth | None = None


class Deletion(Stored):
    kind: Literal["deletion"] = "deletion"
    target: int | str | None = None
    methods: list[str] = ["combined", "legrad", "libra_fullgrad", "gradient_rollout", "rollout", "random"]


class Effects(Stored):
    kind: Literal["effects"] = "effects"
    target: int | str | None = None
    exact: bool = False


class OfFeatures(Stored):
    display: Display = Display()
    by_depth: bool = False


class Pca(OfFeatures):
    kind: Literal["pca"] = "pca"
    layer: int | None = None
    foreground: bool = False


class Similarity(OfFeatures):
    kind: Literal["similarity"] = "similarity"
    query: Query = None
    layer: int | None = None


class Norms(OfFeatures):
    kind: Literal["norms"] = "norms"
    layer: int = -1
    distribution: bool = False


class PatchClasses(OfFeatures):
    kind: Literal["patch_classes"] = "patch_classes"
    layer: int = -1


class Readings(Stored):
    kind: Literal["readings"] = "readings"


class Cka(Stored):
    kind: Literal["cka"] = "cka"
    batch: int = 16


Kind = Annotated[
    Heads
    | ChosenHeads
    | Cross
    | Grid
    | Rollout
    | Evidence
    | Ablation
    | Depth
    | Embeddings
    | Deletion
    | Effects
    | Pca
    | Similarity
    | Norms
    | PatchClasses
    | Readings
    | Cka,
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
    task: Literal["classes", "labels", "regression", "features"] | None = None
    normalization: str | None = None
    prompts: list[str] | None = None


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
    vitviz_recipe: Literal[1, 2] = 2
    vitviz_version: str = ""
    figure: Kind | LaterFigure = Field(union_mode="left_to_right")
    page: Page
    format: Literal["pdf", "svg", "png"]
    models: list[ModelEntry] = Field([], max_length=64)
    pictures: list[FileEntry] = []
    tables: list[FileEntry] = []
    maps: list[FileEntry] = []
    size: str | tuple[int, int] | None = None
    same_part: bool = True
    precision: str = "float32"
    heads_off: list[tuple[int, int]] = []
    ranges: dict[str, tuple[float, float]] | None = Field(None, exclude_if=lambda ranges: not ranges)
    """Of a survey's deep pictures. One that was stopped took them from more pictures than it lists."""
    wrote: dict[str, Digest] = {}
    """The digest of each file written with the recipe, by suffix: only these may be replaced later."""
