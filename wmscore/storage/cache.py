"""This user's cache folder. Nothing depends on it but speed."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs


def named_cache_folder() -> Path:
    """It may be read-only, and still hold weights."""
    return Path(os.environ.get("WMSCORE_CACHE") or platformdirs.user_cache_path("wmscore"))


def cache_folder() -> Path:
    """The named one, or a temporary one where that cannot be written."""
    return _writable(named_cache_folder())


@cache
def _writable(named: Path) -> Path:
    for folder in (named, Path(tempfile.gettempdir(), f"wmscore-cache-{os.getuid()}")):
        with suppress(OSError):
            folder.mkdir(0o777 if folder == named else 0o700, parents=True, exist_ok=True)
            # Anyone could have made the temporary one, and planted weights in it.
            if folder == named or folder.lstat().st_uid == os.getuid():
                with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                    probe.write(b"probe")
                return folder
    return Path(tempfile.mkdtemp(prefix="wmscore-cache-"))
