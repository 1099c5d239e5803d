import io
import json
import re
import socket
import zipfile
from urllib.parse import quote

import numpy as np
import psutil
import pypdf
import pytest
import timm
import torch
from playwright.sync_api import expect
from support import ASSETS, ROOT, as_bytes, noise_picture
from test_images import FILES

import vitviz
from browser.driving import COLD_START, served

TINY = "?model=ViT-Ti/16"


def test_upload_a_photo_visit_every_view_and_download_it(visit, app, default_model, tmp_path):
    tab, name = visit(app.url), "café **猫** $x$ <b>.jpg"
    expect(tab.sidebar).to_contain_text("bee")
    tab.upload(name, (ASSETS / "coffee.jpg").read_bytes())
    expect(tab.sidebar).to_contain_text("espresso")
    assert "caf" not in tab.page.url
    trace, exports = default_model.trace(ASSETS / "coffee.jpg"), {}
    for page in ("Heads", "Rollout", "Distance", "Compare", "Features", "Explain"):
        tab.go(page)
        exports[page] = tab.export()
        assert exports[page].files["pdf"].startswith(b"%PDF")
    layer = exports["Heads"].recipe["figure"]["layer"]
    np.testing.assert_allclose(exports["Heads"].numbers["map_0_3"], trace.maps(layer)[2], atol=1e-5)
    np.testing.assert_allclose(exports["Rollout"].numbers["map_0_0"], vitviz.rollout(trace), atol=1e-6)
    for page, stem in (("Rollout", "rollout"), ("Features", "pca")):
        exports[page].archive.extractall(tmp_path)
        assert vitviz.redo(tmp_path / f"{stem}.json").to_bytes("pdf") == exports[page].files["pdf"]
    tab.go("How it works")
    for step, words in [
        ("2 Positions", "197 × 768"),
        ("3 One block", "3072 values"),
        ("4 Depth", "Layer 11:"),
        ("5 Readout", "same head"),
    ]:
        tab.click(step)
        expect(tab.page.get_by_test_id("stMain")).to_contain_text(words)
        expect(tab.page.get_by_test_id("stAlert")).to_have_count(0)


def test_bad_input_keeps_the_picture_and_the_settings(visit, app, saved_model):
    tab = visit(f"{app.url}{TINY}&picture=cat.jpg")
    alert = tab.page.get_by_test_id("stAlert")
    tab.upload("**a** [b](c) :smile:.jpg", b"%PDF-1.4")
    expect(alert).to_contain_text(re.compile(r"\*\*a\*\* \[b\]\(c\) :.?smile:.?\.jpg is not a picture"))
    tab.pick("Model", "vit_tiny_pach16_224")
    expect(alert).to_contain_text("Did you mean vit_tiny_patch16_224")
    tab.pick("Model", str(saved_model))  # a real model, but at a path that the owner never named
    expect(alert).to_contain_text("not a Hub id")
    expect(tab.sidebar).to_contain_text("12 layers × 3 heads")
    expect(tab.page.get_by_alt_text("cat.jpg")).to_be_visible()


def test_a_link_chooses_only_among_what_is_listed(visit, app, saved_model):
    tab = visit(f"{app.url}?model={saved_model}&picture={ASSETS}/cat.jpg&size=9999&view=%7B%22layer%22:%22x%22%7D")
    expect(tab.sidebar).to_contain_text("bee")
    expect(tab.sidebar).to_contain_text("12 layers × 12 heads")


def test_a_link_carries_the_options_of_a_figure(visit, app, tiny):
    options = {"kind": "rollout", "layers": [2, -2], "discard": 0.5, "display": {"log": True, "cmap": "magma"}}
    tab = visit(f"{app.url}rollout{TINY}&picture=cat.jpg&options={quote(json.dumps(options))}", wait=False)
    tab.click("Method")
    tab.click("Max")
    expect(tab.page).to_have_url(re.compile("fusion"))
    export = visit(tab.page.url, wait=False).export()
    expected = vitviz.rollout(tiny.trace(ASSETS / "cat.jpg"), layers=(2, 10), fusion="max", discard=0.5)
    np.testing.assert_allclose(export.numbers["map_0_0"], expected, atol=1e-6)
    tab.page.keyboard.press("Escape")
    tab.go("Heads")
    expect(tab.page).to_have_url(re.compile("heads.*magma"))  # the pages share their display


def test_a_download_is_never_the_figure_before_the_last_change(visit, app, tmp_path):
    tab = visit(app.url + TINY)
    tab.go("Compare")
    tab.click("Add a column")
    tab.click("Export")
    tab.pick("Width", "83mm", tab.dialog)
    tab.dialog.get_by_text("Title and labels").click()
    tab.dialog.get_by_role("textbox", name="Title").press_sequentially("A fresh title")
    pdf = tab.download("Download PDF")
    (page,) = pypdf.PdfReader(io.BytesIO(pdf)).pages
    assert "A fresh title" in page.extract_text() and float(page.mediabox.width) == pytest.approx(83 / 25.4 * 72)
    zipfile.ZipFile(io.BytesIO(tab.download("ZIP with numbers"))).extractall(tmp_path)
    assert vitviz.redo(tmp_path / "compare.json").to_bytes("pdf") == pdf


