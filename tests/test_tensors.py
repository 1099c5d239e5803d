"""Tensors and arrays as inputs, with any number of channels."""

import numpy as np
import pytest
import tifffile
import torch
import transformers
from media import noise
from numpy.testing import assert_allclose
from PIL import Image
from support import lively, noise_picture, small_vit, timm_attention

import vitviz
from vitviz.errors import VitvizError

MEAN, STD = np.linspace(900, 2100, 13), np.linspace(200, 800, 13)


@pytest.fixture(scope="module")
def banded():
    module = small_vit(in_chans=13)
    return module, vitviz.load(module, mean=MEAN, std=torch.tensor(STD), size=64)


@pytest.mark.parametrize("shape", [(13, 64, 64), (1, 13, 64, 64)])
def test_a_normalized_tensor_is_fed_as_it_is(banded, shape):
    module, model = banded
    values = torch.tensor(noise(shape), requires_grad=True)
    trace, (expected, logits) = (
        model.trace(values * 1, normalized=True),
        timm_attention(module, values.view(1, 13, 64, 64)),
    )
    assert np.array_equal(trace.input.ravel(), values.detach().ravel())
    assert_allclose(trace.attention(2), expected[2][0].detach(), atol=1e-5)
    assert_allclose(trace.logits, logits[0].detach(), atol=1e-4)


def test_the_trace_keeps_its_own_copy_and_leaves_the_array_writable(model):
    values = noise((3, 48, 80))
    trace = model.trace(values, normalized=True)
    values[:] = 0
    assert trace.grid == (3, 5) and trace.input.std() > 0.9


@pytest.mark.parametrize("channels", [1, 3])
def test_fractions_go_through_the_preprocessing_as_their_photo_does(model, channels):
    photo = noise_picture(30, 20).resize((150, 100)).convert("RGB" if channels == 3 else "L")
    values = torch.tensor(np.atleast_3d(photo)).permute(2, 0, 1) / 255
    ours, theirs = model.trace(values, normalized=False, crop=(9, 4, 140, 90)), model.trace(photo, crop=(9, 4, 140, 90))
    assert_allclose(ours.input, theirs.input, atol=3 / 255)
    assert ours.box == theirs.box and ours.image == theirs.image


def test_eight_bit_tensors_with_their_channels_first_are_photos(model):
    photo = noise_picture(90, 70)
    assert np.array_equal(model.trace(torch.tensor(np.array(photo)).permute(2, 0, 1)).input, model.trace(photo).input)


def test_a_normalized_photo_is_shown_in_its_own_colours():
    mean, std = (0.2, 0.5, 0.7), (0.1, 0.3, 0.2)
    pixels = np.array(noise_picture(64, 64)) // 2 + 40  # a stretch would show
    values = ((pixels / 255 - mean) / std).transpose(2, 0, 1)
    assert np.array_equal(vitviz.load(small_vit(), mean=mean, std=std).trace(values, normalized=True).image, pixels)


def test_what_is_no_photo_is_stretched(model):
    ramp = np.broadcast_to(np.linspace(-40, 90, 64), (3, 64, 64))
    shown = np.array(model.trace(ramp, normalized=True).image)[0, :, 0]
    assert_allclose(shown, np.linspace(0, 255, 64), atol=1)


@pytest.mark.parametrize(
    "form", [lambda rgb: rgb, Image.fromarray, lambda rgb: torch.tensor(rgb).permute(2, 0, 1) / 255]
)
def test_show_is_the_picture(banded, form):
    rgb = np.array(noise_picture(128, 128))
    trace = banded[1].trace(noise((13, 64, 64)), normalized=True, show=form(rgb))
    assert np.array_equal(trace.image, rgb) and trace.scene.fractions(trace.box) == (0, 0, 1, 1)


def test_a_marker_in_one_band_reaches_the_model_in_its_true_value(banded):
    values = np.broadcast_to(MEAN[:, None, None], (13, 64, 64)).astype(np.uint16)
    values[11, 32:48, 16:32] = 30_001
    trace = banded[1].trace(values, size=64)
    assert_allclose(trace.input, (values - MEAN[:, None, None]) / STD[:, None, None], atol=1e-5)
    assert np.unravel_index(vitviz.token_norms(trace, 0).argmax(), (4, 4)) == (2, 1)


@pytest.mark.parametrize("bands", [3, 13])
def test_a_saved_processor_keeps_each_bands_mean(tmp_path, bands):
    mean, std = MEAN[-bands:], STD[-bands:]
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(**sizes, image_size=32, num_channels=bands)
    lively(transformers.ViTModel(config)).save_pretrained(tmp_path)
    scaled = {"image_mean": (mean / 1e4).tolist(), "image_std": (std / 1e4).tolist(), "rescale_factor": 1e-4}
    transformers.ViTImageProcessor(size=32, **scaled).save_pretrained(tmp_path)
    values = np.random.default_rng(0).integers(0, 4000, (bands, 32, 32), np.uint16)
    assert_allclose(vitviz.load(tmp_path).trace(values).input.T, (values.T - mean) / std, atol=1e-4)


@pytest.mark.parametrize("std", [(58.4, 57.1, 57.4), (1, 1, 1)], ids=["mmcv", "Caffe"])
def test_a_mean_from_0_to_255_is_taken_from_a_photos_own_levels(std):
    photo, mean = noise_picture(64, 64), (123.7, 116.3, 103.5)
    fed = vitviz.load(small_vit(), mean=mean, std=std).trace(photo, size=64).input
    assert_allclose(fed.transpose(1, 2, 0), (np.asarray(photo) - np.array(mean)) / std, atol=1e-4)


