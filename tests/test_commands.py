"""The command line as users type it."""

import json
import os
import pickle
import re
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import wmscore
from tests.support.clips import as_flags, noisy, read, sample_id, save, scenery, write_sweep
from tests.support.commands import exit_code
from tests.support.faults import run_with
from tests.support.hub import hub, wmscore_against
from wmscore import storage
from wmscore.inputs.benchmarks import read_benchmark
from wmscore.sweep.settings import read_settings


@pytest.fixture
def settings(tmp_path):
    return write_sweep(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metrics": "psnr,lpip"}, "did you mean 'lpips'"),
        ({"metric": "psnr"}, "did you mean 'metrics'"),
        ({"workers": "0"}, "--workers cannot be '0'"),
        ({"size": "480"}, "HEIGHTxWIDTH"),
        ({"device": "tpu"}, "--device cannot be 'tpu'"),
        ({"rank_by": "fvd"}, "unknown score"),
        ({"window": 4, "context": 4}, "leaves none"),
        ({"benchmark": "{root}/nowhere"}, "missing or empty"),
        ({"benchmark": "https://example.org/clips"}, "s3://"),
        ({"layout": "{{episode}}.mp4"}, r"expected .*16:44:01\.mp4, found .*gen\.mp4"),
        ({"samples": "kitchen/*"}, "matches nothing"),
        ({"checkpoint": "step_3"}, "NAME=URI"),
        ({"metrics": "fvd", "weights": "{root}/empty"}, r"put it at .*empty/i3d_pretrained_400\.pt"),
        ({"out": "{root}/benchmark/benchmark_eval_split_v4.json/out"}, "cannot write"),
    ],
)
@pytest.mark.parametrize("command", ["run", "check"])
def test_a_bad_argument_gets_one_line(settings, tmp_path, capsys, command, change, cause):
    change = {name: str(value).format(root=tmp_path) for name, value in change.items()}
    assert exit_code(command, *as_flags(settings | change)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(cause, line)
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize(
    "text",
    [
        "benchmark: b\nout: o\nmetrics: psnr, ssim\nsamples: 007\nbatch-size: 4\nbaselines: no\n",
        "\ufeffBenchmark: b\r\n\r\nOUT: o\r\nMetrics:\r\n- PSNR\r\n- ssim\r\nsamples: ['007']\r\n"
        "Batch size: 4 # frames\r\nbaselines: FALSE\r\nwindow:\r\n",
        '{"benchmark": "b", "out": "o", "metrics": "psnr;ssim", "samples": "007", "batch_size": 4, '
        '"baselines": false, "window": null}',
    ],
)
def test_job_files_as_people_save_them(tmp_path, text):
    (tmp_path / "job.yaml").write_bytes(text.encode())
    same = {
        "benchmark": "b",
        "metrics": ["psnr", "ssim"],
        "samples": "007",
        "batch_size": 4,
        "baselines": False,
    }
    assert read_settings(tmp_path / "job.yaml", {"out": "flag"}) == read_settings(
        None, same | {"out": "flag"}
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"out: a\nout: b\n", "'out' is given twice"),
        (b"benchmark: a\nmetrcs: psnr\n", "did you mean 'metrics'"),
        (b"out: a\n\tmetrics: psnr\n", "not valid YAML.*line 2"),
        (b"", "must hold settings"),
        ("out: a".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_job_file_names_its_cause(tmp_path, monkeypatch, capsys, content, cause):
    (tmp_path / "job.yaml").write_bytes(content)
    monkeypatch.setenv("WMSCORE_JOB", str(tmp_path / "job.yaml"))
    assert exit_code("run") == 2
    assert re.search(cause, capsys.readouterr().err)


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_loads_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wmscore", *arguments], capture_output=True, text=True
    )
    assert (done.returncode, "Usage" in done.stdout) == (0, True)
    assert not re.findall(r"\| +(torch|ray|cv2|numba|pyarrow|av)$", done.stderr, re.MULTILINE)


def test_help_is_grouped_by_topic(capsys):
    assert exit_code("run", "--help") == 0
    sections = dict(re.findall(r"^(\w.*):\n((?: .*\n)+)", capsys.readouterr().out, re.MULTILINE))
    assert ["--window" in sections["Which frames are scored"], "--window" in sections["Workers"]] == [
        True,
        False,
    ]
    assert re.findall(r"--[\w-]+", sections["Options"]) == ["--help"]


@pytest.mark.slow
def test_cpu_actors_do_without_torch(settings, on_ray):
    def refuse_torch(pair):
        assert "torch" not in sys.modules

    results = run_with(settings | {"metrics": "psnr,ssim,jitter,quality"}, before_psnr=refuse_torch)
    assert results.run["counts"]["computed"] == 6


def test_check_and_the_report_flag_likely_mistakes(settings, capsys):
    mistakes = {
        "late": lambda frames, index: np.concatenate([frames[:1], frames[:-1]]),
        "bgr": lambda frames, index: frames[..., ::-1],
        "shuffled": lambda frames, index: scenery(index + 1),
    }
    generations = Path(settings["generations"])
    for name, spoil in mistakes.items():
        for index in range(3):
            save(generations / name / f"{sample_id(index)}.mp4", spoil(scenery(index), index))
    shutil.copytree(generations / "step_2", generations / "step_3")
    shutil.copytree(settings["benchmark"], generations / "copy")
    assert exit_code("check", *as_flags(settings)) == 0
    checked = capsys.readouterr().out
    assert "To compute: 21 clips" in checked
    assert not list(Path(settings["out"]).rglob("*.npz"))
    assert wmscore.score(**settings).best == "step_2"
    report = Path(settings["out"], "report.md").read_text()
    for words in ("lags", "swapped", "first frame", "same files", "identical to its reference"):
        assert (words in checked, words in report) == (True, True), words


def test_check_finds_what_would_fail(settings, capsys):
    step = Path(settings["generations"], "step_1")
    (step / sample_id(0) / "gen.mp4").unlink()
    (step / sample_id(1) / "gen.mp4").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    assert exit_code("check", *as_flags(settings)) == 3
    problems = [line for line in capsys.readouterr().out.splitlines() if line.startswith("problem")]
    assert ["LFS pointer" in problems[0], "no generation was found" in problems[1]] == [True, True]


def test_an_oversized_header_is_refused_in_little_time_and_memory(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 16000, 16000, 8, 2, 0, 0, 0))
    (tmp_path / "1.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(9999)))
    )
    program = f"""
import re, time
from tests.support.clips import read
started = time.process_time()
try:
    read({str(tmp_path)!r})
except ValueError as error:
    peak = re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
    print(time.process_time() - started < 1, int(peak) < 500_000, "limit" in str(error))
"""
    if not Path("/proc/self/status").exists():
        pytest.skip("needs Linux's account of peak memory")
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True True True\n"


