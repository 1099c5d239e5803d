"""Each method of evidence against a dense implementation, and each kind of target."""

import copy
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from families import FAMILIES, small_detr
from scipy.ndimage import gaussian_filter
from staged import STAGED
from support import noise_picture, small_vit
from timm.models.swin_transformer import window_reverse

import vitviz
from vitviz.core.trace import Detection
from vitviz.errors import UnsupportedModelError
from vitviz.experiments.explain import explain_each
from vitviz.vocabulary import Method

METHODS = get_args(Method)
PICTURE = noise_picture(80, 64)


def by_hand(module, pixels, *, libra=False):
    """The blocks of a small timm ViT, written out; with Libra's rules if asked."""
    held = torch.Tensor.detach if libra else torch.Tensor.clone
    blocks = []

    def kept(layer, output):
        blocks[-1].biased.append((layer.bias, output))
        return output

    def norm(layer, x):
        deviation = held((x.var(-1, keepdim=True, correction=0) + layer.eps).sqrt())
        return kept(layer, (x - x.mean(-1, keepdim=True)) / deviation * layer.weight + layer.bias)

    def linear(layer, x):
        return kept(layer, layer(x))

    x = module._pos_embed(module.patch_embed(torch.tensor(pixels)[None]))[0]
    for block in module.blocks:
        blocks.append(own := SimpleNamespace(input=x, biased=[]))
        own.normed = norm(block.norm1, x)
        query, key, value = linear(block.attn.qkv, own.normed).view(len(x), 3, 3, 16).permute(1, 2, 0, 3)
        own.weights = held((query @ key.mT / 4).softmax(-1)).requires_grad_()
        x = x + linear(block.attn.proj, (own.weights @ value).transpose(0, 1).flatten(1))
        hidden = linear(block.mlp.fc1, norm(block.norm2, x))
        x = own.output = x + linear(block.mlp.fc2, hidden * held(torch.special.ndtr(hidden)))
    return blocks, module.forward_head(norm(module.norm, x)[None])[0]


def slope(score, tensor):
    return torch.autograd.grad(score, tensor, retain_graph=True)[0]


def assert_map(found, expected):
    expected = torch.as_tensor(expected).detach().numpy().ravel()[-found.size :]
    assert expected.std() > 0
    np.testing.assert_allclose(found.ravel(), expected, atol=2e-4 * abs(expected).max())


@pytest.fixture(scope="module", params=["token", "avg"])
def vit(request):
    module = small_vit(depth=4, global_pool=request.param, fc_norm=False)
    model = vitviz.load(module)
    return module, model, model.trace(PICTURE).input


@pytest.mark.parametrize(("layers", "chosen"), [(None, range(4)), ((1, -2), [1, 2])])
def test_libra_with_and_without_its_bias_terms(vit, layers, chosen):
    module, model, pixels = vit
    blocks, logits = by_hand(module, pixels, libra=True)
    blocks = [blocks[layer] for layer in chosen]
    of_inputs = sum((block.input * slope(logits[2], block.input)).sum(1) for block in blocks)
    of_biases = sum(slope(logits[2], output) @ bias for block in blocks for bias, output in block.biased)
    assert_map(vitviz.explain(model, PICTURE, "class 2", method="libra", layers=layers), of_inputs)
    assert_map(vitviz.explain(model, PICTURE, 2, method="libra_fullgrad", layers=layers), of_inputs + of_biases)


@pytest.mark.parametrize(("layers", "chosen"), [(None, [2, 3]), ((0, 2), [0, 1, 2])])
def test_legrad(vit, layers, chosen):
    module, model, pixels = vit
    blocks, _ = by_hand(module, pixels)
    scores = {layer: module.head(module.norm(blocks[layer].output.mean(0)))[3] for layer in chosen}
    expected = sum(slope(score, blocks[layer].weights).relu().mean((0, 1)) for layer, score in scores.items())
    assert_map(vitviz.explain(model, PICTURE, 3, method="legrad", layers=layers), expected)


