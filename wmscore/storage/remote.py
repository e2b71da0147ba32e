"""Object stores, through fsspec: S3, and any other whose package is installed."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, TypeVar

import fsspec

from wmscore.errors import Refused

T = TypeVar("T")

CONCURRENT_REQUESTS = 16

_EXTRAS = {"gs": "gs", "gcs": "gs", "az": "az", "abfs": "az", "abfss": "az"}
# How each store is read without credentials.
_ANONYMOUS: dict[str, dict[str, Any]] = {
    "s3": {"anon": True},
    "gs": {"token": "anon"},
    "az": {"anon": True},
    "hf": {"token": False},
}
# What the stores call the tag that changes with a file's content.
_VERSION_FIELDS = ("ETag", "md5Hash", "crc32c", "etag", "blob_id")
_CHECKSUM_OPTIONS = ("request_checksum_calculation", "response_checksum_validation")
_LOGIN_ERRORS = re.compile("Token|SSO|Profile|Credential|Login|RefreshError")
# A HEAD request has no body, so an expired token is a bare 400 there.
_LOGIN_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidAccessKeyId", "400")
_TIME_FIELDS = ("LastModified", "last_modified", "mtime", "created")

# The buckets that turned our credentials down and answered without any, and those whose requests we pay for.
_public: set[str] = set()
_paid: set[str] = set()


def is_remote(uri: str) -> bool:
    return "://" in uri


def _kind(uri: str) -> str:
    scheme = uri.partition("://")[0]
    return _EXTRAS.get(scheme, scheme)


def _bucket(uri: str) -> str:
    # The hub has no buckets, and grants access by repository.
    return "/".join(uri.split("/")[: 5 if _kind(uri) == "hf" else 3])


def normalised(uri: str) -> str:
    """Refuses a store that cannot be reached from here."""
    scheme, _, path = uri.partition("://")
    scheme = scheme.lower()
    if scheme in ("http", "https") or scheme not in fsspec.available_protocols():
        raise Refused(f"cannot use {uri}: give a local path, or a URI such as s3://, gs://, az:// or hf://")
    # s3fs is always installed, and slow to import.
    if scheme != "s3":
        try:
            fsspec.get_filesystem_class(scheme)
        except ImportError as error:
            advice = f"pip install 'wmscore[{_EXTRAS[scheme]}]'" if scheme in _EXTRAS else error
            raise Refused(f"cannot use {uri} without its store's package: {advice}") from error
    return f"{scheme}://{posixpath.normpath(path)}"


@contextmanager
def paying_for(uris: Iterable[str]) -> Iterator[None]:
    """Within the block, these requester-pays buckets are read at the caller's cost."""
    added = set(map(_bucket, uris)) - _paid
    _paid.update(added)
    try:
        yield
    finally:
        _paid.difference_update(added)


def is_paid(uri: str) -> bool:
    return _bucket(uri) in _paid


def filesystem(uri: str, **access: Any) -> Any:
    """fsspec keeps one instance per process. Its listings would hide what other workers wrote."""
    if _kind(uri) == "s3":
        from botocore.config import Config

        # Other makers' stores reject the checksums that botocore adds unasked, from its release 1.36 on.
        checksums = {name: "when_required" for name in _CHECKSUM_OPTIONS if name in Config.OPTION_DEFAULTS}
        config = {"max_pool_connections": CONCURRENT_REQUESTS, **checksums}
        access |= {"max_concurrency": 1, "config_kwargs": config}
    return fsspec.core.url_to_fs(_bucket(uri), use_listings_cache=False, **access)[0]


def _status(error: BaseException) -> Any:
    """Of the HTTP response behind it, wherever its library keeps that."""
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status", "code"))
    return next((status for status in found if isinstance(status, int)), None)


def is_denial(error: BaseException) -> bool:
    # gcsfs raises a plain OSError for 403, and each library has a class of its own for absent credentials.
    return (
        isinstance(error, PermissionError)
        or _status(error) in (401, 403)
        or str(error).startswith("Forbidden")
        or any(word in type(error).__name__ for word in ("NoCredentials", "DefaultCred", "Authentication"))
    )


