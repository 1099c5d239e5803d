"""Models whose tokens have three axes, and spectrograms."""

import copy
import itertools

import numpy as np
import pytest
import torch
import transformers
from einops import rearrange
from media import MEDIA, SMALL, built, noise, own_attention, timesformer, videomae, vivit
from numpy.testing import assert_allclose
from support import lively
from torchvision.models.video import SwinTransformer3d

import vitviz
from vitviz.errors import VitvizError

JOINT = [name for name in MEDIA if name != "timesformer"]


def divided_matrices(module, values):
    """TimeSformer's attention between all its tokens: the patches frame by frame, and then CLS."""
    matrices = []
    for weights in own_attention(module, values)[0]:
        whole = np.zeros((3, 73, 73))
        if len(weights) == 9:
            for place in range(9):
                whole[:, place:72:9, place:72:9] = weights[place]
        else:
            for frame in range(8):
                tokens = np.array([72, *range(9 * frame, 9 * frame + 9)])
                whole[:, tokens[:, None], tokens] += weights[frame] / np.where(tokens == 72, 8, 1)[:, None]
        matrices.append(whole)
    return matrices


@pytest.mark.parametrize("name", JOINT)
def test_attention_is_the_librarys_own(name):
    (module, model), values = built(name), noise(MEDIA[name].shape)
    trace, (expected, logits) = model.trace(values, normalized=True), own_attention(module, values)
    assert trace.grid == MEDIA[name].grid and trace.tokens.grid.pitch == MEDIA[name].pitch
    assert trace.readout.name == ("mean of patches" if name == "videomae" else "CLS")
    assert_allclose(trace.logits, logits, atol=1e-4)
    for layer, weights in enumerate(expected):
        assert_allclose(trace.attention(layer), weights[0], atol=1e-5)


def test_divided_attention_is_the_librarys_own():
    (module, model), values = built("timesformer"), noise((3, 8, 48, 48))
    trace, matrices = model.trace(values, normalized=True), divided_matrices(module, values)
    assert (trace.depth, trace.grid, trace.readout.name) == (4, (8, 3, 3), "CLS")
    flow = np.eye(73)
    for layer, whole in enumerate(matrices):
        count = 73 if layer % 2 else 72
        assert_allclose(trace.attention(layer), whole[:, :count, :count], atol=1e-5)
        assert_allclose(trace.weights(layer, (5, 1, 2), direction="to"), whole[:, :count, 50], atol=1e-5)
        step = (whole.mean(0) + np.eye(73)) / 2
        flow = step / step.sum(1, keepdims=True) @ flow
    assert_allclose(trace.maps(-1), matrices[-1][:, 72, :72].reshape(3, 8, 3, 3), atol=1e-6)
    assert_allclose(vitviz.rollout(trace), flow[72, :72].reshape(8, 3, 3), atol=1e-6)
    assert_allclose(vitviz.rollout(trace, query=(2, 0, 1)), flow[19, :72].reshape(8, 3, 3), atol=1e-6)


def test_windows_in_three_axes_are_in_place():
    module = lively(SwinTransformer3d([2, 4, 4], 12, [2, 2], [2, 2], [2, 4, 4], num_classes=5))
    trace = vitviz.load(module, size=(8, 32, 32)).trace(noise((3, 8, 32, 32)), normalized=True)
    assert trace.grids == ((4, 8, 8), (4, 8, 8), (4, 4, 4), (4, 4, 4))
    for layer, corners in enumerate([[[2, 0, 4], [3, 3, 7]], [[1, 2, 2], [2, 5, 5]]]):  # the second is shifted
        cells = np.argwhere(trace.maps(layer, (2, 3, 4))[0] > 1e-20)
        assert [cells.min(0).tolist(), cells.max(0).tolist()] == corners


def test_frames_that_never_meet_are_refused():
    with pytest.raises(VitvizError, match="own copy"):
        vitviz.load(lively(timesformer("space_only")))