@pytest.mark.slow
def test_the_real_wm4vla_sample_scores_with_every_default(real_data, weights, tmp_path):
    folder = tmp_path / "benchmark/droid/episode/036"
    shutil.copytree(real_data / "wm4vla-sample", folder)
    (folder / "caption.pickle").write_bytes(pickle.dumps({"caption": "a cup"}))
    save(
        tmp_path / "generations/model/robot/droid/episode/gen.mp4",
        noisy(read(folder / "rgb.mp4", window=49), 9),
    )
    places = {name: tmp_path / name for name in ("benchmark", "generations", "out")}
    results = wmscore.score(**places, baselines=False)
    (row,) = results.samples.to_pylist()
    assert (row["status"], row["psnr"] > 30, 0 < row["tlpips"] < 0.2) == ("ok", True, True)
    assert (row["ssim"] > 0.8, 0 < row["lpips"] < 0.2) == (True, True)
    assert results.run["metrics"].keys() >= {"fvd", "fid"}
    assert any("latent_l2 was left out" in warning for warning in results.run["warnings"])


def test_benchmark_fetch(tmp_path, bucket):
    settings = write_sweep(tmp_path, samples=2, checkpoints=0, length=49)
    files = {name: file.read() for name, file in storage.list_files(settings["benchmark"]).items()}
    with hub(files) as url:
        done = wmscore_against(url, tmp_path / "home", "benchmark", "fetch", "wm4vla", f"{bucket}/wm4vla")
        assert done.returncode == 0, done.stderr
        assert {name: file.read() for name, file in storage.list_files(f"{bucket}/wm4vla").items()} == files
        assert len(read_benchmark(f"{bucket}/wm4vla").samples) == 2
        files[f"{sample_id(1)}/rgb.mp4"] = b"spoiled"
        done = wmscore_against(url, tmp_path / "home", "benchmark", "fetch", "wm4vla", tmp_path / "local")
    assert (done.returncode, f"1 of 2 samples in {tmp_path}/local are unusable" in done.stderr) == (1, True)


@pytest.mark.slow
def test_the_demo_finds_its_faults_offline_and_shows_no_stand_in(weights, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "WMSCORE_CACHE": str(tmp_path / "cache")}
    (tmp_path / "weights").mkdir()
    for path in (*weights.glob("alexnet*"), *weights.glob("pt_inception*")):
        (tmp_path / "weights" / path.name).symlink_to(path)
    command = [sys.executable, "-m", "wmscore", "demo", "--out", tmp_path, "--weights", tmp_path / "weights"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "wmscore weights fetch --metrics fvd,fid,dino" in done.stderr
    assert done.stderr.index("Leaving out fvd") < done.stderr.index("Robots.")
    robots, rollouts = (wmscore.load(tmp_path / name / "scores") for name in ("robots", "rollouts"))
    assert robots.run["metrics"].keys() == {"video", "motion", "psnr", "ssim", "lpips", "tlpips"}

    def worst(results, metric):
        rows = [r for r in results.summary.to_pylist() if (r["level"], r["metric"]) == ("overall", metric)]
        return max(rows, key=lambda row: row["value"])["checkpoint"]

    assert (worst(robots, "lpips"), worst(robots, "tlpips")) == ("step_1000", "step_4000")
    assert [worst(rollouts, name) for name in ("drift_percent", "shake_px")] == ["strays", "shakes"]
    assert (robots.best, rollouts.best) == ("step_3000", "faithful")
    assert json.loads((tmp_path / "rollouts/scores/run.json").read_text())["counts"]["failed"] == 0
