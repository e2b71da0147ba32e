import hashlib
import pickle
import shutil
import subprocess
from dataclasses import replace
from functools import partialmethod
from http.server import SimpleHTTPRequestHandler

import pytest
import torch

from tests.support.hub import hub, wmscore_against
from tests.support.servers import http_server
from wmscore import storage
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
        assert storage.is_s3(remote.uri)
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
