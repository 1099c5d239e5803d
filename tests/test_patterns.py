from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from einops import rearrange
from handmade import Handmade
from staged import STAGED, eager, on_grid
from support import lively, noise_picture, timm_attention
from torch import nn

import vitviz
from vitviz.analysis.patterns import relative_patterns
from vitviz.analysis.tables import to_csv
from vitviz.core import attention
from vitviz.experiments import batched
from vitviz.experiments.patterns import PatternRun
from vitviz.files import InputFile

PICTURES = [noise_picture(64, 64, seed) for seed in range(3)]


class Fixed(nn.Module):
    """On 5×6 patches: a head that looks one up and two to the right, one at every second column, and an even one."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Conv2d(3, 12, 8, 8)
        down, across = (places.flatten() - places.flatten()[:, None] for places in torch.from_numpy(np.indices((5, 6))))
        wanted = torch.stack([(down == -1) & (across == 2), (down == 0) & (across % 2 == 0), down == down])
        self.register_buffer("bias", 30.0 * wanted)

    def forward(self, x):
        x = rearrange(self.embed(x), "b (head d) row col -> b head (row col) d", head=3)
        return F.scaled_dot_product_attention(1e-6 * x, x, x, self.bias).mean(2).flatten(1)


def weights(table, layer, head):
    return table.query(f"layer == {layer} and head == {head}").set_index(["row", "col"])["weight"].to_dict()


def test_heads_of_known_offsets():
    table = vitviz.patterns(vitviz.load(Fixed(), size=(40, 48), mean=0.5, std=0.5, task="features"), PICTURES)
    offset, strided, even = (weights(table, 0, head) for head in range(3))
    assert offset.pop((-1, 2)) == pytest.approx(1) and max(offset.values()) < 1 / 29
    assert strided == pytest.approx({at: (at[0] == 0 and at[1] % 2 == 0) / 3 for at in strided}, abs=1e-4)
    assert len(even) == 9 * 11 and even == pytest.approx(dict.fromkeys(even, 1 / 30), rel=1e-3)
    assert (table["pairs"] == 3 * (5 - abs(table["row"])) * (6 - abs(table["col"]))).all()
    np.testing.assert_allclose(relative_patterns(table).query("head == 2")["ratio"], 1, rtol=1e-3)

    axes = vitviz.figures.patterns(table, reach=3).axes[0]
    tile, (left, right, bottom, top) = axes.images[0].get_array(), axes.images[0].get_extent()
    assert tile.shape[:2] == (7, 7) and np.unravel_index(tile[..., 1].argmin(), (7, 7)) == (2, 5)
    assert left == -right == top == -bottom < 0 and axes.yaxis_inverted()


def by_hand(dense, query_grid, key_grid):
    """From [head, query cell, key cell] for each picture. A pair that may not meet has no weight."""
    found = defaultdict(list)
    for at, query in enumerate(np.ndindex(query_grid)):
        place = (np.array(query) + 0.5) * key_grid / query_grid - 0.5
        start = place if query_grid[0] < key_grid[0] else place.round()
        for to, key in enumerate(np.ndindex(key_grid)):
            found[tuple(key - start)] += [own[:, at, to] for own in dense if own[:, at, to].max() > 1e-30]
    return {offset: np.mean(each, 0) for offset, each in found.items() if each}


def check(table, layer, expected):
    for head in range(len(next(iter(expected.values())))):
        assert weights(table, layer, head) == pytest.approx({at: own[head] for at, own in expected.items()}, abs=1e-5)


def test_against_dense_attention_in_small_blocks(model, module, monkeypatch):
    monkeypatch.setitem(attention.BLOCK_WEIGHTS, "cpu", 200)
    table = vitviz.patterns(model, PICTURES)
    dense = [timm_attention(module, model.trace(picture).input)[0] for picture in PICTURES]
    for layer in range(3):
        check(table, layer, by_hand([own[layer][0, :, 1:, 1:].detach().numpy() for own in dense], (4, 4), (4, 4)))


@pytest.mark.parametrize("name", ["timm swin, padded", "timm pvt", "timm hiera"])
def test_windows_and_pooling(name):
    staged = STAGED[name]
    module = staged.module()
    model = vitviz.load(module, mean=0.5, std=0.5, **staged.options)
    table, trace = vitviz.patterns(model, PICTURES[:1]), model.trace(PICTURES[0])
    for layer, (own, slots) in enumerate(zip(eager(module, trace.input)[0], staged.slots, strict=True)):
        if name == "timm hiera" and own.ndim == 5:  # [picture, head, window, ...]
            own = own[0].transpose(0, 1)
        dense = on_grid(own, *(slots if isinstance(slots, tuple) else (slots, slots)))
        check(table, layer, by_hand([dense], trace.layers[layer].queries.grid.shape, staged.grids[layer]))
    assert len(vitviz.figures.patterns(table).axes[0].images) == sum(model.heads)
    pd.testing.assert_frame_equal(vitviz.read_table(InputFile("t.csv", to_csv(table))), table)  # with its half steps


def test_heads_in_a_loop_and_tokens_by_column():
    module = lively(Handmade("loop", "columns", cls_last=True))
    model = vitviz.load(module, size=(32, 48), mean=0.5, std=0.5)
    module(torch.tensor(model.trace(PICTURES[0]).input)[None])
    dense = rearrange(module.attentions[1].kept[0, :, :-1, :-1], "h (c r) (x y) -> h (r c) (y x)", r=4, y=4)
    check(vitviz.patterns(model, PICTURES[0]), 1, by_hand([dense.numpy()], (4, 6), (4, 6)))


def test_pictures_of_several_shapes_weigh_by_their_pairs(model):
    pictures = [noise_picture(90, 45), noise_picture(45, 90), noise_picture(90, 45, 1)]
    shown = []

    def progress(pictures):
        return (shown.append(one) for one in pictures)

    table = vitviz.patterns(model, pictures, size="long:64", progress=progress)
    each = pd.concat(vitviz.patterns(model, picture, size="long:64") for picture in pictures)
    sums = each.assign(total=each["weight"] * each["pairs"]).groupby(["layer", "head", "row", "col"]).sum()
    np.testing.assert_allclose(table["weight"], sums["total"] / sums["pairs"], rtol=1e-4)
    assert shown == [0, 1, 2] and set(table["images"]) == {3}
    assert vitviz.figures.patterns(table).axes[0].images[0].get_array()[0, 0, 3] == 0  # no picture has that offset


def test_the_command_and_both_recipes(command, saved_model, photos, tmp_path):
    assert command("patterns", photos, "--model", saved_model, "--reach", 2, "--limit", 4) == (0, "")
    caption = (tmp_path / "patterns.tex").read_text()
    assert "reaches 2 of" in caption and "4 images" in caption
    vitviz.save(vitviz.figures.patterns(pd.read_csv("patterns.csv")), "own.pdf")
    assert command("redo", "patterns.json") == command("redo", "own.json") == (0, "")


@pytest.fixture
def interrupted(monkeypatch):
    """Batches of one, and Ctrl-C in the third. It holds the name of each picture that began."""
    names, add = [], PatternRun._add

    def counted(self, model, batch):
        names.append(batch[0].name)
        if len(names) == 3:
            raise KeyboardInterrupt
        add(self, model, batch)

    monkeypatch.setattr(batched, "tokens_per_batch", lambda model: 100)
    monkeypatch.setattr(PatternRun, "_add", lambda self, model, batch: [counted(self, model, [one]) for one in batch])
    return names


def test_an_interruption_keeps_the_table_so_far(model, interrupted):
    with pytest.raises(KeyboardInterrupt) as stopped:
        vitviz.patterns(model, PICTURES)
    pd.testing.assert_frame_equal(stopped.value.table, vitviz.patterns(model, PICTURES[:2]))


@pytest.mark.parametrize("changed", [False, True])
def test_the_command_goes_on_unless_a_picture_has_changed(command, saved_model, photos, tmp_path, interrupted, changed):
    arguments = "patterns", photos, "--model", saved_model, "--limit", 4, "--reach", 1
    assert "2 of 4 pictures are kept" in command(*arguments)[1]
    if changed:
        noise_picture(30, 30, 99).save(photos / interrupted[0])
    status, error = command(*arguments)
    assert status == 0 and ("start anew" if changed else "2 of 4 pictures are done") in error
    assert len(interrupted) == (7 if changed else 5) and not list(tmp_path.glob("*.partial-*"))
    whole = vitviz.patterns(vitviz.load(saved_model), photos, limit=4)
    pd.testing.assert_frame_equal(vitviz.read_table("patterns.csv"), whole, rtol=1e-6)


def test_attention_over_time_and_over_space():
    from transformers import TimesformerConfig, TimesformerModel

    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    module = lively(TimesformerModel(TimesformerConfig(image_size=32, patch_size=8, num_frames=4, **shape)))
    clip = torch.randn(3, 4, 32, 32)
    table = vitviz.patterns(vitviz.load(module, mean=0.5, std=0.5), clip, normalized=True)
    assert weights(table, 0, 1) == pytest.approx({(0, 0): 1 / 4})
    with torch.no_grad():
        by_frame = module(clip.transpose(0, 1)[None], output_attentions=True).attentions[0]
    check(table, 1, by_hand(by_frame[..., 1:, 1:].numpy(), (4, 4), (4, 4)))
