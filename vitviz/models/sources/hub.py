"""Files from the Hugging Face Hub, all of one commit. A model that is whole in the cache needs no network."""

import io
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors
from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
from tqdm import tqdm

from vitviz.errors import VitvizError, did_you_mean, first_line
from vitviz.models.catalog import CATALOG

Progress = Callable[[int, int], None]
"""Called with (bytes so far, bytes in all) during a download."""

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
OPEN_CLIP_CONFIG = "open_clip_config.json"
OPEN_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
CONFIGS = ("config.json", ADAPTER_CONFIG, OPEN_CLIP_CONFIG)
TOKENIZER_CONFIG = "tokenizer_config.json"
VOCABULARIES = ("tokenizer.json", "spiece.model", "tokenizer.model", "vocab.json", "vocab.txt")
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")


def model_folder(name: str, progress: Progress | None = None, *, needs_weights: bool) -> Path:
    """The settings of `repo` or `repo@revision`, and its weights if they are needed."""
    with suppress(VitvizError):
        return _Cache(name).model_folder(needs_weights=needs_weights)
    return _Download(name, progress).model_folder(needs_weights=needs_weights)


def weights_file(name: str, files: tuple[str, ...], progress: Progress | None) -> Path:
    """The first of `files` that the repository holds."""
    with suppress(VitvizError):
        return _Cache(name).weights(files)
    return _Download(name, progress).weights(files)


def cached(repo: str, file: str) -> Path | None:
    return _Cache(repo).get(file)


def with_tokenizer(folder: Path) -> Path | None:
    """The folder, if it holds a tokenizer; one in the cache gets that of its own commit."""
    if _is_cached(folder) and not _has_tokenizer(folder):
        download = _Download(f"{name_of(folder)}@{folder.name}", None)
        for file in (*VOCABULARIES, "merges.txt", "special_tokens_map.json", TOKENIZER_CONFIG):
            path = download.get(file)
        folder = path.parent if path else folder
    if not _has_tokenizer(folder):
        return None
    if b'"auto_map"' in (folder / TOKENIZER_CONFIG).read_bytes():
        raise VitvizError(
            f"The tokenizer of {name_of(folder)} needs its own code, which vitviz never runs; "
            "load it yourself and give it to vitviz.load as tokenizer=."
        )
    return folder


def _has_tokenizer(folder: Path) -> bool:
    """From a config alone, transformers would build a tokenizer that knows no word."""
    return (folder / TOKENIZER_CONFIG).is_file() and any((folder / file).is_file() for file in VOCABULARIES)


def is_open_clips(folder: Path) -> bool:
    """Many repositories hold a model for transformers or timm too, which comes first."""
    return (folder / OPEN_CLIP_CONFIG).is_file() and not (folder / "config.json").is_file()


def name_of(folder: Path) -> str:
    """In the cache, a folder is named after its commit."""
    return folder.parents[1].name.removeprefix("models--").replace("--", "/") if _is_cached(folder) else folder.name


def _is_cached(folder: Path) -> bool:
    return folder.parent.name == "snapshots"


def is_whole(path: Path) -> bool:
    try:
        if path.suffix == ".safetensors":
            safetensors.safe_open(path, "pt")
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
    except (safetensors.SafetensorError, ValueError):
        return False
    with path.open("rb") as stream:
        return stream.read(2) not in (b"", b"PK") or zipfile.is_zipfile(stream)


