"""The explorer that is kept on disk is shown only for what it was made from."""

import os

import pytest

from vitviz.models.sources import hub
from vitviz.ui import first_sight, server, session
from vitviz.ui.belongings import Belongings, samples
from vitviz.ui.visit import Visit
from vitviz.viewer.selection import Selection

CHANGES = {
    "nothing": lambda visit, weights, patch: None,
    "weights": lambda visit, weights, patch: os.utime(weights, (1, 1)),
    "code": lambda visit, weights, patch: patch.setattr(first_sight, "_code", list),
    "picture": lambda visit, weights, patch: setattr(visit, "picture", list(samples())[1]),
    "model": lambda visit, weights, patch: visit.study(list(visit.own.models)[1]),
    "size": lambda visit, weights, patch: setattr(visit, "size", "long:448"),
    "crop": lambda visit, weights, patch: visit.crops.update({visit.picture: (0, 0, 90, 90)}),
    "layer": lambda visit, weights, patch: visit.choose(Selection, layer=2),
    "stars": lambda visit, weights, patch: visit.own.restar(visit.model, [], [(1, 1)]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_hides_the_kept_explorer(change, monkeypatch, tmp_path):
    (weights := tmp_path / "model.safetensors").touch()
    monkeypatch.setattr(server, "settings", server.Settings())
    visit, shown = Visit.fresh(Belongings()), []
    monkeypatch.setattr(session, "current", lambda: visit)
    monkeypatch.setattr(hub, "cached", lambda repo, file: tmp_path / file)
    monkeypatch.setattr(first_sight.caches, "models", {})
    monkeypatch.setattr(first_sight, "_file", lambda: tmp_path.with_suffix(".kept"))
    monkeypatch.setattr(
        first_sight.st.components.v2, "component", lambda *_, **__: lambda data, **_: shown.append(data)
    )
    first_sight.keep(b"pay\nload")
    CHANGES[change](visit, weights, monkeypatch)
    first_sight.show()
    assert shown == ([b"pay\nload"] if change == "nothing" else [])
