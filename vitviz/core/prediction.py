"""What a model made of one picture: its scores, and the classes or values that they stand for."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch

from vitviz.errors import VitvizError
from vitviz.vocabulary import Task


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    model_name: str
    _: KW_ONLY
    logits: np.ndarray | None = None
    labels: tuple[str, ...] | None = None
    task: Task | None = None
    """None where one output could be either a logit or a value."""

    @property
    def has_probabilities(self) -> bool:
        return self.task in ("classes", "labels")

    def scores(self, logits: np.ndarray | None = None) -> np.ndarray:
        """Probabilities, or a regression's values: of this pass, or of any other `logits` of its model."""
        if self.logits is None:
            raise VitvizError(f"{self.model_name} has no classifier, so it predicts nothing; choose one that has.")
        outputs = torch.tensor(self.logits if logits is None else logits)
        if self.has_probabilities:
            outputs = outputs.softmax(-1) if self.task == "classes" and len(self.logits) > 1 else outputs.sigmoid()
        return outputs.numpy()

    def probabilities(self) -> np.ndarray:
        if self.labels and not self.has_probabilities:
            raise VitvizError(
                f"{self.model_name}'s output is read as a value, which is in trace.logits; "
                'if it is the logit of a class, load it with task="labels".'
            )
        return self.scores()

    def predictions(self, count: int = 5, logits: np.ndarray | None = None) -> list[tuple[int, str, float]]:
        """(index, name, score) of the likeliest classes, or of a regression's first values; none for a backbone."""
        if not self.labels:
            return []
        scores = self.scores(logits)
        order = np.argsort(-scores, kind="stable") if self.has_probabilities else np.arange(len(scores))
        return [(int(index), self.labels[index], float(scores[index])) for index in order[:count]]

    @property
    def predicted(self) -> int:
        """The output that is explained by default."""
        return int(self.scores().argmax()) if self.has_probabilities else 0

    def top_classes(self, count: int = 5) -> list[tuple[int, str, float]]:
        """(index, name, probability) of the likeliest classes; none for a backbone or a regression."""
        return self.predictions(count) if self.has_probabilities else []

    def score_text(self, score: float) -> str:
        if self.task == "labels" and 1e-8 < score < 1e-3:  # all of SigLIP's may be, and they still have an order
            return f"{np.format_float_positional(100 * score, precision=1, fractional=False)}%"
        return f"{score:.1%}" if self.has_probabilities else f"{score:.5g}"
