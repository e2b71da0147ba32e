"""Finding a network's weights, and telling whether they are the published ones. Seldom loads torch."""

import hashlib
import json
import pkgutil
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from wmscore import storage
from wmscore.errors import Refused, Unavailable, one_line
from wmscore.networks.catalogue import Network
from wmscore.networks.download import describe_origin, download, matches_pin
from wmscore.storage import File
from wmscore.storage.cache import named_cache_folder
from wmscore.storage.versions import versions


class MissingWeights(Refused):
    pass


@dataclass(frozen=True)
class Weights:
    network: Network
    uri: str
    # By name within the model's folder; a lone file has the name "".
    files: Mapping[str, File]
    sha256: str = ""
    # Covers a model's configuration too.
    fingerprint: str = ""
    canonical: bool = False

    def local_path(self) -> Path:
        """Weights on S3 are copied once to each machine's cache."""
        if not storage.is_remote(self.uri):
            return Path(self.uri)
        path = storage.cache_folder() / "staged" / _digest({n: f.stamp for n, f in self.files.items()})
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=path.parent) as drafts:
            if not path.exists():
                for name, file in self.files.items():
                    draft = Path(drafts, "draft", name)
                    draft.parent.mkdir(exist_ok=True)
                    with file.open() as source, draft.open("wb") as target:
                        shutil.copyfileobj(source, target)
                Path(drafts, "draft").replace(path)
        return path

    def copied_to(self, uri: str) -> Self:
        present = files_at(uri)
        for name, file in self.files.items():
            # An interrupted copy leaves files out, or cuts one short.
            if name not in present or present[name].size < file.size:
                storage.write(f"{uri}/{name}".rstrip("/"), file.read())
        return replace(self, uri=uri, files=files_at(uri))

    def load(self, device: str = "cpu", dtype: str = "float32") -> Any:
        from wmscore.networks.runtime import Runtime
        from wmscore.networks.self_check import proven

        loader = self.network.loader
        loader = pkgutil.resolve_name(loader) if isinstance(loader, str) else loader
        runtime, path = Runtime.on(device, dtype), self.local_path()
        return (
            runtime.load(loader, path)
            if device == "cpu"
            else proven(self.network.name, loader, path, runtime)
        )


def downloads_folder() -> Path:
    return storage.cache_folder() / "weights"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def files_at(uri: str) -> dict[str, File]:
    if file := storage.find(uri):
        return {"": file}
    return {name: file for name, file in storage.list_files(uri).items() if "/" not in name}


def locate(network: Network, folder: str | None, may_download: bool = True) -> Weights:
    """The weights in the user's folder, or else in the cache, to which they are downloaded once."""
    if network.origin is None:
        places = [storage.resolve(network.path)]
    else:
        places = [f"{folder}/{network.path}"] if folder else []
        if not folder or network.optional_in_folder:
            places += [
                str(cache / "weights" / network.path)
                for cache in (named_cache_folder(), storage.cache_folder())
            ]
    for place in places:
        if files := files_at(place):
            return Weights(network, place, files)
    if network.origin is None:
        raise MissingWeights(f"there is no model in {places[0]}")
    advice = f"put it at {places[0]}, or run `wmscore weights fetch{f' {folder}' if folder else ''}`"
    if not may_download or (folder and not network.optional_in_folder):
        raise MissingWeights(f"{network.path} is missing: {advice}")
    try:
        download(network, downloads_folder())
    except Unavailable as error:
        source = describe_origin(network)
        raise MissingWeights(f"cannot download {network.path} from {source} ({error}): {advice}") from error
    return Weights(network, places[-1], files_at(places[-1]))


def examine(weights: Weights) -> tuple[bool, str]:
    """Whether the weights are canonical, and how that is known. Refuses those that do not load."""
    try:
        loaded = weights.load()
    except Exception as error:  # a wrong or damaged file fails in the loading library's own way
        raise Refused(f"{weights.uri} does not load as {weights.network.name} ({one_line(error)})") from error
    pinned = matches_pin(weights.network, weights.local_path())
    findings = ["matches its pin" if pinned else "is not the pinned file"]
    if not weights.network.has_known_answer:
        return pinned, findings[0]
    miss = loaded.check()
    return miss is None, ", and ".join([*findings, miss or "gives the known answer"])


def resolve(network: Network, folder: str | None, may_download: bool = True) -> Weights:
    """`locate`, with the hashes. Weights other than the pinned ones are tried once on each machine."""
    weights = locate(network, folder, may_download)
    try:
        return _examined(weights)
    except Refused:
        # A download that no longer loads is fetched again.
        path = downloads_folder() / network.path
        if not (may_download and weights.uri == str(path)):
            raise
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    return _examined(locate(network, folder))


def _examined(weights: Weights) -> Weights:
    network = weights.network
    files = files_at(str(weights.local_path()))
    by_uri = versions(files.values())
    hashes = {name: by_uri[file.uri] for name, file in files.items()}
    fingerprint = _digest(hashes)
    loader = network.loader if isinstance(network.loader, str) else network.name
    finding = storage.cache_folder() / "examined" / _digest([loader, network.pin, fingerprint])
    canonical = None
    with suppress(OSError):
        canonical = {b"true": True, b"false": False}.get(finding.read_bytes())
    if canonical is None:
        canonical = matches_pin(network, weights.local_path()) or examine(weights)[0]
        with suppress(Unavailable):
            storage.write(str(finding), json.dumps(canonical).encode())
    sha256 = hashes[max(files, key=lambda name: files[name].size)]
    return replace(weights, sha256=sha256, fingerprint=fingerprint, canonical=canonical)
