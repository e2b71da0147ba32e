"""`wmscore probe`, from saved files to the output folder."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner

import wmscore
from wmscore import metrics, storage
from wmscore.cli.probe import probe
from wmscore.errors import BadInput, Refused
from wmscore.evaluation import Episodes, GoalReaching
from wmscore.probe import arrays, items, measures
from wmscore.probe.metrics import PROBE_METRICS
from wmscore.probe.score import saved_files, score_saved
from wmscore.results.model import where
from wmscore.storage import File

OPTIONS = PROBE_METRICS.built_in["linear"].options


def features(noise, rows=703):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=200 + rows)
    x = (random.normal(size=(3, 1, 8))[labels] + noise * random.normal(size=(len(labels), 2, 8))).astype("f")
    return {"train_x": x[:200], "train_y": labels[:200], "test_x": x[200:], "test_y": labels[200:]}


def latents(noise):
    random = np.random.default_rng(1)
    target, points = random.normal(size=(12, 4, 6)), random.normal(size=(12, 20, 3))
    return {
        "pred": target + noise * np.arange(1, 5)[:, None] * random.normal(size=target.shape),
        "target": target,
        "pred_points": points + noise * random.normal(size=points.shape),
        "target_points": points,
        "similarity": np.eye(30) + noise * random.normal(size=(30, 30)),
        "logits": np.eye(7)[np.arange(30) % 7] + noise * random.normal(size=(30, 7)),
        "labels": np.arange(30) % 7,
        "z": target,
    }


def walks(speed, count=16):
    """Episodes of different lengths along a line, towards a goal at 2."""
    positions = [np.minimum(speed * np.arange(3 + i % 4), 2)[:, None] for i in range(count)]
    distances = [2 - path[:, 0] for path in positions]
    return {
        "success": [distance < 0.1 for distance in distances],
        "distances": distances,
        "positions": positions,
        "actions": [np.sin(path) for path in positions],
        "goal": np.full((count, 1), 2.0),
    }


def by_step(log):
    rows = [
        {"episode": f"e{i}", "step": step, "goal": log["goal"][i].tolist(), "note": "the user's own"}
        | {name: log[name][i][step].tolist() for name in log if name != "goal"}
        for i, flags in enumerate(log["success"])
        for step in range(len(flags))
    ]
    return pa.Table.from_pylist(rows[::-1])


def by_episode(log):
    return pa.table({f" {name.title()}": [episode.tolist() for episode in log[name]] for name in log})


def padded(log):
    def pad(episodes):
        return np.stack([np.pad(e, [(0, 6 - len(e))] + [(0, 0)] * (e.ndim - 1)) for e in episodes])

    lengths = [len(flags) for flags in log["success"]]
    return {name: pad(log[name]) for name in log if name != "goal"} | {"goal": log["goal"], "length": lengths}


def encoded(content):
    buffer = io.BytesIO()
    pq.write_table(content, buffer) if isinstance(content, pa.Table) else np.savez(buffer, **content)
    return buffer.getvalue()


def read(content, suffix=None):
    suffix = suffix or (".parquet" if isinstance(content, pa.Table) else ".npz")
    raw = content if isinstance(content, bytes) else encoded(content)
    return arrays.read(File(f"/saved{suffix}", len(raw), "", 0, raw))


def control_summary(log):
    row = GoalReaching(
        {"": Episodes(log["success"], **{n: log[n] for n in log if n != "success"})}
    ).summary()[""]
    return {name.lower(): float(value) for name, value in row.items() if name != "final distance"}


@pytest.mark.parametrize("form", [by_step, by_episode, padded])
def test_every_form_of_a_log_gives_the_librarys_table(form):
    found = measures.control(read(form(walks(0.5))), OPTIONS)
    expected = control_summary(walks(0.5))
    assert {name: np.nanmean(found.values[name]) for name in expected} == pytest.approx(expected)


def test_a_final_flag_alone_says_nothing_of_earlier_steps():
    found = measures.control(read({"success": [1, 0], "distances": [[2, 0], [2, 1]]}), OPTIONS)
    assert {name: values.tolist() for name, values in found.values.items()} == {
        "success": [True, False],
        "final_distance": [0, 1],
        "progress": [1, 0.5],
    }


def test_a_table_of_features_and_bfloat16_tensors_read_as_arrays():
    saved = features(1, rows=9)
    table = {
        "split": ["Train"] * 200 + ["test "] * 9,
        **{name: np.concatenate([saved[f"train_{name}"], saved[f"test_{name}"]]).tolist() for name in "xy"},
    }
    np.testing.assert_equal({name: read(pa.table(table))[name] for name in saved}, saved)
    z = torch.randn(4, 3).bfloat16()
    np.testing.assert_array_equal(read(safetensors.torch.save({"z": z}), ".safetensors")["z"], z.float())


@pytest.mark.parametrize("episodes", [None, np.arange(703) ** 2 // 50_000])
def test_blocks_of_test_rows_average_to_the_librarys_score(episodes):
    saved = {name: a[:, 0] if a.ndim == 3 else a for name, a in features(1).items()}
    for split in ("train", "test"):
        saved[f"{split}_y"] = np.stack([saved[f"{split}_y"], np.sin(saved[f"{split}_x"][:, 0])], 1)
    found = measures.linear(saved | ({} if episodes is None else {"test_episode": episodes}), OPTIONS)
    assert len(found.ids) == (items.MOST_BLOCKS if episodes is None else 10)
    assert found.values["linear_r2"].mean() == pytest.approx(metrics.linear_probe(**saved).score)


def test_the_spread_of_the_blocks_is_that_of_r2_over_fresh_test_splits():
    random = np.random.default_rng(0)

    def split(name, rows):
        x = random.normal(size=(rows, 2))
        return {f"{name}_x": x, f"{name}_y": x[:, 0] + random.normal(size=rows)}

    train = split("train", 100)
    blocks = np.array(
        [measures.linear(train | split("test", 800), OPTIONS).values["linear_r2"] for _ in range(200)]
    )
    assert (blocks.std(1) / np.sqrt(blocks.shape[1])).mean() == pytest.approx(blocks.mean(1).std(), rel=0.15)


@pytest.mark.parametrize(
    ("content", "suffix", "reason"),
    [
        (b"", ".npz", "does not read as .npz"),
        (encoded(features(1))[:-40], ".npz", "does not read as .npz"),
        (b"version https://git-lfs", ".safetensors", "does not read as .safetensors"),
        (b"PAR1", ".parquet", "does not read as .parquet"),
        ({"success": np.array([[1], [0, 1]], object)}, None, "Python objects"),
        ({"weight": [1]}, None, "holds none of"),
        ({"z": [1], "Z": [1]}, None, "both"),
        ({"success": [[0, 1]], "length": [3]}, None, "length must run from 1 to the 2"),
        (pa.table({"success": [True, None]}), None, "success has empty cells"),
        (
            pa.table({"success": [0, 1], "episode": [7, 7], "step": [0, 2]}),
            None,
            "episode 7 repeats or skips",
        ),
        (pa.table({"x": [1, 2], "y": [1, 2], "split": ["train", "val"]}), None, "not train, val"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_fails_with_its_reason(content, suffix, reason):
    with pytest.raises(BadInput, match=reason):
        read(content, suffix)


@pytest.mark.parametrize(
    ("paths", "layout", "expected"),
    [
        (["step_1.npz", "step_2.NPZ", "notes.txt"], None, {"step_1": ["saved"], "step_2": ["saved"]}),
        (["a/step_1/x.npz", "a/step_1/y.parquet", "index.parquet"], None, {"a/step_1": ["x", "y"]}),
        (["a/step_1.npz"], "{checkpoint}", {"a/step_1": ["saved"]}),
        (["s1/eval/x.npz", "s1/model.safetensors"], "{checkpoint}/*/{name}.npz", {"s1": ["x"]}),
    ],
)
def test_layouts(paths, layout, expected):
    found = saved_files({path: File(f"/{path}", 0, "", 0) for path in paths}, layout)
    assert {checkpoint: list(files) for checkpoint, files in found.items()} == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": "liner"}, "did you mean 'linear'"),
        ({"ridge": "-1"}, "--ridge"),
        ({"layout": "{name}"}, "must hold {checkpoint}"),
        ({"layout": "{checkpoint}/x/y"}, "no file fits"),
        ({"files": "other"}, "--files 'other' matches nothing"),
        ({"rank_by": "lpips"}, "unknown score"),
        ({"saved": "nowhere"}, "not a folder that holds"),
    ],
)
def test_refusals_before_any_work(tmp_path, settings, message):
    storage.write(f"{tmp_path}/saved/step_1/x.npz", b"")
    with pytest.raises(Refused, match=message):
        score_saved(**{"saved": tmp_path / "saved", "out": tmp_path / "out"} | settings)


def test_files_on_s3_are_scored_into_s3(bucket):
    storage.write(f"{bucket}/saved/step_1.npz", encoded({"success": [1, 1, 0, 1]}))
    score_saved(saved=f"{bucket}/saved", out=f"{bucket}/out")
    assert where(wmscore.load(f"{bucket}/out").summary, level="overall")["value"].to_pylist() == [0.75]


def test_a_sweep_of_saved_files(tmp_path):
    def save(path, content):
        storage.write(f"{tmp_path}/{path}", encoded(content))

    for checkpoint, noise, speed in (("step_900", 2, 0.1), ("step_1000", 0.7, 1)):
        save(f"{checkpoint}/features.npz", features(noise))
        save(f"{checkpoint}/latents.npz", latents(noise))
        save(f"{checkpoint}/maze.parquet", by_step(walks(speed)))
    out = tmp_path / "out"
    command = [str(tmp_path), "--out", str(out), "--attentive-epochs", "2", "--workers", "1"]
    assert CliRunner().invoke(probe, command, standalone_mode=False, catch_exceptions=False).return_value == 0

    results = wmscore.load(out)
    saved, flat = latents(0.7), {n: a.mean(1) if a.ndim == 3 else a for n, a in features(0.7).items()}
    seeded = torch.Generator().manual_seed(0)
    expected = control_summary(walks(1)) | {
        "linear_accuracy": metrics.linear_probe(**flat).score,
        "knn_accuracy": metrics.knn_accuracy(**flat).score,
        "attentive_accuracy": metrics.attentive_probe(**features(0.7), epochs=2, generator=seeded).score,
        "rollout_error": metrics.rollout_error(saved["pred"], saved["target"]).mean(),
        "frozen_error": np.abs(saved["target"] - saved["target"][:, :1]).mean(),
        "chamfer_distance": metrics.chamfer_distance(saved["pred_points"], saved["target_points"]).mean(),
        "recall_at_5": metrics.recall_at_k(saved["similarity"], 5),
        "top1_accuracy": metrics.topk_accuracy(saved["logits"], saved["labels"]),
        "lidar": metrics.lidar(saved["z"]),
        "rankme": (metrics.rankme(saved["z"][:, 0]) + metrics.rankme(flat["test_x"])) / 2,
    }
    rows = {
        r["metric"]: r for r in where(results.summary, checkpoint="step_1000", level="overall").to_pylist()
    }
    assert {name: rows[name]["value"] for name in expected} == pytest.approx(expected)
    assert rows["success"]["ci_low"] == pytest.approx(metrics.success_rate([True] * 16).low)
    frames = where(results.frames, checkpoint="step_1000")["rollout_error"].to_numpy().reshape(12, 4)
    np.testing.assert_allclose(frames.mean(0), metrics.rollout_error(saved["pred"], saved["target"]))
    verdicts = {r["metric"]: r["verdict"] for r in where(results.comparisons, a="step_1000").to_pylist()}
    assert [verdicts[name] for name in ("success", "linear_accuracy", "rollout_error")] == ["better"] * 3
    assert verdicts["rankme"] == "too few"
    assert results.best == "step_1000" and "step_1000" in (out / "report.html").read_text()

    # A later checkpoint saves a NaN, other labels, and only some episodes, and those without their actions.
    save("step_1100/latents.npz", latents(np.nan))
    save("step_1100/features.npz", {name: array[::-1] for name, array in features(0.7).items()})
    save("step_1100/maze.parquet", by_step(walks(1, count=10)).drop_columns("actions"))
    next((out / "records").glob("*/scores/linear/*")).write_bytes(b"damaged")
    again = score_saved(saved=tmp_path, out=out, attentive_epochs=2, workers=1)
    assert again.run["counts"] == {"computed": 3, "reused": 5, "missing": 0, "failed": 1}
    assert again.best == "step_1000"
    late = where(again.samples, checkpoint="step_1100")
    assert where(late, dataset="maze")["status"].to_pylist().count("missing") == 6
    assert "NaN" in where(late, dataset="latents")["reason"][0].as_py()
    assert "lacks the arrays" in where(late, sample="maze/episode e0")["nulls"][0].as_py()
    assert any("In features" in finding for finding in again.run["verdict"]["findings"])
