"""What a released wmscore stored must open whole. Never remake an archive: add one for a new version."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import wmscore
from tests.support.clips import save
from wmscore.report.pages import write_report


def write_inputs(root):
    """Clips by arithmetic alone, so that their bytes never change."""
    t, y, x, c = np.ogrid[:3, :12, :12, :3]
    for sample in range(2):
        frames = (7 * t + 5 * y + (3 + sample) * x + 20 * c).astype(np.uint8)
        save(root / f"benchmark/{sample}.npy", frames)
        for step in (1, 2):
            save(root / f"generations/step_{step}/{sample}.npy", frames + np.uint8(8 // step))
    return {name: root / name for name in ("benchmark", "generations", "out")} | {"metrics": "psnr,ssim"}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v?.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "out", filter="data")
    return write_inputs(tmp_path)


def psnr(results):
    return [row["psnr"] for row in results.samples.to_pylist() if row["checkpoint"].startswith("step")]


EXPECTED = pytest.approx([20 * np.log10(255 / error) for error in (8, 8, 4, 4)])


def test_the_output_folder_opens_and_gives_its_report(stored):
    results = wmscore.load(stored["out"])
    write_report(results, f"{stored['out']}/again")
    assert (psnr(results), results.best) == (EXPECTED, "step_2")
    assert "36.09" in (stored["out"] / "again/report.md").read_text()


@pytest.mark.parametrize("keep_reductions", [True, False])
def test_the_records_are_reused(stored, keep_reductions):
    if not keep_reductions:
        shutil.rmtree(next(stored["out"].glob("records/*/reductions")))
    results = wmscore.score(**stored)
    assert (psnr(results), results.run["counts"]["reused"]) == (EXPECTED, 4)