def test_a_crop_reaches_the_recipe(visit, app):
    tab = visit(app.url + TINY)
    tab.page.locator(".st-key-crop button:visible").click()
    tab.dialog.get_by_role("slider").first.press("ArrowRight")
    tab.settle()
    tab.click("Crop", tab.dialog)
    assert tab.export().recipe["pictures"][0]["crop"] == [1, 0, 800, 800]


def test_what_a_checkpoint_does_not_tell_is_asked_in_one_click(visit, app, tmp_path):
    tab, checkpoint = visit(app.url + TINY), tmp_path / "age.pt"
    expect(tab.sidebar).to_contain_text("mean 0.5, std 0.5timm's vit_tiny_patch16_224")
    weights = timm.create_model("vit_small_patch16_224", num_classes=1, depth=2).state_dict()
    torch.save(weights | {"head.weight": torch.zeros(1, 384), "head.bias": torch.tensor([43.0])}, checkpoint)
    tab.click("Your checkpoint")
    tab.pick("Architecture", "vit_small_patch16_224", tab.dialog, exact=True)
    tab.upload_file(checkpoint, tab.dialog)
    tab.dialog.get_by_text("Labels and preprocessing").click()
    tab.dialog.get_by_role("textbox", name="Architecture arguments").fill("depth=2")
    tab.click("Add to the list")
    tab.page.get_by_role("button", name="ImageNet's").click()
    expect(tab.sidebar).to_contain_text("mean 0.485 0.456 0.406, std 0.229 0.224 0.225given")
    expect(tab.sidebar).to_contain_text("output43")
    tab.click("A value")
    expect(tab.sidebar).to_contain_text("value43")
    tab.go("Explain")
    options = tab.export().recipe["models"][0]["options"]
    assert (options["normalization"], options["task"]) == ("imagenet", "regression")


def test_survey_two_checkpoints_and_open_a_head(visit, app, photos, tmp_path):
    tab = visit(app.url + TINY)
    weights, checkpoint = timm.create_model("vit_tiny_patch16_224", num_classes=2).state_dict(), tmp_path / "best.pt"
    torch.save({"student": weights, "teacher": weights, "labels": ["<i>cat</i>", "dog"]}, checkpoint)
    tab.click("Your checkpoint")
    tab.pick("Architecture", "ViT-Ti/16", tab.dialog)
    tab.upload_file(checkpoint, tab.dialog)
    tab.dialog.get_by_label("Name in figures").fill("Ours")
    tab.click("Add to the list")
    expect(tab.page.get_by_text("does not say whether its teacher")).to_be_visible()
    tab.click("teacher")
    expect(tab.sidebar).to_contain_text("<i>cat</i>")
    tab.pick("Set of weights", "student")
    expect(tab.sidebar).to_contain_text("Took the weights under student")
    stranger = visit(app.url + "?model=Ours")
    expect(stranger.sidebar).to_contain_text("12 layers × 12 heads")

    tab.go("Distance")
    tab.click("Many pictures")
    (photos / "broken.png").write_bytes(b"x")
    (photos / "notes.txt").write_bytes(b"x")
    tab.upload_file(photos, tab.page.get_by_test_id("stMain"))
    tab.click("Run the survey")
    expect(tab.page.get_by_text("1 of 7 files were skipped")).to_be_visible()
    plot = tab.page.get_by_test_id("stMain")
    expect(plot).to_contain_text("Over 6 pictures")
    expect(plot.locator(".legend")).to_contain_text("ViT-Ti/16Ours")
    export = tab.export()
    export.archive.extractall(tmp_path / "zip")
    checkpoint.rename(tmp_path / "zip/best.pt")
    assert vitviz.redo(tmp_path / "zip/distance.json").to_bytes("pdf") == export.files["pdf"]

    tab.page.locator(".scatterlayer .trace").filter(has=tab.page.locator(".point")).first.locator(".point").nth(
        7
    ).click(force=True)
    expect(tab.page.locator(".title")).to_have_text("Layer 2, head 1")
    expect(tab.sidebar).to_contain_text("bee")
    tab.go("Distance")
    tab.page.get_by_text("Pictures to survey").click()
    tab.page.get_by_role("spinbutton", name="At most").fill("2")
    tab.click("Run the survey")
    expect(plot).to_contain_text(re.compile("Over [12] picture"))
    tab.click("A saved table")
    tab.upload("old.csv", export.files["csv"], tab.page.get_by_test_id("stMain"))
    expect(plot).to_contain_text("Over 6 pictures")


