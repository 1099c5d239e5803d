"""The Evaluate page gives the library's numbers, for what it is asked now and for nothing else."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import streamlit as st
from media import videomae
from PIL import Image
from support import as_bytes, noise_picture
from transformers import VideoMAEImageProcessor

import vitviz
from vitviz.experiments.batched import Batched
from vitviz.experiments.patterns import PatternRun
from vitviz.models.choice import ModelChoice
from vitviz.ui.survey_run import SurveyRun

RUN = "Run the evaluation"


def mask(seed):
    pixels = np.zeros((48, 48), np.uint8)
    pixels[6 + seed : 26 + seed, 8 : 24 + 3 * seed] = 255
    return as_bytes(Image.fromarray(pixels))


def data_set(labels=("cat", "dog"), *, masks=True):
    names = {f"{labels[seed % 2]}/{seed}.png": seed for seed in range(6)}
    files = {f"set/images/{name}": as_bytes(noise_picture(48, 48, seed)) for name, seed in names.items()}
    return files | {f"set/masks/{name}": mask(seed) for name, seed in names.items() if masks and seed != 5}


def with_pictures(site, files):
    return site.open("evaluate", model="Two").set("From", "Upload files").upload("Pictures", files)


def by_picture(table):
    return table.set_index(["image", "method"]).sort_index()


def table_of(page):
    """Of the result that is shown."""
    assert "Export" in [one.label for one in page.app.button]
    return by_picture(page.visit.own.evaluation.table)


def test_the_scores_are_the_librarys_and_the_zip_rebuilds_them(site, folders, tmp_path):
    for name, data in (files := data_set()).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    page = with_pictures(site, files).set("Methods", ["Grad-CAM", "Rollout"]).set("Explain", "The label").click(RUN)
    assert [one.value for one in page.app.text] == ["set/images/dog/5.png: no mask"]
    export = page.reloaded().export()
    with pytest.warns(vitviz.errors.VitvizWarning, match="no mask"):
        expected = vitviz.evaluate(
            vitviz.load(folders["Two"]), tmp_path / "set", methods=["gradcam", "rollout"], target="label"
        )
    expected, exported = by_picture(expected), by_picture(export.figure.numbers)
    np.testing.assert_allclose(exported["mask_share"], expected["mask_share"], atol=1e-5)
    assert exported["target"].tolist() == expected["label"].tolist()
    (tmp_path / "scores.zip").write_bytes(export.zipped("scores"))
    assert len(json.loads(zipfile.ZipFile(tmp_path / "scores.zip").read("scores.json"))["maps"]) == 5
    again = vitviz.redo(tmp_path / "scores.zip", weights=folders["Two"])
    np.testing.assert_allclose(sorted(again.numbers["jaccard"].dropna()), sorted(expected["jaccard"].dropna()))


def test_a_result_is_hidden_while_the_page_asks_for_another(site):
    page = with_pictures(site, data_set(masks=False)).click(RUN)
    before = table_of(page)
    for label, value in (
        ("Input", "Whole picture, 224"),
        ("Models", ["Three"]),
        ("Deletion gap", True),
        ("At most", 3),
    ):
        page.set(label, value)
        assert "have changed since" in page.words and "Export" not in [one.label for one in page.app.button]
        pd.testing.assert_frame_equal(table_of(page.click("Go back to its settings")), before)
    page.upload("Labels, as CSV", {"labels.csv": b"file,label\n0.png,eel\n1.png,fox\n"})
    assert "The files have changed" in page.words
    assert set(table_of(page.click(RUN))["label"]) == {"eel", "fox", ""}


def test_folders_that_are_no_classes_are_a_question(site):
    page = with_pictures(site, data_set(("cat", "puppy"), masks=False)).click(RUN)
    assert "is meant by “puppy”." in page.words and not page.app.error
    page.set("“puppy” is", "dog").click("Use these classes")
    export = page.export()
    rows = table_of(page)
    assert export.view.protocol.classes == {"puppy": "dog"}
    assert rows["correct"].tolist() == (rows["prediction"] == rows["label"].replace("puppy", "dog")).tolist()
    assert table_of(page.click(RUN).click("They only group the pictures"))["correct"].isna().all()


@pytest.mark.parametrize("path", ["evaluate", "distance"])
def test_going_on_after_stop_measures_each_picture_once(site, monkeypatch, path):
    monkeypatch.setattr("vitviz.experiments.batched.TOKENS_PER_BATCH", {"cpu": 100})
    page, measured, add = with_pictures(site, data_set(masks=False)), [], Batched._add
    button = RUN if path == "evaluate" else "Run the survey"
    page = page if path == "evaluate" else page.go(path).set("Over", "Many")

    def numbers():
        return (page.visit.own.evaluation or page.visit.own.survey).table.sort_values(
            "image", kind="stable", ignore_index=True
        )

    def stopping(self, batch):
        measured.extend(one.name for one in batch)
        if len(measured) == 2:
            list(map(SurveyRun.stop, page.visit.own.runs))
        add(self, batch)

    page.click(button)
    whole = numbers()
    monkeypatch.setattr(Batched, "_add", stopping)
    assert "stopped after 2 of 6" in page.click(button).words and numbers()["image"].nunique() == 2
    assert "stopped" not in page.click("Go on").words
    assert len(measured) == len(set(measured)) == 6
    pd.testing.assert_frame_equal(numbers(), whole)


def test_cases_are_filtered_ticked_and_opened(site):
    page = with_pictures(site, data_set()).set("Input", "Whole picture, 224").click(RUN)
    shares = table_of(page).xs("gradcam", level="method").query("label == 'cat'")["mask_share"]
    page.set("Result", "Cases").set("Map", "Grad-CAM").set("Class", "cat").set("Sort by", "Share").set("Reversed", True)
    names = [one.label.replace("\\", "") for one in page.app.checkbox]
    assert names == shares.sort_values(ascending=False).index.tolist()
    page.app.checkbox[1].check()
    assert [one.file.name for one in page.run().export("Export 1 ticked").sources.pictures] == [names[1]]
    page.click(f"Open {page.app.checkbox[2].label}")
    assert (page.visit.page, page.visit.file.name, page.visit.size) == ("Explain", names[2], "long:224")
    assert page["Method"].value == "Grad-CAM"


def test_without_masks_there_are_averages_and_patterns(site):
    page = with_pictures(site, data_set(masks=False)).click(RUN)
    assert page["Result"].options == ["Average map", "Cases to look at", "Head patterns"]
    assert set(page.set("Classes", ["dog"]).export().view.labels) == {"dog"}
    patterns = page.set("Result", "Head patterns").click("Run on 6 pictures").export().figure.numbers
    assert set(patterns["images"]) == {6} and patterns["layer"].max() == 1


def test_patterns_go_on_after_stop(site, monkeypatch):
    monkeypatch.setattr("vitviz.experiments.batched.tokens_per_batch", lambda model: 100)
    files = {f"{seed}.png": as_bytes(noise_picture(48, 48, seed)) for seed in range(70, 76)}  # in no cache
    page, measured, add = with_pictures(site, files), [], PatternRun._add

    def stopping(self, model, batch):
        for one in batch:
            measured.append(one.name)
            add(self, model, [one])
            if len(measured) == 2:
                st.rerun()  # as a click does

    monkeypatch.setattr(PatternRun, "_add", stopping)
    page = page.click(RUN).set("Result", "Head patterns").click("Run on 6 pictures")
    assert "stopped after 2 of 6" in page.words
    assert set(page.click("Go on").export().figure.numbers["images"]) == {6}
    assert len(measured) == len(set(measured)) == 6


def test_uploads_count_towards_memory_until_they_are_removed(site):
    page = with_pictures(site, files := data_set())
    assert page.visit.own.nbytes == sum(map(len, files.values()))
    assert page.click("Remove them").visit.own.nbytes == 0


def test_saved_maps_are_scored_against_coco_for_each_model(site):
    files = data_set(masks=False)
    images = [
        {"id": at, "file_name": name.split("/", 2)[2], "width": 48, "height": 48} for at, name in enumerate(files)
    ]
    square = {"category_id": 1, "segmentation": [[12, 12, 36, 12, 36, 24, 12, 24]]}
    annotations = [square | {"image_id": image["id"]} for image in images]
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "animal"}]}
    inside = np.zeros((48, 48), np.uint8)
    inside[15:21, 18:30] = 255
    maps = {f"rollout/{image['file_name']}": as_bytes(Image.fromarray(inside)) for image in images}
    page = with_pictures(site, files).upload("Masks as COCO", {"val.json": json.dumps(coco).encode()})
    page.upload("A folder of your own maps", maps).set("Models", ["Two", "Three"]).set("Your maps cover", "The picture")
    rows = table_of(page.set("Methods", ["Rollout"]).click(RUN))
    (own,) = set(rows.index.get_level_values("method")) - {"rollout", "centre", "chance"}
    assert rows.xs(own, level="method")["mask_share"].tolist() == pytest.approx([1] * 12, abs=0.02)
    heads = page.set("Result", "Which heads").export().figure.numbers
    assert heads.groupby("model").size()["Two"] == 4 and set(heads["model"]) == {"Two", "Three"}


def test_a_model_of_clips_gets_one_sentence(site, tmp_path):
    page = site.open("evaluate")
    videomae().save_pretrained(tmp_path)
    VideoMAEImageProcessor(size={"shortest_edge": 48}, crop_size=48).save_pretrained(tmp_path)
    page.visit.study(page.visit.own.add_model(ModelChoice(str(tmp_path)), "Clips"))
    page.run()
    assert page.words == "Clips takes clips or volumes, and this page is for pictures; choose another model."
    assert RUN not in [one.label for one in page.app.button]
