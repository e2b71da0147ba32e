"""Local folders and S3 behind one set of functions. A URI is an absolute path or starts with s3://."""

import hashlib
import io
import os
import posixpath
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import platformdirs
import tenacity
from fsspec.spec import AbstractBufferedFile

from wmscore.errors import Refused, Unavailable

T = TypeVar("T")
R = TypeVar("R")

S3_PATIENCE_SECONDS = 300.0
# For the first contact, when a fault is more likely a wrong address than a passing one.
BRIEF_PATIENCE_SECONDS = 10.0
_CONCURRENT_REQUESTS = 16
_STREAM_BUFFER_BYTES = 8 << 20


def is_s3(uri: str) -> bool:
    return uri.startswith("s3://")


def resolve(uri: str | os.PathLike[str], base: str | None = None) -> str:
    """The full URI of what a user typed. A relative path starts at `base`, or at the working folder."""
    text = os.fspath(uri).removeprefix("file://")
    if "://" in text and not is_s3(text):
        raise Refused(f"cannot use {text}: give a local path or an s3:// URI")
    if not is_s3(text):
        text = posixpath.join(base or Path.cwd(), Path(text).expanduser())
    if is_s3(text):
        return "s3://" + posixpath.normpath(text.removeprefix("s3://"))
    return posixpath.normpath(text)


def cache_folder() -> Path:
    return Path(os.environ.get("WMSCORE_CACHE") or platformdirs.user_cache_path("wmscore"))


def concurrently(
    function: Callable[[T], R], items: Iterable[T], threads: int = _CONCURRENT_REQUESTS
) -> list[R]:
    """`map` for functions that mostly wait on storage."""
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _s3() -> Any:
    import s3fs

    # s3fs keeps one instance per process. Its listings would hide what other workers wrote.
    return s3fs.S3FileSystem(
        use_listings_cache=False,
        max_concurrency=1,
        config_kwargs={"max_pool_connections": _CONCURRENT_REQUESTS},
    )


def _attempt(uri: str, action: Callable[[], T], patience: float | None = None) -> T:
    """Runs a storage call. Absence stays FileNotFoundError; S3's passing faults are waited out."""
    faults: tuple[type[Exception], ...] = (OSError,)
    lasting: tuple[type[Exception], ...] = (OSError,)
    if is_s3(uri):
        from aiohttp import ClientError
        from botocore.exceptions import BotoCoreError, NoCredentialsError, ParamValidationError

        faults = (OSError, BotoCoreError, ClientError)
        lasting = (FileNotFoundError, PermissionError, NoCredentialsError, ParamValidationError)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, faults) and not isinstance(e, lasting)),
        wait=tenacity.wait_random_exponential(0.5, max=30),
        stop=tenacity.stop_after_delay(S3_PATIENCE_SECONDS if patience is None else patience),
        reraise=True,
    )
    try:
        return retrying(action)
    except FileNotFoundError:
        raise
    except PermissionError as error:
        raise Unavailable(f"access to {uri} was denied ({error})", uri) from error
    except faults as error:
        raise Unavailable(f"cannot use {uri}: {error}", uri) from error


@contextmanager
def refusing() -> Iterator[None]:
    """Before any work, storage that does not answer is a wrong argument."""
    try:
        yield
    except Unavailable as error:
        raise Refused(f"{error}; check the address and your credentials") from error


def check_writable(folder: str) -> None:
    if "/runtime_resources/working_dir_files/" in folder:
        raise Refused(f"{folder} lies in the job's working folder, which Ray deletes; write to S3 instead")
    probe = f"{folder}/.probe-{uuid.uuid4().hex}"
    try:
        write(probe, b"", patience=BRIEF_PATIENCE_SECONDS)
    except Unavailable as error:
        cause = error.__cause__ or error
        raise Refused(f"cannot write to {folder} ({cause}); check the path and your credentials") from error
    # A role may be allowed to write and not to delete, which a sweep never needs.
    with suppress(Unavailable):
        remove(probe)


def _local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _get(uri: str, start: int = 0, end: int | None = None) -> tuple[bytes, str]:
    """Bytes of a file, and the stamp of the version that they came from."""

    def local() -> tuple[bytes, str]:
        with Path(uri).open("rb") as stream:
            stream.seek(start)
            return stream.read(-1 if end is None else end - start), _local_stamp(os.fstat(stream.fileno()))

    def remote() -> tuple[bytes, str]:
        from fsspec.asyn import sync

        s3 = _s3()
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        part = {} if end is None else {"Range": f"bytes={start}-{end - 1}"}
        # Unlike `cat_file`, this tells the ETag without a second request.
        response = s3.call_s3("get_object", Bucket=bucket, Key=key, **part)
        return sync(s3.loop, response["Body"].read), response["ETag"]

    return _attempt(uri, remote if is_s3(uri) else local)


def read(uri: str) -> bytes:
    return _get(uri)[0]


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
        _attempt(uri, (lambda: _s3().pipe_file(uri, content)) if is_s3(uri) else local, patience)
    except FileNotFoundError as error:
        raise Unavailable(f"cannot write {uri}: {error}") from error


def remove(uri: str) -> None:
    _attempt(uri, (lambda: _s3().rm_file(uri)) if is_s3(uri) else lambda: Path(uri).unlink(missing_ok=True))


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was listed. Reading it gives that version, or fails."""

    uri: str
    size: int
    # Changes whenever the file does: the ETag on S3, size and times locally.
    stamp: str
    modified: float
    content: bytes | None = field(default=None, repr=False, compare=False)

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
            content, stamp = _get(self.uri, start, end)
        except FileNotFoundError:
            raise Unavailable(f"{self.name} was removed during the run", self.uri) from None
        if stamp != self.stamp:
            raise Unavailable(
                f"{self.name} was replaced during the run; the next run scores the new file", self.uri
            )
        return content

    def fetched(self) -> Self:
        return replace(self, content=self.read())

    def open(self) -> Any:
        if self.content is not None:
            return io.BytesIO(self.content)
        return _Ranges(self, self.uri, size=self.size, block_size=_STREAM_BUFFER_BYTES)


class _Ranges(AbstractBufferedFile):
    """A large file, read only as far as it is needed."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self.fs.read(start, end)


def _s3_file(info: dict[str, Any]) -> File:
    return File(f"s3://{info['name']}", info["size"], info["ETag"], info["LastModified"].timestamp())


def _local_file(path: str) -> File | None:
    try:
        status = Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    regular = stat.S_ISREG(status.st_mode)
    return File(path, status.st_size, _local_stamp(status), status.st_mtime) if regular else None


def find(uri: str, patience: float | None = None) -> File | None:
    """The file at `uri`; None for a folder, or for nothing."""
    if not is_s3(uri):
        return _attempt(uri, lambda: _local_file(uri))
    try:
        info = _attempt(uri, lambda: _s3().info(uri), patience)
    except FileNotFoundError:
        return None
    return _s3_file(info) if info["type"] == "file" else None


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

    def remote() -> list[File]:
        found = _s3().find(folder, detail=True).values()
        return [_s3_file(info) for info in found if info["type"] == "file" and info["name"][-1] != "/"]

    try:
        files = _attempt(folder, remote if is_s3(folder) else lambda: list(_walk(folder)))
    except FileNotFoundError:
        return {}
    prefix = folder.rstrip("/") + "/"
    named = ((file.uri.removeprefix(prefix), file) for file in files if file.uri.startswith(prefix))
    return {name: file for name, file in sorted(named) if "/." not in f"/{name}"}
