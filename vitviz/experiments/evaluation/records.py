"""What an evaluation keeps of each picture, and the three tables that it makes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from vitviz.analysis.head_stats import head_columns
from vitviz.analysis.score_tables import Problem
from vitviz.analysis.summary import mean_with_interval
from vitviz.errors import VitvizError
from vitviz.experiments.batched import Kept
from vitviz.models.labels import short_label
from vitviz.models.model import Model
from vitviz.vocabulary import CENTRE, CHANCE, SCORE_NAMES

PROBLEMS = list(Problem)
PICTURES_AT_A_TIME = 512


class Records(Kept):
    """A record for each model and picture. NaN stands for what is not known."""

    def __init__(
        self,
        grids: Mapping[Model, tuple[int, ...]],
        methods: Sequence[str],
        labels: Mapping[str, str],
        classes: Sequence[Mapping[str, int | None]],
    ) -> None:
        """`grids` are those on which each model's maps are kept. `labels` go by picture, and `classes` by label."""
        self._classes = dict(zip(grids, classes, strict=True))
        self._models, self._labels, self._own = list(grids), labels, list(methods)
        self.methods = [*methods, CENTRE, CHANCE]

        def record(model: Model) -> list[tuple[str, type, tuple[int, ...]]]:
            shapes = dict.fromkeys(("prediction", "probability", "target"), ()) | {
                "problems": (len(self.methods),),
                "scores": (len(self.methods), len(SCORE_NAMES)),
                "heads": (sum(model.heads),),
                "maps": (len(methods), *grids[model]),
            }
            return [(name, float, shape) for name, shape in shapes.items()]

        self._dtype = np.dtype([(f"model {at}", record(model)) for at, model in enumerate(grids)])
        super().__init__((self._dtype.itemsize // 8,))

    def blank(self, pictures: int) -> np.ndarray:
        return np.full((pictures, *self.shape), np.nan)

    def of_model(self, numbers: np.ndarray, model: Model) -> np.ndarray:
        """[picture]: a view of `numbers` with named fields."""
        return numbers.view(self._dtype)[:, 0][f"model {self._models.index(model)}"]

    def _field(self, names: Sequence[str], model: Model, *fields: str) -> list[np.ndarray]:
        parts = [[own[name].copy() for name in fields] for own in self._each(names, model)]
        return [np.concatenate(own) for own in zip(*parts, strict=True)]

    def _each(self, names: Sequence[str], model: Model) -> Iterator[np.ndarray]:
        """The maps are most of the numbers, and need not all be copied at once."""
        for start in range(0, len(names), PICTURES_AT_A_TIME):
            yield self.of_model(self.numbers(names[start : start + PICTURES_AT_A_TIME]), model)

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        return pd.concat([self._table(names, model) for model in self._models], ignore_index=True)

    def _table(self, names: Sequence[str], model: Model) -> pd.DataFrame:
        fields = "prediction", "probability", "target", "problems", "scores"
        prediction, probability, target, problems, scores = self._field(names, model, *fields)
        labels = [self._labels.get(name, "") for name in names]
        truth = np.array([self._classes[model].get(label) for label in labels], float)

        def class_names(indices: np.ndarray) -> list[str]:
            return ["" if np.isnan(index) else short_label(model.require_labels()[int(index)]) for index in indices]

        pictures = {
            "model": model.name,
            "image": names,
            "label": labels,
            "prediction": class_names(prediction),
            "probability": probability,
            "correct": pd.Series(prediction == truth, dtype="boolean").mask(np.isnan(truth)),
            "target": class_names(target),
        }
        rows = pd.DataFrame(pictures).loc[np.arange(len(names)).repeat(len(self.methods))]
        return rows.assign(
            method=self.methods * len(names),
            **dict(zip(SCORE_NAMES, scores.reshape(len(rows), -1).T, strict=True)),
            problem=[PROBLEMS[int(number)].value for number in problems.flat],
        )

    def heads(self, names: Sequence[str]) -> pd.DataFrame:
        parts = []
        for model in self._models:
            heads, scores = self._field(names, model, "heads", "scores")
            each = pd.Series(heads.ravel()).groupby(np.tile(np.arange(heads.shape[1]), len(heads)))
            means = mean_with_interval(each).rename(columns={"value": "jaccard", "count": "images"})
            baselines = pd.DataFrame(scores[:, -2:, list(SCORE_NAMES).index("jaccard")], columns=self.methods[-2:])
            parts.append(pd.DataFrame({"model": model.name, **head_columns(model.heads), **means, **baselines.mean()}))
        if (table := pd.concat(parts, ignore_index=True))["jaccard"].isna().all():
            raise VitvizError("No picture has a usable mask, so no head can be scored; give masks.")
        return table

    def averages(self, names: Sequence[str]) -> pd.DataFrame:
        def label_of(name: str) -> str:
            return self._labels.get(name, "")

        parts = []
        for model in self._models:
            for label, own in groupby(sorted(names, key=label_of), label_of):
                sums = [_summed(some["maps"]) for some in self._each(list(own), model)]
                totals, counts = (np.sum(one, 0) for one in zip(*sums, strict=True))
                method, row, col = np.indices(totals.shape).reshape(3, -1)
                about = {"model": model.name, "method": np.array(self._own)[method], "label": label}
                values = totals.ravel() / counts[method].clip(min=1)
                parts.append(pd.DataFrame(about | {"images": counts[method], "row": row, "col": col, "value": values}))
        return pd.concat(parts).query("images > 0").reset_index(drop=True)


def _summed(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[picture, method, row, col] → each method's sum, and the number of its maps."""
    return np.nansum(maps, 0), np.isfinite(maps[..., 0, 0]).sum(0)
