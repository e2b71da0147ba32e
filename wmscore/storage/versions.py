"""A name for each file's content, so that records outlive renaming and copying."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from wmscore import storage
from wmscore.errors import Unavailable
from wmscore.storage import File

# A file this fresh could be rewritten without its times changing, so its hash is not remembered.
_SETTLED_SECONDS = 2.0


def _sha256_if_readable(file: File) -> str | None:
    with suppress(Unavailable), file.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
    return None


@contextmanager
def _remembered() -> Iterator[sqlite3.Connection]:
    """The hashes of earlier runs. Where they cannot be read or written, the block does without."""
    path = storage.cache_folder() / "hashes.sqlite"
    with ExitStack() as stack:
        for place in (path, ":memory:"):
            try:
                memory = stack.enter_context(closing(sqlite3.connect(place, timeout=60)))
                memory.execute(
                    "CREATE TABLE IF NOT EXISTS hashes (uri TEXT PRIMARY KEY, stamp TEXT, sha256 TEXT)"
                )
                break
            except sqlite3.DatabaseError as error:
                _discard_if_damaged(path, error)
        try:
            with memory:
                yield memory
        except sqlite3.DatabaseError as error:
            _discard_if_damaged(path, error)


def _discard_if_damaged(path: Path, error: sqlite3.DatabaseError) -> None:
    # An OperationalError is a lock, a full disk or a read-only one.
    if not isinstance(error, sqlite3.OperationalError):
        with suppress(OSError):
            path.unlink()


def versions(files: Iterable[File]) -> dict[str, str]:
    """By URI: ETag and size in a store, and locally the SHA-256, remembered by path, size and times."""
    unique = {file.uri: file for file in files}
    found = {uri: f"{file.stamp}:{file.size}" for uri, file in unique.items() if storage.is_remote(uri)}
    found |= {uri: file.version for uri, file in unique.items() if file.version}
    local = [file for uri, file in unique.items() if uri not in found]
    if not local:
        return found
    with _remembered() as memory:
        for file in local:
            query = "SELECT sha256 FROM hashes WHERE uri = ? AND stamp = ?"
            found.update((file.uri, row[0]) for row in memory.execute(query, (file.uri, file.stamp)))
    new = [file for file in local if file.uri not in found]
    if not new:
        return found
    settled, digests = time.time() - _SETTLED_SECONDS, storage.concurrently(_sha256_if_readable, new)
    # An unreadable file keeps a version of its own, and fails alone when its turn comes.
    found |= {
        file.uri: digest or f"{file.uri}:{file.stamp}" for file, digest in zip(new, digests, strict=True)
    }
    with _remembered() as memory:
        rows = [
            (f.uri, f.stamp, digest)
            for f, digest in zip(new, digests, strict=True)
            if digest and f.modified < settled
        ]
        memory.executemany("REPLACE INTO hashes VALUES (?, ?, ?)", rows)
    return found
