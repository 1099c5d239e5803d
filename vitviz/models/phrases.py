"""Phrases as the classes of an image-text model (CLIP, arXiv 2103.00020; SigLIP, arXiv 2303.15343)."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from cachetools import LRUCache
from torch import Tensor, nn

from vitviz.errors import VitvizError, first_line
from vitviz.models.labels import Phrase
from vitviz.vocabulary import Task

EMPTY_PHRASE = "a photo of a"
NO_PHRASES = "This model has no classifier, so it predicts nothing until it is given phrases."
NO_PROBABILITY = "A softmax over one phrase is no probability, so its logit is shown; add another to compare it with."
LONGEST_PHRASE = 2000  # characters; a tokenizer can take minutes over a much longer word


@dataclass(frozen=True, eq=False)
class PhraseHead:
    """From the picture's embedding to a logit for each phrase."""

    phrases: tuple[Phrase, ...]
    task: Task
    projection: nn.Module | None
    """Where the vision tower ends before it, as in transformers' CLIP."""
    weight: Tensor
    """[phrase, channel]: unit vectors times the model's scale."""
    bias: Tensor | None
    empty: Tensor
    """As a row of `weight`, for `EMPTY_PHRASE`."""

    def __call__(self, pooled: Tensor) -> Tensor:
        embedding = pooled if self.projection is None else self.projection(pooled)
        return F.linear(embedding / embedding.norm(dim=-1, keepdim=True), self.weight, self.bias)

    def contrasted(self) -> "PhraseHead":
        count = len(self.phrases)
        others = (self.weight.sum(0) - self.weight) / (count - 1) if count > 1 else self.empty
        return replace(self, weight=self.weight - others, bias=None)


