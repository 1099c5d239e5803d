import io

import numpy as np
import pytest
import torch
from handmade import Handmade
from PIL import Image, ImageSequence
from support import as_bytes, lively, noise_picture, small_vit

import vitviz
from vitviz.experiments import survey as surveying
from vitviz.experiments.survey import Survey
from vitviz.fast.rounded_linear import RoundedLinear


def test_a_nested_folder_with_a_broken_file(model, photos):
    (photos / "a/broken.jpg").write_bytes(b"")
    with pytest.warns(UserWarning, match="Skipped: a/broken.jpg is empty"):
        table = vitviz.survey(model, photos)
    assert table["image"].nunique() == 6 and set(table["model"]) == {"Small"} and len(table.attrs["skipped"]) == 1
    for name, rows in table.groupby("image"):
        np.testing.assert_allclose(
            rows["distance"], vitviz.head_stats(model.trace(photos / name))["distance"], atol=1e-3
        )
    assert vitviz.figures.distance(table).axes[0].get_title() == "Small, 6 images"


def test_a_limit_is_a_seeded_sample(model, photos):
    names = [tuple(vitviz.survey(model, photos, limit=2, seed=seed)["image"].unique()) for seed in (0, 0, 1, 2, 3)]
    assert names[0] == names[1] and len(names[0]) == 2 and len(set(names)) > 2


def test_it_streams_and_keeps_what_is_done(model):
    drawn, frame = [], np.zeros((64, 64, 3), np.uint8)

    def endless():
        while True:
            drawn.append(len(drawn))
            frame[:] = noise_picture(64, 64, drawn[-1])
            yield frame

    survey = Survey([model])
    batch = next(survey.advance(endless()))
    assert (
        survey.table()["image"].nunique() == survey.table()["distance"][::9].nunique() == len(batch) < len(drawn) < 200
    )


FRAMES = [noise_picture(64, 64, number) for number in range(40)]


def one_array():
    frame = np.zeros((64, 64, 3), np.uint8)
    for picture in FRAMES:
        frame[:] = picture
        yield frame


def one_image():
    return ImageSequence.Iterator(
        Image.open(io.BytesIO(as_bytes(FRAMES[0], "TIFF", save_all=True, append_images=FRAMES[1:])))
    )


@pytest.mark.parametrize("limit", [20, None])
@pytest.mark.parametrize("stream", [one_array, one_image])
def test_a_stream_may_reuse_one_picture(model, stream, limit):
    table = vitviz.survey(model, stream(), limit=limit)
    assert table["distance"][::9].nunique() == (limit or 40) and table.equals(vitviz.survey(model, FRAMES, limit=limit))


def test_pictures_of_their_own_shapes(model):
    table = vitviz.survey(model, [noise_picture(*shape) for shape in [(90, 45), (90, 44), (45, 90)]], size="long:64")
    assert table[["rows", "cols"]][::9].to_numpy().tolist() == [[2, 4], [2, 4], [4, 2]]


def test_models_see_the_same_part(model):
    squashing = vitviz.load(lively(Handmade()), size=(32, 48), mean=0.5, std=0.5)
    picture = noise_picture(200, 70)
    whole, cropped = (vitviz.head_stats(model.trace(picture, size=size))["distance"] for size in (64, None))
    np.testing.assert_allclose(vitviz.survey([model, squashing], picture)["distance"][:9], whole, atol=1e-3)
    np.testing.assert_allclose(
        vitviz.survey([model, vitviz.load(small_vit(seed=1))], picture)["distance"][:9], cropped, atol=1e-3
    )


def test_running_out_of_memory_lowers_the_batch(model, photos):
    module, most = small_vit(), [2]

    def scarce(_, inputs):
        if len(inputs[0]) > most[0]:
            raise torch.OutOfMemoryError

    module.register_forward_pre_hook(scarce)
    limited = vitviz.load(module)
    np.testing.assert_allclose(
        vitviz.survey(limited, photos)["distance"], vitviz.survey(model, photos)["distance"], atol=1e-3
    )
    most[0] = 0
    with pytest.raises(vitviz.VitvizError, match="smaller size"):
        vitviz.survey(limited, photos)


def test_bfloat16_is_close_and_not_the_same(model, photos, monkeypatch):
    monkeypatch.setattr(surveying, "has_bfloat16", lambda _: True)
    exact, rough = (
        vitviz.survey(model, photos, precision=precision)["distance"] for precision in ("float32", "bfloat16")
    )
    assert 0 < abs(exact - rough).max() < 0.5


def test_bfloat16_does_not_round_what_all_tokens_share():
    torch.manual_seed(0)
    layer, shared, rounded = torch.nn.Linear(64, 32), 100 * torch.randn(64), RoundedLinear()
    with torch.no_grad():
        for tokens in shared + torch.randn(2, 50, 64):
            exact = tokens.double() @ layer.weight.double().T + layer.bias
            plain = tokens.bfloat16() @ layer.weight.bfloat16().T + layer.bias
            error = (rounded(tokens, layer.weight, layer.bias) - exact).abs().max()
            assert 1e-3 < error < (plain - exact).abs().max() / 20
        assert (rounded(tokens, 2 * layer.weight) - 2 * (exact - layer.bias)).abs().max() < 1e-3


def test_nothing_readable_is_an_error(model, tmp_path):
    with pytest.raises(vitviz.VitvizError, match="holds no pictures"):
        vitviz.survey(model, tmp_path)
    with pytest.raises(vitviz.VitvizError, match="is empty"):
        vitviz.survey(model, [b""])
