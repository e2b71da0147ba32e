"""Local folders and object stores behind one set of functions. A URI is an absolute path, or has a scheme."""

import errno
import hashlib
import io
import logging
import os
import posixpath
import stat
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import tenacity
from fsspec.spec import AbstractBufferedFile

from wmscore.errors import LastingFault, Outage, Refused, Unavailable, one_line
from wmscore.storage import remote
from wmscore.storage.blocks import Blocks
from wmscore.storage.cache import cache_folder
from wmscore.storage.remote import CONCURRENT_REQUESTS, is_remote

T = TypeVar("T")
R = TypeVar("R")

PATIENCE_SECONDS = float(os.environ.get("WMSCORE_RETRY_SECONDS") or 300)
# For the first contact, when a fault is more likely a wrong address than a passing one.
BRIEF_PATIENCE_SECONDS = 10.0
_STREAM_BUFFER_BYTES = 8 << 20
# A full disk still takes an empty file.
_PROBE_BYTES = 64 << 10
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)

# Warns while a request is being retried.
TROUBLE = logging.getLogger("wmscore.storage")
_next_warning = 0.0


def resolve(uri: str | os.PathLike[str], base: str | None = None) -> str:
    """The full URI of what a user typed. A relative path starts at `base`, or at the working folder."""
    text = os.fspath(uri).removeprefix("file://")
    if not is_remote(text):
        text = posixpath.join(base or Path.cwd(), Path(text).expanduser())
    return remote.normalised(text) if is_remote(text) else posixpath.normpath(text)


def concurrently(
    function: Callable[[T], R], items: Iterable[T], threads: int = CONCURRENT_REQUESTS
) -> list[R]:
    """`map` for functions that mostly wait on storage."""
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _error_of(state: tenacity.RetryCallState) -> BaseException:
    assert state.outcome
    return cast(BaseException, state.outcome.exception())


def _warn(state: tenacity.RetryCallState) -> None:
    global _next_warning
    if state.attempt_number > 2 and time.monotonic() > _next_warning:
        _next_warning = time.monotonic() + 30
        TROUBLE.warning("storage is failing, and being retried (%s)", one_line(_error_of(state), 100))


def _attempt(uri: str, action: Callable[[], T], patience: float | None = None) -> T:
    """Runs a storage call. Absence stays FileNotFoundError; a store's passing faults are waited out."""
    seconds = PATIENCE_SECONDS if patience is None else patience

    def is_over(state: tenacity.RetryCallState) -> bool:
        limit = min(seconds, BRIEF_PATIENCE_SECONDS) if remote.is_login_fault(_error_of(state)) else seconds
        return (state.seconds_since_start or 0) >= limit

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(remote.may_pass),
        wait=tenacity.wait_random_exponential(0.5, max=min(seconds / 10, 30)),
        stop=is_over,
        before_sleep=_warn if patience is None else None,
        reraise=True,
    )
    try:
        return retrying(action) if is_remote(uri) else action()
    except FileNotFoundError:
        raise
    # Each store's library has errors of its own.
    except Exception as error:
        if not (is_remote(uri) or isinstance(error, OSError)):
            raise
        if remote.is_login_fault(error):
            raise LastingFault(
                f"the login for {uri} is absent or has expired ({one_line(error)})", uri
            ) from error
        if getattr(error, "errno", None) in _NO_ROOM:
            raise LastingFault(f"cannot write {uri}: {os.strerror(error.errno)}", uri) from error  # type: ignore[attr-defined]
        if is_remote(uri) and remote.may_pass(error):
            raise Outage(f"cannot use {uri}: {one_line(error)}", uri) from error
        if remote.is_denial(error):
            raise Unavailable(f"access to {uri} was denied ({one_line(error)})", uri) from error
        raise Unavailable(f"cannot use {uri}: {one_line(error)}", uri) from error


def _reading(uri: str, action: Callable[[Any], T], patience: float | None = None, paid: bool = False) -> T:
    return _attempt(uri, lambda: remote.reading(uri, action, paid), patience)


def answers_near(uri: str) -> bool:
    """Whether its store says, of a file beside it, that there is none."""
    try:
        find(f"{posixpath.dirname(uri)}/.probe-{uuid.uuid4().hex}", patience=0)
    except Outage:
        return False
    return True


@contextmanager
def refusing() -> Iterator[None]:
    """Before any work, storage that does not answer is a wrong argument."""
    try:
        yield
    except Unavailable as error:
        may_charge = "denied" in str(error) and (error.uri or "").startswith(("s3:", "gs:"))
        advice = ". A bucket that charges its readers needs --requester-pays" * may_charge
        raise Refused(f"{error}; check the address and your credentials{advice}") from error


def in_shipped_folder(path: str) -> bool:
    """Whether it is in the copy of a working folder that Ray makes for a job."""
    return "/runtime_resources/working_dir_files/" in path


def check_writable(folder: str) -> None:
    if in_shipped_folder(folder):
        raise Refused(f"{folder} lies in the job's working folder, which Ray deletes; write to S3 instead")
    probe = f"{folder}/.probe-{uuid.uuid4().hex}"
    try:
        write(probe, bytes(_PROBE_BYTES), patience=BRIEF_PATIENCE_SECONDS)
    except Unavailable as error:
        cause = error.__cause__ or error
        raise Refused(
            f"cannot write to {folder} ({cause}); check the path, its space and your credentials"
        ) from error
    # A role may be allowed to write and not to delete, which a sweep never needs.
    with suppress(Unavailable):
        remove(probe)


