"""Download a model from Hugging Face: a GGUF if the repository has one, or else its safetensors."""

from __future__ import annotations

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from treadle.core.errors import Failure, UsageError
from treadle.local.convert import check
from treadle.local.gguf_files import choose_gguf
from treadle.local.progress import progress_line

_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def serves(repo: str) -> bool:
    """False only on the hub's plain no, so that an outage does not start a much larger download."""
    with _worded(repo):
        try:
            hub.model_info(repo)
        except HfHubHTTPError as error:
            if error.response.status_code not in (401, 403, 404):
                raise
            return False
    return True


def download(repo: str, pick: str | None, folder: Path) -> None:
    with _worded(repo):
        info = hub.model_info(repo)
        files = [file.rfilename for file in info.siblings or ()]
        weights = choose_gguf(files, pick)
        if not weights:
            weights = [file for file in files if file.startswith("model") and file.endswith(".safetensors")]
            if not weights:
                raise UsageError(f"{repo} has neither GGUF nor safetensors weights.")
            for name in set(_DESCRIPTIONS).intersection(files):
                _fetch(repo, info.sha, name, folder, lambda _: None)
            check(folder)
        _fetch_weights(repo, info.sha, weights, folder)


@contextmanager
def _worded(repo: str) -> Iterator[None]:
    try:
        yield
    except (HfHubHTTPError, httpx2.HTTPError, ConnectionError, FileNotFoundError) as error:
        advice = "Check its name and your connection, and set HF_TOKEN if it is private or gated."
        raise Failure("setup", f"Could not download {repo}. {advice} ({error})") from error


def _fetch_weights(repo: str, revision: str | None, names: list[str], folder: Path) -> None:
    urls = [hub.hf_hub_url(repo, name, revision=revision) for name in names]
    total = sum(hub.get_hf_file_metadata(url).size or 0 for url in urls) or 1
    # Safetensors lie beside their conversion until it is whole.
    needed = total * (1 if names[0].endswith(".gguf") else 1.55)
    have = shutil.disk_usage(folder).free + sum(file.stat().st_size for file in folder.rglob("*"))
    if have < needed:
        raise UsageError(
            f"{repo} needs {needed / 1e9:.1f} GB free in {folder.parent}, which has {have / 1e9:.1f} GB. "
            "Make room, or set TREADLE_CACHE_DIR to a folder on another disk."
        )
    done = 0
    with progress_line(f"Downloading {repo} ({total / 1e9:.1f} GB, once)") as show:
        for name in names:
            path = _fetch(repo, revision, name, folder, lambda size, done=done: show((done + size) / total))
            done += path.stat().st_size
            show(done / total)


def _fetch(repo: str, revision: str | None, name: str, folder: Path, report: Any) -> Path:
    class Bar(tqdm):  # type: ignore[misc]
        """The hub reports progress only to a tqdm class."""

        def __init__(self, **options: Any) -> None:
            super().__init__(
                total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO()
            )

        def display(self, *_: Any, **__: Any) -> None:
            report(self.n)

    return Path(hub.hf_hub_download(repo, name, revision=revision, local_dir=folder, tqdm_class=Bar))
