"""The deletion gap of each method over a folder: python -m benchmarks.deletion_gap FOLDER [MODEL...]"""

import sys
from pathlib import Path

import pandas as pd
from tqdm import tqdm

import vitviz
from vitviz.folders import pictures_in
from vitviz.models.catalog import DEFAULT_MODEL


def main(folder: str, *names: str) -> None:
    for name in names or (DEFAULT_MODEL, "vit_tiny_patch16_224"):
        model = vitviz.load(name)
        pictures = enumerate(tqdm(pictures_in(Path(folder)), desc=name))
        gaps = pd.DataFrame(
            vitviz.faithfulness(model, picture, seed=seed).groupby("method")["gap"].first()
            for seed, picture in pictures
        )
        gaps["libra − gradient_rollout"] = gaps["libra"] - gaps["gradient_rollout"]
        print(f"{name}, {len(gaps)} pictures", gaps.agg(["mean", "sem"]).T.round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