@pytest.mark.parametrize("name", MEDIA)
def test_a_marker_is_found_at_its_voxel(name):
    """In the first layer a voxel changes one key, and so every query's weights on the other keys keep their ratios."""
    model, medium = built(name)[1], MEDIA[name]
    plain, voxel = noise(medium.shape), (5, 20, 3)
    marked = plain.copy()
    marked[(-1, *voxel)] += 50
    cell = tuple(np.floor_divide(voxel, medium.pitch).tolist())
    before, after = (model.trace(values, normalized=True).maps(0, (0, *cell[1:]))[0] for values in (plain, marked))
    change = np.log(after.clip(1e-30) / before.clip(1e-30))
    change = np.where(before > 0, abs(change - np.median(change[before > 0])), 0)
    assert np.argwhere(change > 1e-3).tolist() == [list(cell)]


@pytest.mark.parametrize("name", ["vivit", "monai", "timesformer"])
def test_distance_within_the_frame_and_across_frames(name):
    (module, model), medium = built(name), MEDIA[name]
    values, count = noise(medium.shape), np.prod(medium.grid)
    if name == "timesformer":
        matrices = [whole[:, :72, :72] for whole in divided_matrices(module, values)]
    else:
        matrices = [weights[0, :, -count:, -count:] for weights in own_attention(module, values)[0]]
    centres = np.array(list(itertools.product(*map(range, medium.grid)))) * medium.pitch
    apart = abs(centres[:, None] - centres)
    expected = {"distance": np.hypot(apart[..., 1], apart[..., 2]), "slice_distance": apart[..., 0]}
    for table in (
        vitviz.head_stats(model.trace(values, normalized=True)),
        vitviz.survey(model, [values], normalized=True),
    ):
        for column, distances in expected.items():
            assert_allclose(table[column], (np.concatenate(matrices) * distances).sum(2).mean(1), atol=1e-4)


def test_a_distance_plot_says_what_it_is_of():
    model, clip = built("vivit")[1], noise((3, 8, 48, 48))
    caption = vitviz.figures.distance(vitviz.survey(model, [clip, -clip], normalized=True)).caption
    assert "within the frame" in caption and "2 inputs at 48×48 px a slice" in caption


@pytest.mark.parametrize("name", ["vivit", "ast"])
def test_an_evaluation_is_for_pictures(name):
    with pytest.raises(VitvizError, match="is for models of pictures"):
        vitviz.Evaluation(built(name)[1])


def test_a_spectrogram_has_time_across_and_distance_in_its_own_axes():
    (module, model), values = built("ast"), noise((1, 76, 48))
    values[0, 62:66, 8:12] = 9  # late and low
    trace, (expected, logits) = model.trace(values, normalized=True), own_attention(module, values)
    assert_allclose(trace.logits, logits, atol=1e-4)
    assert_allclose(trace.attention(1), expected[1][0], atol=1e-5)
    assert trace.image.size == (76, 48) and trace.image.getpixel((63, 38)) == (255, 255, 255)
    assert trace.cell_of(vitviz.Point(63, 38), trace.tokens.grid) == (3, 6)
    upwards = rearrange(expected[1][0, :, 0, 2:], "head (frequency time) -> head frequency time", time=7)
    assert_allclose(trace.maps(1, "cls"), upwards[:, ::-1], atol=1e-5)
    places = 10 * np.array(list(itertools.product(range(4), range(7))))
    apart, weights = abs(places[:, None] - places), np.concatenate(expected, 1)[0, :, 2:, 2:]
    table = vitviz.head_stats(trace)
    for axis, column in enumerate(["frequency_distance", "time_distance"]):
        assert_allclose(table[column], (weights * apart[..., axis]).sum(2).mean(1), atol=1e-4)


def test_a_spectrograms_filters_have_their_low_frequencies_at_the_bottom():
    module = copy.deepcopy(built("ast")[0])
    filters = module.audio_spectrogram_transformer.embeddings.patch_embeddings.projection.weight.data
    filters[:, 0, 1, 3] *= 1000  # [frequency, time]
    first = vitviz.embedding_filters(vitviz.load(module))[0, ..., 0]
    assert np.argwhere(first == 1).tolist() == [[len(first) - 2, 3]]


