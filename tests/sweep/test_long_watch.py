"""A watch beside a trainer that deletes, converts and misnames."""

import shutil
from pathlib import Path

import pytest

import wmscore
from tests.support.clips import same_rows, sample_id, write_sweep
from wmscore import storage
from wmscore.sweep import watch
from wmscore.sweep.api import sweep
from wmscore.sweep.settings import read_settings


@pytest.fixture
def watched(monkeypatch):
    def run(settings, *steps):
        """`steps` are what training does between one look and the next. The watch is then told to end."""
        pending, rounds = [*steps, lambda: storage.write(f"{settings['generations']}/DONE", b"")], []
        monkeypatch.setattr(watch, "sleep", lambda seconds: pending and pending.pop(0)())
        results = sweep(read_settings(None, settings | {"watch": True}), rounds.append)
        storage.remove(f"{settings['generations']}/DONE")
        return results, [each.run["checkpoints"] for each in rounds]

    return run


def delete(folder):
    for file in storage.list_files(folder).values():
        storage.remove(file.uri)


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_deleted_checkpoint_stays_across_a_restart_too(
    watched, scored, tmp_path, request, monkeypatch, on_s3
):
    settings = write_sweep(request.getfixturevalue("bucket") if on_s3 else tmp_path)
    best = f"{settings['generations']}/step_2"
    steps = lambda: None, lambda: delete(f"{best}/droid"), lambda: delete(best), lambda: None
    results, rounds = watched(settings, *steps)
    assert rounds == [["step_1", "step_2"]] and same_rows(results, scored[1])

    monkeypatch.setenv("WMSCORE_CACHE", str(tmp_path / "another machine"))
    for _ in range(2):
        results, _ = watched(settings)
        assert results.best == "step_2" and same_rows(results, scored[1])
        assert results.run["counts"] == {"computed": 0, "reused": 6, "missing": 0, "failed": 0}
        delete(f"{settings['generations']}/step_1")


def test_a_renamed_checkpoint_is_there_once(watched, tmp_path):
    settings = write_sweep(tmp_path)
    folder = Path(settings["generations"])
    results, _ = watched(settings, lambda: None, lambda: (folder / "step_2").rename(folder / "final"))
    assert results.run["checkpoints"] == ["step_1", "final"]


def test_a_clip_in_two_formats_for_a_moment_ends_no_watch(watched, scored, tmp_path, capsys):
    settings = write_sweep(tmp_path)
    clip = Path(settings["generations"], "step_1", sample_id(0), "gen.mp4")
    other = shutil.copy(clip, clip.with_suffix(".avi"))
    results, _ = watched(settings, lambda: None, other.unlink)
    assert same_rows(results, scored[1]) and capsys.readouterr().err.count("has two generations") == 1

    shutil.copy(clip, other)
    with pytest.raises(wmscore.Refused, match="two generations"):
        watched(settings)


@pytest.mark.parametrize("misnamed", [["step_1", "step_2"], ["step_2"]])
def test_files_that_do_not_pair_are_named_at_once(watched, tmp_path, capsys, misnamed):
    settings, said = write_sweep(tmp_path), []

    def rename(old, new):
        for name in misnamed:
            for path in Path(settings["generations"], name).rglob(old):
                path.rename(path.with_name(new))

    rename("gen.mp4", "pred.mp4")
    watched(settings, lambda: said.append(capsys.readouterr().err), lambda: rename("pred.mp4", "gen.mp4"))
    assert "pred.mp4" in said[0] and "--layout" in said[0]
