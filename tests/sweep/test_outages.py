"""Storage that fails for long, or is not quite S3."""

import os
import re
import subprocess
import sys
import time

import pytest

import wmscore
from tests.support.clips import as_flags, same_rows, sample_id, write_sweep
from tests.support.proxy import proxy
from wmscore import storage


def run_through(url, settings, patience=""):
    environment = os.environ | {
        "AWS_ENDPOINT_URL": url,
        "AWS_MAX_ATTEMPTS": "1",
        "WMSCORE_RETRY_SECONDS": patience,
    }
    command = [sys.executable, "-m", "wmscore", "run", *as_flags(settings)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_an_outage_longer_than_the_retries_gives_the_same_tables(scored, bucket):
    settings, began = write_sweep(bucket), []

    def answer(request):
        if request.command == "PUT" and "/scores/psnr/" in request.path and not began:
            began.append(time.monotonic())
        return 503 if began and time.monotonic() - began[0] < 25 else None

    with proxy(answer) as url:
        done = run_through(url, settings, "7")
    assert done.returncode == 0, done.stderr
    assert re.search("Progress: .*storage is failing", done.stderr) and "Waiting for it" in done.stderr
    results = wmscore.load(settings["out"])
    assert same_rows(results, scored[1]) and results.comparisons == scored[1].comparisons


@pytest.mark.slow
def test_one_object_that_always_fails_fails_alone(bucket):
    settings = write_sweep(bucket, samples=2)
    with proxy(lambda request: 500 if re.search("step_1/droid/.*mp4", request.path) else None) as url:
        done = run_through(url, settings, "7")
    assert done.returncode == 3, done.stderr
    rows = wmscore.load(settings["out"]).samples.to_pylist()
    assert [(r["checkpoint"], r["sample"]) for r in rows if r["status"] != "ok"] == [("step_1", sample_id(0))]


@pytest.mark.slow
def test_an_expired_login_ends_a_thousand_pairs_with_the_cause(bucket):
    settings, expired = write_sweep(bucket, samples=1, checkpoints=1, length=2, size=(16, 16)), []
    clip = storage.read(f"{settings['generations']}/step_1/{sample_id(0)}/gen.mp4")
    places = [f"{settings['generations']}/step_{step}/{sample_id(0)}/gen.mp4" for step in range(2, 1001)]
    storage.concurrently(lambda uri: storage.write(uri, clip + uri.encode()), places)

    def answer(request):
        if request.command == "PUT" and "/scores/psnr/" in request.path and not expired:
            expired.append(time.monotonic())
        return (400, "ExpiredToken") if expired else None

    with proxy(answer) as url:
        done = run_through(url, settings)
    assert done.returncode == 1 and time.monotonic() - expired[0] < 6 * 60
    assert "has expired" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr, done.stderr


def test_an_unknown_profile_is_a_lasting_fault(bucket):
    from botocore.exceptions import ProfileNotFound, TokenRetrievalError, UnauthorizedSSOTokenError

    errors = (
        ProfileNotFound(profile="a"),
        TokenRetrievalError(provider="sso", error_msg=""),
        UnauthorizedSSOTokenError(),
    )
    for error in errors:

        def fail(error=error):
            raise error

        with pytest.raises(wmscore.errors.LastingFault, match="login for"):
            storage.files._attempt(bucket, fail, patience=0)


@pytest.mark.slow
def test_a_store_that_lists_bare_etags_and_rejects_checksums(scored, bucket):
    settings = write_sweep(bucket)

    def answer(request):
        has_checksum = any(
            "checksum" in name.lower() or name.lower() == "x-amz-trailer" for name in request.headers
        )
        return (400, "InvalidArgument") if has_checksum else None

    with proxy(
        answer, rewrite=lambda body: re.sub(rb'<ETag>(?:"|&quot;|&#34;)(\w+)[^<]*', rb"<ETag>\1", body)
    ) as url:
        done = run_through(url, settings)
    assert done.returncode == 0, done.stderr
    # The keys are those of the same files with quotes.
    again = wmscore.score(**settings)
    assert same_rows(again, scored[1]) and again.run["counts"]["reused"] == 6