def test_legrad_under_attention_pooling_takes_the_pools_weights():
    module = FAMILIES["timm siglip"].module()
    model, pool, expected = vitviz.load(module), module.attn_pool, 0
    outputs = module.get_intermediate_layers(torch.tensor(model.trace(PICTURE).input)[None], 2)
    for output in outputs:
        key, value = pool.kv(module.norm(output[0])).view(16, 2, 3, 16).permute(1, 2, 0, 3)
        weights = (pool.q(pool.latent).view(3, 1, 16) @ key.mT / 4).softmax(-1)
        pooled = pool.proj((weights @ value).flatten())
        logits = module.head(pooled + pool.mlp(pool.norm(pooled)))
        expected += slope(logits[4], weights).relu().mean((0, 1))
    assert_map(vitviz.explain(model, PICTURE, 4, method="legrad"), expected)


@pytest.mark.parametrize(("layers", "chosen"), [(None, [3]), ((1, 2), [1, 2])])
def test_gradcam(vit, layers, chosen):
    module, model, pixels = vit
    blocks, logits = by_hand(module, pixels)
    normed = [blocks[layer].normed for layer in chosen]
    expected = [sum((one @ slope(logit, one)[1:].mean(0)).relu() for one in normed)[1:] for logit in logits]
    assert_map(explain_each(model, PICTURE, range(7), method="gradcam", layers=layers).values, torch.stack(expected))


@pytest.mark.parametrize(("layers", "chosen"), [(None, range(4)), ((1, 2), [1, 2])])
def test_gradient_rollout(vit, layers, chosen):
    module, model, pixels = vit
    blocks, logits = by_hand(module, pixels)
    relevance = torch.eye(17)
    for weights in (blocks[layer].weights for layer in chosen):
        relevance = relevance + (weights * slope(logits[3], weights)).relu().mean(0) @ relevance
    rows = (relevance - torch.eye(17))[slice(1) if module.global_pool == "token" else slice(1, None)]
    assert_map(vitviz.explain(model, PICTURE, 3, method="gradient_rollout", layers=layers), rows.mean(0))


@pytest.mark.parametrize(("layers", "chosen", "late"), [(None, [1, 2, 3], [1, 2, 3]), ((0, 3), range(4), [1, 2, 3])])
def test_the_combined_method(vit, layers, chosen, late):
    module, model, pixels = vit

    def parts(shown):
        blocks, logits = by_hand(module, pixels * np.kron(shown.reshape(4, 4), np.ones((16, 16), "f4")), libra=True)
        odds = logits.softmax(0)[5].logit()
        libra = sum((blocks[at].input * slope(odds, blocks[at].input)).sum(1) for at in chosen)
        legrad = sum(slope(odds, blocks[at].weights).relu().mean((0, 1)) for at in late)
        weighted = sum((blocks[at].weights * slope(odds, blocks[at].weights)).relu().mean((0, 1)) for at in chosen)
        return torch.stack([libra, legrad, weighted])[:, 1:].detach().numpy()

    def z(values):
        return (values - np.median(values)) / abs(values - np.median(values)).mean()

    def joined():
        libra, legrad, _ = sum(shown * found for shown, found in looks) / sum(shown for shown, _ in looks)
        return z(np.arcsinh(z(libra))) + z(legrad) / 2 + z(np.arcsinh(z(looks[0][1][2])))

    looks = [(np.ones(16, "f4"), parts(np.ones(16, "f4")))]
    for hidden, whole in ((0.75, 0.65), (0.55, 0.65)):
        hidden, whole = np.quantile(joined(), [hidden, whole])
        shown = ((joined() - hidden) / (whole - hidden)).clip(0, 1).astype("f4")
        looks.append((shown, parts(shown)))
    values, cells = joined(), np.indices((4, 4)).reshape(2, -1).T
    capped = [
        min(own, values[abs(cells - cell).max(1) == 1].max() + 2) for own, cell in zip(values, cells, strict=True)
    ]
    expected = gaussian_filter(np.reshape(capped, (4, 4)), 0.5, mode="nearest")
    assert_map(vitviz.explain(model, PICTURE, 5, layers=layers), expected)


