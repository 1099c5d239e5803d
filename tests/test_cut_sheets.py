"""Figures of clips, volumes, spectrograms and many bands. Places are read off the drawn pixels."""

import io
from functools import cache

import nibabel
import numpy as np
import pytest
import timm
import torch
import transformers
from matplotlib.figure import Figure
from media import SMALL, built, noise
from numpy.testing import assert_allclose
from PIL import Image
from support import lively

import vitviz
from vitviz import figures
from vitviz.errors import VitvizError
from vitviz.render.cut_sheets import flattened
from vitviz.render.panels import Panel
from vitviz.render.sheets import Sheet

pytestmark = pytest.mark.filterwarnings("ignore::vitviz.errors.VitvizWarning")
RED = {"cmap": ("#ff0000", "#ff0000"), "opacity": 1, "smooth": False, "dpi": 100}


@cache
def scanner():
    from monai.networks.nets import ViT

    module = lively(ViT(1, 16, 4, hidden_size=24, mlp_dim=32, num_layers=1, num_heads=3, classification=False))
    return vitviz.load(module, size=(16, 16, 16), mean=0, std=1)


@cache
def long_clips():
    config = transformers.VideoMAEConfig(**SMALL, image_size=48, num_frames=24)
    return vitviz.load(lively(transformers.VideoMAEForVideoClassification(config)), mean=0.5, std=0.5)


def tiles_of(figure, count):
    """The first tiles' pixels, row by row."""
    page = np.asarray(Image.open(io.BytesIO(figure.to_bytes("png"))).convert("RGB")).astype(int)
    boxes = [axes.get_position().extents * (page.shape[1::-1] * 2) for axes in figure.axes[:count]]
    return [page[::-1][y0 + 2 : y1 - 2, x0 + 2 : x1 - 2][::-1] for x0, y0, x1, y1 in np.rint(boxes).astype(int)]


def place_of(colour, tile):
    """(down, across) of its middle, in fractions of the tile."""
    found = np.argwhere(abs(tile - colour).max(-1) < 60)
    return ((found.min(0) + found.max(0)) / 2 + 2.5) / np.add(tile.shape[:2], 4) if len(found) else None


def words_of(figure):
    return [text.get_text() for text in figure.texts]


def brightest_cell(trace):
    voxel = np.argwhere(trace.input[0] == trace.input[0].max()).mean(0)
    return tuple((voxel // trace.tokens.grid.pitch).astype(int).tolist())


def only_at(cell, trace):
    values = np.zeros(trace.grid)
    values[cell] = 1
    return values


def test_a_marker_in_a_clip_is_drawn_in_its_frames_at_its_place():
    frames = np.zeros((24, 48, 48, 3), np.uint8)
    frames[14:16, 32:, 16:32] = 255
    trace = long_clips().trace(frames)
    figure = figures.grid(trace, {"Mine": only_at((7, 2, 1), trace)}, **RED)
    assert " ".join(words_of(figure)).startswith("Frames 0–1 4–5 6–7 10–11 14–15 16–17 18–19 22–23 Input Mine")
    tiles = tiles_of(figure, 16)
    for colour, row in (((255, 255, 255), tiles[:8]), ((255, 0, 0), tiles[8:])):
        assert [at for at, tile in enumerate(row) if place_of(colour, tile) is not None] == [4]
        assert_allclose(place_of(colour, row[4]), (5 / 6, 1 / 2), atol=0.03)


@pytest.mark.parametrize(("stored", "read"), [("RAS", "RAS"), ("LPS", "SPL"), ("AIL", "PRI"), ("SLA", "ILA")])
def test_a_marker_in_a_scan_is_drawn_on_its_side_of_the_body(stored, read, tmp_path):
    """It lies at the patient's far right, behind the middle and at the top, in a box of 32 × 48 × 64 mm."""
    ras = np.zeros((16, 16, 16), np.float32)
    ras[12:, 4:8, 12:] = 1
    turn = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("RAS", stored)))
    nibabel.Nifti1Image(ras, np.diag([2.0, 3, 4, 1])).as_reoriented(turn).to_filename(tmp_path / "scan.nii")
    trace = scanner().trace(tmp_path / "scan.nii", orientation=read, window=(0, 1))
    cell = brightest_cell(trace)
    # From the middle of a tile of 64 × 48 mm: the right is 12 mm to the left, the back 6 mm down, the top 24 mm up.
    expected = 0.5 + np.array([(6, -12), (-24, -12), (-24, 6)]) / (64, 48)
    tiles = tiles_of(figures.grid(trace, {"Mine": only_at(cell, trace)}, bare=True, **RED), 6)
    assert_allclose([place_of((255, 255, 255), tile) for tile in tiles[:3]], expected, atol=0.02)
    assert_allclose([place_of((255, 0, 0), tile) for tile in tiles[3:]], expected, atol=0.02)
    figure = figures.chosen_heads(trace, [(0, 0)], query=cell, opacity=0, dpi=200)
    assert_allclose([place_of((0, 229, 255), tile) for tile in tiles_of(figure, 3)], expected, atol=0.02)
    assert words_of(figure)[:3] == ["Axial", "Coronal", "Sagittal"]
    assert ["".join(text.get_text() for text in axes.texts) for axes in figure.axes[:3]] == ["RALP", "RSLI", "ASPI"]


