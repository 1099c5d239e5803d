"""PCA, similarity, norms, CKA and the head's readings, each against an independent computation."""

import copy
import itertools
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from families import FAMILIES
from staged import STAGED
from support import noise_picture, random_trace, small_vit

import vitviz
from vitviz.core.layer import Features

PICTURES = [noise_picture(64, 64, seed) for seed in range(13)]


@pytest.fixture(scope="module")
def traces(model):
    return [model.trace(PICTURES[0]), model.trace(PICTURES[1], size=(48, 80))]


def holding(grid):
    """A trace of one layer whose patches hold those features."""
    trace = random_trace(1, 1, grid.shape[:2])
    values = np.vstack([np.ones(grid.shape[-1]), grid.reshape(-1, grid.shape[-1])]).astype(np.float32)
    return replace(trace, outputs=(Features(trace.layers[0].keys, values),) * 2)


def as_colours(patches, centred):
    axes = np.linalg.svd(centred.astype(float))[2][:3]
    components = patches @ (axes * [[np.sign(max(axis, key=abs))] for axis in axes]).T
    low, high = np.percentile(components, [1, 99], axis=0)
    return ((components - low) / (high - low)).clip(0, 1)


def test_pca_is_one_svd_of_all_the_pictures(traces):
    patches = np.vstack([trace.features(1).reshape(-1, 48) for trace in traces])
    found = vitviz.pca(traces, layer=1)
    assert [one.shape for one in found] == [(4, 4, 3), (3, 5, 3)]
    expected = as_colours(patches, patches - patches.mean(0))
    np.testing.assert_allclose(np.vstack([one.reshape(-1, 3) for one in found]), expected, atol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_foreground_is_the_side_away_from_the_border(sign):
    """Though it is the larger side in one picture, and the pictures differ more than subject and ground."""
    grids, masks = np.random.randn(2, 12, 12, 8), np.zeros((2, 12, 12), bool)
    masks[0, 1:11, 1:11] = masks[1, 4:9, 3:9] = True
    grids[..., 0] += sign * 40 * masks
    grids[1, ..., 1] += 60
    grids[..., 2] += 100
    found = np.array(vitviz.pca(map(holding, grids), foreground=True))
    assert not found[~masks].any()
    centred = np.vstack([grid[mask] - grid[mask].mean(0) for grid, mask in zip(grids, masks, strict=True)])
    np.testing.assert_allclose(found[masks], as_colours(grids[masks], centred), atol=1e-3)


def test_outliers_set_neither_the_components_nor_the_range():
    grid, ordinary = np.random.randn(6, 6, 8) * np.linspace(1, 2, 8), np.ones((6, 6), bool)
    ordinary[0, :2] = False
    grid[~ordinary] *= 100
    expected = as_colours(grid[ordinary], grid[ordinary] - grid[ordinary].mean(0))
    np.testing.assert_allclose(vitviz.pca(holding(grid))[0][ordinary], expected, atol=1e-3)


def test_similarity_and_norms(traces, module):
    one, other = (torch.tensor(trace.features(1)) for trace in traces)
    expected = torch.cosine_similarity(one[1, 2], other, -1)
    np.testing.assert_allclose(vitviz.similarity(traces[0], (1, 2), traces[1], 1), expected, atol=1e-5)
    np.testing.assert_allclose(vitviz.similarity(traces[0], vitviz.Point(40, 24), traces[1], 1), expected, atol=1e-5)
    with torch.no_grad():
        last = module.forward_features(torch.tensor(traces[0].input)[None])[0]
    expected = torch.cosine_similarity(last[0], last[1:]).view(4, 4)
    np.testing.assert_allclose(vitviz.similarity(traces[0], "cls"), expected, atol=1e-5)
    np.testing.assert_allclose(vitviz.token_norms(traces[1], 1), other.square().sum(-1).sqrt(), rtol=1e-5)
    with pytest.raises(vitviz.VitvizError, match="use one model"):
        vitviz.similarity(traces[0], (0, 0), replace(traces[1], model_name="Other"))


def hsic(x, y):
    """Song et al. 2012, equation 5."""
    k, m, n = x @ x.T, y @ y.T, len(x)
    k, m = k - np.diag(k.diagonal()), m - np.diag(m.diagonal())
    return (np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)) / n / (n - 3)


def block_outputs(module, model, blocks):
    module, found = copy.deepcopy(module), []
    for block in blocks(module):
        block.register_forward_hook(lambda _, __, output: found.append(output.flatten(1).double().numpy()))
    with torch.no_grad():
        module(torch.tensor(np.array([model.trace(picture, size=64).input for picture in PICTURES])))
    return found


