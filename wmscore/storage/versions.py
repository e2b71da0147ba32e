"""A name for each file's content, so that records outlive renaming and copying."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from wmscore import storage
from wmscore.errors import Unavailable
from wmscore.storage import File

# A file this fresh could be rewritten without its times changing, so its hash is not remembered.
_SETTLED_SECONDS = 2.0


def _sha256_if_readable(file: File) -> str | None:
    with suppress(Unavailable), file.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
    return None


def versions(files: Iterable[File]) -> dict[str, str]:
    """By URI: ETag and size in a store, and locally the SHA-256, remembered by path, size and times."""
    unique = {file.uri: file for file in files}
    found = {uri: f"{file.stamp}:{file.size}" for uri, file in unique.items() if "://" in uri}
    local = [file for uri, file in unique.items() if uri not in found]
    if not local:
        return found
    storage.cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(storage.cache_folder() / "hashes.sqlite", timeout=60)) as memory, memory:
        memory.execute("CREATE TABLE IF NOT EXISTS hashes (uri TEXT PRIMARY KEY, stamp TEXT, sha256 TEXT)")
        for file in local:
            query = "SELECT sha256 FROM hashes WHERE uri = ? AND stamp = ?"
            found.update((file.uri, row[0]) for row in memory.execute(query, (file.uri, file.stamp)))
        new = [file for file in local if file.uri not in found]
        settled = time.time() - _SETTLED_SECONDS
        for file, digest in zip(new, storage.concurrently(_sha256_if_readable, new), strict=True):
            # An unreadable file keeps a version of its own, and fails alone when its turn comes.
            found[file.uri] = digest or f"{file.uri}:{file.stamp}"
            if digest and file.modified < settled:
                memory.execute("REPLACE INTO hashes VALUES (?, ?, ?)", (file.uri, file.stamp, digest))
    return found
