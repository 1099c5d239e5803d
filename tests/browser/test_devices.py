"""The app with a camera, and on a phone."""

import io
import zipfile

import numpy as np
from PIL import Image
from playwright.sync_api import expect
from support import ASSETS

import vitviz
from browser.driving import COLD_START

TINY = "?model=ViT-Ti/16&picture=cat.jpg"
PHONE = {"has_touch": True, "is_mobile": True, "viewport": {"width": 390, "height": 800}}
KEEP_TRACKS = """() => {
    const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.tracks = [];
    navigator.mediaDevices.getUserMedia = (wish) => ask(wish).then((got) => (tracks.push(...got.getTracks()), got));
}"""


def test_each_photo_of_the_camera_is_kept_and_traced_and_the_camera_goes_off(visit, app, tiny):
    tab = visit(f"{app.url}rollout{TINY}", wait=False)
    page, picture = tab.page, tab.page.get_by_role("combobox", name="Picture")
    page.locator(".sheet").first.wait_for(timeout=COLD_START)
    page.evaluate(KEEP_TRACKS)
    taken = {}
    for seconds in (0.3, 3):  # the fake film starts anew each time, and one frame twice would be one picture
        before = picture.input_value()
        page.locator(".st-key-camera button:visible").click()
        page.wait_for_function(f"document.querySelector('video')?.currentTime > {seconds}")
        page.get_by_role("button", name="Take Photo").click()
        expect(picture).not_to_have_value(before)
        page.wait_for_function("tracks.length && tracks.every((track) => track.readyState === 'ended')")
        tab.settle()
        export = tab.export()
        photo = taken[picture.input_value()] = export.archive.read(export.recipe["pictures"][0]["path"])
        pixels = np.array(Image.open(io.BytesIO(photo)))
        red, green, blue = pixels.mean((0, 1))
        assert len(pixels) == 720 and green > 4 * max(red, blue)  # Chromium's fake device films a green clock
        np.testing.assert_allclose(export.numbers["map_0_0"], vitviz.rollout(tiny.trace(photo)), atol=1e-6)
    assert len(set(taken.values())) == 2 and "camera" not in page.url

    page.reload()
    tab.pick("Picture", "camera.jpg")
    assert tab.export().archive.read("inputs/camera.jpg") == taken["camera.jpg"]


def test_a_finger_opens_a_head_from_its_dot_and_pins_a_patch(visit, app, tiny):
    tab, trace = visit(f"{app.url}distance{TINY}", wait=False, **PHONE), tiny.trace(ASSETS / "cat.jpg")
    page, distances = tab.page, vitviz.head_stats(trace)["distance_renormalized"]
    layer, head = divmod(int(distances.argmin()), 3)  # the lowest dot has no other over it
    page.locator(".nsewdrag").scroll_into_view_if_needed(timeout=COLD_START)
    tab.settle()
    page.locator(".scatterlayer .point").nth(3 * layer + head).tap(force=True)
    expect(page.locator(".title")).to_have_text(f"Layer {layer}, head {head}")
    page.locator(".stage").scroll_into_view_if_needed()
    tab.settle()
    page.touchscreen.tap(*tab.place(trace, 9, 3))
    expect(page.locator(".scale-name")).to_contain_text("patch (9, 3)")
    tab.settle()
    page.get_by_role("button", name="Export").last.tap()
    with page.expect_download() as download:
        page.get_by_role("button", name="ZIP with numbers").tap()
    numbers = np.load(io.BytesIO(zipfile.ZipFile(download.value.path()).read("head.npz")))
    np.testing.assert_allclose(numbers["map_0_0"], trace.maps(layer, (9, 3))[head], atol=1e-5)