def test_switching_a_head_off_and_measuring_faithfulness(visit, app, tiny):
    tab = visit(app.url + TINY)
    tab.go("Explain")
    tab.click("Which heads")
    tab.page.locator(".scatterlayer .point").nth(4).click(force=True)
    expect(tab.page.get_by_text("Heads switched off (layer.head): 1.1.").first).to_be_visible()
    whole, ablated = (tiny.trace(ASSETS / "bee.jpg", heads_off=off).logits for off in ([], [(1, 1)]))
    fall = tab.page.get_by_test_id("glide-cell-3-0")
    expect(fall).not_to_have_text("0")  # the table's text for screen readers follows its drawing
    assert float(fall.text_content()) == pytest.approx((whole - ablated)[whole.argmax()], abs=1e-3)
    tab.click("Can the map be trusted?")
    tab.click("Measure on this picture")
    expect(tab.page.locator(".legend")).to_contain_text("Libra FullGrad+, gap")


def test_it_listens_on_loopback_and_answers_local_names_only(app):
    assert {one.laddr.ip for one in psutil.Process(app.pid).net_connections() if one.status == "LISTEN"} == {
        "127.0.0.1"
    }
    for host, status in [("localhost", b"101"), ("rebound.example", b"403")]:
        with socket.create_connection(("127.0.0.1", app.port)) as connection:
            headers = (
                "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: "
                "13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="
            )
            connection.sendall(f"GET /_stcore/stream HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n\r\n".encode())
            assert connection.recv(99).split()[1] == status


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory, saved_model):
    """Shared, by its settings; the other name is for 127.0.0.1, which keeps the test on this machine."""
    folder = tmp_path_factory.mktemp("lab")
    (folder / "set").mkdir()
    for number in range(400):
        noise_picture(20, 20, number).save(folder / "set" / f"{number}.png")
    models = [
        f"--model=Small={saved_model}",
        "--model=Tiny=vit_tiny_patch16_224",
        f"--model=Own={ROOT}/examples/minimal_vit.py:build_mean",
    ]
    with served(
        ["vitviz.cli", "app", *models, "--images=set", "--allow-name=lab.localhost", "--no-browser", "--port"], folder
    ) as server:
        yield server


def test_four_visitors_at_once_each_get_their_own(visit, lab, saved_model, tiny):
    models = {"Small": vitviz.load(saved_model), "Tiny": tiny}
    kinds = ["HEIF, orientation 6", "tiff, 12 in 16"]
    pictures = [FILES[kind][0] for kind in kinds] + [as_bytes(noise_picture(700, 700, seed)) for seed in range(2)]
    tabs = [visit(f"{lab.url}rollout?model={name}", wait=False) for name in list(models) * 2]
    for tab, data in zip(tabs, pictures, strict=True):
        tab.sidebar.locator("input[type=file]").set_input_files(
            {"name": "mine.jpg", "mimeType": "image/jpeg", "buffer": data}
        )
    for tab, data, name in zip(tabs, pictures, list(models) * 2, strict=True):
        expect(tab.page.get_by_role("combobox", name="Picture")).to_have_value("mine.jpg", timeout=COLD_START)
        tab.page.get_by_role("button", name="Export").wait_for(timeout=COLD_START)
        tab.settle()
        export = tab.export()
        np.testing.assert_allclose(export.numbers["map_0_0"], vitviz.rollout(models[name].trace(data)), atol=1e-6)
        assert export.archive.read("inputs/mine.jpg") == data
    # No upload reaches the disk. torch 2.7 writes a module of its own there.
    assert not [path for path in (lab.folder / "tmp").rglob("*") if path.is_file() and path.suffix != ".py"]


def test_a_shared_server_has_a_fixed_list(visit, lab):
    tab = visit(f"{lab.url}?model=Own")
    expect(tab.page.locator(".scale-name")).to_contain_text("Attention from patch")
    expect(tab.page.get_by_text("Your checkpoint")).to_have_count(0)
    tab.sidebar.get_by_role("combobox", name="Model").click()
    expect(tab.page.get_by_role("listbox").get_by_role("option")).to_have_text(["Small", re.compile("^Tiny"), "Own"])
    tab.sidebar.get_by_role("combobox", name="Model").fill("resnet18")
    expect(tab.page.get_by_role("option").filter(has_text="resnet18")).to_have_count(0)


def test_a_survey_survives_fast_clicking_and_can_be_stopped(visit, lab, tiny):
    tab = visit(f"{lab.url}?model=Tiny")
    tab.go("Distance")
    tab.click("Many pictures")
    tab.page.get_by_role("spinbutton", name="At most").fill("400")
    tab.page.get_by_role("button", name="Run the survey").click()
    expect(tab.page.get_by_text(re.compile(r"of 400 pictures, about \d+ (s|min) left"))).to_be_visible()
    for page in ("Heads", "Explain", "Rollout", "Distance"):
        tab.page.get_by_role("link", name=page, exact=True).first.click()
    tab.page.get_by_role("button", name="Stop, and keep").click()
    (lab.folder / "kept.csv").write_bytes(tab.download("Save table"))
    table = vitviz.read_table(lab.folder / "kept.csv")
    names = table["image"].unique()
    assert 0 < len(names) < 400
    expect(tab.page.locator(".legend")).to_contain_text(f"Tiny, {len(names)} pictures")
    np.testing.assert_allclose(
        table["distance"], vitviz.survey(tiny, [lab.folder / "set" / name for name in names])["distance"], atol=0.01
    )
