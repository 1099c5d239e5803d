import io
from fractions import Fraction

import av
import numpy as np
import pytest
import timm
import torch
from filming import film
from PIL import Image, ImageSequence
from support import lively, noise_picture, small_vit, timm_attention
from torch import nn

import vitviz
from vitviz.errors import VitvizError
from vitviz.experiments.frames import FrameTracer
from vitviz.images import open_picture
from vitviz.render import video_frames

CELLS = [(0, 0), (0, 3), (1, 2), (3, 3), (2, 0), (3, 1)]
PLAIN = {"bare": True, "cmap": ["blue", "blue"], "opacity": 1, "clip": False, "side": 192}
"""How much bluer than red a pixel is then tells its place on the scale."""


class Drawn(nn.Module):
    """Every token attends to a patch by exp(8 × its brightness)."""

    def __init__(self):
        super().__init__()
        self.summary = nn.Parameter(torch.zeros(1, 1, 4))

    def forward(self, pixels):
        patches = nn.functional.avg_pool2d(pixels.mean(1, keepdim=True), 16).flatten(2).mT.expand(-1, -1, 4)
        tokens = torch.cat([self.summary.expand(len(pixels), -1, -1), patches], 1)[:, None]
        return nn.functional.scaled_dot_product_attention(tokens * 0 + 1, tokens, tokens, scale=2)[:, 0, 0]


@pytest.fixture(scope="module")
def drawn():
    return vitviz.load(Drawn(), size=64, mean=0, std=1)


def marked(cell, level=255):
    """128 × 64, with a marker on a cell of its right half."""
    frame = np.zeros((64, 128, 3), np.uint8)
    frame[16 * cell[0] :][:16, 64 + 16 * cell[1] :][:, :16] = level
    return frame


def played(path):
    """[(seconds, rgb)], and when it ends."""
    if path.suffix == ".gif":
        stays = [
            (one.info["duration"] / 1000, np.array(one.convert("RGB"), int))
            for one in ImageSequence.Iterator(Image.open(path))
        ]
        times = np.cumsum([0, *(stay for stay, _ in stays)])
        return [(time, rgb) for time, (_, rgb) in zip(times, stays, strict=False)], times[-1]
    with av.open(path) as container:
        frames = [(one.time, one.to_ndarray(format="rgb24").astype(int)) for one in container.decode(video=0)]
        return frames, container.duration / av.time_base


def blueness(rgb):
    return (rgb[..., 2] - rgb[..., 0]) / 255


@pytest.mark.parametrize(("name", "show"), [("out.mp4", "attention"), ("out.gif", "attention"), ("out.mp4", "rollout")])
def test_a_moving_marker_is_found_in_place_and_on_time(drawn, tmp_path, name, show):
    stamps, smooth = [0, 1, 2, 9, 10, 14], show == "rollout"
    stored = [np.ascontiguousarray(np.rot90(marked(cell), -1)) for cell in CELLS]
    source = film(tmp_path / "in.mkv", stored, stamps=stamps, prepare=lambda stream: stream.set_display_rotation(90))
    frames, end = played(
        vitviz.video(drawn, source, tmp_path / name, show=show, crop=(64, 0, 128, 64), smooth=smooth, **PLAIN)
    )
    assert [time for time, _ in frames] == pytest.approx(np.divide(stamps, 25))
    assert end == pytest.approx(15 / 25)
    for (row, col), (_, rgb) in zip(CELLS, frames, strict=True):
        centre = np.argwhere(blueness(rgb) > 0.7).mean(0) + 0.5
        assert centre == pytest.approx([24 * (row + 0.5), 96 + 24 * (col + 0.5)], abs=4 if smooth else 0.5)
        assert abs(rgb[:, :90] - 128 * 0.72 * 0.7).max() < 12  # veiled, since the model never saw it


