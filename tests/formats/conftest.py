import json
import shutil
from pathlib import Path

import pytest

from wmscore.networks import weights

ARCHIVE = Path(__file__).with_name("v1-every-metric.tar.xz")
THEN_ALL = "psnr,ssim,lpips,tlpips,fvd,fid,drift,jitter,memory,quality,clip,dino"


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Unpacks what `write_archive.py` wrote with the first release, and gives its commands by folder.

    The networks cannot be loaded, so nothing can be computed. Their fingerprints are those of the archive.
    """
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    found = {
        name: {"sha256": sha256, "fingerprint": fingerprint, "canonical": metric["canonical"]}
        for metric in json.loads(Path("out/robots/run.json").read_text())["metrics"].values()
        for (name, sha256), fingerprint in zip(metric["weights"].items(), metric["fingerprints"], strict=True)
    }
    monkeypatch.setattr(
        weights, "resolve", lambda network, *_: weights.Weights(network, "/none", {}, **found[network.name])
    )
    commands = json.loads(Path("commands.json").read_text())
    # `all` has grown since.
    commands["robots"] = commands["robots"].replace("all,latent_l2", f"latent_l2,{THEN_ALL}")
    return {name: [*command.split(), "--out", f"out/{name}"] for name, command in commands.items()}
