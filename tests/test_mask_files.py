"""Masks as data sets ship them. Each form of one shape gives the same pixels."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFilter
from pycocotools import mask as coco
from support import noise_picture

import vitviz
from vitviz.files import InputFile
from vitviz.images.companions import Companions, files_at, masks_among

SHAPE = np.zeros((80, 120), bool)
SHAPE[8:40, 32:64] = True
OTHER = np.roll(SHAPE, (34, 20), (0, 1))


def grey(values, dtype=np.uint8):
    return Image.fromarray(np.asarray(values).astype(dtype))


def with_palette(indices, colours):
    image = grey(indices)
    image.putpalette(colours)
    return image


def mask_read(model, pictures, **options):
    run = vitviz.Evaluation(model, methods=["attention"], **options).run(pictures)
    return run.case(run.table()["image"][0]).mask


@pytest.fixture
def picture(tmp_path):
    (tmp_path / "masks").mkdir()
    noise_picture(120, 80).save(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


FORMS = {
    "0 and 1.png": grey(SHAPE),
    "0 and 255.png": grey(SHAPE * 255),
    "one bit.png": Image.fromarray(SHAPE),
    "16 bits.png": grey(SHAPE * 3, np.uint16),
    "floats.tif": grey(SHAPE * 0.8 + 0.1, np.float32),
    "lossy.jpg": grey(SHAPE * 255),
    "red.png": grey(SHAPE[..., None] * [128, 0, 0]),
    "alpha.png": grey(SHAPE[..., None] * [0, 0, 0, 255]),
    "palette.png": with_palette(SHAPE * 2, [9, 0, 0, 0, 99, 0, 0, 0, 99]),
    "white first.png": with_palette(~SHAPE, [255, 255, 255, 0, 0, 0]),
    "soft edge.png": grey(SHAPE * 255).filter(ImageFilter.GaussianBlur(1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_file_gives_the_shape(model, picture, form):
    FORMS[form].save(picture.parent / "masks" / f"a{form[-4:]}")
    wrong = mask_read(model, picture, masks=picture.parent / "masks") != SHAPE
    assert wrong.sum() <= (4 if form == "soft edge.png" else 0)  # its corners


def test_a_label_or_objects_choose_among_classes_and_void_is_left_out(model, picture):
    values = SHAPE * 3 + OTHER * 17
    values[:4] = 255
    grey(values).save(picture.parent / "masks" / "a.png")
    (picture.parent / "names.csv").write_text("value,name\n0,none\n3,sea lion\n17,cat\n")
    masks = {"masks": picture.parent / "masks", "size": 64, "classes": "groups"}
    named = masks | {"mask_classes": picture.parent / "names.csv"}
    with pytest.warns(match="all but 0 count"):
        assert (mask_read(model, picture, **masks) == SHAPE | OTHER).all()
    assert (mask_read(model, picture, **masks, objects=[17]) == OTHER).all()
    assert (mask_read(model, picture, **named, objects=["cat"]) == OTHER).all()
    table = vitviz.evaluate(model, picture, labels={"a.jpg": "Sea_lion"}, methods=["attention"], **named)
    assert table["pointing"].iloc[-1] == pytest.approx(32 * 32 / (76 * 120), abs=0.004)
    twice = vitviz.evaluate(model, [(picture, "cat"), (picture, "none")], methods=["attention"], **named)
    assert twice["pointing"][2::3].tolist() == pytest.approx([1024 / 9120, 1 - 2048 / 9120], abs=0.01)
    with pytest.raises(vitviz.VitvizError, match=r"No label \(dog\) is a class of the masks"):
        vitviz.evaluate(model, picture, labels={"a.jpg": "dog"}, **named)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(("orientation", "name"), [(6, "a.jpg"), (8, "a.png"), (6, "a.tif")])
def test_a_mask_is_turned_with_its_picture_where_its_shape_tells(model, tmp_path, orientation, name):
    noise_picture(120, 80).save(picture := tmp_path / name, exif=turned(orientation))
    upright = np.rot90(SHAPE, {6: -1, 8: 1}[orientation])
    for stored in (SHAPE, upright):
        assert (mask_read(model, picture, masks={name: stored}) == upright).all()
    if name != "a.tif":  # Pillow itself turns that one, and forgets its tag
        assert (mask_read(model, [(Image.open(picture), SHAPE)]) == upright).all()


def test_a_mask_that_fits_both_ways_needs_a_tag_of_its_own(model, picture):
    noise_picture(120, 80).save(picture, exif=turned(3))
    table = vitviz.evaluate(model, picture, masks={"a.jpg": SHAPE}, methods=["attention"])
    assert table["problem"].str.contains("EXIF").all() and table["pointing"].isna().all()
    for orientation, upright in ((3, SHAPE[::-1, ::-1]), (1, SHAPE)):
        grey(SHAPE).save(picture.parent / "masks" / "a.png", exif=turned(orientation))
        assert (mask_read(model, picture, masks=picture.parent / "masks") == upright).all()


def test_white_among_spread_greys_is_not_taken_for_void(model, picture):
    def chance(values, **options):
        options |= {"masks": {"a.jpg": values}, "methods": ["attention"], "size": (160, 240)}
        return vitviz.evaluate(model, picture, **options).iloc[-1]

    trimap = SHAPE * 255 + OTHER * 128
    assert "choose its objects" in chance(trimap)["problem"]
    for objects, pixels in (([128], 1024), ([255], 1024), (["all"], 2048)):
        assert chance(trimap, objects=objects)["pointing"] == pytest.approx(pixels / 9600, abs=0.005)
    with pytest.warns(match="255 marks undecided pixels"):
        assert chance(SHAPE * 255 + OTHER * 1)["pointing"] == pytest.approx(1024 / (9600 - 1024), abs=0.005)


def test_coco_equals_its_own_tools(model, picture):
    speckled = np.asfortranarray(OTHER & (np.random.default_rng(0).random(SHAPE.shape) < 0.9), np.uint8)
    text = coco.encode(speckled)
    runs = np.diff([0, *np.flatnonzero(np.diff(SHAPE.T.ravel())) + 1, SHAPE.size]).tolist()
    polygons = [[30.2, 5.5, 90.7, 20.1, 55.3, 30.4, 40.6, 70.8], [100, 60, 130, 60, 130, 90]]
    outlines = [
        {"size": [80, 120], "counts": text["counts"].decode()},
        {"size": [80, 120], "counts": runs},
        polygons,
        [],
    ]
    content = {
        "images": [{"id": 4, "file_name": "val/a.jpg", "width": 120, "height": 80}],
        "categories": [{"id": at + 1, "name": name} for at, name in enumerate(["text", "runs", "polygons", "box"])],
        "annotations": [
            {"image_id": 4, "category_id": at + 1, "segmentation": outline, "bbox": [32, 8, 32, 32]}
            for at, outline in enumerate(outlines)
        ],
    }
    (listing := picture.with_name("coco.json")).write_text(json.dumps(content))
    read = {
        one["name"]: mask_read(model, picture, masks=listing, objects=[one["name"]]) for one in content["categories"]
    }
    assert (read["text"] == speckled).all() and (read["runs"] == SHAPE).all() and (read["box"] == SHAPE).all()
    theirs = coco.decode(coco.merge(coco.frPyObjects(polygons, 80, 120)))
    assert (read["polygons"] != theirs).sum() < 0.02 * theirs.sum()  # it rounds corners to a fifth of a pixel


def test_a_mask_that_cannot_be_used_is_listed_and_not_scored(model, tmp_path):
    outside, speck = np.zeros_like(SHAPE), np.zeros((800, 1200), bool)
    outside[:, :8], speck[400, 600] = True, True
    masks = {
        "": SHAPE,
        "mask is empty": SHAPE & False,
        "mask is outside the crop": outside,
        "mask has another shape": SHAPE.T,
        "mask covers the whole input": SHAPE | True,
        "mask is smaller than a pixel of the input": speck,
    }
    for name in [*masks, "no mask", "mask is unreadable"]:
        noise_picture(*((1200, 800) if "smaller" in name else (120, 80))).save(tmp_path / f"a{name}.jpg")
        if name in masks:
            grey(masks[name]).save(tmp_path / f"a{name}_mask.png")
    (tmp_path / "amask is unreadable_mask.png").write_bytes((tmp_path / "a_mask.png").read_bytes()[:60])
    with pytest.warns(match=r"Not scored \(no mask\): ano mask.jpg"):
        table = vitviz.evaluate(model, tmp_path.iterdir(), methods=["attention"])
    assert (table["image"] == "a" + table["problem"] + ".jpg").all() and table["image"].nunique() == 8
    assert (table["pointing"].isna() == (table["problem"] != "")).all()


def test_a_saved_array_past_the_limit_is_refused_by_its_header(model, picture):
    with (picture.parent / "masks" / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)})
    with pytest.warns(match="the limit is 268,435,456"):
        assert mask_read(model, picture, masks=picture.parent / "masks") is None


def named(*names):
    return [InputFile(name, b"") for name in names]


def test_masks_are_found_by_name_and_never_in_another_class():
    masks = Companions(named("masks/cat/1.png", "masks/dog/2.png", "b_mask.png", "b_mask_1.png", "c.jpg.npy"))
    found = {
        one: [file.name for file in masks.of(one)] for one in ("images/cat/1.jpg", "dog/1.jpg", "x/B.jpg", "c.jpg")
    }
    assert list(found.values()) == [["masks/cat/1.png"], [], ["b_mask.png", "b_mask_1.png"], ["c.jpg.npy"]]
    with pytest.raises(vitviz.VitvizError, match=r"could be that of x/c\.jpg or of y/c\.jpg"):
        masks.check_pairs(["x/c.jpg", "y/c.jpg"], "mask")
    assert not masks_among(named("mask/1.jpg", "no_mask/1.jpg", "ski_mask.jpg"))


def test_linked_loops_and_hidden_folders_add_no_masks(picture):
    masks = picture.parent / "masks"
    for folder in (masks, masks / ".ipynb_checkpoints"):
        folder.mkdir(exist_ok=True)
        grey(SHAPE).save(folder / "a.png")
    (masks / "again").symlink_to(masks)
    assert [file.name for file in files_at(masks)] == ["a.png"]
