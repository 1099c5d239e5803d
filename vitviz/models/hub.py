"""Files from the Hugging Face Hub. The cache is asked first, so a cached model needs no network."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
from tqdm import tqdm

from vitviz.errors import VitvizError, did_you_mean, first_line
from vitviz.models.catalog import CATALOG

Progress = Callable[[int, int], None]
"""Called with (bytes so far, bytes in all) during a download."""

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def cached(repo: str, name: str) -> Path | None:
    found = try_to_load_from_cache(repo, name)
    return Path(found) if isinstance(found, str) else None


def fetch(repo: str, name: str, progress: Progress | None = None) -> Path | None:
    """The file, or None if the repository has none of that name."""
    try:
        known = try_to_load_from_cache(repo, name)
        if known is not None:  # a path, or the record that there is no such file
            return cached(repo, name)
        return Path(hf_hub_download(repo, name, tqdm_class=_reporting(progress) if progress else None))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError as error:
        raise VitvizError(f"{repo} is gated; accept its terms on huggingface.co and run `hf auth login`.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise not_found(repo) from error
    except Exception as error:  # the HTTP client's errors, and the disk's, share no base class
        raise VitvizError(
            f"{repo} is not in the cache and did not download ({first_line(error.__cause__ or error)}); check the "
            f"name, the network and the free disk space and try again, or name a local folder.{_similar(repo)}"
        ) from error


def fetch_weights(repo: str, progress: Progress | None, names: tuple[str, ...] = WEIGHT_FILES) -> Path:
    for name in sorted(names, key=lambda name: cached(repo, name) is None):
        if path := fetch(repo, name, progress):
            if name.endswith(".index.json"):
                for shard in sorted(set(json.loads(path.read_bytes())["weight_map"].values())):
                    fetch(repo, shard, progress)
            return path
    raise VitvizError(f"{repo} holds no PyTorch or safetensors weights; choose another model.")


def not_found(repo: str) -> VitvizError:
    return VitvizError(f"There is no model {repo!r} on the Hub, nor such a folder; check the name.{_similar(repo)}")


def _similar(repo: str) -> str:
    return "" if repo in CATALOG else did_you_mean(repo, CATALOG)


def _reporting(progress: Progress) -> Any:
    class Reporting(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            progress(int(self.n), int(self.total or 0))

    return Reporting
