from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from families import FAMILIES
from support import made_trace, noise_picture, random_trace, small_vit

import vitviz
from vitviz.analysis.head_stats import patch_distance, uniform_distance
from vitviz.analysis.masks import mass_mask, sink_patches
from vitviz.analysis.rollout import rollout_by_depth
from vitviz.analysis.summary import default_statistic, summarise
from vitviz.analysis.tables import table_of, to_csv
from vitviz.core import attention


@pytest.fixture(scope="module")
def oblong_model():
    return vitviz.load(small_vit(patch_size=(16, 8), reg_tokens=2))


@pytest.fixture(params=[2**21, 100], ids=["whole", "in blocks"])
def oblong(oblong_model, request, monkeypatch):
    monkeypatch.setitem(attention.BLOCK_WEIGHTS, "cpu", request.param)
    return oblong_model.trace(noise_picture(70, 50), size=(48, 40))


@pytest.mark.parametrize("fusion", ["mean", "max", "min"])
@pytest.mark.parametrize(("discard", "layers"), [(0, (0, 2)), (0.6, (0, 2)), (0, (1, 1))])
def test_rollout_equals_the_matrix_product(oblong, fusion, discard, layers):
    product, stages = np.eye(18), []
    for layer in range(layers[0], layers[1] + 1):
        fused = getattr(oblong.attention(layer).astype(float), fusion)(0)
        for row in fused:
            row[row.argsort()[: int(discard * 18)]] = 0
        product = (fused / fused.sum(1, keepdims=True) + np.eye(18)) / 2 @ product
        stages.append(product[0, 3:].reshape(3, 5))
    options = {"fusion": fusion, "discard": discard, "layers": layers}
    np.testing.assert_allclose(vitviz.rollout(oblong, **options), stages[-1], atol=1e-6)
    np.testing.assert_allclose(rollout_by_depth(oblong, **options), stages, atol=1e-6)
    np.testing.assert_allclose(vitviz.rollout(oblong, query=(1, 2), **options).ravel(), product[10, 3:], atol=1e-6)


def test_head_stats_equal_a_plain_computation(oblong):
    centres = np.array([(16 * row, 8 * col) for row in range(3) for col in range(5)])
    distances = np.linalg.norm(centres[:, None] - centres, axis=-1)
    table = vitviz.head_stats(oblong)
    assert list(table) == ["layer", "head", "distance", "distance_renormalized", "entropy", "extra_share"]
    for row in table.itertuples():
        weights = oblong.attention(row.layer)[row.head, 3:].astype(float)
        far = (weights[:, 3:] * distances).sum(1)
        renormalised = far / weights[:, 3:].sum(1)
        expected = (
            far.mean(),
            renormalised.mean(),
            -(weights * np.log(weights)).sum(1).mean(),
            weights[:, :3].sum(1).mean(),
        )
        assert row[3:] == pytest.approx(expected, abs=1e-4)
        assert patch_distance(oblong, row.layer, (1, 2))[row.head] == pytest.approx(renormalised[7], abs=1e-4)


def test_head_stats_of_masked_rows():
    bias = torch.zeros(2, 5, 5)
    bias[0], bias[1, :, :4] = torch.finfo().min, -torch.inf  # head 0 is masked all over, so it is uniform
    masked = attention.Factored(torch.zeros(2, 5, 4), torch.zeros(2, 5, 4), bias)
    trace = random_trace(1, 2, (2, 2))
    table = vitviz.head_stats(replace(trace, layers=(replace(trace.layers[0], attention=masked),)))
    np.testing.assert_allclose(table[["entropy", "extra_share"]], [[np.log(5), 0.2], [0, 0]], atol=1e-6)
    np.testing.assert_allclose(table["distance_renormalized"], 4 * (2 + 2**0.5), atol=1e-5)


def test_maps_are_rows_and_columns(oblong):
    weights = oblong.attention(-1)
    for query, token in [(None, 0), ("cls", 0), ("register 1", 2), ((2, 1), 14)]:
        np.testing.assert_allclose(oblong.maps(2, query).reshape(3, -1), weights[:, token, 3:], atol=1e-6)
        np.testing.assert_allclose(
            oblong.maps(2, query, direction="to").reshape(3, -1), weights[:, 3:, token], atol=1e-6
        )


def test_closed_forms():
    uniform, identity = np.full((1, 197, 197), 1 / 197), np.eye(197)[None]
    stats = vitviz.head_stats(made_trace([uniform, identity], (14, 14))).to_numpy()[:, 2:]
    np.testing.assert_allclose(stats, [[115.90, 116.49, np.log(197), 1 / 197], [0, 0, 0, 0]], atol=5e-3)
    assert uniform_distance((14, 14), (16, 16)) == pytest.approx(116.49, abs=5e-3)
    np.testing.assert_allclose(vitviz.rollout(made_trace([uniform] * 3, (14, 14))), (1 - 1 / 8) / 197, rtol=1e-5)
    assert not vitviz.rollout(made_trace([identity] * 3, (14, 14))).any()


