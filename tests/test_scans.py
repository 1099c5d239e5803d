"""DICOM and NIfTI: true values, windows, orientation, series and limits."""

import gzip
import struct
import traceback
import tracemalloc

import imagecodecs
import nibabel
import numpy as np
import pydicom.examples
import pytest
from pydicom import uid
from pydicom.pixels import apply_modality_lut, apply_voi_lut
from scans import AXIAL, PATIENT, axial_series, dicom, item, nifti

from vitviz.errors import PictureError, VitvizError
from vitviz.folders import each_picture
from vitviz.images import open_picture, open_pictures

DICE = np.random.default_rng(0)
STORED = DICE.integers(0, 4096, (20, 24)).astype(np.uint16)
RAS = DICE.integers(-1000, 500, (10, 12, 7)).astype(np.int16)
SPACING = (0.5, 0.5, 3)


def grey(picture):
    return np.asarray(picture.image)[..., 0]


def levels(values, black, white):
    return np.rint(255 * ((values - float(black)) / (white - black)).clip(0, 1))


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    "voi",
    [
        {"WindowCenter": [300, 0], "WindowWidth": [9, 50]},
        {"WindowCenter": 400, "WindowWidth": 3000},
        {"WindowCenter": 400, "WindowWidth": 3000, "VOILUTFunction": "LINEAR_EXACT"},
        {"WindowCenter": 400, "WindowWidth": 3000, "VOILUTFunction": "SIGMOID"},
    ],
)
def test_rescale_and_window_are_pydicoms(tmp_path, voi, inverted):
    greys = "MONOCHROME1" if inverted else "MONOCHROME2"
    stored = np.vstack([STORED, np.arange(650, 674, dtype=np.uint16)])
    data = dicom(stored, bits=12, RescaleSlope=2, RescaleIntercept=-1024, PhotometricInterpretation=greys, **voi)
    (path := tmp_path / "no extension").write_bytes(data)
    scan, picture = pydicom.dcmread(path), open_picture(path)
    np.testing.assert_array_equal(picture.values[0], units := apply_modality_lut(scan.pixel_array, scan))
    light = (apply_voi_lut(units, scan) + 1024) / (2 * 4095)
    light = 1 - light if inverted else light
    np.testing.assert_allclose(grey(picture), 255 * light, atol=0.51)
    np.testing.assert_allclose(picture.window.light(picture.values)[0], light, atol=1e-5)


def test_a_headers_table_gives_way_to_the_users_window():
    table = np.rint(4095 * np.linspace(0, 1, 2000) ** 2).astype("<u2")
    voi = item(LUTDescriptor=[2000, 100, 12])
    voi[0].add_new("LUTData", "OW", table.tobytes())
    data = dicom(STORED, VOILUTSequence=voi)
    np.testing.assert_allclose(
        grey(open_picture(data)), table[(STORED - 100.0).clip(0, 1999).astype(int)] / 4095 * 255, atol=0.51
    )
    np.testing.assert_array_equal(grey(open_picture(data, window=(500, 900))), levels(STORED, 500, 900))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda frame: imagecodecs.jpeg8_encode(frame.view("u2") & 4095, lossless=True, bitspersample=12),
        ),
        (uid.JPEGLSLossless, lambda frame: imagecodecs.jpegls_encode(frame.view("u2"))),
        (uid.JPEG2000Lossless, lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True)),
    ],
    ids=["JPEG", "JPEG-LS", "JPEG 2000"],
)
def test_a_compressed_frame_is_the_stored_one(syntax, encode, signed):
    frames = np.stack([STORED, STORED[::-1]])
    frames = frames.astype(np.int16) - 2048 if signed else frames
    data = dicom(frames, syntax=syntax, encode=encode, bits=12)
    np.testing.assert_array_equal(open_picture(data, frames=1).values[0], frames[1])
    large = dicom(frames, syntax=syntax, encode=lambda frame: encode(np.zeros((2000, 2000), frame.dtype)), bits=12)
    assert peak_of_refusing(large, "damaged") < 2**22


def peak_of_refusing(data, words):
    tracemalloc.start()
    try:
        with pytest.raises(PictureError, match=words):
            open_picture(data)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_deflated_file_is_bounded_before_it_is_inflated(monkeypatch):
    monkeypatch.setattr("vitviz.images.dicom.MAX_INFLATED", 2**20)
    deflated = uid.DeflatedExplicitVRLittleEndian
    np.testing.assert_array_equal(open_picture(dicom(STORED, syntax=deflated)).values[0], STORED)
    assert peak_of_refusing(dicom(STORED, syntax=deflated, PixelData=bytes(2**25)), "more than 1 MB") < 2**24