class _Cache:
    def __init__(self, name: str) -> None:
        self.name, (self.repo, _, revision) = name, name.partition("@")
        self.revision = revision or "main"

    def get(self, file: str) -> Path | None:
        found = self._record(file)
        return Path(found) if isinstance(found, str) and is_whole(Path(found)) else None

    def model_folder(self, *, needs_weights: bool) -> Path:
        config = self.get("config.json")
        # An adapter may be saved with its model's config. Where it has none, it has to be asked for.
        adapter = None if config and self._holds_whole_model() else self.get(ADAPTER_CONFIG)
        if not (adapter or config) and (open_clips := self.get(OPEN_CLIP_CONFIG)):
            if needs_weights:
                self.weights(OPEN_CLIP_FILES)
            return open_clips.parent
        if not (settings := adapter or config):
            raise VitvizError(f"The Hub has no config.json for {self.name}; check the name.{_similar(self.repo)}")
        if "architecture" not in json.loads(settings.read_bytes()):  # timm's config holds its preprocessing
            self.processors()
        if adapter or needs_weights:
            self.weights(ADAPTER_FILES if adapter else WEIGHT_FILES)
        return settings.parent

    def processors(self) -> None:
        is_known = [self.get(file) or not isinstance(self._record(file), str | None) for file in PROCESSOR_FILES]
        if not all(is_known) and not any(map(self.get, PROCESSOR_FILES)):
            raise VitvizError(f"The cache does not tell how {self.name} prepares its pictures.")

    def weights(self, files: tuple[str, ...]) -> Path:
        for file in sorted(files, key=lambda file: not isinstance(self._record(file), str)):
            if path := self.get(file):
                shards = json.loads(path.read_bytes())["weight_map"].values() if file.endswith(".index.json") else ()
                if lacking := [shard for shard in sorted(set(shards)) if not self.get(shard)]:
                    raise VitvizError(f"{self.name} lacks {lacking[0]}, a part of its weights; push it again.")
                return path
        raise VitvizError(f"{self.name} holds no PyTorch or safetensors weights; push them, or choose another model.")

    def _holds_whole_model(self) -> bool:
        return any(isinstance(self._record(file), str) for file in WEIGHT_FILES)

    def _record(self, file: str) -> Any:
        """A path, a note that there is no such file, or None if it was never asked for."""
        try:
            return try_to_load_from_cache(self.repo, file, revision=self.revision)
        except errors.HFValidationError as error:
            raise VitvizError(f"{self.name!r} is not a Hub id; write it as org/model.") from error


class _Download(_Cache):
    """The first file says which commit the revision stands for now, and all others come from that commit."""

    def __init__(self, name: str, progress: Progress | None) -> None:
        super().__init__(name)
        self._bar = progress and _reporting(progress)

    def get(self, file: str) -> Path | None:
        self._record(file)
        try:
            path = self._downloaded(file, again=False)
            path = path if is_whole(path) else self._downloaded(file, again=True)
        except Exception as error:  # the HTTP client's errors, and the disk's, share no base class
            if isinstance(error, errors.RemoteEntryNotFoundError) or _is_a_plain_404(error):
                return None
            raise VitvizError(self._explained(error, file)) from error
        if not is_whole(path):
            raise VitvizError(f"{file} of {self.name} is damaged on the Hub itself; push it again.")
        self.revision = path.parents[file.count("/")].name
        return path

    def processors(self) -> None:
        for file in PROCESSOR_FILES:
            self.get(file)

    def _downloaded(self, file: str, *, again: bool) -> Path:
        options: dict[str, Any] = {"revision": self.revision, "force_download": again, "tqdm_class": self._bar}
        return Path(hf_hub_download(self.repo, file, **options))

    def _explained(self, error: Exception, file: str) -> str:
        similar = _similar(self.repo)
        if isinstance(error, errors.GatedRepoError):
            return f"{self.repo} is gated; accept its terms on huggingface.co and run `hf auth login`."
        if isinstance(error, errors.RevisionNotFoundError):
            return f"{self.repo} has no revision {self.revision!r}; name one of its branches, tags or commits."
        if isinstance(error, errors.RepositoryNotFoundError):
            return (
                f"The Hub shows no model {self.repo!r}; check the name or, if it is "
                f"private, log in with `hf auth login`.{similar}"
            )
        cause = first_line(error.__cause__ or error)
        if isinstance(error, errors.LocalEntryNotFoundError):
            return (
                f"{self.name} is not in the cache, and the Hub did not give it ({cause}); "
                f"check the network and try again, or name a local folder.{similar}"
            )
        return f"{file} of {self.name} did not download whole ({cause}); try again, and it is downloaded again."


def _similar(repo: str) -> str:
    return "" if repo in CATALOG else did_you_mean(repo, CATALOG)


def _is_a_plain_404(error: Exception) -> bool:
    """A mirror does not say whether it lacks the file or the whole model."""
    response = getattr(error.__cause__, "response", None)
    return isinstance(error, errors.LocalEntryNotFoundError) and getattr(response, "status_code", None) == 404


def _reporting(progress: Progress) -> Any:
    class Reporting(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            progress(int(self.n), int(self.total or 0))

    return Reporting
