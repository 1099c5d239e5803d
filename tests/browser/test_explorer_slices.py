"""The explorer on clips and volumes."""

import nibabel
import numpy as np
import pytest
from media import MEDIA, built, noise
from playwright.sync_api import expect

import vitviz
from browser.exploring import assert_shows_at, on_stage, pixels
from vitviz.errors import VitvizError
from vitviz.viewer import side

PHOTO = """async (image) => {
    await image.decode();
    const context = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    context.drawImage(image, 0, 0);
    const { data, width } = context.getImageData(0, 0, image.naturalWidth, image.naturalHeight);
    return [[...data.filter((_, at) => at % 4 === 0)], width];
}"""


def middles(shape):
    """[row, col, (x, y)] in fractions of a picture that the cells fill."""
    return ((np.indices(shape) + 0.5).transpose(1, 2, 0) / shape)[..., ::-1]


def assert_shows_plane(tab, plane, whole):
    assert_shows_at(tab, middles(plane.shape), plane / whole.max())


def photo(tab):
    levels, width = tab.page.locator(".stage img").evaluate(PHOTO)
    return np.reshape(levels, (-1, width))


def clip_trace(name):
    return built(name)[1].trace(noise(MEDIA[name].shape), normalized=True)


def test_a_clip_shows_each_frames_part_of_the_map_on_one_scale(opened, monkeypatch):
    joint = clip_trace("vivit")
    tab = opened(joint, layer=1, head=2, query=(1, 2, 0))
    page, maps = tab.page, joint.maps(1, (1, 2, 0))[2]
    expect(page.locator(".slice-name")).to_have_text("Frame 3")
    assert_shows_plane(tab, maps[1], maps)
    page.mouse.move(*on_stage(tab, 0.9, 0.1))
    page.mouse.wheel(0, 100)
    expect(page.locator(".slice-name")).to_have_text("Frame 4")
    assert_shows_plane(tab, maps[2], maps)
    assert abs(photo(tab) - joint.scene.stack.frames[4, ..., 0]).mean() < 40  # of noise, as a JPEG
    cell, value = page.locator(".tip").inner_text().rsplit(" ", 1)
    assert (cell, float(value)) == ("(2, 0, 2)", pytest.approx(maps[2, 0, 2], rel=0.01))

    bars = pixels(tab, middles((84, 4)), of=".shares")[55:70, :, 3]  # between the small maps and the numbers
    heights, shares = bars.sum(0) / bars.max(0), maps.sum((1, 2))
    np.testing.assert_allclose(heights / heights.max(), shares / shares.max(), atol=0.03)
    page.locator(".shares").click(position={"x": 5, "y": 5})
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".slice-name")).to_have_text("Frame 0")
    page.mouse.click(*on_stage(tab, 0.5, 0.1))
    page.get_by_label("Direction").select_option("to")
    maps = joint.maps(1, (0, 0, 1), direction="to")[2]
    assert_shows_plane(tab, maps[0], maps)

    divided = clip_trace("timesformer")
    tab = opened(divided, layer=2, head=1, query=(5, 1, 2), weighted=True)
    maps = divided.maps(2, (5, 1, 2), weighted=True)[1]
    for frame in (5, maps.sum((1, 2)).argmax()):
        tab.page.get_by_label("Frame", exact=True).fill(str(frame))
        assert_shows_plane(tab, maps[frame], maps)
    tab = opened(divided, layer=3, head=0, query="CLS")
    maps = divided.maps(3, "CLS")[0]
    assert_shows_plane(tab, maps[4], maps)

    monkeypatch.setattr(side, "ALL_MATRICES_BYTES", 0)  # as for a clip of the usual size
    tab = opened(divided, layer=1, head=2)
    assert_shows_plane(tab, divided.maps(1)[2, 4], divided.maps(1)[2])
    tab.page.keyboard.press(".")
    tab.page.mouse.move(*on_stage(tab, 0.1, 0.9))
    maps = divided.maps(1, (5, 2, 0))[2]
    assert_shows_plane(tab, maps[5], maps)


def test_a_volume_is_upright_with_the_patients_right_on_the_left(opened, tmp_path):
    voxels = 0.2 * np.random.default_rng(0).random((16, 32, 24), np.float32)
    voxels[12:, 24:, 16:] = 1  # right, anterior and superior
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([3, 1, 2, 1])), tmp_path / "head.nii")
    with pytest.warns(match="black to white"):
        trace = vitviz.load(built("monai")[0], size="16x32x24", mean=0.25, std=0.5).trace(tmp_path / "head.nii")
    assert trace.scene.stack.axes == "RAS"
    tab = opened(trace, layer=0, head=1, query=(1, 1, 2))
    page, maps = tab.page, trace.maps(0, (1, 1, 2))[1]
    expect(page.locator(".sides span")).to_have_text(list("RALP"))
    stage = page.locator(".stage").bounding_box()
    assert stage["width"] / stage["height"] == pytest.approx(48 / 32, rel=0.01)
    assert_shows_plane(tab, maps[::-1, ::-1, 2].T, maps)
    assert np.argwhere(photo(tab) > 200).max(0).tolist() == [7, 3]

    page.mouse.click(*on_stage(tab, 0.1, 0.1))
    expect(page.locator(".scale-name")).to_contain_text("patch (3, 3, 2)")
    maps = trace.maps(0, (3, 3, 2))[1]
    for cut, sides, plane in (("coronal", "RSLI", maps[::-1, 3, ::-1]), ("sagittal", "ASPI", maps[3, ::-1, ::-1])):
        page.get_by_label("Cut").select_option(cut)
        expect(page.locator(".sides span")).to_have_text(list(sides))
        assert_shows_plane(tab, plane.T, maps)
        assert photo(tab)[1, 1] > 200


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"query": (1, 2)}, r"give \(slice, row, col\)"),
        ({"query": vitviz.Point(3, 4)}, "lies in every slice"),
        ({"cut": "axial"}, "no volume"),
        ({"similar": True}, "pictures only"),
    ],
)
def test_what_a_clip_cannot_show_is_refused(start, message):
    with pytest.raises(VitvizError, match=message):
        vitviz.view(clip_trace("vivit"), **start)


def test_two_models_share_a_slider_only_if_their_patches_agree():
    with pytest.raises(VitvizError, match="different patches"):
        vitviz.view([clip_trace("vivit"), clip_trace("timesformer")])
    changed = noise((3, 8, 48, 48))
    changed[:, 0] = changed[:, 0, ::-1]
    with pytest.raises(VitvizError, match="are of two"):
        vitviz.view([clip_trace("vivit"), built("vivit")[1].trace(changed, normalized=True)])