def test_a_colour_cine_is_a_clip_and_an_old_file_needs_no_preamble():
    frames = DICE.integers(0, 256, (8, 6, 4, 3)).astype(np.uint8)
    stack = open_picture(dicom(frames, colour=True, FrameTime=40), slices=4).stack
    assert (stack.kind, stack.numbers) == ("clip", (1, 3, 5, 7))
    np.testing.assert_array_equal(stack.frames, frames[1::2])
    np.testing.assert_array_equal(open_picture(dicom(STORED, preamble=False)).values[0], STORED)


def enhanced_sagittal():
    """Its rows run backwards and its columns downwards, and each frame has a slope of its own."""
    frames, groups = [], []
    for level in DICE.permutation(len(RAS)):
        frames.append(RAS[level, ::-1, ::-1].T - np.int16(level))
        position = item(ImagePositionPatient=[-level * SPACING[0], 0, 0])
        scale = item(RescaleSlope=1, RescaleIntercept=int(level))
        groups += item(PlanePositionSequence=position, PixelValueTransformationSequence=scale)
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[0, 1, 0, 0, 0, -1]),
        PixelMeasuresSequence=item(PixelSpacing=[SPACING[2], SPACING[1]]),
    )
    return dicom(np.stack(frames), PerFrameFunctionalGroupsSequence=groups, SharedFunctionalGroupsSequence=shared)


@pytest.mark.parametrize("saved", ["RAS", "LPS", "PIR", "SLA", "gzip", "NIfTI-2", "series", "enhanced"])
def test_one_volume_gives_one_input_however_it_was_saved(tmp_path, saved):
    others = {
        "gzip": lambda: gzip.compress(nifti(RAS, SPACING, "ILP")),
        "NIfTI-2": lambda: nifti(RAS, SPACING, "LAS", nibabel.Nifti2Image),
        "series": lambda: axial_series(tmp_path / "scan", RAS, SPACING),
        "enhanced": enhanced_sagittal,
    }
    source = others[saved]() if saved in others else nifti(RAS, SPACING, saved)
    volume = open_picture(source, slices=8)
    np.testing.assert_array_equal(volume.values[0], RAS)
    assert (volume.stack.kind, volume.stack.axes) == ("volume", "RAS")
    assert volume.stack.spacing == pytest.approx(SPACING)
    np.testing.assert_array_equal(volume.stack.frames[..., 0], levels(RAS, RAS.min(), RAS.max()))
    # The patient's right is on the left, and the front at the top.
    np.testing.assert_array_equal(open_picture(source).values[0], RAS[::-1, ::-1, 3].T)
    np.testing.assert_array_equal(open_picture(source, frames=1).values[0], RAS[::-1, ::-1, 1].T)
    coronal = open_picture(source, frames=2, orientation="PIL")
    np.testing.assert_array_equal(coronal.values[0], RAS[::-1, -3, ::-1].T.repeat(6, 0))
    assert coronal.shown["frames"] == "coronal slice 2 of 12"


@pytest.mark.parametrize("codes", ["RAS", "SPL", "AIR"])
def test_an_oblique_volume_is_turned_as_monai_turns_it(tmp_path, codes):
    from monai.transforms import LoadImage, Orientation

    affine = np.eye(4)
    affine[:3, :3] = nibabel.eulerangles.euler2mat(2.0, 0.4, -1.1) * SPACING
    nibabel.save(nibabel.Nifti1Image(RAS, affine), path := tmp_path / "oblique.nii.gz")
    expected = Orientation(codes, labels=None)(LoadImage(ensure_channel_first=True)(path))
    np.testing.assert_array_equal(open_picture(path, slices=8, orientation=codes).values, expected)


