"""Orienting a volume."""

import itertools

import nibabel.orientations as orientations
import numpy as np
import pytest

from vitviz.core.cuts import cuts_of
from vitviz.core.grid import Scene
from vitviz.images.picture import Stack

ORIENTATIONS = ["".join(axes) for ends in itertools.product("RL", "AP", "SI") for axes in itertools.permutations(ends)]


def scene_of(volume, **known):
    stack = Stack(volume[..., None].repeat(3, -1), **{"numbers": tuple(range(len(volume))), **known})
    size = volume.shape[:0:-1]
    return Scene("volume", stack.middle, size, volume[None], (0, 0, *size), volume.shape, stack)


def test_every_orientation_gives_the_same_upright_cuts():
    ras = np.arange(120, dtype=np.uint8).reshape(4, 5, 6)
    expected = {
        "Axial": (ras[::-1, ::-1, 2].T, (10, 4), "RALP"),
        "Coronal": (ras[::-1, 3, ::-1].T, (18, 4), "RSLI"),
        "Sagittal": (ras[1, ::-1, ::-1].T, (18, 10), "ASPI"),
    }
    for axes in ORIENTATIONS:
        change = orientations.ornt_transform(*map(orientations.axcodes2ornt, ("RAS", axes)))
        volume = orientations.apply_orientation(ras, change)
        voxel = np.argwhere(volume == ras[1, 3, 2])[0]
        for cut in cuts_of(scene_of(volume, axes=axes, spacing=tuple(side - 3 for side in volume.shape))):
            plane, extent, sides = expected[cut.name]
            assert np.array_equal(cut.of(volume, voxel[cut.through]), plane)
            assert (cut.extent, cut.sides) == (extent, sides)
            assert plane[*(cut.place((voxel + 0.5) / volume.shape) * plane.shape).astype(int)] == ras[1, 3, 2]


def test_a_bare_array_is_cut_along_its_own_axes_in_the_proportions_of_its_file():
    volume = np.arange(120, dtype=np.uint8).reshape(4, 5, 6)
    cuts = cuts_of(scene_of(volume, numbers=(1, 4, 7, 10)))
    for cut, plane in zip(cuts, [volume[2], volume[:, 2], volume[:, :, 2]], strict=True):
        assert np.array_equal(cut.of(volume, 2), plane) and not cut.sides
    assert [cut.extent for cut in cuts] == [pytest.approx(extent) for extent in [(5, 6), (12, 6), (12, 5)]]
