"""Each kind of model and operation gives the CPU's numbers on a stand-in for a GPU, and on CUDA where there is one.

A new operation is a line in one of the groups, and a new kind of model a line in MODELS.
"""

import gc
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import stand_in_device
import torch
from families import FAMILIES, small_detr
from image_text import PHRASES, Saved
from media import MEDIA, noise
from staged import STAGED
from support import lively, noise_picture

import vitviz
from vitviz.vocabulary import Method

PICTURES = [noise_picture(90, 70, seed) for seed in range(4)]
PICTURE = PICTURES[0]
MASK = np.tri(70, 90, dtype=bool)
CLIP = noise(MEDIA["timesformer"].shape)


def of_trace(read, **options):
    return lambda model: read(model.trace(PICTURE, **options))


def walked(model):
    steps = vitviz.walk_through(model, PICTURE)
    return [steps.embedded, steps.blocks[-1].query, steps.final, steps.other_logits, steps.without_positions.logits]


def largest_weights(trace):
    return [trace.attention(layer).max((1, 2)) for layer in range(trace.depth)]


def surveyed_there(model):
    batch = torch.from_numpy(noise((2, 3, 64, 64))).to(model.network.device)
    return [model.trace(batch[0], normalized=True).logits, vitviz.survey(model, batch, normalized=True)]


ATTENTION = {
    "trace": of_trace(lambda trace: [trace.attention(0), trace.maps(-1, weighted=True), vitviz.head_stats(trace)]),
    "heads off": of_trace(lambda trace: trace.attention(-1), heads_off=[(0, -1)]),
    "survey": lambda model: vitviz.survey(model, PICTURES),
    "patterns": lambda model: vitviz.patterns(model, PICTURES),
}
RESIZED = {"another size": of_trace(lambda trace: trace.attention(-1), size=(96, 128))}
CLASSES = {
    "logits": of_trace(lambda trace: trace.logits),
    "evidence": lambda model: vitviz.explain(model, PICTURE, target=1, against=0),
    "head effects": lambda model: vitviz.head_effects(model, PICTURE),
}
FEATURES = {
    "features": of_trace(lambda trace: [trace.features(0), trace.features()]),
    "cka": lambda model: vitviz.cka(model, model, PICTURES),
    "layer readings": lambda model: vitviz.layer_readings(model, PICTURE),
}
DETECTIONS = {"cross": of_trace(lambda trace: [trace.cross(-1), *(one.box for one in trace.detections)])}
CLIPS = {
    "trace": lambda model: vitviz.rollout(model.trace(CLIP, normalized=True)),
    "survey": lambda model: vitviz.survey(model, [CLIP, -CLIP], normalized=True),
    "evidence": lambda model: vitviz.explain(model, CLIP, normalized=True),
}
THE_REST = {
    **{method: partial(vitviz.explain, image=PICTURE, method=method) for method in get_args(Method)},
    "rollout": of_trace(vitviz.rollout),
    "exact head effects": lambda model: vitviz.head_effects(model, PICTURE, exact=True),
    "faithfulness": lambda model: vitviz.faithfulness(model, PICTURE, methods=["rollout", "random"]),
    "patch readings": lambda model: vitviz.patch_readings(model, PICTURE, 1),
    "walk-through": walked,
    "embeddings": lambda model: [vitviz.position_similarity(model), vitviz.embedding_filters(model, 4)],
    "patterns": lambda model: vitviz.patterns(model, PICTURES),
    "own statistics": lambda model: vitviz.survey(model, PICTURES, statistics={"mine": largest_weights}),
    "tensors on the device": surveyed_there,
    "evaluate": lambda model: vitviz.evaluate(model, [(PICTURE, 1, MASK)], methods=["rollout", "legrad"]),
    "digest": lambda model: list(bytes.fromhex(model.digest)),
    "bfloat16": lambda model: vitviz.survey(model, PICTURES, precision="bfloat16"),
}
TOLERANCES = {"bfloat16": 0.05}  # as a share of the largest number


