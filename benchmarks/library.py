"""The library against its peers, on the same weights and pictures."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np
import torch

import vitviz
from benchmarks import other_models, peers
from benchmarks.dense_evidence import dense_combined
from benchmarks.race import race
from vitviz.experiments.survey import has_bfloat16
from vitviz.fast import fastest, kernels
from vitviz.vocabulary import Method, Precision

BASE, DINO, TINY = "vit_base_patch16_224", "vit_small_patch14_reg4_dinov2", "vit_tiny_patch16_224"
TUNED, PRETRAINED = f"{BASE}.augreg_in21k_ft_in1k", f"{BASE}.augreg_in21k"
SWIN_FLOPS = 9e9


def our_rollout(name: str, size: int | None = None) -> peers.Work:
    model = vitviz.load(name, device="cpu")
    return lambda path: vitviz.rollout(model.trace(path, size=size))


def our_survey(name: str, precision: Precision = "float32") -> peers.Work:
    model = vitviz.load(name, device="cpu")
    return lambda paths: vitviz.survey(model, paths, precision=precision).groupby(["layer", "head"])["distance"].mean()


def our_loader_survey(name: str) -> peers.Work:
    survey = partial(vitviz.survey, vitviz.load(name, device="cpu"), normalized=True)
    return lambda count: survey(peers.loader_of(count, 16)).groupby(["layer", "head"])["distance"].mean()


def our_explanation(name: str, method: Method) -> peers.Work:
    return partial(vitviz.explain, vitviz.load(name, device="cpu"), method=method)


def our_cka(first: str, second: str) -> peers.Work:
    models = {name: vitviz.load(name, device="cpu") for name in {first, second}}
    # As a stream, the pictures fall into the same batches as the recipe's.
    return lambda paths: vitviz.cka(models[first], models[second], iter(paths), batch=peers.CKA_BATCH)["cka"].to_numpy()


def our_pca(name: str) -> peers.Work:
    model = vitviz.load(name, device="cpu")
    return lambda paths: np.stack(vitviz.pca([model.trace(path) for path in paths]))


def with_stock_kernels(make: Callable[[], peers.Work]) -> peers.Work:
    os.environ["VITVIZ_STOCK_KERNELS"] = "1"
    return make()


def forward_flops(tokens: int, width: int, patch: int) -> float:
    """Twelve blocks' matrix products, and the patch embedding's."""
    return 12 * (24 * tokens * width**2 + 4 * tokens**2 * width) + 6 * tokens * width * patch**2


def best_rate() -> float:
    """FLOP/s of a large float32 product, by the fastest of torch's kernels."""
    matrix = torch.randn(2048, 2048)
    products = [partial(linear, matrix, matrix) for linear in fastest.UNPACKED.values()]
    products += [partial(pack(matrix, 2048), matrix, None) for pack in kernels.packers().values()]
    return 2 * 2048**3 / min(timeit(product, number=1) for product in products * 8)


def report(
    title: str,
    contenders: Mapping[str, Callable[[], Any]],
    rounds: list[Any],
    floor: float | None,
    within: float,
    warm_up: Any = None,
) -> None:
    stock = {"vitviz, stock kernels": partial(with_stock_kernels, contenders["vitviz"])}
    results = race({**contenders, **stock}, rounds, warm_up)
    ours = results["vitviz"]
    print(f"\n{title}" + (f" (floor {floor:.3g} s)" if floor else ""))
    for name, result in results.items():
        agreement = "another method"
        if name != "grad-cam":
            difference = float(np.abs(np.subtract(result.answers, ours.answers)).max())
            assert difference <= (0.2 if "bfloat16" in name else within), f"{name} differs from vitviz by {difference}"
            agreement = f"differs by {difference:.1g}"
        ratio = result.seconds / ours.seconds
        print(
            f"  {name:26}{result.seconds:8.3f} s {ratio:6.2f}× {result.extra_bytes / 1e6:7.0f} MB extra   {agreement}",
            flush=True,
        )


