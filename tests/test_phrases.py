"""Phrases as classes, against each library's own logits."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import open_clip
import pytest
import safetensors.torch
import torch
from image_text import KINDS, PHRASES, PICTURE, Saved, letters
from test_hub import FIRST, hub  # noqa: F401 - a fixture

import vitviz
from vitviz.errors import VitvizWarning
from vitviz.experiments.head_effects import ablation_table
from vitviz.models import model as model_file
from vitviz.models.phrases import TextTower


@pytest.fixture(scope="module")
def saved_as(tmp_path_factory):
    made = {}
    return lambda kind: made.get(kind) or made.setdefault(kind, Saved(kind, tmp_path_factory.mktemp("model")))


@pytest.fixture(params=KINDS)
def saved(request, saved_as):
    return saved_as(request.param)


def test_a_folder_scores_as_its_library_does(saved):
    model = saved.model.with_prompts(PHRASES)
    saved.assert_is(model)
    trace = model.trace(PICTURE)
    logits = saved.logits(trace.input, PHRASES)
    expected = logits.sigmoid() if "siglip" in saved.kind else logits.softmax(0)
    np.testing.assert_allclose(trace.probabilities(), expected, atol=1e-4)
    assert saved.model.labels is None and saved.model.trace(PICTURE).logits is None


def test_phrases_can_be_read_at_each_layer_and_patch(saved):
    model = saved.model.with_prompts(PHRASES)
    trace = model.trace(PICTURE)
    last = vitviz.layer_readings(model, PICTURE).tail(len(PHRASES))
    np.testing.assert_allclose(last["probability"], trace.probabilities(), atol=1e-5)
    assert vitviz.patch_readings(model, PICTURE, 0).shape == (*trace.grid, len(PHRASES))


def test_a_module_scores_as_its_library_does_and_is_left_whole(saved):
    saved.assert_is(vitviz.load(saved.module, prompts=PHRASES, tokenizer=saved.tokenizer))


def test_a_checkpoint_brings_its_own_text_tower(saved, tmp_path):
    other = {name: torch.zeros_like(weight) + 0.1 for name, weight in saved.module.state_dict().items()}
    folder = shutil.copytree(saved.folder, tmp_path / "other")
    safetensors.torch.save_file(other, next(folder.glob("*.safetensors")))
    torch.save({"state_dict": saved.module.state_dict()}, tmp_path / "best.pt")
    saved.assert_is(vitviz.load(folder, weights=tmp_path / "best.pt", prompts=PHRASES))


@pytest.mark.parametrize("kind", ["siglip", "open siglip"])
def test_from_the_hub_the_tokenizer_comes_with_the_first_phrase(saved_as, kind, hub):  # noqa: F811
    saved = saved_as(kind)
    hub.commits[FIRST] = {path.name: path.read_bytes() for path in saved.folder.iterdir()}
    model = vitviz.load("lab/vit")
    assert not any("tokenizer" in request for request in hub.requests)
    saved.assert_is(model.with_prompts(PHRASES))
    hub.requests.clear()
    saved.assert_is(vitviz.load("lab/vit", prompts=PHRASES))
    assert hub.requests == []


def test_another_size(saved_as):
    saved = saved_as("clip")
    trace = saved.model.with_prompts(PHRASES).trace(PICTURE, size=(48, 96))
    expected = saved.logits(trace.input, PHRASES, interpolate_pos_encoding=True)
    np.testing.assert_allclose(trace.logits, expected, atol=1e-4)


def test_a_new_phrase_is_all_that_is_computed(saved_as, monkeypatch):
    saved = saved_as("siglip")
    first = vitviz.load(saved.folder, prompts=PHRASES)
    encoded = []
    first.network.text.module.text_model.register_forward_hook(lambda *_: encoded.append(1))
    monkeypatch.setattr(model_file, "probe", None)
    monkeypatch.setattr(type(first.network.text), "own_tokenizer", None)
    second = first.with_prompts(["a cat", "a cow"])
    assert len(encoded) == 1 and second.network is first.network
    saved.assert_is(second, ["a cat", "a cow"])
    saved.assert_is(first)


def test_no_text_is_touched_without_phrases(saved, monkeypatch):
    monkeypatch.setattr(TextTower, "_get_ready", None)
    with pytest.raises(vitviz.VitvizError, match="until it is given phrases"):
        vitviz.explain(vitviz.load(saved.folder), PICTURE)


def test_an_edit_to_the_shared_module_shows_in_every_list_of_phrases(saved_as):
    plain = vitviz.load(saved_as("clip").folder)
    model = plain.with_prompts(PHRASES)
    before = model.trace(PICTURE).logits
    del plain.module.encoder.layers[1]
    after = model.trace(PICTURE)
    assert after.depth == 1 and not np.allclose(before, after.logits)


def test_a_softmax_over_one_phrase_is_no_probability(saved_as):
    with pytest.warns(VitvizWarning, match="no probability"):
        model = saved_as("clip").model.with_prompts(["a cat"])
    trace = model.trace(PICTURE)
    assert not trace.has_probabilities
    assert trace.predictions()[0][2] == pytest.approx(saved_as("clip").logits(trace.input, ["a cat"]).item(), abs=1e-4)
    assert saved_as("siglip").model.with_prompts(["a cat"]).trace(PICTURE).has_probabilities


def test_the_contrast_is_with_the_other_phrases_or_the_empty_one(saved):
    trace = saved.model.with_prompts(PHRASES).contrasted().trace(PICTURE)
    dog, cat, birds, empty = saved.logits(trace.input, [*PHRASES, "a photo of a"]).tolist()
    assert trace.logits[1] == pytest.approx(cat - (dog + birds) / 2, abs=1e-4)
    lone = saved.model.with_prompts(["a cat"]).contrasted().trace(PICTURE)
    assert lone.logits[0] == pytest.approx(cat - empty, abs=1e-4)


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_head_effects_and_ablation_are_those_of_the_phrase(saved_as, kind):
    saved = saved_as(kind)
    model = saved.model.with_prompts(PHRASES)
    whole = model.trace(PICTURE)

    def dog_with_a_head_scaled(by):
        scales = torch.ones(3, 16).index_fill(0, torch.tensor(2), by).flatten()
        layer = saved.module.vision_model.encoder.layers[1].self_attn.out_proj
        with layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * scales):
            return saved.logits(whole.input, PHRASES)[0].item()

    slope = (dog_with_a_head_scaled(1.02) - dog_with_a_head_scaled(0.98)) / 0.04
    assert vitviz.head_effects(model, PICTURE, PHRASES[0]).effect.iloc[5] == pytest.approx(slope, abs=2e-3)
    row = ablation_table(whole, model.trace(PICTURE, heads_off=[(1, 2)]), 0).iloc[0]
    assert row["Class"] == PHRASES[0]
    assert row["Fall in logit"] == pytest.approx(dog_with_a_head_scaled(1) - dog_with_a_head_scaled(0), abs=1e-4)


def test_evidence_and_deletion_follow_the_phrase(saved):
    model = saved.model.with_prompts(PHRASES)
    explain = partial(vitviz.explain, image=PICTURE)
    cat = explain(model, target="a cat")
    np.testing.assert_allclose(explain(model.with_prompts(PHRASES[1:] + PHRASES[:1]), target=0), cat, atol=1e-3)
    assert not np.allclose(explain(model, target="two birds"), cat, atol=1e-3)
    assert vitviz.faithfulness(model, PICTURE).probability.between(0, 1).all()


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ("a cat", "are a list"),
        (["a cat", 3], "Phrase 2 is not text"),
        (["caf\udce9"], "Phrase 1 is not text"),
        (["A photo of a"], "name something"),
        (["a cat", " \n"], "Phrase 2 is empty"),
        (["a cat", "A  cat "], "'A cat' is given twice"),
        (["a dog, asleep", "a dog , asleep"], "alike"),
        (["a" * 15], "has 17 tokens, and the model reads 16"),
        (["a" * 5000], "5000 characters"),
        (["a 猫"], "cannot read all of 'a 猫'"),
    ],
)
def test_bad_phrases_are_refused(saved_as, prompts, message):
    for kind in ("siglip", "open siglip"):
        with pytest.raises(vitviz.VitvizError, match=message):
            saved_as(kind).model.with_prompts(prompts)


def test_the_longest_phrase_is_read_whole(saved_as):
    saved = saved_as("siglip")
    saved.assert_is(saved.model.with_prompts(["a" * 14]), ["a" * 14])


def test_a_module_without_a_tokenizer_says_how_to_give_one(saved_as, monkeypatch):
    saved_as("open clip").assert_is(vitviz.load(saved_as("open clip").module, prompts=PHRASES))
    for saved in map(saved_as, ("clip", "open siglip")):
        with pytest.raises(vitviz.VitvizError, match="tokenizer="):
            vitviz.load(saved.module, prompts=PHRASES)
        monkeypatch.setattr(saved.module, "tokenizer", saved.tokenizer, raising=False)
        saved.assert_is(vitviz.load(saved.module, prompts=PHRASES))


def test_the_wrong_tokenizer_is_refused(saved_as):
    wrong = {"beyond the model's": open_clip.SimpleTokenizer(), "from open_clip": letters(), "is a str": "lab/vit"}
    for message, tokenizer in wrong.items():
        with pytest.raises(vitviz.VitvizError, match=message):
            vitviz.load(saved_as("open siglip").module, prompts=PHRASES, tokenizer=tokenizer)


def test_a_model_without_a_text_tower_is_refused(model, saved_as, tmp_path):
    with pytest.raises(vitviz.VitvizError, match="Small has no text tower"):
        model.with_prompts(PHRASES)
    saved = saved_as("siglip")
    torch.save({key: w for key, w in saved.module.state_dict().items() if "text" not in key}, tmp_path / "best.pt")
    with pytest.raises(vitviz.VitvizError, match="saved without text_model"):
        vitviz.load(saved.folder, weights=tmp_path / "best.pt", prompts=PHRASES)
    with pytest.raises(vitviz.VitvizError, match="leave out the labels"):
        vitviz.load(saved.folder, prompts=PHRASES, labels=PHRASES)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("open_clip_config.json", "test_vit3", "local-dir:elsewhere"),
        ("tokenizer_config.json", "{", '{"auto_map": {"AutoTokenizer": ["own.Tokenizer", null]},'),
    ],
)
def test_a_folders_own_code_is_not_run(saved_as, tmp_path, file, old, new):
    folder = shutil.copytree(saved_as("open siglip").folder, tmp_path / "copy")
    (folder / file).write_text((folder / file).read_text().replace(old, new, 1))
    with pytest.raises(vitviz.VitvizError, match="never runs"):
        vitviz.load(folder, prompts=PHRASES)


def test_a_small_sigmoid_keeps_a_digit(saved_as):
    trace = saved_as("siglip").model.with_prompts(PHRASES).trace(PICTURE)
    assert list(map(trace.score_text, (0.234, 0.00017, 4e-7, 1e-20))) == ["23.4%", "0.02%", "0.00004%", "0.0%"]


@pytest.mark.parametrize("options", [["--target", PHRASES[0]], ["--show", "heads"], ["--show", "faithfulness"]])
def test_the_command_takes_phrases_and_its_recipe_keeps_them(saved_as, command, options):
    PICTURE.save("noise.png")
    phrases = [word for phrase in PHRASES for word in ("--prompt", phrase)]
    model = ["--model", saved_as("siglip").folder, *phrases]
    assert command("explain", "noise.png", *model, *options, "-o", "first.svg")[0] == 0
    assert command("redo", "first.json", "-o", "again.svg")[0] == 0
    assert Path("again.svg").read_bytes() == Path("first.svg").read_bytes()
    assert json.loads(Path("first.json").read_text())["models"][0]["options"]["prompts"] == PHRASES
    assert PHRASES[0] in Path("first.svg").read_text() or "--target" not in options


def test_a_recipe_knows_its_last_phrases_and_its_text_tower(saved_as, tmp_path):
    folder = shutil.copytree(saved_as("open siglip").folder, tmp_path / "model")
    PICTURE.save(tmp_path / "noise.png")
    trace = vitviz.load(folder, prompts=["a cow"]).with_prompts(PHRASES).trace(tmp_path / "noise.png")
    vitviz.save(vitviz.figures.rollout(trace), tmp_path / "first.png")
    assert json.loads((tmp_path / "first.json").read_text())["models"][0]["options"]["prompts"] == PHRASES
    weights = saved_as("open siglip").module.state_dict() | {"logit_scale": torch.tensor(3.0)}
    safetensors.torch.save_file(weights, folder / "open_clip_model.safetensors")
    with pytest.raises(vitviz.VitvizError, match="differ from those"):
        vitviz.redo(tmp_path / "first.json")


def test_a_lone_phrase_is_explained_against_the_empty_one(saved):
    lone, both = (saved.model.with_prompts(["a cat", *more]) for more in ([], ["a photo of a"]))
    expected = vitviz.explain(both, PICTURE, "a cat", against="a photo of a")
    np.testing.assert_allclose(vitviz.explain(lone, PICTURE), expected, atol=1e-3)


def test_readings_keep_a_phrase_whole(saved_as):
    phrases = ["a, b", "a, c"]
    assert set(phrases) <= set(
        vitviz.figures.readings(vitviz.load(saved_as("clip").folder, prompts=phrases), PICTURE).words
    )
