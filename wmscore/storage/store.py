"""The record store: objects named by a hash of all that their content depends on, and never changed."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from wmscore import storage
from wmscore.schema import STORE_FORMAT, Damaged

T = TypeVar("T")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def is_stored_object(path: str) -> bool:
    """A store, this run's or another's, may lie among the inputs, and its objects are no clips."""
    return bool(re.search(r"(^|/)v\d+/(\w+/){1,2}[0-9a-f]{32}(\.npz|[0-9a-f]{32}(/[^/]+)?)$", path))


@dataclass(frozen=True)
class Store:
    """A key is a path below the format's folder, such as `scores/psnr/0123….npz`."""

    uri: str

    def uri_of(self, key: str) -> str:
        return f"{self.uri}/v{STORE_FORMAT}/{key}"

    def put(self, key: str, content: bytes) -> None:
        storage.write(self.uri_of(key), content)

    def get(self, key: str, parse: Callable[[bytes], T]) -> T | None:
        """None for an object that is absent or damaged: either way it must be made again."""
        try:
            return parse(storage.read(self.uri_of(key)))
        except (FileNotFoundError, Damaged):
            return None

    def present(self, keys: set[str]) -> set[str]:
        """Those of the keys that exist, from one listing for each of their folders."""

        def listed(folder: str) -> set[str]:
            return keys & {f"{folder}/{name}" for name in storage.list_files(self.uri_of(folder))}

        return set().union(*storage.concurrently(listed, {posixpath.dirname(key) for key in keys}))
