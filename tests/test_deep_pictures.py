"""TIFFs and PNGs of more than 8 bits or 3 bands, alone and in sets."""

import io
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence
from support import noise_picture

import vitviz
from vitviz.errors import PictureError
from vitviz.images import open_picture

COLOURS = np.asarray(noise_picture(48, 32))
GREY = COLOURS[..., 0]
PLANES = np.moveaxis(COLOURS, 2, 0)


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return stream.getvalue()


def after_a_thumbnail(values, **options):
    with tifffile.TiffWriter(stream := io.BytesIO()) as file:
        file.write(COLOURS[::4, ::4], photometric="rgb", subfiletype=1, **options)
        file.write(values, photometric="rgb")
    return stream.getvalue()


def up_to(top, values=COLOURS):
    return np.rint(values * (top / 255)).astype(np.uint16)


def with_band(values, band):
    return np.dstack([values, np.broadcast_to(band, GREY.shape).astype(values.dtype)])


def left_third(values, fill):
    values = values.copy()
    values[:, :16] = fill
    return values


def gdal_order(*colours):
    items = (f'<Item name="COLORINTERP" sample="{n}" role="colorinterp">{c}</Item>' for n, c in enumerate(colours))
    return [(42112, "s", 0, f"<GDALMetadata>{''.join(items)}</GDALMetadata>")]


BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
PLANAR = {"photometric": "rgb", "planarconfig": "separate"}
FOURTH = {"photometric": "rgb", "extrasamples": ["unspecified"]}
HALF_CLEAR = left_third(np.full(GREY.shape, 4095), 0)
FILES = {
    "planar, 16 bits": (tiff(up_to(65535, PLANES), **PLANAR), COLOURS),
    "planar floats": (tiff(PLANES / np.float32(255), **PLANAR), COLOURS),
    "planar, LZW in tiles": (tiff(up_to(4095, PLANES), compression="lzw", tile=(16, 16), **PLANAR), COLOURS),
    "a fourth band": (tiff(with_band(up_to(4095), GREY), **FOURTH), COLOURS),
    "three grey bands": (tiff(up_to(65535), **BANDS), COLOURS),
    "three grey bands of 8 bits": (tiff(COLOURS, **BANDS), COLOURS),
    "two bands": (tiff(up_to(4095)[..., :2], **BANDS), GREY),
    "five bands": (tiff(with_band(with_band(up_to(4095), 60000), 9), **BANDS), COLOURS),
    "bands that GDAL names": (
        tiff(with_band(up_to(4095)[..., ::-1], 9), extratags=gdal_order("Blue", "Green", "Red"), **BANDS),
        COLOURS,
    ),
    "five bands, as tifffile writes them unasked": (tiff(with_band(with_band(up_to(4095), 9), 9)), COLOURS),
    "two bands of 8 bits, as tifffile writes them unasked": (tiff(COLOURS[..., :2]), GREY),
    "a batch of one, with two bands": (tiff(COLOURS[None, ..., :2]), GREY),
    "one named channel": (tiff(up_to(4095)[..., :1], metadata={"axes": "YXC"}), GREY),
    "ImageJ's channels": (tiff(up_to(4095, PLANES), imagej=True, metadata={"axes": "CYX"}), COLOURS),
    "ImageJ's channels over time": (tiff(np.stack([PLANES, ~PLANES]), imagej=True, metadata={"axes": "TCYX"}), COLOURS),
    "OME's channels in depth": (
        tiff(np.stack([PLANES, ~PLANES], 1), ome=True, photometric="minisblack", metadata={"axes": "CZYX"}),
        COLOURS,
    ),
    "a thumbnail first": (after_a_thumbnail(COLOURS), COLOURS),
    "a thumbnail that holds the picture": (after_a_thumbnail(up_to(4095), subifds=1), COLOURS),
    "no data in 8 bits": (tiff(left_third(COLOURS, 255), extratags=[(42113, "s", 0, "255")]), left_third(COLOURS, 0)),
    "no data in a palette": (
        tiff(left_third(GREY, 0), colormap=[up_to(65535, 255 - np.arange(256))] * 3, extratags=[(42113, "s", 0, "0")]),
        np.where(left_third(GREY, 0), 255 - GREY, 0),
    ),
    "min is white": (tiff(up_to(65535, 255 - GREY), photometric="miniswhite"), GREY),
    "12 in 16 bits, BigTIFF": (tiff(up_to(4095), photometric="rgb", bigtiff=True), COLOURS),
    "12 packed bits, dark": (tiff(up_to(4095, GREY // 4), bitspersample=12), GREY // 4),
    "a declared maximum": (tiff(up_to(16383, GREY // 4), extratags=[(281, "H", 1, 16383)]), GREY // 4),
    "a declared range of floats": (
        tiff(GREY // 2 * np.float32(2) - 10, extratags=[(340, "f", 1, -10), (341, "f", 1, 500)]),
        GREY // 2,
    ),
    "no data": (
        tiff(left_third(GREY / np.float32(255), -9999), extratags=[(42113, "s", 0, "-9999")]),
        left_third(GREY, 0),
    ),
    "no data, rounded in its tag": (
        tiff(left_third(GREY / np.float32(255), np.finfo("f").min), extratags=[(42113, "s", 0, "-3.40282e+38")]),
        left_third(GREY, 0),
    ),
    "signed 8 bits": (tiff((GREY.astype(int) - 128).astype(np.int8)), GREY),
    "a declared alpha": (
        tiff(with_band(left_third(up_to(4095), 60000), HALF_CLEAR), photometric="rgb", extrasamples=["unassalpha"]),
        left_third(COLOURS, 255),
    ),
    "premultiplied": (
        tiff(with_band(up_to(65535, COLOURS // 5), 13107), photometric="rgb", extrasamples=["assocalpha"]),
        COLOURS // 5 + 204,
    ),
    "PNG, 12 in 16 bits": (imagecodecs.png_encode(up_to(4095)), COLOURS),
    "PNG, 12 in 16 bits with alpha": (
        imagecodecs.png_encode(with_band(up_to(4095), HALF_CLEAR * 16 + 15 * (HALF_CLEAR > 0))),
        left_third(COLOURS, 255),
    ),
    **{
        f"a dark 8-bit picture times {factor:g}": (tiff((GREY // 8).astype(kind) * kind(factor)), GREY // 8)
        for kind, factor in [(np.uint16, 1), (np.uint16, 256), (np.uint16, 257), (np.float32, 1 / 255)]
    },
}


def pixels(source):
    return np.asarray(open_picture(source).image).astype(int)


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_by_its_tags(name):
    data, expected = FILES[name]
    np.testing.assert_array_equal(pixels(data), np.broadcast_to(np.atleast_3d(expected), COLOURS.shape))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_turns_as_pillow_turns_an_ordinary_one(orientation):
    tag = [(274, "H", 1, orientation)]
    expected = Image.open(io.BytesIO(tiff(COLOURS, photometric="rgb", extratags=tag)))
    expected.load()
    np.testing.assert_array_equal(pixels(tiff(up_to(4095, PLANES), extratags=tag, **PLANAR)), expected)


def test_a_choice_of_bands_is_told_and_what_is_no_picture_is_refused():
    assert "of its 5 bands, 1, 2 and 3 are shown" in open_picture(FILES["five bands"][0]).notes[0]
    assert "first of its frames" in open_picture(tiff(up_to(4095, PLANES), photometric="minisblack")).notes[0]
    assert "first of its frames" in open_picture(FILES["OME's channels in depth"][0]).notes[0]
    for name in ("ImageJ's channels", "a thumbnail first", "five bands, as tifffile writes them unasked"):
        assert not any("frames" in note for note in open_picture(FILES[name][0]).notes)
    with pytest.raises(PictureError, match="complex"):
        open_picture(tiff(GREY.astype(np.complex64)))
    with pytest.raises(PictureError, match="CIELAB"):
        open_picture(tiff(up_to(4095), photometric="cielab"))


@pytest.mark.parametrize("floor", [0, 0.5, 0.9])
@pytest.mark.parametrize(("kind", "least"), [(np.uint16, 100), (np.float32, 0.01)])
def test_a_lone_pictures_brightness_has_no_jump(kind, least, floor):
    ramp = np.linspace(floor, 1, 999)[None]
    means = [pixels(tiff((ramp * top).astype(kind))).mean() for top in np.geomspace(least, 65535, 800)]
    assert abs(np.diff(means)).max() < 8


def test_maxima_of_16000_and_17000_look_alike():
    for top in (16000, 17000):
        np.testing.assert_array_equal(pixels(tiff(up_to(top, GREY)))[..., 0], GREY)


@pytest.fixture
def deep_set(tmp_path):
    """The files, and each as an 8-bit picture in the range of the whole set. One has 8 bits already."""
    (tmp_path / "deep").mkdir()
    Image.fromarray(GREY).save(tmp_path / "deep/0.png")
    expected = [GREY]
    for number, top in enumerate((4000, 17000, 16000), 1):
        tifffile.imwrite(tmp_path / f"deep/{number}.tif", up_to(top, GREY))
        expected.append(np.rint(up_to(top, GREY) * (255 / 17000)).astype(np.uint8))
    return sorted((tmp_path / "deep").iterdir()), expected


def distances(model, pictures):
    return np.concatenate([vitviz.head_stats(model.trace(picture))["distance"] for picture in pictures])


@pytest.mark.parametrize(
    "given",
    [list, iter, lambda paths: map(Path.read_bytes, paths), lambda paths: map(Image.open, paths)],
    ids=["list", "paths", "bytes", "images"],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_survey_has_one_range(model, deep_set, given, step):
    paths, expected = deep_set
    with pytest.warns(UserWarning, match="from 0 to 17000"):
        table = vitviz.survey(model, given(paths[::step]))
    np.testing.assert_allclose(table["distance"], distances(model, expected[::step]), atol=1e-3)


def test_the_frames_of_a_stack_have_one_range(model, deep_set):
    paths, expected = deep_set
    stack = tiff(np.stack([tifffile.imread(path) for path in paths[1:]]), photometric="minisblack")
    table = vitviz.survey(model, ImageSequence.Iterator(Image.open(io.BytesIO(stack))))
    np.testing.assert_allclose(table["distance"], distances(model, expected[1:]), atol=1e-3)


def test_pictures_opened_together_have_one_range(deep_set):
    paths, expected = deep_set
    for picture, own in zip(vitviz.images.open_pictures(paths), expected, strict=True):
        np.testing.assert_array_equal(np.asarray(picture.image)[..., 0], own)


@pytest.mark.filterwarnings("error:.*range of its own")
def test_a_figure_of_pictures_that_were_opened_apart_says_so(model, deep_set):
    with pytest.warns(UserWarning, match="range of its own.*open_pictures"):
        vitviz.figures.rollout([model.trace(path) for path in deep_set[0]])
    vitviz.figures.rollout([model.trace(picture) for picture in vitviz.images.open_pictures(deep_set[0])])


def test_a_sheet_has_one_range_and_so_has_its_redo(command, saved_model, deep_set):
    model = vitviz.load(saved_model)
    assert command("rollout", "deep", "--model", saved_model)[0] == 0
    for numbers in (np.load("rollout.npz"), vitviz.redo("rollout.json").numbers):
        for row, picture in enumerate(deep_set[1]):
            np.testing.assert_allclose(numbers[f"map_{row}_0"], vitviz.rollout(model.trace(picture)), atol=1e-6)
    assert "ranges" not in json.loads(Path("rollout.json").read_text())


def test_the_pages_sheet_has_one_range_whatever_was_cached(model, deep_set):
    from vitviz.files import InputFile
    from vitviz.models.choice import ModelChoice
    from vitviz.ui.cached_sources import CachedSources
    from vitviz.views.sources import ChosenPicture

    chosen = [ChosenPicture(InputFile.of(path)) for path in deep_set[0]]
    alone, together = (CachedSources([(ModelChoice(), model)], own) for own in (chosen[1:2], chosen))
    np.testing.assert_allclose(np.asarray(alone.decoded(chosen[1]).image)[..., 0], GREY * (4000 / 4095), atol=0.6)
    np.testing.assert_array_equal(np.asarray(together.decoded(chosen[1]).image)[..., 0], deep_set[1][1])
    assert alone.key(model, chosen[1]) != together.key(model, chosen[1])


def test_a_survey_stopped_on_the_page_is_redone_in_the_range_that_it_had(saved_model, deep_set, tmp_path, monkeypatch):
    from vitviz.files import InputFile
    from vitviz.models.choice import ModelChoice
    from vitviz.options import Page
    from vitviz.recipes.export import Export
    from vitviz.ui.survey_run import SurveyRun
    from vitviz.views.depth import Depth
    from vitviz.views.settings import RunSettings
    from vitviz.views.sources import ChosenPicture, Sources

    choice = ModelChoice(str(saved_model))
    model = choice.load("cpu")
    monkeypatch.setattr("vitviz.experiments.batched.TOKENS_PER_BATCH", {"cpu": 100})
    sources = Sources([(choice, model)], [], RunSettings(size=144))
    run = SurveyRun(sources, [InputFile.of(path) for path in deep_set[0][1:]])
    run.stop()
    run.worker.run()
    (used,) = run.used
    part = Sources(sources.models, [ChosenPicture(used)], run.settings, surveyed=run.table)
    Export(Depth(), part, Page(), "pdf").write(tmp_path / "part.pdf")
    expected = vitviz.head_stats(model.trace(deep_set[1][deep_set[0].index(used.source)], size=144))["distance"]
    np.testing.assert_allclose(vitviz.redo(tmp_path / "part.json").numbers["distance"], expected, atol=1e-3)
