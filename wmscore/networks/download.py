"""Pinned downloads."""

import errno
import hashlib
import http.client
import shutil
import socket
import sys
import tempfile
import urllib.request
from collections.abc import Iterable
from pathlib import Path

import tenacity

from wmscore.errors import Unavailable
from wmscore.networks.catalogue import Hub, Network

_TIMEOUT_SECONDS = 60
_GIT_BLOB_ID_LENGTH = 40
_ATTEMPTS = 4
_FIRST_PAUSE_SECONDS = 0.5
_UNREACHABLE = (errno.ECONNREFUSED, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENOSPC)


def main_file(paths: Iterable[Path]) -> Path:
    """The weights among a model's files, and the file that a pin refers to: the largest."""
    return max(paths, key=lambda path: path.stat().st_size)


def files_of(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.iterdir() if file.is_file()]


def matches_pin(network: Network, path: Path) -> bool:
    if network.pin is None:
        return False
    file = main_file(files_of(path))
    is_blob = len(network.pin) == _GIT_BLOB_ID_LENGTH
    digest = hashlib.sha1(b"blob %d\0" % file.stat().st_size) if is_blob else hashlib.sha256()
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: digest).hexdigest() == network.pin


def describe_origin(network: Network) -> str:
    origin = network.origin
    if isinstance(origin, Hub):
        return f"the hub repository {origin.repository}" + (
            origin.subfolder and f", folder {origin.subfolder}"
        )
    return str(origin)


def download(network: Network, folder: Path) -> None:
    """Puts the network's weights in `folder`, whole and matching their pin, or not at all."""
    print(f"Downloading {network.path} from {describe_origin(network)}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=tenacity.wait_exponential(_FIRST_PAUSE_SECONDS),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        reraise=True,
    )
    retrying(_download_once, network, folder)


def _may_pass(error: BaseException) -> bool:
    """A broken transfer or a busy server may. A host that is out of reach, or refuses, is said at once."""
    cause: BaseException | None = error
    while cause:
        status = getattr(getattr(cause, "response", cause), "status_code", None) or getattr(
            cause, "code", None
        )
        if isinstance(status, int):
            return status >= 500 or status in (408, 429)
        is_offline = isinstance(cause, socket.gaierror) or type(cause).__name__ == "OfflineModeIsEnabled"
        if is_offline or getattr(cause, "errno", None) in _UNREACHABLE:
            return False
        cause = cause.__cause__ or cause.__context__
    return isinstance(error, Unavailable)


def _download_once(network: Network, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as drafts:
        origin = network.origin
        draft = (
            _from_hub(origin, Path(drafts))
            if isinstance(origin, Hub)
            else _from_url(str(origin), Path(drafts))
        )
        if network.pin and not matches_pin(network, draft):
            raise Unavailable(f"the download does not match its pin, {network.pin}, and was deleted")
        # Another job may have finished the same download meanwhile.
        if not (folder / network.path).exists():
            draft.replace(folder / network.path)


def _from_url(url: str, drafts: Path) -> Path:
    draft = drafts / "download"
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, draft.open("wb") as file:
            shutil.copyfileobj(response, file)
    except (OSError, http.client.HTTPException) as error:
        raise Unavailable(str(error)) from error
    return draft


def snapshot(hub: Hub, folder: Path, repo_type: str = "model") -> None:
    from huggingface_hub import snapshot_download

    patterns = [f"{hub.subfolder}/{pattern}".lstrip("/") for pattern in hub.patterns]
    try:
        snapshot_download(
            hub.repository,
            repo_type=repo_type,
            revision=hub.revision,
            allow_patterns=patterns,
            local_dir=folder,
        )
    except Exception as error:  # the hub client passes on its HTTP library's errors as well as its own
        raise Unavailable(str(error).strip().partition("\n")[0]) from error


def _from_hub(hub: Hub, drafts: Path) -> Path:
    snapshot(hub, drafts / "download")
    draft = drafts / "download" / hub.subfolder
    if not any(any(draft.glob(pattern)) for pattern in ("*.safetensors", "pytorch_model.bin")):
        raise Unavailable("it has no weights that transformers can load")
    return draft
