import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import as_bytes, noise_picture

import vitviz
from vitviz.files import InputFile
from vitviz.images import open_picture
from vitviz.models.choice import ModelChoice
from vitviz.options import Page
from vitviz.recipes.export import Export
from vitviz.views.heads import Heads
from vitviz.views.rollout import Rollout
from vitviz.views.settings import RunSettings
from vitviz.views.sources import ChosenPicture, Sources

sides = st.integers(1, 300)
sizes = st.none() | st.tuples(st.integers(1, 150), st.integers(1, 150)) | st.just("long:96")
displays = st.fixed_dictionaries(
    {name: st.booleans() for name in ("smooth", "log", "clip", "outline")}
    | {"opacity": st.floats(0, 1), "scale": st.sampled_from(["each", "shared"])}
)
kinds = st.builds(
    Heads, layer=st.integers(-3, 2), query=st.sampled_from([None, "cls", (0, 0)]), display=displays
) | st.builds(
    Rollout,
    fusion=st.sampled_from(["mean", "max", "min"]),
    discard=st.floats(0, 0.99),
    by_depth=st.booleans(),
    display=displays,
)
junk = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("ab-.:\0", max_size=4)
    | st.lists(st.integers(-2, 2), max_size=4)
)


@given(sides, sides, st.sampled_from(["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "F", "YCbCr", "HSV"]), sizes)
def test_any_picture_gives_a_true_trace(model, width, height, mode, size):
    trace = model.trace(noise_picture(width, height).convert(mode), size=size)
    left, top, right, bottom = trace.box
    assert 0 <= left < right <= width + 1e-9 and 0 <= top < bottom <= height + 1e-9
    assert trace.input.shape == (3, 16 * trace.grid[0], 16 * trace.grid[1])
    np.testing.assert_allclose(trace.attention(-1).sum(-1), 1, atol=1e-5)
    assert vitviz.rollout(trace).min() >= 0 and vitviz.rollout(trace).sum() <= 1 - 2**-3 + 1e-5


@given(st.sampled_from(["PNG", "JPEG", "TIFF", "GIF", "WEBP", "BMP"]), st.integers(0, 200), st.binary(max_size=8))
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_opens_or_is_refused(kind, at, damage):
    data = as_bytes(noise_picture(20, 20), kind)
    try:
        assert open_picture(data[:at] + damage + data[at + len(damage) :]).image.mode == "RGB"
    except vitviz.VitvizError as error:
        assert "\n" not in str(error)


@pytest.fixture(scope="module")
def export(saved_model, tmp_path_factory):
    choice = ModelChoice(str(saved_model))
    model = choice.load()

    def write(kind, shape=(40, 30), size=None, **page):
        folder = tmp_path_factory.mktemp("recipe")
        noise_picture(*shape).save(folder / "in.png")
        Export(
            kind,
            Sources([(choice, model)], [ChosenPicture(InputFile.of(folder / "in.png"))], RunSettings(size=size)),
            Page(dpi=60, **page),
            "svg",
        ).write(folder / "f.svg")
        return folder / "f.json"

    return write


@given(kinds, st.tuples(sides, sides), sizes, st.floats(1, 8), st.text(max_size=20))
@pytest.mark.filterwarnings("ignore:Glyph")
def test_any_recipe_rebuilds_its_figure(export, kind, shape, size, width, title):
    recipe = export(kind, shape, size, width=width, title=title)
    assert vitviz.redo(recipe).to_bytes("svg") == recipe.with_suffix(".svg").read_bytes()


def places(value):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(part)


@pytest.fixture(scope="module")
def sound_recipe(export):
    return export(Heads())


@given(st.data(), junk)
def test_a_damaged_recipe_is_drawn_or_refused(sound_recipe, data, value):
    recipe, path = json.loads(sound_recipe.read_text()), sound_recipe.with_stem("damaged")
    options = list(places(recipe))
    owner, key = options[data.draw(st.integers(0, len(options) - 1))]
    owner[key] = value
    path.write_text(json.dumps(recipe))
    try:
        assert vitviz.redo(path).to_bytes("svg").startswith(b"<?xml")
    except vitviz.VitvizError as error:
        assert "\n" not in str(error)