def test_a_bare_array_is_cut_where_an_option_says():
    volume = np.zeros((1, 16, 16, 16), np.float32)
    volume[0, 4:8, 12:, :4] = 1
    trace = scanner().trace(volume, normalized=False)
    values = only_at((1, 3, 0), trace)
    assert words_of(figures.overlay(trace, values))[:3] == ["Slice 5", "Row 13", "Column 1"]
    tiles = tiles_of(figures.overlay(trace, values, through=(1, 0, 2), **RED), 3)
    assert [place_of((255, 0, 0), tile) is not None for tile in tiles] == [True, False, False]
    strip = figures.overlay(trace, values, slices=(3, 1), **RED)
    assert words_of(strip)[:2] == ["Slices 12–15", "4–7"]
    assert_allclose(place_of((255, 0, 0), tiles_of(strip, 2)[1]), (7 / 8, 1 / 8), atol=0.02)


@pytest.fixture(scope="module")
def clip():
    return built("vivit")[1].trace(np.full((8, 48, 48, 3), 255, np.uint8))


def test_a_map_has_one_scale_over_its_frames(clip):
    values = np.ones(clip.grid) * np.reshape([0, 1, 2, 4], (4, 1, 1))
    figure = figures.overlay(clip, values, cmap="gray", opacity=1, slices=(1, 2))
    assert_allclose([axes.images[1].get_array()[0, 0, 0] for axes in figure.axes[:2]], [64, 128], atol=1)
    assert np.array_equal(figure.numbers["map_0_0"], values) and "from 0 to 4" in figure.caption


def test_brightness_and_masks_are_of_the_whole_map(clip):
    rollout = vitviz.rollout(clip)
    figure = figures.rollout(clip, look="brightness", bare=True, clip=False)
    brightest = [1 - axes.images[1].get_array()[..., 3].min() / 255 for axes in figure.axes]
    assert_allclose(brightest, rollout.max((1, 2)) / rollout.max(), atol=0.01)
    head = clip.maps(1)[2]
    ranked = np.sort(head, axis=None)[::-1]
    level = ranked[np.searchsorted(ranked.cumsum(), 0.6 * ranked.sum())]
    figure = figures.chosen_heads(clip, [(1, 2)], look="masks")
    assert np.array_equal([axes.images[1].get_array()[..., 3] > 0 for axes in figure.axes], head >= level)


def test_clips_of_unlike_lengths_each_have_their_own_frame_numbers():
    traces = [built("vivit")[1].trace(np.zeros((count, 48, 48, 3), np.uint8)) for count in (8, 16)]
    figure = figures.rollout(traces)
    numbers = [text.get_text() for axes in figure.axes for text in axes.texts]
    assert numbers == ["0–1", "2–3", "4–5", "6–7", "1–3", "5–7", "9–11", "13–15"]
    assert "at 8 frames of 48×48 px; 2 clips." in figure.caption


def test_every_figure_keeps_whole_maps_as_its_numbers():
    model, values = built("videomae")[1], noise((3, 8, 48, 48))
    trace, query = model.trace(values, normalized=True), (2, 0, 1)
    drawn = [
        (figures.heads(trace, 0, query=query, look="colors"), trace.maps(0, query)[0]),
        (figures.buildup(trace, outline=True), vitviz.rollout(trace, layers=(0, 0))),
        (figures.evidence(model, values, normalized=True), vitviz.explain(model, values, normalized=True)),
        (figures.pca(trace), vitviz.pca([trace])[0]),
        (figures.similarity(trace, query), vitviz.similarity(trace, query)),
        (figures.norms(trace), np.linalg.norm(trace.features(-1), axis=-1)),
    ]
    for figure, expected in drawn:
        assert_allclose(figure.numbers["map_0_0"], expected, atol=1e-5)
    assert figures.patch_classes(model, values, normalized=True).numbers["map_0_0"].shape == (4, 3, 3)
    assert "1 clip at 8 frames" in figures.readings(model, values, normalized=True).caption


def test_a_shared_scale_leaves_out_the_layers_without_cls():
    trace = built("timesformer")[1].trace(noise((3, 8, 48, 48)), normalized=True)
    top = max(trace.maps(layer).max() for layer in (1, 3))
    assert f"to {top:.2g}, shared" in figures.chosen_heads(trace, [(1, 0)], scale="shared").caption


