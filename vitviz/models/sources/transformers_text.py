"""The text side of transformers' CLIP and SigLIP."""

from typing import Any

import transformers
from torch import Tensor

from vitviz.models.phrases import TextTower
from vitviz.models.sources import hub


class TransformersText(TextTower):
    tokenizers = "AutoTokenizer.from_pretrained"

    def takes(self, tokenizer: Any) -> bool:
        return isinstance(tokenizer, transformers.PreTrainedTokenizerBase)

    def own_tokenizer(self) -> Any:
        folder = self.folder and hub.with_tokenizer(self.folder)
        options = {"config": self.module.config, "local_files_only": True, "trust_remote_code": False}
        return folder and transformers.AutoTokenizer.from_pretrained(folder, **options)

    def words(self, phrase: str) -> list[int]:
        return self.tokenizer.encode(self._cased(phrase), add_special_tokens=False, verbose=False)

    def markers(self) -> tuple[int, list[int]]:
        return self.tokenizer.num_special_tokens_to_add(), self.tokenizer.all_special_ids

    def padded(self, phrase: str) -> Tensor:
        length = self.module.config.text_config.max_position_embeddings
        options = {"padding": "max_length", "padding_side": "right", "max_length": length, "truncation": True}
        return self.tokenizer([self._cased(phrase)], return_tensors="pt", **options).input_ids

    def encode(self, tokens: Tensor) -> Tensor:
        """With no mask: SigLIP was trained to see its padding, and CLIP reads a token that comes before it."""
        return self.module.get_text_features(input_ids=tokens, return_dict=True).pooler_output

    def _cased(self, phrase: str) -> str:
        """SigLIP 2 was trained on small letters, which its tokenizer records and does not see to."""
        return phrase.lower() if self.tokenizer.init_kwargs.get("do_lower_case") else phrase


def taken_from(whole: Any) -> TransformersText | None:
    """The rest of a private copy, whose vision tower has been taken out."""
    if whole.config.model_type not in ("clip", "siglip") or not hasattr(whole, "get_text_features"):
        return None
    del whole.vision_model
    return TransformersText(whole, whole.config.text_config.vocab_size)
