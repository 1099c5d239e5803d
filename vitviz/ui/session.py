"""One visitor's pictures, models and selection. Nothing here is shared with another visitor."""

from collections import ChainMap
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from vitviz.errors import VitvizError
from vitviz.files import InputFile, unused_name
from vitviz.models.catalog import CATALOG, HUB_PREFIX
from vitviz.models.choice import ModelChoice
from vitviz.ui import server
from vitviz.ui.caches import ByteCache

if TYPE_CHECKING:
    from vitviz.views.sources import Sources

FIRST_SAMPLE = "photographer.jpg"
MOST_OFFERED = 500
MOST_UPLOADS = 32
MOST_UPLOAD_BYTES = 512 * 2**20
MOST_CHECKPOINT_BYTES = 8 * 2**30


@cache
def samples() -> dict[str, InputFile]:
    paths = sorted((server.HOME / "assets").glob("*.jpg"), key=lambda path: (path.name != FIRST_SAMPLE, path))
    return {path.name: InputFile.of(path) for path in paths}


def listed_models() -> dict[str, ModelChoice]:
    """The owner's models, then the catalog's."""
    models: dict[str, ModelChoice] = {}
    for choice in server.settings.models:
        name = choice.name or Path(choice.source).name + (
            f"@{Path(choice.weights.name).stem}" if choice.weights else ""
        )
        _add_model(models, choice, name)
    if not (models and server.is_shared()):
        for source, listed in CATALOG.items():
            _add_model(models, ModelChoice(HUB_PREFIX + source), listed.name)
    return models


def _add_model(models: dict[str, ModelChoice], choice: ModelChoice, name: str) -> str:
    name = unused_name(name, models)
    models[name] = choice.named(name)
    return name


@dataclass
class Session:
    pictures: dict[str, InputFile]
    models: dict[str, ModelChoice]
    picture: str
    model: str
    last_good_model: str = ""
    size: str | None = None
    crops: dict[str, tuple[int, int, int, int]] = field(default_factory=dict)
    selection: dict[str, Any] = field(default_factory=dict)
    """The explorer's, as `Selection` takes it."""
    pins_centre: bool = False
    survey: Any = None
    tables: "Sources | None" = None
    pages: dict[str, Any] = field(default_factory=dict)
    page: str = ""
    """The path of the one that is open."""
    page_options: dict[str, str] = field(default_factory=dict)
    """For each page, the options of its view as the URL has them."""
    linked: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    """The options in the link that the visitor came by, under the picture and the model that they are meant for."""
    problems: list[str] = field(default_factory=list)
    """To be shown once."""
    uploads: int = 0
    held: ChainMap[Any, Any] = field(default_factory=lambda: ChainMap({}, {}))
    """What this run and the last one used. A page too large for the caches still runs no model twice."""

    def begin_run(self) -> None:
        if self.held.maps[0]:
            self.held = ChainMap({}, self.held.maps[0])

    def recall(self, cache: ByteCache, key: Hashable, make: Callable[[], Any], waiting: Callable[[Any], Any]) -> Any:
        """`waiting` is given the work to do, when there is any, so that it can show progress."""
        work = partial(cache.get, key, make)
        value = self.held[key] = self.held[key] if key in self.held else work() if key in cache else waiting(work)
        return value

    @property
    def shows_sample(self) -> bool:
        return self.picture in samples()

    @property
    def shows_listed_model(self) -> bool:
        return self.model in listed_models()

    def every_picture(self) -> dict[str, InputFile]:
        """The sidebar's, and then the last survey's."""
        surveyed = self.survey and self.survey.worker.result
        files = [picture.file for picture in surveyed.pictures[:MOST_OFFERED]] if surveyed else []
        return self.pictures | {file.name: file for file in files if file.name not in self.pictures}

    def add_picture(self, file: InputFile) -> None:
        same = (
            name for name, known in self.pictures.items() if known.name == file.name and known.digest == file.digest
        )
        self.picture = next(same, None) or unused_name(file.name, self.pictures)
        self.pictures[self.picture] = InputFile(self.picture, file.source)
        own = {name: len(one.source) for name, one in self.pictures.items() if isinstance(one.source, bytes)}
        for name in [name for name in own if name != self.picture]:
            if len(own) > MOST_UPLOADS or sum(own.values()) > MOST_UPLOAD_BYTES:
                del own[name], self.pictures[name]
                self.crops.pop(name, None)

    def add_model(self, choice: ModelChoice, name: str) -> None:
        held = {one.weights.digest: one.weights.source for one in (*self.models.values(), choice) if one.weights}
        if sum(len(source) for source in held.values() if isinstance(source, bytes)) > MOST_CHECKPOINT_BYTES:
            raise VitvizError(
                f"Your checkpoints would pass {MOST_CHECKPOINT_BYTES >> 30} GB; remove one from the list first."
            )
        self.model = _add_model(self.models, choice, name)

    def take_uploads(self, uploaded: list[Any]) -> list[InputFile]:
        """Streamlit would keep its own copy of each until the visitor leaves. Uploaders keyed on `uploads` empty."""
        context = get_script_run_ctx()
        for one in uploaded if context else ():
            context.uploaded_file_mgr.remove_file(context.session_id, one.file_id)  # type: ignore[union-attr]
        self.uploads += 1
        return [as_file(one) for one in uploaded]


def as_file(uploaded: Any) -> InputFile:
    return InputFile(uploaded.name, uploaded.getvalue())


def fresh() -> Session:
    models = listed_models()
    return Session(dict(samples()), models, FIRST_SAMPLE, next(iter(models)), size=server.settings.size)


def current() -> Session:
    return st.session_state.session
