"""A model is fed what its own library would feed it."""

import numpy as np
import open_clip
import pytest
import timm
import transformers as hf
from families import HF
from PIL import Image
from support import ASSETS, lively, small_vit

import vitviz

PHOTO = Image.open(ASSETS / "cat.jpg")
SHAPES = [(151, 100), (97, 203), (205, 131), (110, 111)]
SQUARE = {"height": 64, "width": 64}
PROCESSORS = {
    "crop_pct": lambda: hf.ConvNextImageProcessorPil(size={"shortest_edge": 64}, crop_pct=0.8),
    "crop_pct and a crop size": lambda: hf.PoolFormerImageProcessorPil(size={"shortest_edge": 64}, crop_size=SQUARE),
    "cut without resizing": lambda: hf.CLIPImageProcessorPil(do_resize=False, crop_size=SQUARE),
    "neither cut nor resized": lambda: hf.ViTImageProcessorPil(do_resize=False),
    "resized and not cut": lambda: hf.CLIPImageProcessorPil(size={"shortest_edge": 64}, do_center_crop=False),
    "flipped channels": lambda: hf.MobileViTImageProcessorPil(size={"shortest_edge": 72}, crop_size=SQUARE),
    "not rescaled": lambda: hf.ViTImageProcessorPil(size=SQUARE, do_rescale=False, image_mean=120, image_std=60),
}


@pytest.fixture
def folder(tmp_path):
    lively(hf.ViTModel(hf.ViTConfig(**HF))).save_pretrained(tmp_path)
    return tmp_path


def assert_fed(model, prepare):
    for picture in map(PHOTO.resize, SHAPES):
        np.testing.assert_allclose(model.trace(picture).input, np.asarray(prepare(picture)), atol=1e-4)


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_saved_processor(folder, name):
    (processor := PROCESSORS[name]()).save_pretrained(folder)
    assert_fed(vitviz.load(folder), lambda picture: processor(picture).pixel_values[0])


def test_a_processor_saved_in_its_joint_file(folder):
    processor = hf.CLIPImageProcessorPil(size={"shortest_edge": 80}, crop_size=SQUARE, image_mean=[0.1, 0.2, 0.3])
    (folder / "processor_config.json").write_text(f'{{"image_processor": {processor.to_json_string()}}}')
    model = vitviz.load(folder)
    assert_fed(model, lambda picture: processor(picture).pixel_values[0])
    assert "(processor_config.json)" in repr(model)


def test_a_processor_that_pads_is_refused_until_the_input_is_given(folder):
    hf.CLIPImageProcessorPil(size={"shortest_edge": 48}, crop_size=SQUARE).save_pretrained(folder)
    with pytest.raises(vitviz.VitvizError, match="give size, mean and std"):
        vitviz.load(folder)
    assert vitviz.load(folder, size=64, mean=0, std=1).trace(PHOTO).box == (0, 0, *PHOTO.size)


@pytest.mark.parametrize(("size", "interpolation"), [(64, "bilinear"), ((48, 80), "bicubic")])
def test_open_clips_transform(size, interpolation):
    module = lively(open_clip.transformer.VisionTransformer(size, 16, 48, 2, 3, 2.0))
    module.preprocess_cfg = {"interpolation": interpolation}
    assert_fed(vitviz.load(module), open_clip.image_transform(size, is_train=False, interpolation=interpolation))


@pytest.mark.parametrize(("built", "given"), [((48, 80), None), (64, (112, 48)), (64, 144)])
def test_timms_transform_at_another_size(built, given):
    module = small_vit(img_size=built)
    model = vitviz.load(module, size=given)
    config = timm.data.resolve_model_data_config(module) | {"input_size": (3, *model.size)}
    transform = timm.data.create_transform(**config)
    if transform.transforms[0].interpolation != timm.data.str_to_interp_mode(config["interpolation"]):
        pytest.skip("before 1.0.31, timm resizes for an oblong input without the model's interpolation")
    assert_fed(model, transform)
