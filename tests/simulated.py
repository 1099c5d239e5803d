"""The app without a browser, through Streamlit's AppTest. The browser's script is played by `Page`."""

import json
import sys

import numpy as np
import timm
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash
from support import ROOT, SMALL, small_vit

from vitviz.models.choice import ModelChoice
from vitviz.ui import export_dialog, server, session
from vitviz.ui.pages import explore
from vitviz.ui.visitors import Visitors

WIDGETS = ("selectbox", "multiselect", "slider", "toggle", "button_group", "text_input", "text_area", "number_input")
SHAPES = {"Three": SMALL, "Two": SMALL | {"depth": 2, "num_heads": 2, "patch_size": 8}}


def saved_models(parent):
    """Two small models. Two of each one's classes have one name."""
    found = {name: parent / name for name in SHAPES}
    config = {"label_names": ["crane", "cat", "dog", "crane", "eel", "fox", "gnu"]}
    for name, shape in SHAPES.items():
        timm.models._hub.save_for_hf(small_vit(**shape), found[name], dict(config), shape, safe_serialization=True)
    return found


def _wait_for_the_run(runner, timeout):
    runner._script_thread.join(timeout)
    if not runner.script_stopped():
        runner.request_stop()
        raise TimeoutError(f"The page still ran after {timeout} s.")


class Site:
    def __init__(self, monkeypatch, folders):
        self.now, self.opening, self.exports, self.explorer = 0, None, [], {}
        self.visitors = Visitors(2**30, lambda _: False, lambda: self.now)
        models = [ModelChoice(str(folder), name) for name, folder in folders.items()]
        # Streamlit leaves app.py as __main__, which any process that a later test spawns would run.
        monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        # AppTest would search all installed packages for components, and ask each millisecond whether a run is over.
        monkeypatch.setattr("streamlit.components.v2.manifest_scanner.scan_component_manifests", list)
        monkeypatch.setattr("streamlit.testing.v1.local_script_runner.require_widgets_deltas", _wait_for_the_run)
        monkeypatch.setattr(server, "settings", server.Settings(models, device="cpu"))
        monkeypatch.setattr(server, "is_shared", lambda: False)
        monkeypatch.setattr(session, "visitors", lambda: self.visitors)
        monkeypatch.setattr(session, "browser_keys", lambda: self.opening)
        monkeypatch.setattr(explore, "_viewer", lambda **given: self.explorer.update(given))
        monkeypatch.setattr(export_dialog, "_downloads", lambda export, stem: self.exports.append(export))

    def open(self, path="", browser="browser", tab="tab", **parameters):
        self.opening = browser, tab
        return Page(
            self, path, {name: json.dumps(one) if isinstance(one, dict) else one for name, one in parameters.items()}
        )


class Page:
    def __init__(self, site, path, parameters):
        self.site, self.keys = site, site.opening
        self.app = AppTest.from_file(ROOT / "app.py", default_timeout=120)
        self.app.query_params.update(parameters)
        self.go(path or "explore")

    def run(self):
        self.app.run()
        assert not self.app.exception, [(one.message, one.stack_trace[-3:]) for one in self.app.exception]
        return self

    def go(self, path):
        self.path, self.app._page_hash = path, calc_hash(path)
        return self.run()

    def reloaded(self):
        return self.site.open(self.path, *self.keys, **self.address)

    @property
    def address(self):
        return {name: value[0] if isinstance(value, list) else value for name, value in self.app.query_params.items()}

    @property
    def visit(self):
        return self.app.session_state.session.visit

    @property
    def words(self):
        kinds = ("caption", "info", "error", "markdown")
        return (
            " ".join(one.value for kind in kinds for one in self.app.get(kind)).replace("\\", "").replace("\u2060", "")
        )

    def __getitem__(self, label):
        (found,) = [one for kind in WIDGETS for one in self.app.get(kind) if one.label == label]
        return found

    def set(self, label, value):
        """An option of a list is given by the start of its words."""
        widget = self[label]
        if widget.type in ("selectbox", "button_group"):
            value = next(words for words in widget.options if words.startswith(value))
        widget.set_value(value)
        return self.run()

    def type(self, label, text):
        """Into a list that takes the user's own words."""
        self[label].options.append(text)
        self[label].set_value(text)
        return self.run()

    def click(self, label):
        next(button for button in self.app.button if button.label == label).click()
        return self.run()

    def upload(self, label, files):
        (uploader,) = [one for one in self.app.file_uploader if one.label.startswith(label)]
        for name, data in files.items():
            uploader.upload(name, data)
        return self.run()

    def export(self, button="Export"):
        """What the dialog offers for download. The dialog stays open."""
        self.click(button)
        return self.exported

    @property
    def exported(self):
        assert not self.app.error, self.words
        return self.site.exports[-1]

    def explored(self, model=0):
        """The selection that the explorer's script is sent."""
        data = self.go("explore").site.explorer["data"]
        return json.loads(data[4 : 4 + int(np.frombuffer(data[:4], "<u4")[0])])["sides"][model]["selection"]
