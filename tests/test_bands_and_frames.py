"""TIFF stacks, JPEG 2000, .npy and video: which band and frame is shown, and which values are kept."""

import io

import imagecodecs
import numpy as np
import pytest
from filming import film
from PIL import Image
from test_deep_pictures import tiff

from vitviz.errors import PictureError
from vitviz.folders import each_picture
from vitviz.images import open_picture

DICE = np.random.default_rng(0)
BANDS = DICE.integers(0, 10000, (13, 20, 24)).astype(np.uint16)
LAST = np.ascontiguousarray(np.moveaxis(BANDS, 0, -1))
HYPER = DICE.integers(0, 4096, (6, 5, 2, 20, 24)).astype(np.uint16)


def npy(values, **options):
    np.save(stream := io.BytesIO(), values, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    "source",
    [
        tiff(LAST, photometric="minisblack", planarconfig="contig"),
        tiff(BANDS, photometric="minisblack", planarconfig="separate"),
        tiff(BANDS, ome=True, metadata={"axes": "CYX"}),
        tiff(BANDS),
        tiff(BANDS, metadata=None),
        imagecodecs.jpeg2k_encode(LAST, reversible=True, planar=False),
        npy(BANDS),
        npy(np.asfortranarray(LAST.astype(">u2"))),
        npy(BANDS[None]),
        BANDS,
    ],
    ids=range(10),
)
def test_all_bands_are_kept_and_three_are_shown(source):
    picture = open_picture(source, bands=(4, 13, 2), window=(1000, 3550))
    np.testing.assert_array_equal(picture.values, BANDS)
    np.testing.assert_allclose(picture.image, ((LAST[..., [3, 12, 1]] - 1000.0) / 10).clip(0, 255), atol=0.51)
    assert "4, 13 and 2 are shown" in picture.shown["bands"] and "1000 to 3550" in picture.shown["window"]


def test_a_fourth_band_that_is_tagged_as_alpha_is_kept():
    values = (LAST[..., :4] // 40).astype(np.uint8)
    data = tiff(values, photometric="rgb", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(open_picture(data).values, np.moveaxis(values, -1, 0))
    on_white = Image.alpha_composite(Image.new("RGBA", (24, 20), "white"), Image.fromarray(values))
    np.testing.assert_array_equal(open_picture(data).image, on_white.convert("RGB"))
    np.testing.assert_array_equal(open_picture(data, bands=(4, 1, 2)).image, values[..., [3, 0, 1]])


def test_an_ordinary_jpeg_2000_is_its_pixels_on_white():
    values = np.dstack([(LAST[..., :3] // 40), 255 * (BANDS[4] > 5000)]).astype(np.uint8)
    Image.fromarray(values).save(stream := io.BytesIO(), "JPEG2000")
    np.testing.assert_array_equal(
        open_picture(stream.getvalue()).image, np.where(values[..., 3:], values[..., :3], 255)
    )


@pytest.mark.parametrize(("axes", "described"), [("TZCYX", "imagej"), ("TZCYX", "ome"), ("CTZYX", "ome")])
def test_a_hyperstack_is_its_first_volume(axes, described):
    data = tiff(HYPER.transpose(["TZCYX".index(axis) for axis in axes]), metadata={"axes": axes}, **{described: True})
    volume = open_picture(data, slices=4)
    np.testing.assert_array_equal(volume.values, HYPER[0].swapaxes(0, 1))
    assert volume.stack.kind == "volume" and "first time point" in volume.notes[0]
    np.testing.assert_array_equal(open_picture(data, frames=3).values, HYPER[0, 3])


def test_a_time_series_is_a_clip():
    clip = open_picture(tiff(HYPER[:, 0], ome=True, metadata={"axes": "TCYX"}), slices=2, frames=(1, 3))
    assert (clip.stack.kind, clip.stack.numbers) == ("clip", (1, 4))
    np.testing.assert_array_equal(clip.values, HYPER[[1, 4], 0].swapaxes(0, 1))


@pytest.mark.parametrize("name", ["film.mp4", "film.gif"])
def test_a_video_gives_the_frames_that_are_asked_for(tmp_path, name):
    frames = [np.full((32, 48, 3), 10 * number, np.uint8) for number in range(24)]
    if name.endswith("gif"):
        first, *rest = map(Image.fromarray, frames)
        first.save(tmp_path / name, append_images=rest)
    else:
        film(tmp_path / name, frames)
    for asked, numbers in [(None, (3, 9, 15, 21)), (7, (7, 8, 9, 10)), ((2, 7), (2, 9, 16, 23))]:
        stack = open_picture(tmp_path / name, slices=4, frames=asked).stack
        assert stack.numbers == numbers == tuple(np.rint(stack.frames.mean((1, 2, 3)) / 10))
    assert round(np.mean(open_picture(tmp_path / name, frames=13).image) / 10) == 13
    with pytest.raises(PictureError, match="end at 24"):
        open_picture(tmp_path / name, slices=4, frames=(3, 7))


def test_floats_in_an_npy_need_to_be_explained():
    data = npy(values := (BANDS[:3] / 10000).astype(np.float32))
    with pytest.raises(PictureError, match="ambiguous"):
        open_picture(data)
    for asked, units in [
        ({"normalized": True}, "input"),
        ({"normalized": False}, "fractions"),
        ({"window": (0, 2)}, "file"),
    ]:
        picture = open_picture(data, **asked)
        assert picture.units == units
        np.testing.assert_array_equal(picture.values, values)


def test_any_file_can_be_a_models_input():
    Image.fromarray(pixels := (LAST[..., :3] // 40).astype(np.uint8)).save(stream := io.BytesIO(), "PNG")
    for data, values in [(stream.getvalue(), np.moveaxis(pixels, -1, 0)), (tiff(BANDS[0]), BANDS[:1])]:
        picture = open_picture(data, normalized=True)
        assert picture.units == "input"
        np.testing.assert_array_equal(picture.values, values)


@pytest.mark.parametrize(("order", "slices"), [((0, 1, 2, 3), 5), ((1, 0, 2, 3), 5), ((1, 2, 3, 0), 5)])
def test_the_axes_of_a_stack_in_an_npy(order, slices):
    values = HYPER[0].swapaxes(0, 1)
    np.testing.assert_array_equal(open_picture(npy(values.transpose(order)), slices=slices).values, values)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The pickle was loaded.",)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (npy(np.array([[Trap()]]), allow_pickle=True), "objects"),
        (npy(np.zeros((30, 20, 40), np.uint8)), "which axis holds its bands"),
        (npy(BANDS).replace(b"(13, 20, 24), }      ", b"(13, 20000, 24000), }"), "the limit is"),
        (npy(BANDS)[:-9], "cut short"),
    ],
    ids=range(4),
)
def test_an_npy_that_is_no_picture(source, message):
    with pytest.raises(PictureError, match=message):
        open_picture(source)


def test_arrays_count_in_a_folder_only_without_photos(tmp_path):
    (tmp_path / "a.npy").write_bytes(npy(BANDS))
    assert [file.name for file in each_picture(tmp_path)] == ["a.npy"]
    Image.new("RGB", (4, 4)).save(tmp_path / "b.png")
    assert [file.name for file in each_picture(tmp_path)] == ["b.png"]
