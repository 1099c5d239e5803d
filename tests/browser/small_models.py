"""The models that `small_app` lists, saved as folders."""

import timm
import transformers as hf
from families import small_detr
from staged import STAGED
from support import SMALL, small_vit

ANIMALS = ("ant", "bat", "cod", "doe", "eel", "fox", "gnu", "hen", "jay")
# Of different depths, grids, classes and crops.
VITS = {
    "Three": (SMALL, ANIMALS[:7], {"crop_pct": 0.8}),
    "Two": (SMALL | {"depth": 2, "num_heads": 2, "patch_size": 8}, ANIMALS[:4:-1], {"crop_pct": 1.0}),
    "Five": (SMALL | {"depth": 5, "num_heads": 4, "img_size": 96}, ANIMALS[::-1], {"crop_mode": "squash"}),
}


def saved_in(parent):
    """The folders, by name."""
    folders = {name: parent / name for name in (*VITS, "Detector", "Stages")}
    for seed, (name, (shape, labels, feeding)) in enumerate(VITS.items()):
        module = small_vit(seed=seed, num_classes=len(labels), **shape)
        module.pretrained_cfg |= feeding | {"input_size": (3, shape["img_size"], shape["img_size"])}
        timm.models._hub.save_for_hf(module, folders[name], {"label_names": labels}, shape, safe_serialization=True)
    small_detr(id2label={0: "<b>cat</b>", 1: "</script>"}).save_pretrained(folders["Detector"])
    hf.DetrImageProcessorPil(size={"shortest_edge": 80, "longest_edge": 150}).save_pretrained(folders["Detector"])
    STAGED["hf swinv2"].module().save_pretrained(folders["Stages"])
    hf.ViTImageProcessorPil(size={"height": 64, "width": 64}).save_pretrained(folders["Stages"])
    return folders
