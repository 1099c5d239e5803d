"""Finding a view by its kind. Each is in the file of that name, so a new one is found without being listed."""

import inspect
import pkgutil
from importlib import import_module

from vitviz import views
from vitviz.errors import VitvizError
from vitviz.views.view import View


def view_of_kind(kind: str) -> type[View]:
    if kind in (module.name for module in pkgutil.iter_modules(views.__path__)):
        for _, found in inspect.getmembers(import_module(f"{views.__name__}.{kind}")):
            if isinstance(found, type(View)) and issubclass(found, View) and found.model_fields["kind"].default == kind:
                return found
    raise VitvizError(f"This vitviz has no figure of the kind {kind!r}; upgrade vitviz to draw it.")
