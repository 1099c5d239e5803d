"""tests/stored holds what release 0.1.0 wrote: recipes of format 1 with their numbers. Never edit those files."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ASSETS, ROOT

import vitviz

STORED = ROOT / "tests/stored/format1"
NAMES = sorted(path.stem for path in STORED.glob("*.json"))
CROPS = {"cat.jpg": (60, 20, 400, 280), "coffee.jpg": (100, 40, 500, 380)}
CAT, COFFEE = CROPS
RUN = {"size": (96, 160), "heads_off": [(1, 0), (4, 2)]}


def stored(name):
    table = STORED / f"{name}.csv"
    return dict(pd.read_csv(table).items()) if table.exists() else dict(np.load(STORED / f"{name}.npz"))


def assert_equal_numbers(found, expected, figure):
    """Another CPU rounds differently, by far less than any option moves these."""
    # Rounding moves gradient rollout by 6e-4 of its peak; a crop that is one pixel off, by 0.1.
    share = 2e-3 if figure == "evidence" else 5e-4
    for name, values in found.items():
        values = np.asarray(values)
        if values.dtype.kind in "iuf":
            np.testing.assert_allclose(values, expected[name], atol=share * abs(values).max(), rtol=0, err_msg=name)
        else:
            assert values.tolist() == list(expected[name])


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_recipe_rebuilds_its_numbers_and_keeps_its_options(command, name):
    status, error = command("redo", STORED / f"{name}.json", "-o", "again.svg")
    assert status == 0, error
    expected = stored(name)
    found = pd.read_csv("again.csv") if (STORED / f"{name}.csv").exists() else np.load("again.npz")
    assert_equal_numbers({column: found[column] for column in expected}, expected, name)
    new, old = (json.loads(path.read_text()) for path in (Path("again.json"), STORED / f"{name}.json"))
    assert new["vitviz_recipe"] == 2 and "present look" in error
    assert all(new[part] == old[part] for part in ("size", "same_part", "heads_off"))
    assert old["page"].items() <= new["page"].items()
    was, now = (recipe["figure"].pop("display", {}) for recipe in (old, new))
    assert all(now[option] == was[option] for option in was.keys() & {"smooth", "scale", "clip", "outline"})
    was, now = (recipe["figure"].pop("depth", None) or {} for recipe in (old, new))
    assert was.items() <= now.items()
    assert name == "layer_means" or old["figure"].items() <= new["figure"].items()


def redone(command, name, change):
    recipe = json.loads((STORED / f"{name}.json").read_text())
    change(recipe)
    Path("old.json").write_text(json.dumps(recipe))
    status, error = command("redo", "old.json", "--images", ASSETS, "-o", "again.svg")
    assert status == 0, error
    return re.findall(r">([^<>]+)</text>", Path("again.svg").read_text()), error


def test_an_old_recipes_words_keep_their_meaning(command):
    text = {"Rollout": "Ours $1$", "Input": "", "Since removed": "x"}
    page = {"title": r"From $5 to $10, or \$", "text": text}
    words, error = redone(command, "rollout", lambda recipe: recipe.update(page=page))
    assert page["title"] in words and "Ours $1$" in words and "Input" not in words
    assert "no label 'Since removed'" in error


def test_what_an_old_signed_map_ignored_stays_ignored(command):
    redone(command, "libra", lambda recipe: recipe["figure"].update(display={"log": True, "cmap": "magma"}))
    display = json.loads(Path("again.json").read_text())["figure"]["display"]
    assert (display["log"], display["cmap"], display["clip"], display["opacity"]) == (False, None, False, 0.9)


def small(weight_set, **options):
    arch = {"patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2, "mlp_ratio": 1}
    weights = STORED / "small.safetensors"
    return vitviz.load("vit_small_patch16_224", weights=weights, weight_set=weight_set, arch=arch, **options)


@pytest.fixture(scope="module")
def ours():
    return small("student", mean=[0.4, 0.5, 0.6], std=0.3, size=24)


def on(function, *model, picture, **options):
    return function(*model, ASSETS / picture, crop=CROPS[picture], **options)


def as_sheet(rows):
    return {f"map_{down}_{across}": values for down, row in enumerate(rows) for across, values in enumerate(row)}


def heads(tiny, _):
    maps = on(tiny.trace, picture=CAT, **RUN).maps(5, (2, 7), direction="to")
    return as_sheet([[maps.mean(0), *maps]]) | {"box_0_0": CROPS[CAT]}


def chosen_heads(tiny, _):
    traces = [on(tiny.trace, picture=picture, **RUN) for picture in CROPS]
    to = {"query": (4, 3), "direction": "to"}
    return as_sheet([trace.maps(6, **to)[1], trace.maps(4, **to)[:2].mean(0)] for trace in traces)


def layer_means(tiny, ours):
    models, off = (tiny, ours, small("teacher", mean=0.5, std=0.5)), [(0, 1), (1, 0)]
    return as_sheet([on(m.trace, picture=name, heads_off=off).maps(1)[1:].mean(0) for m in models] for name in CROPS)


def rollout(tiny, _):
    traces = [on(tiny.trace, picture=picture, **RUN) for picture in CROPS]
    return as_sheet([vitviz.rollout(trace, layers=(2, 9), fusion="max", discard=0.6)] for trace in traces)


def buildup(tiny, _):
    trace = on(tiny.trace, picture=COFFEE, **RUN)
    return as_sheet([[vitviz.rollout(trace, layers=(3, last), fusion="min", discard=0.2) for last in (3, 4, 5)]])


def evidence(tiny, _):
    options = RUN | {"method": "gradient_rollout"}
    return as_sheet([on(vitviz.explain, tiny, picture=name, target=t, **options) for t in (281, 968)] for name in CROPS)


def libra(tiny, _):
    return as_sheet([[on(vitviz.explain, tiny, picture=COFFEE, target=967, method="libra", **RUN)]])


def depth(tiny, ours):
    traces = [on(model.trace, picture=CAT, size=(96, 160), heads_off=[(0, 1)]) for model in (tiny, ours)]
    return pd.concat(map(vitviz.head_stats, traces))


def embeddings(_, ours):
    table = vitviz.survey(ours, [ASSETS / CAT, ASSETS / COFFEE], size="long:56").drop(columns="model")
    return dict(table.items()) | {
        "positions": vitviz.position_similarity(ours),
        "filters": vitviz.embedding_filters(ours),
    }


def deletion(tiny, _):
    methods = ["libra", "gradient_rollout", "rollout", "attention", "random"]
    return on(vitviz.faithfulness, tiny, picture=CAT, size=(128, 160), methods=methods)


def effects(tiny, _):
    return on(vitviz.head_effects, tiny, picture=CAT, target=285, size=(96, 160))


@pytest.mark.parametrize("name", NAMES)
def test_the_stored_numbers_are_the_librarys(name, tiny, ours):
    found, expected = globals()[name](tiny, ours), stored(name)
    later = {"exact", "model", "task", "image", "target", "input_height", "input_width"} - set(expected)
    assert_equal_numbers({column: found[column] for column in found if column not in later}, expected, name)