@pytest.fixture(scope="module")
def swin():
    """timm's Swin with its own modules' outputs kept, and two stages: 16×16 and 8×8 tokens, in windows of 4×4."""
    module = STAGED["timm swin"].module()
    model = vitviz.load(module)

    def run(*, libra=False):
        twin, seen = copy.deepcopy(module), {}

        def keep(part, inputs, output):
            x = inputs[0]
            if libra and isinstance(part, torch.nn.LayerNorm):
                deviation = (x.var(-1, keepdim=True, correction=0) + part.eps).sqrt().detach()
                output = (x - x.mean(-1, keepdim=True)) / deviation * part.weight + part.bias
            elif libra and isinstance(part, torch.nn.GELU):
                output = x * torch.special.ndtr(x).detach()
            elif libra and isinstance(part, torch.nn.Softmax):
                output = output.detach()
            seen[part] = SimpleNamespace(input=x, output=output)
            return output

        for part in twin.modules():
            part.fused_attn = False
            part.register_forward_hook(keep)
        logits = twin(torch.tensor(model.trace(PICTURE).input)[None])[0]
        return twin, [block for stage in twin.layers for block in stage.blocks], seen, logits

    return model, run


def finest(values):
    side = round(values.numel() ** 0.5)
    return torch.kron(values.reshape(side, side).contiguous(), torch.full((16 // side,) * 2, (side / 16) ** 2))


def out_of_windows(block, values):
    side = block.input_resolution[0]
    return finest(window_reverse(values.view(-1, 4, 4, 1), (4, 4), side, side).roll(block.shift_size, (1, 2)))


def test_legrad_and_gradcam_on_swin(swin):
    model, run = swin
    twin, blocks, seen, logits = run()
    normed = seen[blocks[-1].norm1].output
    cam = (normed @ slope(logits[2], normed).mean((0, 1, 2))).relu()
    assert_map(vitviz.explain(model, PICTURE, 2, method="gradcam"), finest(cam))
    expected = 0
    for block in blocks[2:]:
        weights = seen[block.attn.softmax].output
        score = twin.head.fc(twin.norm(seen[block].output.mean((0, 1, 2))))[2]
        expected += out_of_windows(block, (slope(score, weights).relu() * (weights > 1e-30)).mean(1).sum(1) / 64)
    assert_map(vitviz.explain(model, PICTURE, 2, method="legrad"), expected)
    with pytest.raises(vitviz.VitvizError, match="layers from 2 to 3"):
        vitviz.explain(model, PICTURE, method="legrad", layers=(1, 3))


def test_libra_fullgrad_on_swin(swin):
    model, run = swin
    twin, blocks, seen, logits = run(libra=True)

    def term(part):
        return slope(logits[1], seen[part].output) @ part.bias

    expected = finest(term(twin.layers[1].downsample.norm)) + finest(term(twin.norm))
    for block in blocks:
        expected += finest((seen[block].input * slope(logits[1], seen[block].input)).sum(-1))
        expected += sum(finest(term(part)) for part in (block.norm1, block.norm2, block.mlp.fc1, block.mlp.fc2))
        expected += out_of_windows(block, term(block.attn.qkv) + term(block.attn.proj))
    assert_map(vitviz.explain(model, PICTURE, 1, method="libra_fullgrad"), expected)


def test_libra_fullgrad_refuses_a_bias_that_it_cannot_place():
    model = vitviz.load(STAGED["timm pvt"].module())
    with pytest.raises(UnsupportedModelError, match="biases outside"):
        vitviz.explain(model, PICTURE, method="libra_fullgrad")


@pytest.mark.parametrize("method", METHODS)
def test_a_map_changes_when_the_heads_weights_are_randomised(module, model, method):
    other = copy.deepcopy(module)
    other.head.weight.data.normal_(std=float(other.head.weight.data.std()))
    maps = [vitviz.explain(one, PICTURE, 1, method=method, size=128).ravel() for one in (model, vitviz.load(other))]
    assert np.corrcoef(*maps)[0, 1] < 0.9


@pytest.mark.parametrize("method", METHODS)
def test_a_class_against_another_is_the_function_of_their_difference(model, method):
    found = explain_each(model, PICTURE, ["class 4", 0], against=2, method=method).values
    for values, target in zip(found, (4, 0), strict=True):
        assert_map(values, vitviz.explain(model, PICTURE, lambda out, c=target: out[0, c] - out[0, 2], method=method))
    assert not np.allclose(found[0], vitviz.explain(model, PICTURE, 4, method=method), atol=1e-3)


def test_a_backbones_similarity_to_another_picture():
    module = small_vit(num_classes=0)
    model = vitviz.load(module)
    other = module(torch.tensor(model.trace(noise_picture(64, 64, 1)).input)[None]).detach()
    blocks, embedding = by_hand(module, model.trace(PICTURE).input, libra=True)
    similarity = F.cosine_similarity(embedding, other[0], 0)
    expected = sum((block.input * slope(similarity, block.input)).sum(1) for block in blocks)
    assert_map(vitviz.explain(model, PICTURE, lambda out: F.cosine_similarity(out, other), method="libra"), expected)


def test_without_biases_the_evidence_for_a_segmentation_mask_adds_up_to_its_score():
    module, mask = STAGED["hf segformer"].module(), torch.rand(16, 16) > 0.7
    for name, weight in module.named_parameters():
        weight.data *= "bias" not in name
    model = vitviz.load(module)

    def score(output):
        return output.logits[0, 1][mask].sum()

    expected = score(module(torch.tensor(model.trace(PICTURE).input)[None])).item()
    found = vitviz.explain(model, PICTURE, score, method="libra", layers=(0, 0))
    assert found.shape == (16, 16) and found.sum() == pytest.approx(expected, rel=1e-3)
    assert not explain_each(model, PICTURE, [lambda out: out.logits[0, 1].sum()]).without_libra
    with pytest.raises(UnsupportedModelError, match="reads the last block alone"):
        vitviz.explain(model, PICTURE, lambda out: out.logits[0, 1].sum(), method="legrad")


def test_a_detection_is_its_querys_logit_for_its_class():
    model = vitviz.load(small_detr(id2label=dict(enumerate("abc"))), size=64)
    found = model.trace(PICTURE).detections[2]
    expected = vitviz.explain(model, PICTURE, lambda out: out.logits[0, found.query, "abc".index(found.label)])
    assert_map(vitviz.explain(model, PICTURE, found), expected)
    figure = vitviz.figures.evidence(model, PICTURE, targets=[found.query])
    assert_map(figure.numbers["map_0_0"], expected)
    assert list(figure.numbers["columns"]) == [found.name]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": 1, "against": "class 1"}, "against itself"),
        ({"target": 1.5}, "A target is"),
        ({"target": lambda out: out}, r"one number; got shape \(1, 7\)"),
        ({"target": lambda out: out.argmax()}, "No gradient"),
        ({"target": lambda out: out[:, :0].mean()}, "NaN"),
        ({"target": Detection(0, "cat", 1, (0, 0, 1, 1))}, "no such detection"),
        ({"layers": (2, 1)}, "backwards"),
        ({"method": "lime"}, "no method 'lime'"),
    ],
)
def test_bad_requests_are_explained(model, options, words):
    with pytest.raises(vitviz.VitvizError, match=words):
        vitviz.explain(model, PICTURE, **options)