def run(photos: list[Path], parts: list[str]) -> None:
    rate = best_rate()
    print(f"Best float32 rate: {rate / 1e9:.0f} GFLOP/s; kernels, fastest first: {', '.join(fastest.ranking())}")
    base, dino = forward_flops(197, 768, 16) / rate, forward_flops(1374, 384, 14) / rate
    contenders: dict[str, Callable[[], Any]]

    def rollouts(name: str, size: int | None) -> dict[str, Callable[[], Any]]:
        makers = {
            "vitviz": our_rollout,
            "usual recipe": peers.recipe_rollout,
            "fast-vit-rollout": peers.fast_vit_rollout,
        }
        return {label: partial(make, name, size) for label, make in makers.items()}

    if "rollout" in parts:
        report("ViT-B/16: trace and rollout", rollouts(BASE, None), photos[:21], base, 1e-5, photos[-1])
        report("DINOv2-S at 518 px", rollouts(DINO, 518), photos[:7], dino, 1e-5, photos[-1])
    if "large" in parts:
        floor = forward_flops(5481, 384, 14) / rate
        report("DINOv2-S at 1036 px, the first picture", rollouts(DINO, 1036), photos[:1], floor, 1e-5)
        report("DINOv2-S at 1036 px, a later one", rollouts(DINO, 1036), photos[:1], floor, 1e-5, photos[-1])
    if "survey" in parts:
        contenders = {"vitviz": partial(our_survey, BASE)}
        if has_bfloat16(torch.device("cpu")):
            contenders["vitviz, bfloat16"] = partial(our_survey, BASE, "bfloat16")
        contenders |= {
            f"usual recipe, batch {batch}": partial(peers.recipe_survey, BASE, batch) for batch in (1, 4, 16)
        }
        report("Survey of 128 photos, ViT-B/16", contenders, [photos[:128]], 128 * base, 0.01, photos[:2])
    if "loader" in parts:
        contenders = {"vitviz": partial(our_loader_survey, BASE)}
        contenders |= {f"usual recipe, batch {batch}": partial(peers.recipe_survey, BASE, batch) for batch in (1, 4)}
        report("Survey of 32 tensors from a DataLoader, ViT-B/16", contenders, [32], 32 * base, 0.01, 4)
    if "swin" in parts:
        contenders = {"vitviz": partial(our_survey, other_models.SWIN)}
        contenders |= {
            f"usual recipe, batch {batch}": partial(other_models.recipe_swin_survey, batch) for batch in (1, 4, 16)
        }
        report("Survey of 64 photos, Swin-T", contenders, [photos[:64]], 64 * SWIN_FLOPS / rate, 0.01, photos[:16])
    if "sam" in parts:
        contenders = {"vitviz": other_models.our_sam, "usual recipe": other_models.recipe_sam}
        report("SAM's encoder: trace and one patch's maps", contenders, photos[:1], None, 1e-4)
    if "phrases" in parts:
        contenders = {"vitviz": other_models.our_phrases, "usual recipe": other_models.recipe_phrases}
        report("SigLIP: attention, and two phrases' scores", contenders, photos[:11], base, 1e-3, photos[-1])
    if "detector" in parts:
        contenders = {"vitviz": other_models.our_detector, "usual recipe": other_models.recipe_detector}
        report("DETR: its queries' maps", contenders, [photos[0]] * 5, None, 1e-3, photos[0])
        report("DETR, the first photo of a shape", contenders, [photos[0]], None, 1e-3)
    if "pca" in parts:
        contenders = {"vitviz": partial(our_pca, DINO), "usual recipe": partial(peers.recipe_pca, DINO)}
        report("PCA of four photos, DINOv2-S at 518 px", contenders, [photos[:4]] * 3, 4 * dino, 0.01, photos[:2])
    if "clip" in parts:
        contenders = {"vitviz": other_models.our_clip_rollout, "usual recipe": other_models.recipe_clip_rollout}
        report("VideoMAE-B: trace and rollout", contenders, [1, 2, 4], forward_flops(1568, 768, 16) / rate, 1e-7, 3)
    if "evidence" in parts:
        contenders = {"vitviz": partial(our_explanation, BASE, "combined"), "dense": partial(dense_combined, BASE)}
        # Three passes forward, and three back through the last eight of twelve layers.
        report("The default evidence, ViT-B/16", contenders, photos[:5], (3 + 2) * base, 0.02, photos[-1])
    if "explain" in parts:
        peers_of: dict[Method, Callable[[str], peers.Work]] = {
            "gradient_rollout": peers.dense_gradient_rollout,
            "libra": peers.dense_libra,
        }
        for method, dense in peers_of.items():
            contenders = {
                "vitviz": partial(our_explanation, BASE, method),
                "dense": partial(dense, BASE),
                "grad-cam": partial(peers.grad_cam, BASE),
            }
            report(
                f"Explanation by {method}, ViT-B/16",
                contenders,
                photos[:9],
                2 * base,
                0.05 if method == "libra" else 1e-4,
                photos[-1],
            )
    if "cka" in parts:
        for title, second, passes in (("against its pretrained weights", PRETRAINED, 2), ("with itself", TUNED, 1)):
            contenders = {
                "vitviz": partial(our_cka, TUNED, second),
                "usual recipe": partial(peers.recipe_cka, TUNED, second),
            }
            floor = 64 * passes * base
            report(f"CKA of ViT-B/16 {title}, 64 photos", contenders, [photos[:64]], floor, 1e-3, photos[:4])
    if "scaling" in parts:
        few, many = (race({"": partial(our_survey, TINY)}, [photos[:128] * times], photos[:9])[""] for times in (1, 10))
        print(f"\nSurvey of 1,280 against 128, ViT-Ti/16: time ×{many.seconds / few.seconds:.1f}, ", end="")
        print(f"extra memory {many.extra_bytes / 1e6:.0f} MB against {few.extra_bytes / 1e6:.0f}")