def is_login_fault(error: BaseException) -> bool:
    """Of the credentials themselves, and so of every file."""
    response = getattr(error.__cause__, "response", None)
    code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
    is_named = _LOGIN_ERRORS.search(type(error).__name__) or "credentials are still expired" in str(error)
    return bool(is_named) or code in _LOGIN_CODES


def may_pass(error: BaseException) -> bool:
    """Whether it is worth trying again."""
    is_ours = type(error).__module__ == "builtins" and not isinstance(error, OSError)
    is_wrong = isinstance(error, FileNotFoundError | ValueError) or _status(error) in (400, 404)
    return not (is_ours or is_wrong or is_denial(error) or type(error).__name__ == "ParamValidationError")


def reading(uri: str, action: Callable[[Any], T], paid: bool = False) -> T:
    """`action(filesystem)`, with the access that this bucket grants."""
    anonymous = _ANONYMOUS.get(_kind(uri))
    if paid or is_paid(uri):
        return action(filesystem(uri, requester_pays=True))
    if anonymous and _bucket(uri) in _public:
        with suppress(PermissionError):
            return action(filesystem(uri, **anonymous))
    try:
        return action(filesystem(uri))
    except Exception as denial:
        if not (anonymous and is_denial(denial)):
            raise
        try:
            result = action(filesystem(uri, **anonymous))
        except Exception as error:
            # Azure and the hub hide from strangers that a private file exists.
            if isinstance(error, FileNotFoundError) and _kind(uri) in ("s3", "gs"):
                raise
            raise denial from error
    _public.add(_bucket(uri))
    return result


def modified(info: dict[str, Any]) -> float:
    time = next(filter(None, map(info.get, _TIME_FIELDS)), 0.0)
    return time.timestamp() if isinstance(time, datetime) else time if isinstance(time, float) else 0.0


def stamp(info: dict[str, Any]) -> str:
    """Changes whenever the file does. A time is no name for its content, so the path goes with that."""
    tag = next(filter(None, map(info.get, _VERSION_FIELDS)), None)
    if info.get("ETag"):
        # Some stores quote it in one kind of answer and not in another. Records' keys have it quoted.
        return '"{}"'.format(info["ETag"].strip('"'))
    # One store gives a time as a number in a listing, and as a date for a single file.
    time = round(modified(info), 3) or next(filter(None, map(info.get, _TIME_FIELDS)), "")
    return str(tag or f"{info['name']}:{time}")


def info(fs: Any, uri: str) -> dict[str, Any]:
    fs.invalidate_cache()
    return fs.info(uri)


def listing(fs: Any, folder: str) -> dict[str, dict[str, Any]]:
    """Every file below it, by URI."""
    fs.invalidate_cache()
    found = fs.find(folder, detail=True).values()
    files = [info for info in found if info["type"] == "file" and not info["name"].endswith("/")]
    # A store's own name for the folder may lack an account, or spell a revision another way.
    prefix = fs._strip_protocol(folder).rstrip("/") + "/"
    if files and not files[0]["name"].startswith(prefix):
        prefix = fs.info(folder)["name"].rstrip("/") + "/"
    inside = (info for info in files if info["name"].startswith(prefix))
    return {f"{folder}/{info['name'].removeprefix(prefix)}": info for info in inside}


def versioned_bytes(fs: Any, uri: str, start: int, end: int | None) -> tuple[bytes, str]:
    """Bytes of a file, and the stamp of the version that they came from, or of a later one."""
    if _kind(uri) != "s3":
        return fs.cat_file(uri, start or (None if end is None else 0), end), stamp(info(fs, uri))
    from fsspec.asyn import sync

    bucket, _, key = uri.removeprefix("s3://").partition("/")
    part = {} if end is None else {"Range": f"bytes={start}-{end - 1}"}
    # Unlike `cat_file`, this tells the ETag without a second request.
    response = fs.call_s3("get_object", Bucket=bucket, Key=key, **part, **fs.req_kw)
    return sync(fs.loop, response["Body"].read), stamp(response)
