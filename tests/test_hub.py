"""Downloads, against a Hub on this machine."""

import hashlib
import http.server
import json
import threading
from urllib.parse import unquote

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from families import HF
from huggingface_hub import constants
from support import lively, noise_picture, printed_by

import vitviz
from vitviz.cli.shared import parse_model

FIRST, SECOND = "a" * 40, "b" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves `server.commits`, {commit: {file: bytes}}, as lab/vit."""

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        repo, _, rest = unquote(self.path[1:]).partition("/resolve/")
        revision, _, file = rest.partition("/")
        commit = server.refs.get(revision, revision)
        data = server.commits.get(commit, {}).get(file)
        problem = "RepoNotFound" if repo != "lab/vit" else "RevisionNotFound" if commit not in server.commits else ""
        problem = problem or ("EntryNotFound" if data is None else "")
        data = b"" if problem else data
        self.send_response(401 if problem == "RepoNotFound" else 404 if problem else 200)
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "Content-Length": len(data)}
        headers |= {"X-Error-Code": problem} if problem and not server.is_a_mirror else {}
        headers |= {"X-Repo-Commit": commit} if commit in server.commits and repo == "lab/vit" else {}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if server.breaks and not file.endswith(".json") else data)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.commits, server.refs, server.breaks = [], {}, {"main": FIRST}, False
        server.is_a_mirror = False
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.file_download.time, "sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pushed(tmp_path):
    def files_of(seed, heads=3):
        config = transformers.ViTConfig(**HF | {"num_attention_heads": heads})
        module = lively(transformers.ViTForImageClassification(config), seed)
        module.save_pretrained(folder := tmp_path / f"model {seed}")
        return module, {path.name: path.read_bytes() for path in folder.iterdir()}

    return files_of


def assert_is(model, module):
    trace = model.trace(noise_picture(64, 64))
    np.testing.assert_allclose(trace.logits, module(torch.tensor(trace.input)[None]).logits[0].detach(), atol=1e-4)


def test_a_download_reports_progress_and_then_needs_no_network(hub, pushed):
    module, hub.commits[FIRST] = pushed(1)
    seen, size = [], len(hub.commits[FIRST]["model.safetensors"])
    assert_is(vitviz.load("lab/vit", progress=lambda *counts: seen.append(counts)), module)
    hub.requests.clear()
    assert_is(vitviz.load("lab/vit"), module)
    assert max(seen) == (size, size) and hub.requests == []


def test_a_mirror_that_answers_with_a_plain_404(hub, pushed):
    (module, hub.commits[FIRST]), hub.is_a_mirror = pushed(1), True
    assert_is(vitviz.load("lab/vit"), module)


def test_a_cached_config_is_not_mixed_with_a_later_commit(hub, pushed):
    (_, hub.commits[FIRST]), (module, hub.commits[SECOND]) = pushed(1), pushed(2, heads=6)
    huggingface_hub.hf_hub_download("lab/vit", "config.json")
    hub.refs["main"] = SECOND
    assert_is(vitviz.load("lab/vit"), module)


def test_it_asks_again_once_weights_were_pushed(hub, pushed):
    module, files = pushed(1)
    hub.commits[FIRST] = {"config.json": files["config.json"]}
    with pytest.raises(vitviz.VitvizError, match="holds no PyTorch or safetensors weights"):
        vitviz.load("lab/vit")
    hub.commits[SECOND], hub.refs["main"] = files, SECOND
    assert_is(vitviz.load("lab/vit"), module)


def test_a_cut_download_is_downloaded_again(hub, pushed, tmp_path):
    (module, hub.commits[FIRST]), hub.breaks = pushed(1), True
    with pytest.raises(vitviz.VitvizError, match=r"model\.safetensors of lab/vit did not download whole") as raised:
        vitviz.load("lab/vit")
    assert "name" not in str(raised.value)
    hub.breaks = False
    assert_is(vitviz.load("lab/vit"), module)
    (file,) = (tmp_path / "cache").rglob("model.safetensors")
    file.write_bytes(file.read_bytes()[:5000])
    assert_is(vitviz.load("lab/vit"), module)


def test_a_private_repository_gets_a_hint_to_log_in(hub):
    with pytest.raises(vitviz.VitvizError, match="if it is private, log in"):
        vitviz.load("lab/private")


def test_a_revision(hub, pushed):
    (tagged, hub.commits[SECOND]), (latest, hub.commits[FIRST]) = pushed(1), pushed(2)
    hub.refs["v1.0"] = SECOND
    for name, module in (("lab/vit@v1.0", tagged), (f"lab/vit@{SECOND}", tagged), ("lab/vit", latest)):
        assert_is(parse_model(f"Ours={name}").load("cpu"), module)
    with pytest.raises(vitviz.VitvizError, match="has no revision 'v2'"):
        vitviz.load("lab/vit@v2")
    assert parse_model("lab/vit@v1.0@best.pt").source == "lab/vit@v1.0" and parse_model("lab/vit@best.pt").weights


def test_weights_in_several_pickled_shards(hub, pushed, tmp_path):
    module, files = pushed(1)
    weights = safetensors.torch.load(files.pop("model.safetensors"))
    places = {key: f"pytorch_model-0000{number % 2 + 1}-of-00002.bin" for number, key in enumerate(weights)}
    for shard in set(places.values()):
        torch.save({key: weights[key] for key in places if places[key] == shard}, tmp_path / shard)
        files[shard] = (tmp_path / shard).read_bytes()
    files["pytorch_model.bin.index.json"] = json.dumps({"metadata": {}, "weight_map": places}).encode()
    hub.commits[FIRST] = files
    assert_is(vitviz.load("lab/vit"), module)


def test_offline_a_model_that_is_not_cached_says_so(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(vitviz.VitvizError, match="not in the cache"):
        vitviz.load("lab/vit")


def test_cached_models_ask_nothing_of_the_network(tiny, default_model, hub):
    code = "import sys, vitviz\nfor name in sys.argv[1:]: print(vitviz.load(name).heads)"
    lines = printed_by(code, "vit_tiny_patch16_224", "google/vit-base-patch16-224", HF_ENDPOINT=hub.url)
    assert lines == [f"{tiny.heads}", f"{default_model.heads}"] and hub.requests == []