def _local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def read(uri: str) -> bytes:
    if is_remote(uri):
        return _reading(uri, lambda fs: fs.cat_file(uri))
    return _attempt(uri, Path(uri).read_bytes)


def write(uri: str, content: bytes, patience: float | None = None) -> None:
    """Readers see all of the file or none of it."""

    def local() -> None:
        path = Path(uri)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    try:
        _attempt(
            uri,
            (lambda: remote.filesystem(uri).pipe_file(uri, content)) if is_remote(uri) else local,
            patience,
        )
    except FileNotFoundError as error:
        raise Unavailable(f"cannot write {uri}: {error}") from error


def remove(uri: str) -> None:
    if is_remote(uri):
        _attempt(uri, lambda: remote.filesystem(uri).rm_file(uri))
    else:
        _attempt(uri, lambda: Path(uri).unlink(missing_ok=True))


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was listed. Reading it gives that version, or fails."""

    uri: str
    size: int
    # Changes whenever the file does: the ETag in a store, size and times locally.
    stamp: str
    modified: float
    content: bytes | None = field(default=None, repr=False, compare=False)
    # In a requester-pays bucket. It travels to the workers with the file.
    paid: bool = field(default=False, repr=False, compare=False)
    # The name of its content, where that is known and the file may be gone.
    version: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def in_memory(cls, name: str, content: bytes) -> Self:
        stamp = hashlib.sha256(content).hexdigest()
        return cls(f"memory://{stamp}/{name}", len(content), stamp, 0.0, content)

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.uri)[1].lower()

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        if self.content is not None:
            return self.content[start:end]
        try:
            content, stamp = self._versioned_bytes(start, end)
        except FileNotFoundError:
            raise Unavailable(f"{self.name} was removed during the run", self.uri) from None
        # Some stores list an ETag without the quotes that they return it in.
        if stamp.strip('"') != self.stamp.strip('"'):
            raise Unavailable(
                f"{self.name} was replaced during the run; the next run scores the new file", self.uri
            )
        return content

    def _versioned_bytes(self, start: int, end: int | None) -> tuple[bytes, str]:
        def local() -> tuple[bytes, str]:
            with Path(self.uri).open("rb") as stream:
                stream.seek(start)
                content = stream.read(-1 if end is None else end - start)
                return content, _local_stamp(os.fstat(stream.fileno()))

        if is_remote(self.uri):
            return _reading(
                self.uri, lambda fs: remote.versioned_bytes(fs, self.uri, start, end), paid=self.paid
            )
        return _attempt(self.uri, local)

    def fetched(self) -> Self:
        return replace(self, content=self.read())

    def open(self, in_part: bool = False) -> Any:
        """`in_part` suits a file of which many readers each need a little."""
        if self.content is not None:
            return io.BytesIO(self.content)
        if in_part:
            cache = cache_folder() / "blocks" if is_remote(self.uri) else None
            return Blocks(self.read, self.size, f"{self.uri}:{self.stamp}", cache)
        return _Ranges(self, self.uri, size=self.size, block_size=_STREAM_BUFFER_BYTES)


class _Ranges(AbstractBufferedFile):
    """A large file, read only as far as it is needed."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self.fs.read(start, end)


def _remote_file(uri: str, info: dict[str, Any]) -> File:
    return File(uri, int(info["size"]), remote.stamp(info), remote.modified(info), paid=remote.is_paid(uri))


def _local_file(path: str) -> File | None:
    try:
        status = Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    regular = stat.S_ISREG(status.st_mode)
    return File(path, status.st_size, _local_stamp(status), status.st_mtime) if regular else None


def find(uri: str, patience: float | None = None) -> File | None:
    """The file at `uri`; None for a folder, or for nothing."""
    if not is_remote(uri):
        return _attempt(uri, lambda: _local_file(uri))
    try:
        info = _reading(uri, lambda fs: remote.info(fs, uri), patience)
    except FileNotFoundError:
        return None
    return _remote_file(uri, info) if info["type"] == "file" else None


def _walk(folder: str, ancestors: frozenset[Path] = frozenset()) -> Iterator[File]:
    # Hub snapshots and sweeps are often made of links, so follow them, but not in circles.
    real = Path(folder).resolve()
    if real in ancestors or not real.is_dir():
        return
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            if not entry.name.startswith("."):
                yield from _walk(entry.path, ancestors | {real})
        elif file := _local_file(entry.path):
            yield file


def list_files(folder: str) -> dict[str, File]:
    """Every file below `folder` by relative path, but for hidden ones. Empty if there is no such folder."""

    try:
        if is_remote(folder):
            found = _reading(folder, lambda fs: remote.listing(fs, folder.rstrip("/")))
            files = [_remote_file(uri, info) for uri, info in found.items()]
        else:
            files = _attempt(folder, lambda: list(_walk(folder)))
    except FileNotFoundError:
        return {}
    prefix = folder.rstrip("/") + "/"
    named = ((file.uri.removeprefix(prefix), file) for file in files if file.uri.startswith(prefix))
    return {name: file for name, file in sorted(named) if "/." not in f"/{name}"}