def test_cka_sums_the_unbiased_hsic_over_batches(module, model):
    swin = STAGED["timm swin"].module()
    other = vitviz.load(swin, name="Swin")
    ours = block_outputs(module, model, lambda own: own.blocks)
    theirs = block_outputs(swin, other, lambda own: [block for stage in own.layers for block in stage.blocks])

    def summed(x, y):
        return hsic(x[:5], y[:5]) + hsic(x[5:], y[5:])  # the last three join the batch before

    for second, outputs in ((other, theirs), (model, ours)):
        table = vitviz.cka(model, second, iter(PICTURES), batch=5, size=64)
        expected = [summed(x, y) / np.sqrt(summed(x, x) * summed(y, y)) for x, y in itertools.product(ours, outputs)]
        np.testing.assert_allclose(table["cka"], expected, atol=1e-4)
        assert table.iloc[1][["layer_a", "layer_b", "images"]].tolist() == [0, 1, 13]
        assert np.ptp(expected) > 0.01


def test_cka_streams(model):
    living, most = weakref.WeakValueDictionary(), []
    real = model.feed

    def feed(*arguments):
        living[len(most)] = made = real(*arguments)
        most.append(len(living))
        return made

    watched, shown = copy.copy(model), []
    watched.feed = feed
    vitviz.cka(watched, watched, PICTURES * 4, batch=4, progress=lambda pictures: map(shown.append, pictures))
    assert len(most) == len(shown) == 52 and max(most) <= 18


@pytest.mark.parametrize(
    ("pictures", "options", "message"),
    [
        (PICTURES[:3], {}, "at least 4 pictures"),
        (PICTURES, {"batch": 3}, "A batch has at least 4"),
        (PICTURES[:1] * 4, {}, "the same features"),
        ([*PICTURES[:4], noise_picture(64, 32)], {"size": "long:64"}, "at one size"),
    ],
)
def test_cka_says_what_it_needs(model, pictures, options, message):
    with pytest.raises(vitviz.VitvizError, match=message):
        vitviz.cka(model, model, pictures, **options)


@pytest.mark.parametrize("name", ["timm deit distilled", "timm dinov3", "timm siglip"])
def test_a_reading_is_the_model_cut_short(name):
    module = FAMILIES[name].module()
    model = vitviz.load(module)
    trace, table = model.trace(PICTURES[0]), vitviz.layer_readings(model, PICTURES[0])
    read = table.pivot(index="layer", columns="class", values="probability").to_numpy()
    np.testing.assert_allclose(read[-1], trace.probabilities(), atol=1e-5)
    module.blocks = module.blocks[:2]
    with torch.no_grad():
        tokens = module.forward_features(torch.tensor(trace.input)[None])
        np.testing.assert_allclose(read[1], module.forward_head(tokens).softmax(-1)[0], atol=1e-5)
        alone = module.forward_head(tokens[0, -16:, None].expand(-1, tokens.shape[1], -1)).softmax(-1)
    np.testing.assert_allclose(vitviz.patch_readings(model, PICTURES[0], 1), alone.view(4, 4, 7), atol=1e-5)


def test_a_staged_model_is_read_in_its_last_stage():
    module = STAGED["timm swin"].module()
    model = vitviz.load(module)
    trace = model.trace(PICTURES[0])
    assert set(vitviz.layer_readings(model, PICTURES[0])["layer"]) == {2, 3}
    with torch.no_grad():
        expected = module.head.fc(module.norm(torch.tensor(trace.features(2)))).softmax(-1)
    np.testing.assert_allclose(vitviz.patch_readings(model, PICTURES[0], 2), expected, atol=1e-5)
    with pytest.raises(vitviz.VitvizError, match="choose 2 or a later one"):
        vitviz.patch_readings(model, PICTURES[0], 1)


class TwoLayers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.vit = small_vit()

    def forward(self, pixels):
        last, (_, earlier, _) = self.vit.forward_intermediates(pixels)
        return self.vit.head(last[:, 0] + earlier.mean((2, 3)))


def test_a_head_that_takes_earlier_layers_too_is_not_read():
    model = vitviz.load(TwoLayers(), size=64, mean=0.5, std=0.5)
    for read in (vitviz.layer_readings, vitviz.patch_readings):
        with pytest.raises(vitviz.VitvizError, match="takes more than its last block"):
            read(model, PICTURES[0])