def test_all_frames_share_one_scale(drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(video_frames, "MAPS_IN_MEMORY", 200)
    levels = np.array([64, 255, 96])
    source = film(tmp_path / "in.mp4", [marked((1, 1), level) for level in levels])
    frames, _ = played(vitviz.video(drawn, source, tmp_path / "out.mp4", crop=(64, 0, 128, 64), smooth=False, **PLAIN))
    weights = 1 / (1 + 16 * np.exp(-8 * levels / 255))
    seen = [blueness(rgb)[30:42, 126:138].mean() for _, rgb in frames]
    assert seen == pytest.approx((weights / weights.max()) ** 0.7, abs=0.03)


def test_one_odd_frame_does_not_dim_the_rest(drawn, tmp_path):
    source = film(tmp_path / "in.mp4", [marked((1, 1), level) for level in [255] + [48] * 24])
    options = PLAIN | {"clip": True, "smooth": False, "crop": (64, 0, 128, 64)}
    frames, _ = played(vitviz.video(drawn, source, tmp_path / "out.mp4", **options))
    assert blueness(frames[-1][1])[30:42, 126:138].mean() > 0.95


def test_pca_has_one_basis_and_each_frame_runs_once(model, tmp_path, monkeypatch):
    monkeypatch.setattr("vitviz.views.filming.FITTED_FRAMES", 3)
    pictures = [np.asarray(noise_picture(8, 8, seed).resize((64, 64))) for seed in (0, 1, 2, 0, 3)]
    source = film(tmp_path / "in.mkv", pictures, "ffv1", pixels="bgr0")
    traces = [model.trace(picture, size=64) for picture in pictures]
    fitted = vitviz.pca(traces[::2], layer=1)
    seen, run = [], model.run
    monkeypatch.setattr(model, "run", lambda pixels, *parts: seen.append(len(pixels)) or run(pixels, *parts))
    frames, _ = played(vitviz.video(model, source, tmp_path / "out.mp4", show="pca", layer=1, size=64, side=128))
    colours = [rgb[16:128:32, 128 + 16 :: 32] / 255 for _, rgb in frames]
    assert abs(np.array([*colours[::2], colours[3]]) - [*fitted, fitted[0]]).max() < 0.06
    assert seen == [3, 2]


def test_batched_frames_get_their_own_attention_and_the_rest_is_not_run():
    module = small_vit()
    model, ran = vitviz.load(module), []
    model.module.blocks[1].mlp.register_forward_hook(lambda *_: ran.append(1))
    pictures = [open_picture(noise_picture(64, 64, seed)) for seed in range(3)]
    tracer = FrameTracer(model, pictures[0], None, None)
    ran.clear()
    for picture, trace in zip(pictures, tracer.attention(pictures, (1, 1)), strict=True):
        expected = timm_attention(module, model.feed(picture).pixels)[0][1][0]
        assert abs(trace.attention(1) - expected.detach().numpy()).max() < 1e-5
    assert not ran


@pytest.mark.parametrize("kind", ["windows", "pooling"])
def test_other_models_give_what_a_trace_gives(kind):
    swin = {"img_size": 64, "embed_dim": 12, "depths": (2, 2), "num_heads": (2, 3), "window_size": 4}
    module = lively(timm.create_model("swin_tiny_patch4_window7_224", **swin)) if kind == "windows" else None
    model = vitviz.load(module or small_vit("vit_base_patch16_siglip_224"))
    pictures = [open_picture(noise_picture(64, 64, seed)) for seed in range(3)]
    tracer = FrameTracer(model, pictures[0], None, None)
    for picture, *own in zip(pictures, tracer.attention(pictures, (0, -1)), tracer.features(pictures, 1), strict=True):
        whole = model.trace(picture)
        assert abs(vitviz.rollout(own[0]) - vitviz.rollout(whole)).max() < 1e-5
        assert abs(own[0].maps(1, weighted=True) - whole.maps(1, weighted=True)).max() < 1e-5
        assert abs(own[1].features() - whole.features(1)).max() < 1e-3


def test_the_command_writes_what_a_browser_plays_and_no_metadata(command, saved_model, tmp_path):
    def describe(stream):
        stream.container.metadata["location"] = stream.container.metadata["title"] = "+12.3456-065.4321/"

    frames = [np.asarray(noise_picture(66, 50, seed)) for seed in range(20)]
    source = film(tmp_path / "in.mp4", frames, prepare=describe)
    arguments = ["video", source, "--model", saved_model, "--head", 1, "--start", 0.2, "--end", 0.6, "--every", 3]
    assert command(*arguments, "--side", 333) == (0, "")
    data = (written := tmp_path / "in-attention.mp4").read_bytes()
    assert b"12.3456" in source.read_bytes() and b"12.3456" not in data and b"loci" not in data
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(io.BytesIO(data)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width % 2, codec.height % 2) == ("h264", "yuv420p", 0, 0)
    frames, end = played(written)
    assert [*(time for time, _ in frames), end] == pytest.approx([0, 0.12, 0.24, 0.36, 0.4])
    assert "exists" in command(*arguments)[1]


def test_a_gif_of_a_fast_video_keeps_its_pace(drawn, tmp_path):
    with av.open(source := tmp_path / "in.mp4", "w") as container:
        stream = container.add_stream("libx264", Fraction(120), width=128, height=64)
        for number in range(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(marked(CELLS[number % 5]), "rgb24")))
        container.mux(stream.encode())
    frames, end = played(vitviz.video(drawn, source, tmp_path / "out.gif", side=64))
    assert np.diff([*(time for time, _ in frames), end]).min() > 0.019 and end == pytest.approx(0.25)


