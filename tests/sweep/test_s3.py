import os
import random
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

import wmscore
from tests.support.clips import run_command, same_rows, write_sweep
from tests.support.proxy import proxy
from wmscore import storage
from wmscore.errors import Unavailable


def run_through(url, settings):
    # One attempt each in botocore, so that the faults reach wmscore's own retries.
    environment = os.environ | {"AWS_ENDPOINT_URL": url, "AWS_MAX_ATTEMPTS": "1"}
    return subprocess.run(run_command(settings), env=environment, capture_output=True, text=True)


def test_s3_gives_the_same_rows_as_folders(scored, on_ray, bucket):
    settings = write_sweep(f"{bucket}/a b [1]*")
    assert same_rows(wmscore.score(**settings, workers=3), scored[1])
    assert same_rows(wmscore.load(settings["out"]), scored[1])
    assert wmscore.score(**settings).run["counts"]["reused"] == 6


@pytest.mark.slow
def test_a_server_that_fails_one_request_in_five(scored, bucket):
    settings, chance, faults = write_sweep(bucket), random.Random(0), []

    def answer(request):
        faults.append(chance.choice([500, 503, 0]) if chance.random() < 0.2 else None)
        return faults[-1]

    with proxy(answer) as url:
        done = run_through(url, settings)
    assert done.returncode == 0, done.stderr
    assert {500, 503, 0} <= set(faults)
    assert same_rows(wmscore.load(settings["out"]), scored[1])


def test_denied_credentials_are_refused_in_one_line(bucket):
    with proxy(lambda request: 403) as url:
        done = run_through(url, write_sweep(bucket, samples=1, checkpoints=1))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "denied" in done.stderr


@pytest.mark.slow
def test_public_and_requester_pays_buckets_each_get_their_own_access(scored, s3, bucket):
    public, paid = f"{bucket}-public", f"{bucket}-paid"
    for name in (public, paid):
        s3.mkdir(name)
    places = {"benchmark": write_sweep(paid)["benchmark"], "generations": write_sweep(public)["generations"]}
    settings = scored[0] | places | {"out": f"{bucket}/out"}

    def answer(request):
        is_signed, pays = (name in request.headers for name in ("Authorization", "x-amz-request-payer"))
        if not is_signed:
            # For the server behind, which knows nothing of public buckets.
            request.headers["Authorization"] = (
                "AWS4-HMAC-SHA256 Credential=test/20250101/us-east-1/s3/aws4_request"
            )
        wanted = {public: (False, False), paid: (True, True), bucket: (True, False)}
        return (
            None if (is_signed, pays) == wanted[f"s3://{urlsplit(request.path).path.split('/')[1]}"] else 403
        )

    with proxy(answer) as url:
        unasked = run_through(url, settings)
        done = run_through(url, settings | {"requester_pays": paid})
    assert unasked.returncode == 2 and "--requester-pays" in unasked.stderr
    assert done.returncode == 0, done.stderr
    assert same_rows(wmscore.load(settings["out"]), scored[1])


def test_another_store_gives_the_same_rows_and_notices_a_replaced_file(scored, tmp_path):
    settings = write_sweep(f"memory://{tmp_path.name}")
    assert same_rows(wmscore.score(**settings), scored[1])
    file = next(iter(storage.list_files(settings["generations"]).values()))
    storage.write(file.uri, file.read()[::-1])
    with pytest.raises(Unavailable, match="replaced"):
        file.read(0, 10)
    assert wmscore.score(**settings).run["counts"] == {"computed": 0, "reused": 5, "missing": 0, "failed": 1}


@pytest.mark.parametrize(
    ("uri", "package", "extra"), [("gs://b/x", "gcsfs", "gs"), ("az://b/x", "adlfs", "az")]
)
def test_a_store_without_its_package_names_the_extra(monkeypatch, uri, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(wmscore.Refused, match=rf"wmscore\[{extra}\]"):
        storage.resolve(uri)


def test_a_large_file_is_read_in_ranges(bucket, monkeypatch):
    monkeypatch.setattr(storage.files, "_STREAM_BUFFER_BYTES", 100)
    storage.write(f"{bucket}/file", bytes(range(256)) * 4)
    with storage.find(f"{bucket}/file").open() as stream:
        stream.seek(-300, os.SEEK_END)
        assert stream.read(400) == (bytes(range(256)) * 2)[-300:]


def test_a_missing_bucket_cannot_be_written(s3):
    with pytest.raises(Unavailable, match="cannot write"):
        storage.write("s3://no-such-bucket/file", b"")
