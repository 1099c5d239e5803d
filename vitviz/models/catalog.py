"""The short list of models that the app offers. Importing it loads no model library."""

from typing import NamedTuple

HUB_PREFIX = "hf-hub:"
"""Before a name that must not be taken for a path on this machine."""
DEFAULT_MODEL = "google/vit-base-patch16-224"


class Listed(NamedTuple):
    name: str
    good_for: str
    megabytes: int


CATALOG = {
    DEFAULT_MODEL: Listed("ViT-B/16", "the paper's own weights", 346),
    "vit_tiny_patch16_224": Listed("ViT-Ti/16", "quick on any laptop", 23),
    "vit_small_patch16_224.dino": Listed("DINO ViT-S/16", "heads that outline objects", 87),
    "facebook/dinov2-small": Listed("DINOv2-S/14", "self-supervised features", 88),
    "vit_small_patch14_reg4_dinov2": Listed("DINOv2-S/14 reg", "fine, clean maps, with registers", 88),
    "vit_base_patch16_224": Listed("ViT-B/16 AugReg", "shows sink patches", 346),
    "swin_tiny_patch4_window7_224": Listed("Swin-T", "windows, in four stages", 114),
    "google/siglip-base-patch16-224": Listed("SigLIP-B/16", "your own phrases as classes", 813),
}
