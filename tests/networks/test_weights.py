import hashlib
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partialmethod
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch

from tests.support.commands import exit_code
from tests.support.hub import hub, wmscore_against
from tests.support.servers import http_server
from wmscore import storage
from wmscore.cli.weights import fetch_into
from wmscore.demo import tour
from wmscore.errors import Refused
from wmscore.networks.catalogue import ALEXNET, I3D, INCEPTION, WAN_VAE
from wmscore.networks.weights import MissingWeights, downloads_folder, resolve
from wmscore.scorers.registry import VIDEO_METRICS


@pytest.fixture
def served(weights, tmp_path, monkeypatch):
    """AlexNet with a loopback origin, and an empty cache."""
    monkeypatch.setenv("WMSCORE_CACHE", str(tmp_path / "cache"))

    class Files(SimpleHTTPRequestHandler):
        __init__ = partialmethod(SimpleHTTPRequestHandler.__init__, directory=str(weights))

    with http_server(Files) as url:
        pin = hashlib.sha256((weights / ALEXNET.path).read_bytes()).hexdigest()
        yield replace(ALEXNET, origin=f"{url}/{ALEXNET.path}", pin=pin)


def test_a_download_happens_once(served):
    first = resolve(served, None)
    assert (first.canonical, first.sha256) == (True, served.pin)
    assert resolve(replace(served, origin=f"{served.origin}.gone"), None) == replace(
        first, network=replace(served, origin=f"{served.origin}.gone")
    )


def test_the_demo_downloads_what_it_can_reach_and_names_the_rest(served, monkeypatch, capsys):
    unreachable = replace(I3D, origin=f"{served.origin}.gone")
    for name, network in (("lpips", served), ("tlpips", served), ("fvd", unreachable)):
        monkeypatch.setitem(
            VIDEO_METRICS.built_in, name, replace(VIDEO_METRICS.built_in[name], networks=[network])
        )
    assert tour._with_published_weights(("psnr", "lpips", "tlpips", "fvd"), None) == [
        "psnr",
        "lpips",
        "tlpips",
    ]
    assert [path.name for path in downloads_folder().iterdir()] == [ALEXNET.path]
    assert f"Leaving out fvd: cannot download {I3D.path}" in capsys.readouterr().err


def test_a_git_blob_id_is_a_pin(served, weights):
    blob = subprocess.check_output(["git", "hash-object", weights / ALEXNET.path], text=True).strip()
    assert resolve(replace(served, pin=blob, has_known_answer=False), None).canonical


@pytest.mark.parametrize(("change", "cause"), [({"pin": "0" * 64}, "does not match its pin"), ({}, "404")])
def test_a_bad_download_leaves_nothing(served, change, cause):
    with pytest.raises(MissingWeights, match=f"{cause}.*put it at .*{ALEXNET.path}"):
        resolve(replace(served, **change or {"origin": f"{served.origin}.gone"}), None)
    assert not list(downloads_folder().iterdir())


@pytest.mark.parametrize(("fault", "requests"), [("cut", 2), (503, 2), (403, 1)])
def test_a_download_is_tried_again_where_that_may_help(served, weights, fault, requests):
    seen, content = [], (weights / ALEXNET.path).read_bytes()

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            spoils = len(seen) == 1 and fault
            self.send_response(spoils if spoils in (403, 503) else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:1000] if spoils else content)

    with http_server(Flaky) as url, pytest.raises(MissingWeights) if fault == 403 else nullcontext():
        assert resolve(replace(served, origin=f"{url}/weights"), None).canonical
    assert len(seen) == requests


@pytest.mark.parametrize("on_s3", [False, True])
def test_fetch_repairs_a_file_that_was_cut_short_and_keeps_ones_own(
    served, weights, tmp_path, request, on_s3
):
    folder, content = (
        request.getfixturevalue("bucket") if on_s3 else str(tmp_path),
        (weights / ALEXNET.path).read_bytes(),
    )
    storage.write(f"{folder}/{ALEXNET.path}", content[:1000])
    fetch_into(folder, [served])
    assert storage.read(f"{folder}/{ALEXNET.path}") == content
    fetch_into(folder, [replace(served, origin=f"{served.origin}.gone", pin="0" * 64)])


