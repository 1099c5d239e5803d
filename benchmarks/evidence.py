"""Each method of evidence on three tests: python -m benchmarks.evidence DATA RESULTS.csv. See docs/evidence.md.

DATA holds photos/, objects/{images,masks}/ and scenes/{images,masks,classes.csv}. Each result is added to RESULTS as
it comes, and none is measured twice.
"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

import vitviz
from vitviz.analysis.mask_scores import Region, centred_gaussian
from vitviz.experiments.deletion import deletion_curves, gap_of
from vitviz.experiments.evaluation.masks import Mask
from vitviz.experiments.explain import explain_each
from vitviz.models.catalog import DEFAULT_MODEL
from vitviz.models.labels import class_index
from vitviz.vocabulary import Method, Size

Measure = Callable[[str], dict[str, float]]
"""From a method's name to its scores on one item."""
Items = Iterator[tuple[str, Measure]]
COLUMNS = ["model", "test", "item", "method", "score", "value"]
SMALLEST_OBJECT = 0.02  # of the picture
FALSE_FRIENDS = {"kite"}  # ImageNet's is a bird


def held_out(folder: Path) -> list[Path]:
    """Every second picture. The default method was tuned on the others."""
    return sorted(folder.iterdir())[1::2]


def maps_of(model: vitviz.Model, trace: vitviz.Trace, targets: list[int], method: Any, size: Size = None) -> np.ndarray:
    if method == "centre":
        return np.stack([centred_gaussian(trace.tokens.grid, trace.scene.filled)] * len(targets))
    return explain_each(model, trace.image, targets, method=method, size=size).values


def deletion(model: vitviz.Model, data: Path) -> Items:
    def measure(traced: Callable[[], vitviz.Trace], method: str) -> dict[str, float]:
        trace = traced()
        (values,) = maps_of(model, trace, [trace.predicted], method)
        return {"gap": gap_of(deletion_curves(model, trace, values, trace.predicted))}

    for path in held_out(data / "photos"):
        yield path.stem, partial(measure, cache(partial(model.trace, path)))


def against_mask(trace: vitviz.Trace, values: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """Over the input's pixels. A spike is a peak three times as far above the median as all of its neighbours."""
    region = Mask(mask).region(trace.scene)
    assert isinstance(region, Region), region
    scores = region.scores(values, trace.tokens.grid)
    row, col = np.unravel_index(values.argmax(), values.shape)
    around = np.sort(values[max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2], axis=None) - np.median(values)
    return {
        "precision": scores.average_precision,
        "pointing": scores.pointing,
        "spike": float(around[-1] > 3 * around[-2]),
    }


def mask_of(path: Path) -> np.ndarray:
    return np.array(Image.open(next((path.parents[1] / "masks").glob(f"{path.stem}.*"))))


def objects(model: vitviz.Model, data: Path) -> Items:
    def measure(traced: Callable[[], vitviz.Trace], mask: np.ndarray, method: str) -> dict[str, float]:
        trace = traced()
        return against_mask(trace, maps_of(model, trace, [trace.predicted], method)[0], mask)

    for path in held_out(data / "objects" / "images"):
        mask = np.atleast_3d(mask_of(path))[..., 0] > 127
        yield path.stem, partial(measure, cache(partial(model.trace, path)), mask)


def pairs(model: vitviz.Model, data: Path) -> Items:
    """Two photos side by side. Each one's class is that predicted for it alone."""

    def joined(paths: list[Path]) -> tuple[vitviz.Trace, list[int]]:
        halves = [np.array(ImageOps.fit(Image.open(path).convert("RGB"), (336, 448))) for path in paths]
        return model.trace(np.hstack(halves), size=model.size), [model.trace(half).predicted for half in halves]

    def measure(traced: Callable[[], tuple[vitviz.Trace, list[int]]], method: str) -> dict[str, float]:
        trace, classes = traced()
        on_the_left = [
            one.argmax() % one.shape[1] < one.shape[1] / 2 for one in maps_of(model, trace, classes, method, model.size)
        ]
        return {"own half": float(np.equal(on_the_left, [True, False]).mean())}

    paths = held_out(data / "photos")
    for pair in np.random.default_rng(0).permutation(len(paths))[: len(paths) // 2 * 2].reshape(-1, 2):
        chosen = [paths[at] for at in pair]
        yield "+".join(path.stem for path in chosen), partial(measure, cache(partial(joined, chosen)))


def scenes(model: vitviz.Model, data: Path) -> Items:
    """The objects whose name is that of one of the model's classes."""

    def measure(traced: Callable[[], vitviz.Trace], mask: np.ndarray, target: int, method: str) -> dict[str, float]:
        return against_mask(traced(), maps_of(model, traced(), [target], method, model.size)[0], mask)

    classes = {}
    for value, name in pd.read_csv(data / "scenes" / "classes.csv").query("name not in @FALSE_FRIENDS").to_numpy():
        with contextlib.suppress(vitviz.VitvizError):
            classes[value] = class_index(name, model.require_labels())
    for path in sorted((data / "scenes" / "images").iterdir()):
        values, traced = mask_of(path), cache(partial(model.trace, path, size=model.size))
        for value, target in classes.items():
            if (values == value).mean() >= SMALLEST_OBJECT:
                yield f"{path.stem} {value}", partial(measure, traced, values == value, target)


TESTS = {test.__name__: test for test in (deletion, objects, pairs, scenes)}


def report(results: pd.DataFrame) -> None:
    for (model, test, score), rows in results.groupby(["model", "test", "score"]):
        table = rows.pivot(index="item", columns="method", values="value")
        lead = table.rsub(table.get("combined", np.nan), axis=0).agg(["mean", "sem"]).T.add_prefix("combined leads, ")
        print(f"\n{model}: {test}, {score}", table.agg(["count", "mean", "sem"]).T.join(lead).round(3), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--tests", nargs="*", choices=TESTS, default=list(TESTS))
    parser.add_argument("--methods", nargs="+", default=[*get_args(Method), "centre"])
    parser.add_argument("--most", type=int, help="Only the first items of each test.")
    asked = parser.parse_args()
    if not asked.results.exists():
        pd.DataFrame(columns=COLUMNS).to_csv(asked.results, index=False)
    done = set(pd.read_csv(asked.results, dtype=str)[COLUMNS[:4]].itertuples(index=False, name=None))
    model = vitviz.load(asked.model)
    for test in asked.tests:
        for item, measure in islice(TESTS[test](model, asked.data), asked.most):
            for key in ((asked.model, test, item, method) for method in asked.methods):
                if key not in done:
                    rows = [(*key, *score) for score in measure(key[-1]).items()]
                    pd.DataFrame(rows).to_csv(asked.results, mode="a", header=False, index=False)
    report(pd.read_csv(asked.results, dtype={"item": str}))


if __name__ == "__main__":
    main()