def test_mistakes_get_a_sentence_and_lose_nothing(drawn, tmp_path, monkeypatch):
    source = film(tmp_path / "in.mp4", [marked(cell) for cell in CELLS])
    (output := tmp_path / "out.mp4").write_bytes(b"older")
    (tmp_path / "link.mp4").hardlink_to(source)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for to, options, words in [
        (source, {}, "is the input"),
        (tmp_path / "link.mp4", {}, "is the input"),
        (tmp_path / "out.avi", {}, ".mp4 or .gif"),
        (output, {"start": 3}, "lasts 0.24 s"),
        (output, {"head": 4}, "Head 4 is out of range"),
        (output, {"show": "rollout", "head": 0}, "head is for attention"),
        (output, {"scale": "each"}, "no such option"),
    ]:
        with pytest.raises(VitvizError, match=words):
            vitviz.video(drawn, source, to, **options)
    paint = video_frames.FramePainter.paint

    def interrupted(painter, place, rgb):
        if place == 4:
            raise KeyboardInterrupt
        return paint(painter, place, rgb)

    monkeypatch.setattr(video_frames.FramePainter, "paint", interrupted)
    with pytest.raises(KeyboardInterrupt):
        vitviz.video(drawn, source, output)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_pages_make_what_the_library_makes(site, folders, tmp_path, monkeypatch):
    source = film(tmp_path / "in.mp4", [np.asarray(noise_picture(96, 64, seed)) for seed in range(4)])
    model, page = vitviz.load(folders["Three"]), site.open("heads")
    assert "Make the video" not in [button.label for button in page.app.button]

    def made():
        run = page.click("Make the video").visit.own.video
        run.worker.join()
        page.run()
        return run.result

    page.upload("Upload pictures", {"in.mp4": source.read_bytes()}).set("Layer", 1).set("Head", "Head 2")
    page.set("Weighted by value", True)
    assert made() == vitviz.video(model, source, tmp_path / "a.mp4", layer=1, head=2, weighted=True).read_bytes()
    for label, other, own in [("Layer", 0, 1), ("Head", "Mean", "Head 2"), ("Model", "Two", "Three")]:
        assert "other settings" in page.set(label, other).words and not page.app.get("video")
        assert page.set(label, own).app.get("video")
    page.go("features").set("One frame in", 2)
    assert made() == vitviz.video(model, source, tmp_path / "b.mp4", show="pca", every=2).read_bytes()
    monkeypatch.setattr("vitviz.ui.video_run.MOST_FRAMES", 1)
    assert "makes up to 1;" in page.click("Make the video").words