def listed(name):
    entry = (FAMILIES | STAGED)[name]
    return lambda device: vitviz.load(entry.module(), device=device, **entry.options)


def of_clips(name):
    return lambda device: vitviz.load(lively(MEDIA[name].build()), device=device)


def already_there(device):
    return vitviz.load(FAMILIES["hf vit"].module().to(device))


def with_phrases(kind, device):
    with tempfile.TemporaryDirectory() as folder:
        return vitviz.load(Saved(kind, Path(folder)).folder, device=device, prompts=PHRASES)


def detr(device):
    return vitviz.load(small_detr(decoder_layers=1), size=64, device=device)


MODELS = {
    "timm": (listed("timm vit"), ATTENTION | RESIZED | CLASSES | FEATURES | THE_REST),
    "transformers, already on the device": (already_there, ATTENTION | RESIZED | CLASSES | FEATURES),
    "multi-head attention": (listed("torchvision"), ATTENTION | RESIZED | CLASSES),
    "plain softmax": (listed("vit-pytorch"), ATTENTION | CLASSES),
    "rotary, with registers": (listed("timm dinov3"), ATTENTION | RESIZED),
    "windows": (listed("timm swin"), ATTENTION | RESIZED | CLASSES | FEATURES),
    "padded windows": (listed("hf sam"), ATTENTION),
    "pooled keys": (listed("timm pvt"), ATTENTION | CLASSES),
    "phrases, attention pooling": (partial(with_phrases, "siglip"), ATTENTION | CLASSES),
    "phrases, open_clip": (partial(with_phrases, "open clip"), CLASSES),
    "tubelets": (of_clips("videomae"), CLIPS),
    "divided attention": (of_clips("timesformer"), CLIPS),
    "detector": (detr, ATTENTION | DETECTIONS),
}


@cache
def loaded(kind, device):
    torch.manual_seed(0)
    model = MODELS[kind][0](device)
    assert model.network.device.type == device
    return model


def numbers(kind, operation, device):
    """A list of arrays, with one for each numeric column of a table."""
    result = MODELS[kind][1][operation](loaded(kind, device))
    arrays = []
    for part in result if isinstance(result, list) else [result]:
        columns = dict(part.select_dtypes("number").items()).values() if isinstance(part, pd.DataFrame) else [part]
        arrays += [np.array(column, float) for column in columns]
    return arrays


@pytest.fixture(scope="module")
def on_stand_in():
    """Calls a function in the process that has the device."""
    if not stand_in_device.IS_POSSIBLE:
        pytest.skip("this torch cannot add a device from Python")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), gc.set_threshold, [200_000]) as process:
        process.submit(stand_in_device.install).result()
        yield lambda *call: process.submit(*call).result()


@pytest.fixture(params=[stand_in_device.NAME, *(["cuda"] if torch.cuda.is_available() else [])])
def numbers_off_the_cpu(request):
    run = numbers if request.param == "cuda" else partial(request.getfixturevalue("on_stand_in"), numbers)
    return lambda kind, operation: run(kind, operation, request.param)


@pytest.mark.parametrize(("kind", "operation"), [(kind, name) for kind in MODELS for name in MODELS[kind][1]])
def test_the_numbers_are_the_cpus(numbers_off_the_cpu, kind, operation):
    expected = numbers(kind, operation, "cpu")
    assert any(np.any(part) for part in expected)
    for found, part in zip(numbers_off_the_cpu(kind, operation), expected, strict=True):
        largest = np.abs(np.nan_to_num(part)).max()
        np.testing.assert_allclose(found, part, atol=TOLERANCES.get(operation, 1e-4) * largest)


MISTAKES = {
    "mixes two devices": lambda tensor: tensor + torch.ones(3),
    "numpy": lambda tensor: tensor.numpy(),
    "no float64": lambda tensor: tensor.double(),
}


def make_mistake(name):
    MISTAKES[name](torch.ones(3, device=stand_in_device.NAME))


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_stand_in_refuses_what_a_gpu_would(on_stand_in, mistake):
    with pytest.raises((RuntimeError, TypeError), match=mistake):
        on_stand_in(make_mistake, mistake)