def test_a_niftis_slope_and_fourth_axis():
    stored = np.stack([RAS, -RAS, RAS // 2], -1)
    data = bytearray(nifti(stored, codes="LPI"))
    data[112:120] = struct.pack("<ff", 0.25, 3)
    picture = open_picture(bytes(data), slices=8, bands=2, window=(0, 100))
    np.testing.assert_array_equal(picture.values, np.moveaxis(stored, -1, 0) * 0.25 + 3)
    np.testing.assert_array_equal(picture.stack.frames[..., 0], levels(3 - RAS / 4, 0, 100))


def test_a_nifti_that_is_not_placed_claims_no_sides():
    data = bytearray(nifti(RAS))
    data[252:256] = bytes(4)  # its qform and sform codes
    picture = open_picture(bytes(data), slices=8)
    assert picture.stack.axes is None and "left and right may be swapped" in picture.notes[0]


def test_scans_without_a_window_share_one():
    dim, bright = open_pictures([nifti(RAS // 4), dicom(RAS[:, :, 0].copy())])
    assert dim.window == bright.window and dim.window.white[0] == RAS[:, :, 0].max()


def test_a_scan_is_not_widened_to_a_cameras_range():
    window = open_picture(
        nifti(np.linspace(-600, 30_400, RAS.size).astype(np.int16).reshape(RAS.shape)), slices=8
    ).window
    assert (window.black, window.white) == ((-600,), (30_400,))


def test_a_folder_lists_each_series_once(tmp_path):
    axial_series(tmp_path / "first", RAS)
    axial_series(tmp_path / "both", RAS, SeriesInstanceUID="1.1")
    axial_series(tmp_path / "both", -RAS, SeriesInstanceUID="1.2")
    scout = dicom(STORED, ImagePositionPatient=[0, 0, 0], ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    (tmp_path / "both/scout.dcm").write_bytes(scout)
    (tmp_path / "first/plan").write_bytes(pydicom.examples.get_path("rt_plan").read_bytes())
    for name in "ab":
        (tmp_path / f"{name}.dcm").write_bytes(
            dicom(STORED, ImagePositionPatient=[0, 0, 0], ImageOrientationPatient=AXIAL)
        )
    found = {file.name: file for file in each_picture(tmp_path)}
    assert list(found) == [
        "a.dcm",
        "b.dcm",
        "both/IM1.10 and 6 more",
        "both/IM1.20 and 6 more",
        "both/scout.dcm",
        "first",
    ]
    np.testing.assert_array_equal(open_picture(found["both/IM1.20 and 6 more"], slices=8).values[0], -RAS)
    with pytest.raises(PictureError, match="holds 2 DICOM series"):
        open_picture(tmp_path / "both")


def test_a_missing_slice_spoils_the_volume_but_not_a_slice(tmp_path):
    folder = axial_series(tmp_path, RAS, skip=[5])
    np.testing.assert_array_equal(open_picture(folder, frames=5).values[0], RAS[::-1, ::-1, 6].T)
    for asked in ({"slices": 8}, {"orientation": "PIL"}):
        with pytest.raises(PictureError, match="not equally far apart"):
            open_picture(folder, **asked)


def nifti_claiming(*shape):
    data = bytearray(nifti(RAS))
    data[40 : 42 + 2 * len(shape)] = struct.pack(f"<{1 + len(shape)}h", len(shape), *shape)
    return gzip.compress(bytes(data))


@pytest.mark.parametrize(
    ("source", "asked", "message"),
    [
        (nifti_claiming(2000, 2000, 2000), {"slices": 8}, "8,000,000,000 values"),
        (nifti_claiming(2000, 2000, 2000), {"orientation": "PIL"}, "8,000,000,000 values"),
        (nifti_claiming(5000, 8, 8), {"slices": 8}, "5,000 frames or slices"),
        (nifti_claiming(8, 8, 8, 600), {"slices": 8}, "512 bands"),
        (dicom(STORED, Rows=60000, Columns=60000), {}, "256 megapixels"),
        (dicom(STORED, NumberOfFrames=2**30), {}, "the limit is 65,536"),
        (dicom(STORED)[:-99], {}, "cut short"),
        (gzip.compress(nifti(RAS))[:-999], {"slices": 8}, "cut short"),
        (nifti(RAS.astype(np.complex64)), {}, "complex"),
        (nifti(RAS), {"frames": 7}, "axial slices 0 to 6; got 7"),
        (nifti(RAS), {"bands": 2}, "no band 2; it has 1"),
        (nifti(RAS), {"bands": 0}, "counted from 1"),
        (nifti(RAS), {"orientation": "RLS"}, "R or L, A or P"),
        (nifti(RAS), {"window": (3, 3)}, "two different values"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_what_cannot_be_read_gets_one_sentence(source, asked, message):
    with pytest.raises(VitvizError, match=message):
        open_picture(source, **asked)


def test_an_error_quotes_nothing_from_a_header():
    data = dicom(STORED, WindowCenter="123456789", WindowWidth=9).replace(b"123456789", PATIENT.encode())
    with pytest.raises(PictureError, match="damaged") as raised:
        open_picture(data)
    assert PATIENT not in "".join(traceback.format_exception(raised.value))