def test_equal_tensors_keep_their_own_labels(model):
    table = vitviz.survey(model, (torch.ones(3, 3, 64, 64), torch.tensor([4, 5, 6])), normalized=True)
    assert table.drop_duplicates("image")["label"].tolist() == [4, 5, 6]


def test_the_other_functions_take_tensors(model):
    photo = noise_picture(70, 90)
    values = torch.tensor(model.trace(photo).input)
    assert_allclose(vitviz.explain(model, values, 3, normalized=True), vitviz.explain(model, photo, 3), atol=1e-5)
    for function, column in [
        (vitviz.head_effects, "effect"),
        (vitviz.layer_readings, "probability"),
        (vitviz.faithfulness, "gap"),
    ]:
        assert_allclose(function(model, values, normalized=True)[column], function(model, photo)[column], atol=1e-5)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (noise((13, 64, 64)), {}, "ambiguous.*normalized=True.*normalized=False"),
        (noise((13, 64, 64)), {"normalized": False}, "from 0 to 1"),
        (noise((64, 64, 13)), {"normalized": True}, r"\[64, 64, 13\].*\[13, 64, 64\]"),
        (noise((2, 13, 64, 64)), {"normalized": True}, r"\[2, 13, 64, 64\].*\[13, 64, 64\]"),
        (noise((13, 64, 64)), {"normalized": True, "size": 96}, "leave out the size"),
        (noise((13, 64, 64)), {"normalized": True, "show": noise_picture(64, 32)}, "same proportions"),
        (np.full((13, 64, 64), np.nan), {"normalized": True}, "NaN"),
        (noise((13, 64, 64)).clip(0, 1), {"normalized": False}, "not the scale of the model's"),
        (noise_picture(64, 64), {}, r"\[3, 64, 64\].*\[13, 64, 64\]"),
        (torch.zeros(1).expand(13, 9000, 9000), {"normalized": True}, "limit is"),
    ],
    ids=range(10),
)
def test_bad_arrays_get_one_sentence(banded, values, options, message):
    with pytest.raises(VitvizError, match=message):
        banded[1].trace(values, **options)


def test_deep_integers_need_a_window_for_a_model_of_photos(model):
    levels = np.array(noise_picture(64, 64)).transpose(2, 0, 1)
    with pytest.raises(VitvizError, match="give window="):
        model.trace(levels * np.uint16(4))
    assert np.array_equal(model.trace(levels * np.uint16(4), window=(0, 1020)).input, model.trace(levels).input)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_four_bands_of_eight_bits_are_no_picture_with_alpha(order):
    model = vitviz.load(small_vit(in_chans=4, pretrained_cfg_overlay={"crop_pct": 1}), mean=100, std=50)
    values = np.random.default_rng(0).integers(0, 256, (4, 64, 64), np.uint8)
    trace = model.trace(values.transpose(order))
    assert_allclose(trace.input, (values - 100.0) / 50, atol=1e-6)
    assert np.array_equal(trace.image, values[:3].transpose(1, 2, 0))


def test_the_mean_of_three_colours_is_not_taken_for_thirteen_bands(banded):
    model = vitviz.load(banded[0])
    with pytest.raises(VitvizError, match="does not say how its 13 channels are normalised"):
        model.trace(np.ones((13, 64, 64), np.uint16))
    assert model.trace(noise((13, 64, 64)), normalized=True).grid == (4, 4)


@pytest.fixture(scope="module")
def of_clips():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.VideoMAEConfig(image_size=32, num_frames=4, **sizes)
    return vitviz.load(transformers.VideoMAEModel(config), mean=0.5, std=0.5)


@pytest.mark.filterwarnings("ignore:.*resampled")
@pytest.mark.parametrize(("count", "taken"), [(12, [1, 4, 7, 10]), (2, [0, 0, 1, 1])])
def test_a_decoded_clip_of_any_length_keeps_its_frames_and_colours(of_clips, count, taken):
    levels = 20 * torch.arange(count)[:, None] + torch.tensor([0, 5, 10])
    clip = levels.to(torch.uint8)[..., None, None].expand(count, 3, 32, 32)
    assert_allclose(of_clips.trace(clip).input[..., 0, 0], levels[taken].T / 127.5 - 1, atol=1e-5)


@pytest.mark.parametrize("reading", [{"frames": (4, 2)}, {"orientation": "LPS"}])
def test_what_an_array_cannot_follow_is_not_passed_over(of_clips, reading):
    with pytest.raises(VitvizError, match="index or turn an array yourself"):
        of_clips.trace(np.zeros((12, 32, 32, 3), np.uint8), **reading)


@pytest.mark.parametrize(("shape", "remedy"), [((2, 13, 64, 64), "a batch"), ((64, 64, 13), "channels first")])
def test_a_wrong_shape_gets_its_remedy(banded, shape, remedy):
    with pytest.raises(VitvizError, match=remedy):
        banded[1].trace(torch.zeros(shape), normalized=True)


def test_bands_saved_as_pages_get_their_remedy(banded, tmp_path):
    tifffile.imwrite(tmp_path / "pages.tif", np.zeros((13, 64, 64), np.uint16))
    with pytest.raises(VitvizError, match="if its pages are bands"):
        banded[1].trace(tmp_path / "pages.tif")


def test_means_in_the_thousands_are_written_out(banded):
    assert "mean 900 1000 1100 " in repr(banded[1])
