import io
import itertools
import os
import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from support import as_bytes, noise_picture

from vitviz.errors import PictureError
from vitviz.folders import each_picture, pictures_in, sample
from vitviz.images import open_picture

pillow_heif.register_heif_opener()  # to write the HEIC files

CLEAN = noise_picture(6, 4).resize((96, 64), Image.Resampling.BICUBIC)
GREY = CLEAN.convert("L")
VALUES, COLOURS = np.asarray(GREY), np.asarray(CLEAN)


def turned(orientation, kind, **options):
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}[orientation]
    exif = Image.Exif()
    exif[0x0112] = orientation
    return as_bytes(CLEAN.transpose(Image.Transpose(undo)), kind, exif=exif.tobytes(), **options)


def tiff(values):
    return cv2.imencode(".tiff", values[..., ::-1] if values.ndim == 3 else values, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[
        1
    ].tobytes()


def half_clear():
    image, expected = CLEAN.convert("RGBA"), CLEAN.copy()
    image.paste((0, 0, 0, 0), (0, 0, 40, 64))
    expected.paste("white", (0, 0, 40, 64))
    return image, expected


def several(image, kind, **options):
    return as_bytes(image, kind, save_all=True, append_images=[noise_picture(96, 64)], **options)


PALETTE = CLEAN.quantize()
FILES = {
    **{f"jpeg, orientation {n}": (turned(n, "JPEG", quality=98), CLEAN, 4) for n in range(2, 9)},
    **{f"{kind}, orientation 6": (turned(6, kind, quality=100), CLEAN, 4) for kind in ("PNG", "WEBP", "HEIF", "AVIF")},
    "tiff, orientation 6": (turned(6, "TIFF"), CLEAN, 0),
    "jpeg, cmyk": (as_bytes(CLEAN.convert("CMYK"), "JPEG", quality=98), CLEAN, 4),
    "jpeg, grey": (as_bytes(GREY, "JPEG", quality=98), GREY, 2),
    "jpeg, progressive": (as_bytes(CLEAN, "JPEG", quality=98, progressive=True), CLEAN, 4),
    "mpo": (several(CLEAN, "MPO", quality=98), CLEAN, 4),
    "png, palette": (as_bytes(PALETTE), PALETTE, 0),
    "png, 1 bit": (as_bytes(GREY.convert("1")), GREY.convert("1"), 0),
    "png, 16 bit": (as_bytes(Image.fromarray(VALUES.astype(np.uint16) * 257)), GREY, 0),
    "png, 16-bit colour": (cv2.imencode(".png", COLOURS[..., ::-1].astype(np.uint16) * 257)[1].tobytes(), CLEAN, 0),
    "png, transparent": (as_bytes(half_clear()[0]), half_clear()[1], 0),
    "webp, transparent": (as_bytes(half_clear()[0], "WEBP", lossless=True), half_clear()[1], 0),
    "bmp": (as_bytes(CLEAN, "BMP"), CLEAN, 0),
    "gif, animated": (several(PALETTE, "GIF"), PALETTE, 0),
    "tiff, pages": (several(CLEAN, "TIFF"), CLEAN, 0),
    "tiff, big-endian 16 bit": (
        as_bytes(Image.frombytes("I;16B", GREY.size, (VALUES.astype(">u2") * 257).astype(">u2").tobytes()), "TIFF"),
        GREY,
        0,
    ),
    "tiff, 12 in 16": (tiff(np.rint(VALUES * (4095 / 255)).astype(np.uint16)), GREY, 0),
    "tiff, 12-in-16 colour": (tiff(np.rint(COLOURS * (4095 / 255)).astype(np.uint16)), CLEAN, 0),
    "tiff, float": (tiff(VALUES / np.float32(255)), GREY, 0),
    "tiff, float to 255": (tiff(VALUES.astype(np.float32)), GREY, 0),
    "tiff, float64": (tiff(VALUES / 255), GREY, 0),
    "tiff, float colour": (tiff(COLOURS / np.float32(255)), CLEAN, 0),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_equals_a_clean_copy(name, tmp_path):
    data, expected, tolerance = FILES[name]
    (path := tmp_path / "café 猫.JPG").write_bytes(data)
    picture = open_picture(path)
    assert picture.image.mode == "RGB" and picture.image.size == expected.size
    assert abs(np.asarray(picture.image) - np.asarray(expected.convert("RGB"), float)).mean() <= tolerance
    assert any("first of its frames" in note for note in picture.notes) == (name in ("gif, animated", "tiff, pages"))


def test_every_form_of_one_picture_gives_one_trace(model, tmp_path):
    (path := tmp_path / "a.png").write_bytes(turned(6, "PNG"))
    opened = Image.open(path)
    for source in (
        path,
        str(path),
        path.read_bytes(),
        opened,
        COLOURS,
        np.dstack([COLOURS, np.full_like(VALUES, 255)]),
    ):
        np.testing.assert_array_equal(model.trace(source).input, model.trace(CLEAN).input)
    assert opened.size == (64, 96) and opened.getexif()[0x0112] == 6


def test_floats_in_their_own_units_are_stretched_and_say_so():
    values = np.array([[-500, 0], [np.nan, 500]], np.float32)
    picture = open_picture(tiff(values))
    assert np.asarray(picture.image)[..., 0].tolist() == [[0, 128], [0, 255]]
    assert "-500 to 500" in picture.notes[0]


def test_dim_microscopy_is_stretched_but_a_dark_8_bit_picture_is_not():
    dim, promoted = np.array([[300, 400, 700]], np.uint16), np.array([[0, 20, 40]], np.uint16) * 257
    assert np.asarray(open_picture(tiff(dim)).image)[0, :, 0].tolist() == [0, 64, 255]
    assert np.asarray(open_picture(tiff(promoted)).image)[0, :, 0].tolist() == [0, 20, 40]


@pytest.mark.parametrize("shape", [(1, 1), (30000, 2), (1, 60000)])
def test_extreme_shapes_are_traced(tiny, shape):
    assert np.allclose(tiny.trace(Image.new("RGB", shape, "white")).input, 1)


def png_claiming(width, height):
    data = bytearray(as_bytes(GREY))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "is empty"),
        (b"%PDF-1.7 and so on", "not a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture"),
        *(
            (as_bytes(noise_picture(200, 200), kind)[:3000], "cut short|not a picture")
            for kind in ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")
        ),
        (png_claiming(17000, 17000), "256 megapixels"),
        (png_claiming(90000, 90000), "256 megapixels"),
        ("no/such/file.jpg", "check the path"),
        (np.zeros(20, np.uint8), r"shape \[20\] is no picture"),
        (np.zeros((20, 20, 3)), "floats, which is ambiguous"),
        (io.StringIO(), "got StringIO"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_pictures_get_one_sentence(source, message):
    with pytest.raises(PictureError, match=message) as raised:
        open_picture(source)
    assert "\n" not in str(raised.value)


def test_a_folder_holds_more_than_pictures(photos):
    (photos / "__MACOSX").mkdir()
    for name in (".DS_Store", "notes.txt", "__MACOSX/._0.png", "a/._0.png", "broken.JPG"):
        (photos / name).write_bytes(b"not a picture")
    (photos / "no extension").write_bytes(as_bytes(CLEAN))
    (photos / "linked").symlink_to(photos / "a")
    names = ["a/0.png", "a/2.png", "a/4.png", "b/1.png", "b/3.png", "b/5.png", "broken.JPG", "no extension"]
    assert [file.name for file in pictures_in(photos)] == names
    assert [file.name for file in each_picture([photos / "a/0.png"] * 2)] == ["0.png", "0.png (2)"]


def test_links_that_lead_upwards_are_not_followed(photos, monkeypatch):
    noise_picture(9, 9).save(photos.parent / "outside.png")
    for link in ("up", "up again", "a/up", "a/up again"):
        (photos / link).symlink_to("..")
    (photos / "circle").symlink_to("circle")
    listings, scandir = [], os.scandir

    def counted(*path):
        listings.append(path)
        assert len(listings) < 20  # a loop ends here, and not in a hang
        return scandir(*path)

    monkeypatch.setattr(os, "scandir", counted)
    names = [file.name for file in pictures_in(photos)]
    monkeypatch.undo()
    assert names == ["a/0.png", "a/2.png", "a/4.png", "b/1.png", "b/3.png", "b/5.png"]


def test_many_files_of_one_name_take_linear_work():
    lines = itertools.count()

    def count_lines(*_):
        next(lines)
        return count_lines

    paths, usual = [Path(f"{number}/image.png") for number in range(2000)], sys.gettrace()
    sys.settrace(count_lines)
    names = [file.name for file in each_picture(paths)]
    sys.settrace(usual)
    assert names == ["image.png", *(f"image.png ({number})" for number in range(2, 2001))]
    assert next(lines) < 1000 * len(paths)


def test_a_sample_is_seeded_fair_and_in_order():
    chosen = sample(range(1000), 100, seed=1)
    assert chosen == sample(iter(range(1000)), 100, seed=1) == sorted(set(chosen)) != sample(range(1000), 100, seed=2)
    assert len(chosen) == 100 and 400 < np.mean(chosen) < 600


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_photo_keeps_nothing_of_the_camera(kind):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = b"Elm Street"
    CLEAN.save(stream := io.BytesIO(), kind, exif=exif.tobytes())
    assert b"Elm Street" in stream.getvalue()
    assert not open_picture(stream.getvalue()).image.info
