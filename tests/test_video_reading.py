import io
from fractions import Fraction

import av
import numpy as np
import pytest
from filming import film, numbered
from PIL import Image
from support import noise_picture

from vitviz.errors import PictureError
from vitviz.files import InputFile
from vitviz.images import video
from vitviz.images.video import Video, is_video


def opened(path):
    return Video.open(InputFile.of(path))


def numbers_seen(frames):
    return [round(frame.rgb.mean() / 6) for frame in frames]


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *[(suffix, "libx264") for suffix in ("mp4", "mov", "mkv", "avi", "ts", "m2ts", "flv")],
        ("webm", "libvpx-vp9"),
        ("avi", "mpeg4"),
        ("mpg", "mpeg2video"),
        ("wmv", "wmv2"),
    ],
)
def test_every_container_gives_its_frames_by_number(tmp_path, suffix, codec):
    data = film(tmp_path / f"a.{suffix}", numbered(35), codec).read_bytes()
    assert is_video(io.BytesIO(data))
    clip = opened(data)
    assert (clip.count, clip.size, round(clip.rate)) == (35, (64, 48), 25)
    assert numbers_seen(clip.frames()) == list(range(35))
    assert numbers_seen(clip.frames([3, 3, 19, 20, 34])) == [3, 3, 19, 20, 34]
    with pytest.raises(PictureError, match="frames 0 to 34"):
        list(clip.frames([35]))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "AVIF", "GIF", "WEBP"])
def test_a_picture_is_no_video(kind):
    Image.new("RGB", (16, 16)).save(stream := io.BytesIO(), kind)
    assert not is_video(stream)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_phones_video_is_upright(tmp_path, quarters, mirrored):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255
    path = film(tmp_path / "a.mp4", [stored], prepare=lambda s: s.set_display_rotation(90 * quarters, hflip=mirrored))
    expected = np.rot90(stored, quarters)[:, :: -1 if mirrored else 1]
    clip = opened(path)
    assert clip.size == expected.shape[1::-1]
    assert np.array_equal(next(clip.frames()).rgb > 128, expected > 128)


def test_wide_pixels_become_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert next(opened(film(tmp_path / "a.mp4", numbered(1), prepare=widen)).frames()).rgb.shape == (48, 96, 3)


@pytest.mark.parametrize(("matrix", "code"), [("ITU709", 1), ("ITU601", 6)])
@pytest.mark.parametrize("levels", [1, 2])
def test_colours_follow_the_matrix_and_range(tmp_path, matrix, code, levels):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = code, levels

    green = np.full((48, 64, 3), (30, 220, 60), np.uint8)
    path = film(tmp_path / "a.mp4", [green], prepare=tag, dst_colorspace=matrix, dst_color_range=levels)
    assert np.abs(next(opened(path).frames()).rgb - green.astype(int)).max() <= 2


@pytest.mark.parametrize("pixels", ["yuv420p", "yuvj420p", "yuv420p10le"])
def test_a_frame_is_what_training_code_reads(tmp_path, pixels):
    path = film(tmp_path / "a.mp4", [np.asarray(noise_picture(64, 48))], pixels=pixels)
    with av.open(path) as container:
        theirs = next(container.decode(video=0)).to_ndarray(format="rgb24")
    np.testing.assert_array_equal(next(opened(path).frames()).rgb, theirs)


def test_uneven_times_are_kept_and_a_trimmed_start_is_left_out(tmp_path):
    clip = opened(film(tmp_path / "a.mp4", numbered(6), stamps=[-2, -1, 0, 1, 7, 9]))
    assert [frame.time * 25 for frame in clip.frames()] == [0, 1, 7, 9]
    assert numbers_seen(clip.frames()) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "muxing"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
def test_a_cut_file_is_refused(tmp_path, name, muxing):
    noise = list(np.random.default_rng(0).integers(0, 255, (50, 48, 64, 3), np.uint8))
    data = film(tmp_path / name, noise, muxing=muxing).read_bytes()
    with pytest.raises(PictureError, match="cut short"):
        opened(data[: len(data) // 2])


def test_a_cut_gif_is_refused():
    first, *rest = (noise_picture(48, 64).rotate(angle) for angle in (0, 10, 20))
    first.save(stream := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=40)
    data = stream.getvalue()
    assert opened(data).count == opened(data[:-1]).count == 3  # some writers leave out the closing byte
    for share in (0.2, 0.5, 0.99):
        with pytest.raises(PictureError, match="cut short"):
            opened(data[: int(share * len(data))])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_title_need_not_be_utf_8(tmp_path, name):
    def titled(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "Cafe noir"

    data = film(tmp_path / name, numbered(3), prepare=titled).read_bytes()
    assert b"Cafe noir" in data
    assert numbers_seen(opened(data.replace(b"Cafe noir", "Café noir".encode("latin-1"))).frames()) == [0, 1, 2]


def test_a_playlist_is_not_followed(tmp_path):
    film(tmp_path / "real.mp4", numbered(2))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(PictureError, match="not a video"):
        opened(tmp_path / "list.mp4")


def test_limits(tmp_path, monkeypatch):
    path = film(tmp_path / "a.mp4", numbered(5))
    monkeypatch.setattr(video, "MAX_FRAMES", 4)
    with pytest.raises(PictureError, match="more than 4 frames"):
        opened(path)
    monkeypatch.setattr(video, "MAX_FRAME_PIXELS", 1000)
    with pytest.raises(PictureError, match="64 × 48"):
        opened(path)
