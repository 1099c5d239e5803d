"""One declaration serves the library, the command and the recipe."""

import json
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
import typer
from matplotlib.colors import Colormap
from support import printed_by

import vitviz
from vitviz import figures, views
from vitviz.cli.figures import command_of
from vitviz.options import Page
from vitviz.recipes.format2 import Recipe
from vitviz.recipes.recipe import options_of, recipe_bytes, recipe_of
from vitviz.viewer.selection import Selection
from vitviz.viewer.standalone import SelectionKeywords
from vitviz.views.depth import Depth, DepthKeywords
from vitviz.views.heads import QueryKeywords, QueryView
from vitviz.views.rollout import Rollout, RolloutKeywords
from vitviz.views.settings import RunSettings


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda trace: figures.rollout(trace, look="bright"), "look: input should be 'heatmap' or 'brightness'"),
        (lambda trace: figures.buildup(trace, discard=1), "discard: input should be less than 1"),
        (lambda trace: figures.rollout(trace, fuson="max"), "fuson: there is no such option. Did you mean fusion"),
        (lambda trace: figures.heads(trace, query=5), "query: .* string, or .* tuple"),
        (lambda trace: figures.chosen_heads(trace, []), "heads: .* at least 1"),
        (lambda trace: figures.distance(trace, layout="grid"), "'shared', 'panels', 'heatmap'"),
        (lambda trace: figures.distance(trace, from_trace=True), "no such option"),
        (lambda trace: figures.distance(trace, cmap="magma"), "no such option"),
        (lambda trace: figures.heads([[trace, trace]]), "shows one model"),
        (lambda trace: figures.heads([]), "results of model.trace"),
        (lambda trace: figures.heads("cat.jpg"), "results of model.trace"),
    ],
)
def test_the_library_checks_its_options(trace, draw, message):
    with pytest.raises(vitviz.VitvizError, match=message):
        draw(trace)


def test_the_library_takes_numpys_numbers(trace):
    numbers = figures.chosen_heads(trace, np.array([[1, 2]]), query=np.unravel_index(6, (4, 4))).numbers
    np.testing.assert_array_equal(numbers["map_0_0"], trace.maps(1, (1, 2))[2])
    numbers = figures.heads(iter([trace]), np.int64(1), query=np.array([1, 2])).numbers
    np.testing.assert_array_equal(numbers["map_0_1"], trace.maps(1, (1, 2))[0])


@pytest.mark.parametrize(
    ("keywords", "view"), [(QueryKeywords, QueryView), (RolloutKeywords, Rollout), (DepthKeywords, Depth)]
)
def test_the_typed_keywords_are_the_declared_options(keywords, view):
    declared = {name: field.annotation for name, (field, _) in (view.offered() | Page.offered()).items()}
    declared.pop("by_depth", None)  # the library has `buildup` for it
    typed = get_type_hints(keywords, localns={"Colormap": Colormap})
    assert ("cmap" in typed) == ("cmap" in declared)  # an object is taken too, and kept as its name or colours
    assert typed | {"cmap": None} == declared | {"cmap": None}


def test_the_explorers_typed_keywords_are_its_selection():
    typed = get_type_hints(SelectionKeywords, localns={"Colormap": Colormap}).keys()
    assert typed - {"beside"} == Selection.model_fields.keys() - {"wants_readout", "linked"}  # they follow from others


def test_importing_the_figures_loads_no_heavy_library():
    heavy = "{'torch', 'numpy', 'pandas', 'matplotlib', 'PIL', 'streamlit'}"
    code = f"import sys, vitviz.figures, vitviz.cli; print({heavy} & set(sys.modules))"
    assert printed_by(code) == ["set()"]


RAMP = """
from typing import Literal

import numpy as np
from pydantic import Field

from vitviz.render.panels import Panel
from vitviz.render.sheets import Sheet
from vitviz.views.sheet import SheetView

class Ramp(SheetView):
    kind: Literal["ramp"] = "ramp"
    slope: float = Field(1, description="From one patch to the next.")

    def sheet_of(self, traces, *, bare):
        ((trace,),) = traces
        ramp = trace.placed(self.slope * np.arange(16).reshape(4, 4))
        return Sheet([[Panel(trace, map=ramp)]], "A ramp.", self.display)
"""


def test_one_new_file_gives_a_command_and_a_recipe(command, photos, saved_model, monkeypatch):
    Path("ramp.py").write_text(RAMP)
    with monkeypatch.context() as later:
        later.setattr(views, "__path__", [*views.__path__, str(Path.cwd())])
        (app := typer.Typer()).command()(command_of("ramp"))
        app(["photos/a/0.png", "--slope", "3", "--log", "--model", str(saved_model)], standalone_mode=False)
        assert np.load("ramp.npz")["map_0_0"][1, 1] == 15
        assert vitviz.redo("ramp.json").to_bytes("pdf") == Path("ramp.pdf").read_bytes()
    status, error = command("redo", "ramp.json", "-o", "again.pdf")
    assert status == 1 and "no figure of the kind 'ramp'; upgrade" in error


class LaterRollout(Rollout):
    fusion: str = "max"
    weighted: bool = False


class LaterSettings(RunSettings):
    flip: bool = False


def stored(view, settings):
    return json.loads(recipe_bytes(recipe_of(view, Page(), settings, format="pdf")))


def test_a_later_option_is_stored_only_if_it_is_used():
    assert stored(LaterRollout(fusion="mean"), LaterSettings()) == stored(Rollout(), RunSettings())
    recipe = stored(LaterRollout(weighted=True), LaterSettings(flip=True))
    assert recipe["figure"]["weighted"] is True and recipe["flip"] is True
    with pytest.raises(vitviz.VitvizError, match="weighted: there is no such option"):
        options_of(Recipe.checked(recipe))
    with pytest.raises(vitviz.VitvizError, match="flip: there is no such option"):
        options_of(Recipe.checked(recipe | {"figure": {"kind": "rollout"}}))


def test_a_recipe_keeps_the_defaults_of_its_format(monkeypatch):
    monkeypatch.setattr("vitviz.views.rollout.Rollout", LaterRollout)
    view, _, _ = options_of(Recipe.checked({"figure": {"kind": "rollout"}, "page": {}, "format": "pdf"}))
    assert view.fusion == "mean"
