"""A video on the page, from the upload to the player."""

import io

import numpy as np
import pytest
from filming import film
from PIL import Image
from playwright.sync_api import expect
from support import noise_picture

import vitviz

PANEL = "Over the whole video"


def test_an_uploaded_video_is_made_stopped_played_and_downloaded(visit, small_app, listed, tmp_path):
    frames = [np.asarray(noise_picture(8, 6, seed).resize((96, 64))) for seed in range(10)]
    source = film(tmp_path / "clip.mp4", frames * 290)
    tab = visit(small_app.url)
    page, player = tab.page, tab.page.locator("video")
    tab.go("Rollout")
    expect(page.get_by_text(PANEL)).to_have_count(0)
    tab.upload("clip.mp4", source.read_bytes())
    page.get_by_text(PANEL).click()
    page.get_by_role("button", name="Make the video").click()
    expect(page.get_by_text("of 2,900 frames")).to_be_visible()
    page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
    (end := page.get_by_label("To (s)")).fill("0.4")
    expect(player).to_have_count(0)
    end.press("Enter")
    tab.settle()
    page.get_by_role("button", name="Make the video").click()
    player.evaluate("video => video.play()")
    page.wait_for_function("document.querySelector('video')?.currentTime > 0.1")
    assert player.evaluate("video => [video.videoWidth, video.duration]") == [480, pytest.approx(0.4)]
    expected = vitviz.video(vitviz.load(listed["Three"]), source, tmp_path / "own.mp4", show="rollout", end=0.4)
    assert tab.download("Download MP4") == expected.read_bytes()

    tab.click("GIF")
    page.get_by_role("button", name="Make the video").click()
    assert Image.open(io.BytesIO(tab.download("Download GIF"))).n_frames == 10
