"""A model's download that fails, against a Hub on this machine."""

import numpy as np
import test_hub
from playwright.sync_api import expect
from support import as_bytes, noise_picture

import vitviz
from browser.driving import served

hub = test_hub.hub


def test_a_cut_download_loses_nothing_and_the_next_try_works(visit, hub, saved_model, folders, tmp_path, monkeypatch):
    hub.commits[test_hub.FIRST] = {path.name: path.read_bytes() for path in folders["Two"].iterdir()}
    hub.breaks = True
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    with served(["vitviz.cli", "app", f"--model=Small={saved_model}", "--no-browser", "--port"], tmp_path) as server:
        tab, photo = visit(server.url), as_bytes(noise_picture(90, 70))
        alert, model = tab.page.get_by_test_id("stAlert"), tab.page.get_by_role("combobox", name="Model", exact=True)
        tab.upload("mine.png", photo)
        tab.page.get_by_text("☆ Star").click()
        expect(tab.page.get_by_text("Export starred (1)")).to_be_visible()

        tab.pick("Model", "lab/vit", tab.sidebar)
        expect(alert).to_contain_text("model.safetensors of lab/vit did not download whole")
        expect(alert).to_contain_text("try again")
        expect(model).to_have_value("Small")
        expect(tab.page.get_by_text("Export starred (1)")).to_be_visible()

        hub.breaks = False
        tab.pick("Model", "lab/vit", tab.sidebar)
        expect(tab.sidebar).to_contain_text("2 layers × 2 heads")
        expect(alert).to_have_count(0)
        tab.go("Rollout")
        expected = vitviz.rollout(vitviz.load(folders["Two"]).trace(photo))
        np.testing.assert_allclose(tab.export().numbers["map_0_0"], expected, atol=1e-6)
