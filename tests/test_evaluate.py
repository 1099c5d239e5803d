"""An evaluation from end to end: against single pictures, with labels and own methods, and as a command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from sklearn.metrics import average_precision_score
from support import lively, noise_picture, small_vit
from torch.utils.data import DataLoader, TensorDataset

import vitviz
from vitviz import figures
from vitviz.analysis.masks import mass_mask
from vitviz.experiments import batched
from vitviz.experiments.evaluation.scoring import Scoring
from vitviz.models.labels import imagenet_labels

CLASSES = ["cat", "sea lion", "c", "d", "e", "f", "g"]
NAMES = [f"{('cat', 'sea_lion')[number // 3]}/{number}.png" for number in range(6)]


def inside(number):
    mask = np.zeros((64, 64), bool)
    mask[4 * number : 32, 16 : 40 + 3 * number] = True
    return mask


@pytest.fixture
def data(tmp_path):
    for number, name in enumerate(NAMES):
        for folder, image in (("images", noise_picture(64, 64, number)), ("masks", Image.fromarray(inside(number)))):
            (tmp_path / "data" / folder / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(tmp_path / "data" / folder / name)
    return tmp_path / "data"


@pytest.fixture(scope="module")
def named(module):
    return vitviz.load(module, name="Named", labels=CLASSES)


def precision(values, number):
    pixels = torch.nn.functional.interpolate(torch.tensor(values).double()[None, None], (64, 64), mode="bilinear")
    return average_precision_score(inside(number).ravel(), pixels.ravel())


def test_a_batch_gives_what_single_pictures_do(named, data):
    run = vitviz.Evaluation(named, methods=["gradcam", "legrad", "rollout"], target="label", size=64).run(data)
    table, jaccards, cams = run.table().set_index(["image", "method"]), [], []
    for number, name in enumerate(f"images/{name}" for name in NAMES):
        trace, truth = named.trace(data / name, size=64), number // 3
        maps = {
            method: vitviz.explain(named, data / name, truth, method=method, size=64)
            for method in ("gradcam", "legrad")
        }
        for method, values in (maps | {"rollout": vitviz.rollout(trace)}).items():
            row = table.loc[name, method]
            assert row["average_precision"] == pytest.approx(precision(values, number), abs=2e-3)
            assert (row["prediction"], row["target"]) == (CLASSES[trace.predicted], CLASSES[truth])
            assert row["correct"] == (trace.predicted == truth)
            assert row["probability"] == pytest.approx(trace.probabilities().max(), abs=1e-4)
        tops = [np.kron(mass_mask(one), np.ones((16, 16), bool)) for layer in range(3) for one in trace.maps(layer)]
        jaccards.append([(top & inside(number)).sum() / (top | inside(number)).sum() for top in tops])
        cams.append(maps["gradcam"] / maps["gradcam"].mean() if maps["gradcam"].any() else np.ones((4, 4)))
    assert run.heads()["jaccard"].to_numpy() == pytest.approx(np.mean(jaccards, 0))
    average = run.averages().query("label == 'sea_lion' and method == 'gradcam'")
    assert average["value"].to_numpy() == pytest.approx(np.mean(cams[3:], 0).ravel(), abs=1e-3)
    assert figures.averages(run.averages()).numbers["map_1_0"].ravel() == pytest.approx(average["value"].to_numpy())


def test_windows_and_several_models_are_scored_on_one_view(named, data):
    swin = timm.create_model(
        "swin_tiny_patch4_window7_224", img_size=64, embed_dim=12, depths=(2, 1), num_heads=(2, 3), window_size=4
    )
    models = [named, vitviz.load(lively(swin), name="Swin")]
    table = vitviz.evaluate(models, data, methods=["gradcam"], size=64, classes="groups", limit=2, deletion=True)
    for model in models:
        row = table[table["model"] == model.name].iloc[0]
        values = vitviz.explain(model, data / row["image"], method="gradcam", size=64)
        assert row["average_precision"] == pytest.approx(precision(values, int(row["image"][-5])), abs=2e-3)
        curves = vitviz.faithfulness(model, data / row["image"], methods=["gradcam"], size=64)
        assert row["deletion_gap"] == pytest.approx(curves["gap"][0], abs=1e-4)
    known = table["correct"].notna()
    assert known.equals(table["model"] == "Named")  # the labels name its classes, and not Swin's
    assert (table["correct"] == (table["prediction"] == table["label"].str.replace("_", " ")))[known].all()


def test_own_methods_lie_where_the_mask_does_through_a_crop(named, tmp_path):
    mask = np.zeros((90, 200), bool)
    mask[10:40, 110:135] = True
    for name in "ab":
        noise_picture(200, 90).save(tmp_path / f"{name}.png")
    (tmp_path / "saved").mkdir()
    Image.fromarray(mask.astype(np.uint16) * 40_000).save(tmp_path / "saved" / "a.png")
    asked = []

    def of_the_input(model, trace, target):
        asked.append((target, trace.predicted, trace.image.size))
        return torch.tensor(np.array(Image.fromarray(mask).convert("F").resize((64, 64), box=trace.scene.seen)))

    methods = [{"input": of_the_input, "saved": tmp_path / "saved", "opposite": lambda model, trace: ~mask}]
    table = vitviz.evaluate(named, tmp_path, masks=lambda name: mask, methods=methods).set_index(["image", "method"])
    assert (table.loc["a.png", "average_precision"][:2] > 0.99).all() and table["pointing"]["a.png", "opposite"] == 0
    assert table["problem"]["b.png", "saved"] == "no saved map" and len(table) == 10
    assert asked == [(asked[0][1], asked[0][1], (200, 90))] * 2
    with pytest.raises(vitviz.VitvizError, match=r"map 'odd' of a\.png.*proportions"):
        vitviz.evaluate(named, tmp_path / "a.png", methods={"odd": lambda model, trace: np.ones((5, 50))})


def test_a_saved_map_of_a_crop_is_not_stretched_over_the_whole_picture(named, tmp_path):
    noise_picture(200, 90).save(picture := tmp_path / "a.png")
    (saved := tmp_path / "saved").mkdir()
    np.save(saved / "a.npy", np.tri(4))
    options = {"masks": lambda name: np.tri(90, 200, dtype=bool), "methods": [{"saved": saved}]}
    cropped = vitviz.evaluate(named, picture, **options)
    with pytest.raises(vitviz.VitvizError, match="may be of a model's own crop"):
        vitviz.evaluate(named, picture, size=64, **options)
    whole = vitviz.evaluate(named, picture, size=64, on="picture", **options)
    assert abs(whole["mask_share"][0] - cropped["mask_share"][0]) > 0.1
    with pytest.raises(vitviz.VitvizError, match=r"function of \(model, trace\)"):
        vitviz.evaluate(named, picture, methods={"mine": lambda trace: trace.maps(0)[0]})


def truths(model, labels, **options):
    pictures = [(noise_picture(20, 20), label) for label in labels]
    run = vitviz.Evaluation(model, methods=["attention"], **options)
    run.examples(pictures)
    return list(run.classes.values())


def test_labels_that_are_no_classes_are_a_question(model, named):
    with pytest.raises(vitviz.AmbiguousError, match="'dog'") as asked:
        truths(named, ["cat", "dog"])
    assert list(asked.value.choices.values()) == [{"classes": "groups"}]
    assert truths(named, ["cat", "dog", "other"], classes={"dog": "sea lion", "other": None}) == [0, 1, None]
    digits = ["0", "1", "2", "3", "4", "5", "10"]
    with pytest.raises(vitviz.AmbiguousError, match="classes='order'"):
        truths(model, digits)
    assert truths(model, digits, classes="order") == [0, 1, 3, 4, 5, 6, 2]
    assert truths(model, ["5", "2"], classes="numbers") == [5, 2]


def test_groups_are_classes_only_if_all_of_them_are(named, monkeypatch):
    assert truths(named, ["cat", "c"], classes="groups") == [0, 2]
    assert truths(named, ["cat", "dog"], classes="groups") == truths(named, [0, 1], classes="groups") == [None] * 2
    monkeypatch.setattr(batched, "tokens_per_batch", lambda model: 100)
    stream = ((noise_picture(20, 20), label) for label in ["cat"] * 8 + ["dog"])
    assert vitviz.evaluate(named, stream, methods=["attention"], classes="groups")["correct"].isna().all()


def test_an_order_does_not_overrule_a_models_own_names(named):
    with pytest.raises(vitviz.VitvizError, match="'cat' is class 1, which Named calls 'sea lion'"):
        truths(named, CLASSES, classes="order")


def test_wordnet_ids_are_imagenets_classes_only():
    module = small_vit(num_classes=1000, depth=1)
    labels = ["n02123045", "n01440764-tench", "Egyptian_cat"]
    assert truths(vitviz.load(module, labels="imagenet"), labels) == [281, 0, 285]
    with pytest.raises(vitviz.AmbiguousError):
        truths(vitviz.load(module, labels=imagenet_labels("imagenet-1k")[::-1]), labels)


def test_a_loader_gives_its_labels_and_its_cases(named, module):
    pixels, labels = torch.randn(5, 3, 64, 64), torch.arange(5)
    labels[:2] = module(pixels[:2]).argmax(1)
    loader = DataLoader(TensorDataset(pixels, labels), batch_size=2)
    run = vitviz.Evaluation(named, methods=["gradcam"], normalized=True).run(loader)
    rows = run.table().query("method == 'gradcam'")
    assert rows["correct"].tolist() == (module(pixels).argmax(1) == labels).tolist()
    assert figures.cases(run, rows.tail(2), images=loader).numbers["pictures"].tolist() == rows["image"][-2:].tolist()


def test_equal_pictures_in_memory_keep_their_own_labels_and_masks(named):
    pictures = [(noise_picture(64, 64), label) for label in ("cat", "sea lion")]
    run = vitviz.Evaluation(named, masks={"item 1": inside(2)}, methods=["attention"]).run(pictures)
    rows = run.table().query("method == 'chance'")
    assert rows["label"].tolist() == ["cat", "sea lion"] and rows["problem"].tolist() == ["no mask", ""]
    assert (run.case("item 1").mask == inside(2)).all()


@pytest.fixture
def interrupted(monkeypatch):
    """Batches of two, and Ctrl-C in the third. It holds the number of pictures of each that began."""
    sizes, fill = [], Scoring.fill

    def counted(self, model, subjects):
        sizes.append(len(subjects))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        fill(self, model, subjects)

    monkeypatch.setattr(batched, "TOKENS_PER_BATCH", {"cpu": 200})
    monkeypatch.setattr(batched, "GPU_TOKENS_PER_BATCH", 200)
    monkeypatch.setattr(Scoring, "fill", counted)
    return sizes


def test_a_run_goes_on_after_an_interruption(named, data, interrupted):
    run = vitviz.Evaluation(named, methods=["rollout"], size=144)
    with pytest.raises(KeyboardInterrupt) as stopped:
        run.run(data)
    assert stopped.value.table["image"].nunique() == 4
    table = run.run(data).table()
    assert interrupted == [2] * 4
    pd.testing.assert_frame_equal(table, vitviz.evaluate(named, data, methods=["rollout"], size=144))


def test_the_command_asks_goes_on_and_writes_recipes(command, saved_model, data, interrupted):
    arguments = ["evaluate", data / "images", "--masks", data / "masks", "--model", saved_model, "--method", "gradcam"]
    arguments += ["--maps", f"Truth={data / 'masks'}", "--on", "picture", "--size", 144]
    status, error = command(*arguments)
    assert status == 1 and "--classes groups" in error and not interrupted
    arguments += ["--classes", "cat=2", "--classes", "sea_lion=0"]
    assert "4 of 6 pictures are kept" in command(*arguments)[1]
    Image.fromarray(inside(0)).save(data / "masks" / NAMES[3])
    status, error = command(*arguments)
    assert status == 0 and "3 of 6 pictures are done" in error
    table = vitviz.read_table("evaluation/scores.csv")
    chance = table.query("method == 'chance'").set_index("image")["pointing"]
    assert chance[NAMES[3]] == chance[NAMES[0]] and (table.query("method == 'Truth'")["pointing"] == 1).all()
    assert r"\toprule" in Path("evaluation/scores.tex").read_text()
    assert len(json.loads(Path("evaluation/heads.json").read_text())["maps"]) == 12
    for name in ("scores", "cases"):
        again = vitviz.redo(f"evaluation/{name}.json").numbers
        if name == "scores":
            pd.testing.assert_frame_equal(again, table, atol=1e-3)
        else:
            assert again["map_5_2"] == pytest.approx(np.load("evaluation/cases.npz")["map_5_2"], abs=1e-3)
    assert command("evaluate", "evaluation/scores.csv", "--against", "gradcam", "-o", "again")[0] == 0
    assert "differences from Grad-CAM" in Path("again/scores.tex").read_text()
