"""Small DICOM and NIfTI files, written by their fields' own libraries."""

import io

import nibabel
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

PATIENT = "Zweistein"
AXIAL = [1, 0, 0, 0, 1, 0]


def dicom(stored, *, syntax=uid.ExplicitVRLittleEndian, encode=None, colour=False, bits=None, preamble=True, **tags):
    """`stored` is [y, x], with frames before and colours after."""
    frames = stored.reshape(-1, *stored.shape[-3 if colour else -2 :])
    bits = bits or 8 * stored.itemsize
    scan = Dataset()
    scan.update(
        {
            "SOPClassUID": uid.CTImageStorage,
            "SOPInstanceUID": "1.2.3.4",
            "SeriesInstanceUID": "1.2.3",
            "PatientName": f"{PATIENT}^Alberta",
            "SeriesDescription": PATIENT,
            "Rows": frames.shape[1],
            "Columns": frames.shape[2],
            "NumberOfFrames": len(frames),
            "SamplesPerPixel": 3 if colour else 1,
            "PlanarConfiguration": 0,
            "PhotometricInterpretation": "RGB" if colour else "MONOCHROME2",
            "BitsAllocated": 8 * stored.itemsize,
            "BitsStored": bits,
            "HighBit": bits - 1,
            "PixelRepresentation": int(stored.dtype.kind == "i"),
            "PixelData": encapsulate([bytes(encode(frame)) for frame in frames]) if encode else stored.tobytes(),
        }
        | tags
    )
    if preamble:
        scan.file_meta = FileMetaDataset()
        scan.file_meta.TransferSyntaxUID = syntax
    scan.save_as(stream := io.BytesIO(), enforce_file_format=preamble, implicit_vr=None if preamble else True)
    return stream.getvalue()


def item(**tags):
    one = Dataset()
    one.update(tags)
    return [one]


def axial_series(folder, ras, spacing=(1, 1, 1), skip=(), **tags):
    """`ras` is [right, anterior, superior]. Neither the files' names nor their numbers follow their places."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, level in enumerate(np.random.default_rng(0).permutation(ras.shape[2])):
        if level not in skip:
            place = {"ImagePositionPatient": [0, 0, level * spacing[2] - 7], "ImageOrientationPatient": AXIAL}
            data = dicom(
                ras[::-1, ::-1, level].T, PixelSpacing=[spacing[1], spacing[0]], InstanceNumber=number, **place, **tags
            )
            (folder / f"IM{tags.get('SeriesInstanceUID', '')}{number}").write_bytes(data)
    return folder


def nifti(ras, spacing=(1, 1, 1), codes="RAS", kind=nibabel.Nifti1Image, **fields):
    """The same volume, stored with its axes towards `codes`."""
    turn = nibabel.orientations.axcodes2ornt
    image = kind(ras, np.diag([*spacing, 1])).as_reoriented(
        nibabel.orientations.ornt_transform(turn("RAS"), turn(codes))
    )
    for name, value in {"descrip": PATIENT, **fields}.items():
        image.header[name] = value
    return image.to_bytes()
