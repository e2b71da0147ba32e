"""Parts of large files, for the many clips that one file may hold."""

import hashlib
import io
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

CACHE_BYTES = 2 << 30
_BLOCK_BYTES = 512 << 10
_BLOCKS_IN_MEMORY = 8
# So many locks serve all blocks, and as a rule one write in so many trims the cache.
_SHARDS = 64


class Blocks(io.RawIOBase):
    """A file, read in aligned blocks. In a `cache` folder, a machine's processes fetch each only once."""

    def __init__(
        self, read: Callable[[int, int], bytes], size: int, version: str, cache: Path | None
    ) -> None:
        def block(number: int) -> bytes:
            start, end = number * _BLOCK_BYTES, min((number + 1) * _BLOCK_BYTES, size)
            if cache is None:
                return read(start, end)
            name = hashlib.sha256(f"{version}:{start}:{end}".encode()).hexdigest()
            return _cached(cache / name, end - start, lambda: read(start, end))

        self._block, self._size, self._position = lru_cache(_BLOCKS_IN_MEMORY)(block), size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(min(len(buffer), self._size - self._position), 0)
        done = 0
        while done < count:
            number, offset = divmod(self._position + done, _BLOCK_BYTES)
            part = memoryview(self._block(number))[offset : offset + count - done]
            buffer[done : done + len(part)] = part
            done += len(part)
        self._position += count
        return count


def _cached(path: Path, size: int, fetch: Callable[[], bytes]) -> bytes:
    shard, content = int(path.name, 16) % _SHARDS, b""
    # A full or read-only disk costs speed, and nothing else.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f"{shard}.lock")):
            if path.exists() and len(content := path.read_bytes()) == size:
                path.touch()
                return content
            path.write_bytes(content := fetch())
        if not shard:
            _trim(path.parent)
    return content if len(content) == size else fetch()


def _trim(folder: Path) -> None:
    """Removes the blocks that were used longest ago."""
    blocks = [(entry.stat(), entry.path) for entry in os.scandir(folder) if not entry.name.endswith(".lock")]
    total = 0
    for status, path in sorted(blocks, key=lambda block: -block[0].st_mtime):
        total += status.st_size
        if total > CACHE_BYTES:
            Path(path).unlink(missing_ok=True)
