"""OpenCLIP's models: built from a folder, and their text side. Code in a repository is never run."""

import json
import logging
from pathlib import Path
from typing import Any

import open_clip
import safetensors.torch
import timm
import transformers
from torch import Tensor, nn

from vitviz.errors import UnsupportedModelError, VitvizError, first_line
from vitviz.files import InputFile
from vitviz.models.checkpoints.reading import Checkpoint, read_checkpoint
from vitviz.models.phrases import TextTower
from vitviz.models.sources import hub

OPENAIS_VOCABULARY = 49408
"""Every architecture of OpenCLIP with so many tokens uses its default tokenizer."""


class OpenClipText(TextTower):
    tokenizers = "open_clip.get_tokenizer"

    def takes(self, tokenizer: Any) -> bool:
        return hasattr(tokenizer, "context_length")

    def own_tokenizer(self) -> Any:
        if (folder := self.folder) is None:
            return open_clip.tokenizer.SimpleTokenizer() if self.vocabulary == OPENAIS_VOCABULARY else None
        if _model_config(folder)["text_cfg"].get("hf_tokenizer_name"):
            folder = hub.with_tokenizer(folder)
        return folder and open_clip.get_tokenizer(f"local-dir:{folder}")

    def words(self, phrase: str) -> list[int]:
        if isinstance(self.tokenizer, open_clip.tokenizer.HFTokenizer):
            return self.tokenizer.tokenizer.encode(self.tokenizer.clean_fn(phrase), add_special_tokens=False)
        return self.tokenizer.encode(phrase)

    def markers(self) -> tuple[int, list[int]]:
        if (wrapped := getattr(self.tokenizer, "tokenizer", None)) is None:
            return 2, self.tokenizer.all_special_ids  # a start and an end
        adds_its_own = getattr(self.tokenizer, "tokenizer_mode", "") == "clips"  # those two, and CLS
        return 3 if adds_its_own else wrapped.num_special_tokens_to_add(), wrapped.all_special_ids

    def padded(self, phrase: str) -> Tensor:
        # A tower from transformers states the most that it could read, and its tokenizer what it was trained on.
        is_borrowed = isinstance(getattr(self.module, "text", None), open_clip.hf_model.HFTextEncoder)
        return self.tokenizer([phrase], context_length=(self.tokenizer if is_borrowed else self.module).context_length)

    def encode(self, tokens: Tensor) -> Tensor:
        return self.module.encode_text(tokens)


def taken_from(whole: Any) -> OpenClipText | None:
    """The rest of a private copy, whose vision tower has been taken out."""
    if not isinstance(whole, open_clip.CLIP | open_clip.CustomTextCLIP):
        return None
    del whole.visual
    return OpenClipText(whole, whole.vocab_size)


def built(folder: Path) -> nn.Module:
    """Without its weights, which OpenCLIP would warn of."""
    log = logging.getLogger("open_clip.factory")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        _check_parts(_model_config(folder))
        return open_clip.create_model(f"local-dir:{folder}", load_weights=False, pretrained_text=False)
    except VitvizError:
        raise
    except Exception as error:
        raise VitvizError(f"OpenCLIP cannot build {hub.name_of(folder)}: {first_line(error)}.") from error
    finally:
        log.setLevel(level)


def weights_in(folder: Path) -> Checkpoint:
    safe, pickled = (folder / name for name in hub.OPEN_CLIP_FILES)
    if safe.is_file() and hub.is_whole(safe):  # mapped, so that the text tower's part is not read yet
        return Checkpoint(safe.name, safetensors.torch.load_file(safe))
    if pickled.is_file():
        return read_checkpoint(InputFile.of(pickled))
    raise VitvizError(f"{folder} holds no whole {safe.name}; save it there, or give a checkpoint.")


def _model_config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / hub.OPEN_CLIP_CONFIG).read_bytes())["model_cfg"]


def _check_parts(config: dict[str, Any]) -> None:
    """A config may name other models for its towers. Only those that timm and transformers hold are built."""
    vision, text = config["vision_cfg"].get("timm_model_name"), config["text_cfg"].get("hf_model_name")
    is_known = not vision or timm.is_model(vision)
    if text:
        settings = hub.model_folder(text, needs_weights=False) / "config.json"
        is_known = is_known and json.loads(settings.read_bytes()).get("model_type") in transformers.CONFIG_MAPPING
    if not is_known:
        raise UnsupportedModelError(
            "A tower of this model is in neither timm nor transformers, and vitviz never runs a repository's own "
            "code; build the module yourself and pass it to vitviz.load."
        )