@pytest.mark.parametrize("statistic", ["distance", "distance_renormalized", "entropy", "extra_share"])
def test_the_uniform_line_is_what_a_uniform_head_gives(statistic):
    table = table_of(made_trace([np.full((1, 16, 16), 1 / 16)], (3, 5)))
    (summary,) = summarise(table, statistic, relative=True)
    assert summary.uniform == pytest.approx(summary.heads["value"][0], rel=1e-5)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda trace: trace.attention(3), "Layer 3 is out of range; choose 0 to 2"),
        (lambda trace: trace.maps(0, (4, 0)), "not on the 4×4 grid"),
        (lambda trace: trace.maps(0, (-1, 0)), "not on the 4×4 grid"),
        (lambda trace: trace.maps(0, "dog"), "no token named"),
        (lambda trace: vitviz.rollout(trace, layers=(2, 0)), "backwards"),
        (lambda trace: vitviz.rollout(trace, discard=1), "below 1"),
        (lambda trace: vitviz.rollout(trace, fusion="sum"), "mean, max or min"),
    ],
)
def test_bad_arguments_are_named(trace, use, message):
    with pytest.raises(vitviz.VitvizError, match=message):
        use(trace)


def test_mass_mask_takes_the_fewest_patches():
    assert mass_mask(np.array([[0.1, 0.35], [0.3, 0.25]]) / 7).tolist() == [[False, True], [True, False]]


def test_a_sink_is_found_and_a_local_head_has_none():
    sunk = np.full((1, 37, 37), 0.5 / 37)
    sunk[:, :, 9] += 0.5
    trace = made_trace([sunk, 0.9 * np.eye(37)[None] + 0.1 / 37], (6, 6))
    assert np.argwhere(sink_patches(trace, 0)).tolist() == [[1, 2]]
    assert not sink_patches(trace, 1).any()


@pytest.mark.parametrize(
    ("family", "table"),
    [
        ("timm deit distilled", lambda module: module.pos_embed[0, 2:]),
        ("timm dinov2 registers", lambda module: module.pos_embed[0]),
        ("hf dinov2 registers", lambda module: module.embeddings.position_embeddings[0, 1:]),
        ("handmade CLS last", lambda module: module.pos_embedding[0, :-1]),
        (
            "handmade by columns",
            lambda module: module.pos_embedding[0, 1:].view(6, 4, -1).transpose(0, 1).flatten(0, 1),
        ),
    ],
)
def test_position_similarity_drops_extra_tokens_by_index(family, table):
    family = FAMILIES[family]
    module = family.module()
    entries = table(module).detach()
    expected = torch.cosine_similarity(entries[:, None], entries, dim=-1).reshape(*family.grid, *family.grid)
    np.testing.assert_allclose(vitviz.position_similarity(vitviz.load(module, **family.options)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "filters"),
    [
        ("timm vit", lambda module: module.patch_embed.proj.weight.permute(0, 2, 3, 1)),
        ("handmade plain", lambda module: module.embed.weight.view(-1, 8, 8, 3)),
        ("vit-pytorch", lambda module: module.to_patch_embedding[2].weight.view(-1, 16, 16, 3)),
    ],
)
def test_embedding_filters_are_principal_components(family, filters):
    module = FAMILIES[family].module()
    found = vitviz.embedding_filters(vitviz.load(module, **FAMILIES[family].options))
    weights = filters(module).detach().double().numpy()
    expected = np.linalg.svd((weights - weights.mean(0)).reshape(len(weights), -1))[2][:28]
    expected /= np.take_along_axis(expected, abs(expected).argmax(1)[:, None], 1)
    np.testing.assert_allclose(found, (0.5 + expected / 2).reshape(28, *weights.shape[1:]), atol=1e-4)


def test_absent_embeddings_are_named():
    with pytest.raises(vitviz.VitvizError, match="no learned position embeddings"):
        vitviz.position_similarity(vitviz.load(FAMILIES["timm dinov3"].module()))
    with pytest.raises(vitviz.VitvizError, match="no such filters"):
        vitviz.embedding_filters(vitviz.load(FAMILIES["timm conv stem"].module()))


def test_intervals_use_students_t(trace):
    one = table_of(trace)
    table = pd.concat([one.assign(image=str(value), distance=float(value)) for value in (1, 2, 3, 4, 5)])
    (summary,) = summarise(table, "distance")
    assert summary.pictures == 5
    np.testing.assert_allclose(summary.heads[["value", "margin"]], [[3, 2.7764 * (2.5 / 5) ** 0.5]] * 9, atol=1e-3)


def test_registers_change_the_default_convention(trace, oblong):
    assert default_statistic(table_of(trace)) == "distance"
    assert default_statistic(pd.concat([table_of(trace), table_of(oblong)])) == "distance_renormalized"


def test_two_models_of_one_name_are_not_averaged(trace):
    with pytest.raises(vitviz.VitvizError, match="its own name"):
        summarise(pd.concat([table_of(trace)] * 2), "distance")


@pytest.mark.parametrize("name", ["=1+1", "'quoted", "NA", "007", "-x", "@a", '猫, "b"\nc'])
def test_a_table_comes_back_whole_and_runs_no_formula(trace, tmp_path, name):
    table = table_of(trace).assign(model=name, image=name)
    (tmp_path / "t.csv").write_bytes(b"\xef\xbb\xbf" + to_csv(table))
    assert to_csv(table).split(b"\n")[1][:1] not in b"=+-@"
    pd.testing.assert_frame_equal(vitviz.read_table(tmp_path / "t.csv"), table, check_exact=True)