def test_a_clip_shows_the_very_frames_that_were_fed():
    config = transformers.VideoMAEConfig(**SMALL, image_size=32, num_frames=10)
    model = vitviz.load(lively(transformers.VideoMAEModel(config)), mean=0, std=1)
    numbers = np.arange(164, dtype=np.float32)  # a step of 16.4 rounds the third, 41, down to 40
    trace = model.trace(np.broadcast_to(numbers[:, None, None] / 255, (3, 164, 8, 8)), normalized=False)
    assert_allclose(255 * trace.input[0, :, 0, 0], trace.scene.stack.numbers, atol=1e-3)


@pytest.mark.parametrize(
    ("build", "processor"),
    [(videomae, "VideoMAEVideoProcessor"), (vivit, "VivitImageProcessor"), (timesformer, "VideoMAEImageProcessor")],
)
def test_a_clip_goes_through_its_saved_processor(build, processor, tmp_path):
    sizes = {"size": {"shortest_edge": 56}, "crop_size": {"height": 48, "width": 48}}
    saved = getattr(transformers, processor)(**sizes, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.4])
    for part in (lively(build()), saved):
        part.save_pretrained(tmp_path)
    frames = np.random.default_rng(0).integers(0, 256, (8, 70, 100, 3), np.uint8)
    trace = vitviz.load(tmp_path).trace(frames)
    expected = saved(list(frames), return_tensors="pt")["pixel_values"][0]
    assert_allclose(trace.input, expected.swapaxes(0, 1), atol=0.05)
    assert trace.scene.seen == (20, 5, 80, 65) and trace.scene.stack.kind == "clip"


def test_a_clip_may_come_as_transformers_takes_it():
    model, values = built("vivit")[1], noise((3, 8, 48, 48))
    trace = model.trace(torch.tensor(values).transpose(0, 1)[None], normalized=True)
    assert np.array_equal(trace.input, values)


def test_a_clip_of_eight_bits_is_the_same_in_any_order_of_axes():
    model, frames = built("videomae")[1], np.random.default_rng(0).integers(60, 200, (8, 48, 48, 3), np.uint8)
    expected = ((frames / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(3, 0, 1, 2)
    for order in [(0, 1, 2, 3), (0, 3, 1, 2), (3, 0, 1, 2)]:
        assert_allclose(model.trace(frames.transpose(order)).input, expected, atol=1e-5)


def test_a_volume_is_resampled_to_the_model():
    model = vitviz.load(built("monai")[0], size="16x32x24", mean=0.25, std=0.5)
    volume = np.zeros((1, 32, 64, 72), np.float32)
    volume[0, 18:22, 2:12, 50:70] = 1
    trace = model.trace(volume, normalized=False)
    cells = rearrange(trace.input[0], "(s a) (r b) (c d) -> s r c (a b d)", s=4, r=4, c=3).sum(-1)
    assert np.unravel_index(cells.argmax(), cells.shape) == (2, 0, 2)
    assert (trace.input.min(), trace.input.max()) == pytest.approx((-0.5, 1.25))
    assert trace.scene.stack.numbers[:3] == (1, 3, 5) and trace.scene.stack.frames[9, 5, 60].tolist() == [255] * 3


@pytest.mark.parametrize("name", ["videomae", "timesformer", "monai"])
def test_gradient_rollout_and_the_other_methods_work_in_three_axes(name):
    model, values = built(name)[1], noise(MEDIA[name].shape)
    for method in ("combined", "gradient_rollout"):
        evidence = vitviz.explain(model, values, 2, method=method, normalized=True)
        assert evidence.shape == MEDIA[name].grid and (evidence.std((1, 2)) > 0).all()


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("vivit", (3, 48, 48), r"\[3, 48, 48\].*\[3, 8, 48, 48\]"),
        ("videomae", (3, 6, 48, 48), "6×48×48.*8×48×48|8×48×48.*6×48×48"),
        ("monai", (2, 16, 32, 24), r"\[2, 16, 32, 24\].*\[1, 16, 32, 24\]"),
        ("monai", (1, 32, 16, 24), "16×32×24.*32×16×24"),
        ("ast", (1, 48, 76), r"\[1, 48, 76\].*\[1, 76, 48\]"),
    ],
)
def test_a_wrong_shape_gets_both_shapes(name, shape, message):
    with pytest.raises(VitvizError, match=message):
        built(name)[1].trace(noise(shape), normalized=True)