def test_fetch_adds_the_files_that_an_upload_left_out(weights, bucket, tmp_path):
    files = {f"vae/{path.name}": path.read_bytes() for path in (weights / WAN_VAE.path).iterdir()}
    storage.write(f"{bucket}/{WAN_VAE.path}/config.json", files["vae/config.json"])
    pin = hashlib.sha256(max(files.values(), key=len)).hexdigest()
    program = "from dataclasses import replace; from wmscore.cli.weights import fetch_into;"
    program += "from wmscore.networks.catalogue import WAN_VAE;"
    program += f"fetch_into({bucket!r}, [replace(WAN_VAE, pin={pin!r})])"
    with hub(files) as url:
        environment = os.environ | {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_XET": "1"}
        subprocess.run([sys.executable, "-c", program], env=environment | {"HF_HUB_OFFLINE": "0"}, check=True)
    assert storage.list_files(f"{bucket}/{WAN_VAE.path}").keys() == {name[4:] for name in files}


def test_every_built_in_network_has_a_pin():
    assert all(network.pin for metric in VIDEO_METRICS.built_in.values() for network in metric.used_networks)


def test_a_damaged_cache_is_made_again(served):
    expected = resolve(served, None).fingerprint
    for path in filter(Path.is_file, storage.cache_folder().rglob("*")):
        path.write_bytes(b"damaged" * 100)
    found = resolve(served, None)
    assert (found.fingerprint, found.canonical) == (expected, True)


def test_nothing_is_downloaded_beside_a_named_folder(served, tmp_path):
    with pytest.raises(MissingWeights, match=f"put it at {tmp_path}/{ALEXNET.path}"):
        resolve(served, str(tmp_path))
    assert not downloads_folder().exists()


def test_unpinned_weights_are_canonical_only_with_the_known_answer(weights, tmp_path):
    found = {n.name: resolve(n, str(weights)).canonical for n in (ALEXNET, I3D, INCEPTION, WAN_VAE)}
    assert found == {"alexnet": True, "i3d": True, "inception": False, "wan_vae": False}
    state = torch.load(weights / ALEXNET.path)
    torch.save(state | {"features.6.bias": state["features.6.bias"] + 0.5}, tmp_path / ALEXNET.path)
    assert not resolve(ALEXNET, str(tmp_path)).canonical


def test_wrong_or_hostile_files_are_refused(weights, tmp_path):
    class Hostile:
        def __reduce__(self):
            return shutil.rmtree, (str(tmp_path / "victim"),)

    (tmp_path / "victim").mkdir()
    for content in ((weights / I3D.path).read_bytes(), b"<html>", pickle.dumps(Hostile(), 2)):
        (tmp_path / ALEXNET.path).write_bytes(content)
        with pytest.raises(Refused, match="does not load as alexnet"):
            resolve(ALEXNET, str(tmp_path))
    assert (tmp_path / "victim").exists()


def test_weights_on_s3_are_the_same_weights(weights, bucket):
    for network in (ALEXNET, WAN_VAE):
        local = resolve(network, str(weights))
        local.copied_to(f"{bucket}/{network.path}")
        remote = resolve(network, bucket)
        assert storage.is_remote(remote.uri)
        assert (remote.fingerprint, remote.canonical) == (local.fingerprint, local.canonical)


def test_verify_tells_real_weights_from_stand_ins(weights, tmp_path):
    with hub({}) as url:
        done = wmscore_against(url, tmp_path, "weights", "verify", weights, "--metrics", "lpips,fid")
    assert done.returncode == 1
    assert f"ok: {ALEXNET.path} is not the pinned file, and gives the known answer" in done.stdout
    assert f"not canonical: {INCEPTION.path}" in done.stdout


def test_fetch_deletes_a_hub_download_that_misses_its_pin(tmp_path):
    with hub({"vae/config.json": b"{}", "vae/diffusion_pytorch_model.safetensors": b"other weights"}) as url:
        done = wmscore_against(url, tmp_path, "weights", "fetch", tmp_path / "w", "--metrics", "latent_l2")
    assert done.returncode == 1
    assert "does not match its pin" in done.stderr
    assert not list((tmp_path / "w").iterdir())


def test_the_weights_commands_take_the_metrics_options(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("WMSCORE_CACHE", str(tmp_path / "cache"))
    assert exit_code("weights", "verify", tmp_path, "--metrics=lpips", "--lpips-net=vgg") == 1
    said = capsys.readouterr().out
    assert "vgg16" in said and "alexnet" not in said
