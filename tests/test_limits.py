"""Refusals under a cap on memory and time."""

import sys

import pytest
from PIL import Image
from support import printed_by
from test_images import png_claiming

from vitviz.ui.caches import ByteCache

CAPPED = """
import resource, signal, sys, psutil, vitviz, vitviz.figures, vitviz.render.print_sheet
from support import small_vit, noise_picture, lively
from handmade import Handmade
model = vitviz.load(small_vit(), device="cpu")
eager = vitviz.load(lively(Handmade(patch=(2, 2))), size=(32, 48), mean=0, std=1)
trace = model.trace(noise_picture(9, 9))
room = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (room, room))
signal.alarm(60)
for attempt in (
    lambda: model.trace(sys.argv[1]),
    lambda: model.trace(trace.image, size=(2048, 2048)),
    lambda: model.trace(trace.image, size=(10**6, 10**6)),
    lambda: vitviz.load(Handmade(), size=(10**5, 10**5), mean=0, std=1),
    lambda: eager.trace(trace.image, size=(200, 200)),
    lambda: vitviz.figures.heads(trace, width=30, dpi=1200, font_size=24).to_bytes("png"),
):
    try:
        attempt()
    except vitviz.VitvizError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_limits_are_checked_before_the_memory_is_taken(tmp_path):
    (tmp_path / "huge.png").write_bytes(png_claiming(16100, 16100))
    expected = [
        "256 megapixels",
        "16,385 tokens",
        "limit is 16,384",
        "limit is 16,384",
        "Memory ran out",
        "lower the DPI",
    ]
    lines = printed_by(CAPPED, tmp_path / "huge.png")
    assert len(lines) == len(expected) and all(words in line for words, line in zip(expected, lines, strict=True)), (
        lines
    )


UNTOUCHED = """
import io, sys, warnings
from PIL import Image
Image.init()
state = lambda: (Image.MAX_IMAGE_PIXELS, dict(Image.OPEN), dict(Image.EXTENSION))
before = state()
import vitviz.folders, vitviz.images
warnings.simplefilter("error")
print(vitviz.images.open_picture(sys.argv[1]).image.size, state() == before)
"""


@pytest.mark.parametrize("name", ["scan.tif", "phone.jpg"])
def test_pillow_stays_as_the_user_has_it(tmp_path, name):
    Image.new("1", (16320, 12240)).save(tmp_path / name, compression="group4")
    assert printed_by(UNTOUCHED, tmp_path / name) == ["(16320, 12240) True"]


PEAK = """
import sys
from pathlib import Path
def megabytes(field):
    return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) // 1024
{}
before = megabytes("VmRSS:")
{}
print(megabytes("VmHWM:") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("mode", ["RGBA", "I;16"])
def test_a_large_png_is_held_no_more_than_twice(tmp_path, mode):
    Image.new(mode, (6000, 6000), 999).save(tmp_path / "large.png", compress_level=1)
    code = PEAK.format("from vitviz.images import open_picture", "open_picture(sys.argv[1])")
    assert int(printed_by(code, tmp_path / "large.png")[-1]) < 2.5 * 4 * 36


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_sheet_does_not_hold_its_photos_whole(tmp_path, saved_model):
    Image.new("RGB", (6000, 4000), "teal").save(tmp_path / "photo.jpg")
    code = PEAK.format(
        "import vitviz.recipes.redo, timm; from vitviz.cli import app",
        "app(sys.argv[1:], standalone_mode=False)",
    )
    arguments = ["rollout", *[tmp_path / "photo.jpg"] * 16, "--model", saved_model, "-o", tmp_path / "sheet.pdf"]
    assert int(printed_by(code, *arguments, "--device", "cpu")[-1]) < 16 * 4 * 24 / 2


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
def test_a_phones_200_megapixels_open(model, tmp_path):
    Image.new("L", (16320, 12240), 255).save(tmp_path / "phone.jpg")
    trace = model.trace(tmp_path / "phone.jpg", crop=(1, 1, 16320, 12240))
    assert trace.image.size == (16320, 12240) and trace.input.min() == 1


def test_a_cache_is_bounded_in_bytes():
    cache = ByteCache(5 * 2**20)
    for key in range(9):
        cache.get(key, lambda: bytes(2**21))
    assert [key for key in range(9) if key in cache] == [7, 8]
    assert len(cache.get("large", lambda: bytes(2**23))) == 2**23 and "large" in cache and 8 not in cache
