"""All that one tab has chosen. The page, its URL and Export are derived from this, and widgets only change it."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.models.choice import ModelChoice
from vitviz.options import Display
from vitviz.ui import server
from vitviz.ui.belongings import Belongings, listed_models, samples

Declared = TypeVar("Declared", bound=Options)

PICTURE_IS_GONE = "The picture that was shown here is no longer in the list; upload it again to see it."
SHARED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("direction", "weighted", "wants_readout", "method"), ()),
    **dict.fromkeys(("layer", "after", "head", "cross", "cross_query", "first_layer", "heads_off"), ("model",)),
    **dict.fromkeys(("slices", "through"), ("model",)),
    **dict.fromkeys(("query", "region", "starred_rows"), ("picture",)),
    **dict.fromkeys(("bands", "window", "normalized"), ("picture",)),
    **dict.fromkeys(("slice", "targets", "against", "frames", "orientation"), ("model", "picture")),
    **dict.fromkeys(("title", "text", "bare", "label"), ("figure", "model", "picture")),
    "variant": ("figure",),
    **dict.fromkeys(("vmin", "vmax"), ("page", "is_log")),
}
"""Options that are one choice wherever they are declared, each with the fields of `Visit` that it belongs to: every
model has its own layer. Any other option belongs to the class that declares it."""


@dataclass(eq=False)
class Visit:
    own: Belongings
    picture: str
    """Its digest."""
    model: str
    """Its name in `own.models`."""
    size: str | None = None
    beside: str | None = None
    """The explorer's second model."""
    crops: dict[str, tuple[int, int, int, int]] = field(default_factory=dict)
    """By picture."""
    phrases: dict[str, str] = field(default_factory=dict)
    """By model, as they were typed."""
    compared: list[str] | None = None
    """The models of Distance and Compare. Until the visitor lists some, they follow `studied`."""
    studied: str = ""
    """The model last chosen in the sidebar. A click on another model's head leaves it."""
    last_good_model: str = ""
    page: str = ""
    """The one that is open."""
    figure: str = ""
    """The one last opened in Export."""
    options: dict[Hashable, Any] = field(default_factory=dict)
    """What the visitor has set, by `slot`. It stays as it was set, even where the model or the size cannot show it."""
    linked: dict[str, Any] = field(default_factory=dict)
    """The options in the link that the visitor came by, until its page has taken them."""
    address: dict[str, str] = field(default_factory=dict)
    """The parameters last written to the URL."""

    @classmethod
    def fresh(cls, own: Belongings) -> Self:
        return cls(own, next(iter(samples())), next(iter(own.models)), server.settings.size)

    def copy(self) -> Self:
        return replace(self, crops=dict(self.crops), phrases=dict(self.phrases), options=dict(self.options))

    def slot(self, declared: type[Options], name: str) -> Hashable:
        if name in SHARED:
            return name, *(getattr(self, owner) for owner in SHARED[name])
        return name, declared.__name__

    def chosen(self, declared: type[Declared], **fixed: Any) -> Declared:
        """With what the visitor has set, and its own defaults for the rest."""
        values = self._set(declared)
        for name, one in declared.model_fields.items():
            if isinstance(one.default, Options):
                values[name] = one.default.changed(**self._set(type(one.default)))
        return declared.checked(values | fixed)

    def _set(self, declared: type[Options]) -> dict[str, Any]:
        values = {name: self.options.get(self.slot(declared, name)) for name in declared.model_fields}
        return {name: value for name, value in values.items() if value is not None}

    def choose(self, declared: type[Options], **changes: Any) -> None:
        """None is the default again. A group, such as `display`, is given as a dict of the options that change."""
        fields = declared.model_fields
        groups = {name for name in changes if name in fields and isinstance(fields[name].default, Options)}
        for name in groups:
            self.choose(type(fields[name].default), **dict(changes.pop(name)))
        given = {name: value for name, value in changes.items() if value is not None}
        checked = declared.checked(
            {name: value for name, value in self._set(declared).items() if name not in changes} | given
        )
        for name in changes:
            self.options[self.slot(declared, name)] = getattr(checked, name) if name in given else None

    @property
    def is_log(self) -> bool:
        """A colour range from zero would be no range on a log scale, so each scale keeps its own."""
        return bool(self.options.get(self.slot(Display, "log")))

    @property
    def file(self) -> InputFile:
        if file := self.own.pictures.get(self.picture):
            return file
        raise VitvizError(PICTURE_IS_GONE)

    @property
    def choice(self) -> ModelChoice:
        return self.own.models[self.model]

    @property
    def shows_listed_model(self) -> bool:
        return self.model in listed_models()

    def phrases_of(self, model: str) -> str:
        """At first, those of the command line."""
        return self.phrases.get(model, "\n".join(self.own.models[model].options.get("prompts", ())))

    def study(self, model: str) -> None:
        self.model = self.studied = model

    def models_to_compare(self) -> list[str]:
        """By default the model that is studied, after its published weights if it is a checkpoint."""
        models = self.own.models
        if self.compared is not None:
            return [name for name in self.compared if name in models]
        name = self.studied if self.studied in models else self.model
        published = (other for other, one in models.items() if one.source == models[name].source and not one.weights)
        return list(dict.fromkeys([next(published, name) if models[name].weights else name, name]))

    def drop_model(self) -> None:
        """Takes the current model off the list, if it is the visitor's own, and goes back to one that works."""
        if not self.shows_listed_model:
            self.own.remove_model(self.model)
            self.phrases.pop(self.model, None)
            of_model = [name for name, owners in SHARED.items() if owners == ("model",)]
            for name in of_model:
                self.options.pop((name, self.model), None)
        self.study(self.last_good_model if self.last_good_model in self.own.models else next(iter(self.own.models)))

    def leave_what_is_gone(self) -> list[str]:
        """Another tab may have removed the picture or a model. Says so."""
        notes, fresh = [], self.fresh(self.own)
        if self.picture not in self.own.pictures:
            self.picture = fresh.picture
            notes.append(PICTURE_IS_GONE)
        if self.model not in self.own.models:
            notes.append(f"{self.model} is no longer in the list; add it again to see it.")
            self.study(fresh.model)
        if self.beside not in self.own.models:
            self.beside = None
        return notes