def test_one_slice_goes_in_the_users_axes(clip):
    axes = Figure().subplots()
    with pytest.raises(VitvizError, match="slices="):
        figures.rollout(clip, ax=axes)
    assert len(figures.rollout(clip, ax=axes, slices=2).images) == 2


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones((3, 3)), {}, r"\[slice, row, col\]"),
        (np.ones((30, 48, 48)), {}, "8 or 4 slices"),
        (np.ones((4, 3, 3)), {"slices": (4,)}, "Slice 4 is out of range"),
        (np.ones((4, 3, 3)), {"through": (0, 3, 0)}, "not on the 4×3×3 grid"),
        (np.ones((4, 3, 3)), {"through": (0, 0, 0), "slices": "all"}, "one of them"),
        (np.ones((4, 3, 3)), {"slices": (0,) * 2000}, "limit"),
    ],
)
def test_what_cannot_be_placed_is_refused(clip, values, options, message):
    with pytest.raises(VitvizError, match=message):
        figures.overlay(clip, values, **options)


def test_a_spectrograms_maps_stand_above_each_other_and_are_told_in_time_and_frequency():
    config = transformers.ASTConfig(**SMALL, num_mel_bins=36, max_length=296)
    model = vitviz.load(lively(transformers.ASTForAudioClassification(config)))
    sound = np.zeros((1, 296, 36), np.float32)
    sound[0, 198:202, 9:11] = 1
    trace = model.trace(sound, normalized=True)
    figure = figures.rollout(trace, dpi=100)
    assert figure.axes[0].get_position().intervalx == pytest.approx(figure.axes[1].get_position().intervalx)
    assert {"Time (frames)", "Mel bin"} <= set(words_of(figure))
    down, across = place_of((255, 255, 255), tiles_of(figure, 1)[0])
    for axis, number, place in ((figure.axes[1].xaxis, "200", across), (figure.axes[0].yaxis, "10", 1 - down)):
        (at,) = (label.get_position() for label in axis.get_ticklabels() if label.get_text() == number)
        assert axis.axes.transLimits.transform(at)["xy".index(axis.axis_name)] == pytest.approx(place, abs=0.03)
    assert figures.rollout(trace, ax=Figure().subplots()).get_xlabel() == "Time (frames)"
    assert figures.rollout(trace, bare=True).axes[0].get_position().width == pytest.approx(1)
    assert "296 time frames (across) by 36 frequency bins (upwards); 1 spectrogram" in figure.caption


def test_filters_of_many_bands_are_drawn_in_their_strongest():
    module = timm.create_model("vit_tiny_patch16_224", in_chans=13, img_size=32, depth=1)
    module.patch_embed.proj.weight.data[:, 9, :8] *= 100 * torch.tensor(noise((192, 1, 1)))
    figure = figures.embedding_filters(vitviz.load(module, mean=[0] * 13, std=[1] * 13))
    first = figure.axes[0].images[0].get_array()[:16, :16, 0]
    assert_allclose(first, 255 * figure.numbers["filters"][0, ..., 9], atol=1)


def test_a_strip_keeps_the_slice_of_a_sink_and_that_of_the_next_peak():
    trace = long_clips().trace(noise((3, 24, 48, 48)), normalized=True)
    values = np.zeros(trace.grid)
    values[4, 0, 0], values[10, 1, 1] = 9, 1
    sheet = Sheet([[Panel(trace, map=trace.placed(values), sinks=values > 5)]])
    assert {"8–9", "20–21"} < set(labels := flattened(sheet).row_labels) and len(set(labels)) == 8


def test_a_lesion_that_counts_as_a_sink_is_cut_and_so_is_the_next_peak():
    from monai.networks.nets import ViT

    module = ViT(1, 16, 4, hidden_size=24, mlp_dim=32, num_layers=1, num_heads=1).requires_grad_(False)
    patches, qkv = module.patch_embedding.patch_embeddings, module.blocks[0].attn.qkv.weight
    patches.weight[0], patches.bias[1], qkv[0, 1], qkv[24, 0] = 1 / 64, 1, 3, 3  # every query seeks brightness
    volume = torch.zeros(1, 16, 16, 16)
    volume[:, 4:8, 8:12, 12:], volume[:, 12:, :4, :4] = 1, 0.3
    trace = vitviz.load(module, size=(16, 16, 16), mean=0, std=1).trace(volume, normalized=True)
    usual, plain = (figures.chosen_heads(trace, [(0, 0)], clip=clip) for clip in (True, False))
    assert words_of(usual)[:3] == ["Slice 13", "Row 9", "Column 13"]
    assert "peak (1, 2, 3), a sink, and the peak outside the sinks (3, 0, 0)" in usual.caption
    assert words_of(plain)[:3] == ["Slice 5", "Row 9", "Column 13"] and "peak (1, 2, 3)." in plain.caption
