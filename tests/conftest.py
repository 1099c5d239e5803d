import gc
from contextlib import ExitStack, nullcontext
from functools import cache

import numpy as np
import pytest
import torch
import typer
from hypothesis import settings
from matplotlib.backends import _backend_pdf_ps
from support import noise_picture, small_vit
from trained import ARCH, NAME

import vitviz
from vitviz.cli import main
from vitviz.fast import fast_linear, fastest

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Timed before the workers start, so that they and their subprocesses all round by the same kernels."""
    fastest.ranking(), fastest.head_by_head(), fastest.bfloat16_pays()


def pytest_configure():
    gc.set_threshold(200_000)  # as the command does


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all the tests of a running app, or else of a file."""
    for item in items:
        apps = {"app", "small_app"}.intersection(item.fixturenames)
        item.add_marker(pytest.mark.xdist_group(min(apps, default=item.nodeid.partition("::")[0])))


def pytest_collection_finish():
    """Or each collection of garbage would walk the million objects of torch and transformers."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def command_built_once():
    """As in a real process. Typer would build all its options again for each call."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session", autouse=True)
def fonts_cut_once():
    """Cutting a font down to its letters is half the time of a small PDF. The browser's tests compare with new cuts."""
    cut, fonts = _backend_pdf_ps.get_glyphs_subset, {}

    def cut_once(file, glyphs):
        if (key := (file, frozenset(glyphs))) not in fonts:
            fonts[key] = open_fonts.enter_context(cut(file, glyphs))
        return nullcontext(fonts[key])

    with pytest.MonkeyPatch.context() as patch, ExitStack() as open_fonts:
        patch.setattr(_backend_pdf_ps, "get_glyphs_subset", cut_once)
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture(scope="session")
def module():
    return small_vit()


@pytest.fixture(scope="session")
def model(module):
    return vitviz.load(module, name="Small")


@pytest.fixture(scope="session")
def trace(model):
    return model.trace(noise_picture(120, 80))


@pytest.fixture(scope="session")
def tiny():
    return vitviz.load("vit_tiny_patch16_224", device="cpu")


@pytest.fixture(scope="session")
def default_model():
    return vitviz.load(device="cpu")


@pytest.fixture
def use_kernel(monkeypatch):
    """Sends even the smallest linear layer through the kernel of that name."""
    monkeypatch.setattr(fast_linear, "SMALLEST_PACKED", 0)
    monkeypatch.setattr(fast_linear, "SMALLEST_UNPACKED", 0)
    return lambda name: monkeypatch.setattr(fast_linear, "ranking", lambda: [name, "stock"])


@pytest.fixture
def opened(tmp_path):
    """Saves a checkpoint and loads it, by default as the small ViT."""

    def open_it(content, model=NAME, saving=None, **options):
        torch.save(content, tmp_path / "best.pt", **saving or {})
        arch = {"arch": ARCH} if model == NAME else {}
        return vitviz.load(model, weights=tmp_path / "best.pt", device="cpu", **arch | options)

    return open_it


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    for number in range(6):
        path = folder / "ab"[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        noise_picture(60 + 9 * number, 70, number).save(path)
    return folder


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs vitviz in a scratch folder. Returns (exit status, standard error)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, capsys.readouterr().err

    return run


@pytest.fixture(scope="session")
def saved_model(tmp_path_factory):
    """A folder that holds a small model, for the command."""
    import timm

    folder = tmp_path_factory.mktemp("models") / "small"
    arguments = {"img_size": 64, "embed_dim": 48, "depth": 3, "num_heads": 3}
    timm.models._hub.save_for_hf(small_vit(), folder, model_args=arguments, safe_serialization=True)
    return folder


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Of the models that `site` lists, by name."""
    from simulated import saved_models

    return saved_models(tmp_path_factory.mktemp("listed"))


@pytest.fixture
def site(monkeypatch, folders):
    from simulated import Site

    return Site(monkeypatch, folders)
