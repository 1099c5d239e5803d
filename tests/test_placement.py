"""A map must lie on the part of the picture that the model saw."""

import io

import numpy as np
import pypdfium2
import pytest
import timm
import torch
from handmade import Handmade
from PIL import Image
from support import lively, noise_picture, small_vit

import vitviz


def rendered(figure, kind):
    if kind == "png":
        return np.asarray(Image.open(io.BytesIO(figure.to_bytes("png"))).convert("RGB")).astype(int)
    return np.asarray(pypdfium2.PdfDocument(figure.to_bytes("pdf"))[0].render(scale=3).to_pil().convert("RGB")).astype(
        int
    )


@pytest.mark.parametrize("kind", ["pdf", "png"])
@pytest.mark.parametrize("shape", [(900, 500), (500, 760)], ids=["wide", "tall"])
@pytest.mark.parametrize("framing", ["crops", "squashes", "user's crop"])
def test_a_marker_is_found_under_its_patch(tiny, default_model, framing, shape, kind):
    model = default_model if framing == "squashes" else tiny
    options = {"crop": (120, 90, 480, 470)} if framing == "user's crop" else {}
    x, y = round(0.41 * shape[0]), round(0.57 * shape[1])
    picture = Image.new("RGB", shape)
    picture.paste("white", (x - 5, y - 5, x + 5, y + 5))
    trace = model.trace(picture, **options)
    brightness = trace.input.mean(0).reshape(14, 16, 14, 16).mean((1, 3))
    only_that_patch = (brightness == brightness.max()).astype(float)
    options = {"bare": True, "smooth": False, "opacity": 1, "width": 3}
    pixels = rendered(vitviz.figures.overlay(trace, only_that_patch, frame="whole", **options), kind)
    ys, xs = np.nonzero((abs(pixels - (252, 254, 164)) < 12).all(-1))
    across, down = shape[0] / pixels.shape[1], shape[1] / pixels.shape[0]
    assert across == pytest.approx(down, rel=0.01)
    assert xs.min() * across - 2 <= x <= xs.max() * across + 2 and ys.min() * down - 2 <= y <= ys.max() * down + 2
    assert np.ptp(xs) * across == pytest.approx((trace.box[2] - trace.box[0]) / 14, abs=3)
    assert (pixels[2, 2].min() > 60) == (framing != "squashes")  # the unseen border is veiled

    # In a tile, the marker shows through the clear part of another map where that patch was painted.
    painted, photo = (
        rendered(vitviz.figures.overlay(trace, values, **options), kind)
        for values in (only_that_patch, 0 * only_that_patch)
    )
    assert photo[2, 2].max() < 10 and photo.shape[0] / photo.shape[1] == pytest.approx(
        (trace.box[3] - trace.box[1]) / (trace.box[2] - trace.box[0]), rel=0.01
    )
    ys, xs = np.nonzero(photo.min(-1) > 120)
    assert abs(painted[round(ys.mean()), round(xs.mean())] - (252, 254, 164)).max() < 12


def test_the_box_holds_exactly_what_was_fed(tiny):
    picture = noise_picture(12, 8).resize((700, 420), Image.Resampling.BICUBIC)
    trace = tiny.trace(picture)
    again = np.asarray(picture.resize((224, 224), Image.Resampling.BICUBIC, box=trace.box)) / 127.5 - 1
    np.testing.assert_allclose(trace.input.transpose(1, 2, 0), again, atol=0.02)


def test_pixels_past_the_last_patch_are_outside_the_box():
    module = small_vit("vit_base_patch16_siglip_224", img_size=70)
    trace = vitviz.load(module).trace(noise_picture(140, 140), size=(70, 70))
    assert trace.box == (0, 0, 128, 128)


def test_overlapping_patches_lie_on_their_centres():
    module = small_vit(img_size=32)
    module.patch_embed.proj.stride = (8, 8)
    module.pos_embed = torch.nn.Parameter(torch.zeros(1, 10, 48))
    trace = vitviz.load(module).trace(noise_picture(32, 32), size=32)
    assert (trace.grid, trace.box, trace.tokens.grid.pitch) == ((3, 3), (4, 4, 28, 28), (8, 8))


@pytest.mark.parametrize("size", [(48, 96), (32, 128)])
@pytest.mark.parametrize("name", ["vit_tiny_patch16_224", "deit_tiny_distilled_patch16_224"])
def test_other_sizes_equal_timms_own_interpolation(name, size):
    module, dynamic = small_vit(name), small_vit(name, dynamic_img_size=True)
    trace = vitviz.load(module).trace(noise_picture(99, 77), size=size)
    np.testing.assert_allclose(trace.logits, dynamic(torch.tensor(trace.input)[None])[0].detach(), atol=1e-4)
    assert trace.box == (0, 0, 99, 77)


def test_a_hand_written_table_is_interpolated_too():
    module, larger = lively(Handmade()), lively(Handmade(size=(48, 32)))
    table = timm.layers.resample_abs_pos_embed(module.pos_embedding, (6, 4), (4, 6))
    larger.load_state_dict(module.state_dict() | {"pos_embedding": table})
    trace = vitviz.load(module, size=(32, 48), mean=0.5, std=0.5).trace(noise_picture(9, 9), size=(48, 32))
    np.testing.assert_allclose(trace.logits, larger(torch.tensor(trace.input)[None])[0].detach(), atol=1e-4)


def test_a_size_is_snapped_and_says_so(model):
    with pytest.warns(UserWarning, match="50×100 was snapped to 48×96"):
        assert model.trace(noise_picture(9, 9), size=(50, 100)).grid == (3, 6)
    assert model.trace(noise_picture(300, 100), size="long:96").grid == (2, 6)


@pytest.mark.parametrize(
    "options", [{"size": (0, 4)}, {"size": "big"}, {"size": (1, 2, 3)}, {"crop": (5, 5, 5, 9)}, {"crop": (0, 0, 10, 9)}]
)
def test_a_bad_size_or_crop_is_refused(model, options):
    with pytest.raises(vitviz.VitvizError, match="pixels"):
        model.trace(noise_picture(9, 9), **options)