class TextTower(ABC):
    """All of an image-text model but its vision tower. Nothing of it is read before the first phrase."""

    tokenizers: ClassVar[str]
    """The call that makes a tokenizer for it."""

    def __init__(self, module: nn.Module, vocabulary: int) -> None:
        self.module: Any = module
        self.vocabulary = vocabulary
        self.folder: Path | None = None
        """Where the model was saved."""
        self.tokenizer: Any = None
        """The user's own, or else the model's once it has been needed."""
        self._is_ready = False
        self._embeddings: LRUCache[tuple[int, ...], Tensor] = LRUCache(4096)
        self._lock = threading.Lock()

    @abstractmethod
    def takes(self, tokenizer: Any) -> bool: ...

    @abstractmethod
    def own_tokenizer(self) -> Any:
        """None if none comes with the model."""

    @abstractmethod
    def words(self, phrase: str) -> list[int]:
        """Its own tokens, however many."""

    @abstractmethod
    def markers(self) -> tuple[int, list[int]]:
        """How many special tokens are put around a phrase, and all that the tokenizer has."""

    @abstractmethod
    def padded(self, phrase: str) -> Tensor:
        """[1, token], as long as the model reads."""

    @abstractmethod
    def encode(self, tokens: Tensor) -> Tensor: ...

    def use_tokenizer(self, tokenizer: Any) -> None:
        if tokenizer is not None and not self.takes(tokenizer):
            raise VitvizError(f"The tokenizer is a {type(tokenizer).__name__}; give one from {self.tokenizers}.")
        self.tokenizer = tokenizer

    def head(self, phrases: tuple[Phrase, ...], device: torch.device) -> PhraseHead:
        with self._lock, torch.no_grad():
            self._get_ready(device)
            read_as: dict[tuple[int, ...], str] = {}
            for phrase in phrases:
                if (twin := read_as.setdefault(self._tokens(phrase), phrase)) != phrase:
                    raise VitvizError(f"The model reads {_quoted(twin)} and {_quoted(phrase)} alike; keep one of them.")
            if list(read_as) == [empty := self._tokens(EMPTY_PHRASE)]:
                raise VitvizError(f"{_quoted(phrases[0])} is what a lone phrase is compared with; name something.")
            rows = [self._embedding(tokens, device) for tokens in (*read_as, empty)]
            scaled = torch.stack(rows) * self.module.logit_scale.exp()
        # A bias is what the sigmoid loss learns, and a softmax has no use for.
        bias = getattr(self.module, "logit_bias", None)
        task: Task = "labels" if bias is not None else "classes" if len(phrases) > 1 else "regression"
        bias = None if bias is None else bias.detach().expand(len(phrases)).clone()
        projection = getattr(self.module, "visual_projection", None)
        return PhraseHead(phrases, task, projection, scaled[:-1], bias, scaled[-1])

    def _get_ready(self, device: torch.device) -> None:
        if self._is_ready:
            return
        for name, weight in self.module.named_parameters():
            is_never_zero = name == "logit_scale" or (weight.ndim > 1 and "lora" not in name)
            if is_never_zero and not weight.any():  # loading zeroes what a file lacks
                raise VitvizError(f"The model was saved without {name}, which phrases need; load the whole model.")
        if self.tokenizer is None:
            self.tokenizer = self._loaded_tokenizer()
        self.module.requires_grad_(False).eval().float().to(device)
        self._is_ready = True

    def _loaded_tokenizer(self) -> Any:
        try:
            tokenizer = self.own_tokenizer()
        except VitvizError:
            raise
        except Exception as error:
            raise VitvizError(
                f"The model's tokenizer cannot be loaded ({first_line(error)}); save it again."
            ) from error
        if tokenizer is None:
            raise VitvizError(
                "No tokenizer comes with this model; save one into its folder, or give vitviz.load "
                f"tokenizer={self.tokenizers}(...), or set that as the module's .tokenizer."
            )
        return tokenizer

    def _tokens(self, phrase: str) -> tuple[int, ...]:
        """Refuses what a tokenizer would drop or cut without a word."""
        words, (added, special) = self.words(phrase), self.markers()
        count = len(words) + added
        if not words or set(words) & set(special):
            raise VitvizError(f"The model's tokenizer cannot read all of {_quoted(phrase)}; write it in plain words.")
        tokens = tuple(self.padded(phrase)[0].tolist())
        if count > len(tokens):
            raise VitvizError(f"{_quoted(phrase)} has {count} tokens, and the model reads {len(tokens)}; shorten it.")
        if max(tokens) >= self.vocabulary:
            raise VitvizError(
                f"{_quoted(phrase)} has a token beyond the model's {self.vocabulary}; "
                "give the tokenizer that it was trained with."
            )
        return tokens

    def _embedding(self, tokens: tuple[int, ...], device: torch.device) -> Tensor:
        """One at a time, so that no digit of it depends on the other phrases."""
        if tokens not in self._embeddings:
            self._embeddings[tokens] = F.normalize(self.encode(torch.tensor([tokens], device=device))[0], dim=0)
        return self._embeddings[tokens]


def checked_phrases(prompts: Iterable[str]) -> tuple[Phrase, ...]:
    if isinstance(prompts, str) or not isinstance(prompts, Iterable):
        raise VitvizError(f'The phrases are a list, as in ["a photo of a dog"]; got {prompts!r:.60}.')
    phrases: dict[str, Phrase] = {}
    for number, text in enumerate(prompts, 1):
        if not isinstance(text, str) or re.search("[\ud800-\udfff]", text):  # as bytes that are not UTF-8 leave
            raise VitvizError(f"Phrase {number} is not text; got {text!r:.60}.")
        if not (phrase := Phrase(" ".join(text.split()))):
            raise VitvizError(f"Phrase {number} is empty; write it, or leave it out.")
        if len(phrase) > LONGEST_PHRASE:
            raise VitvizError(f"{_quoted(phrase)} has {len(phrase)} characters; shorten it to a sentence.")
        if phrase.casefold() in phrases:
            raise VitvizError(f"{_quoted(phrase)} is given twice; keep one.")
        phrases[phrase.casefold()] = phrase
    return tuple(phrases.values())


def no_text_tower(name: str) -> VitvizError:
    return VitvizError(
        f"{name} has no text tower that vitviz can read phrases with; choose a whole CLIP or SigLIP from "
        "transformers or OpenCLIP, such as google/siglip-base-patch16-224."
    )


def _quoted(phrase: str) -> str:
    return repr(phrase if len(phrase) <= 60 else f"{phrase[:59]}…")
