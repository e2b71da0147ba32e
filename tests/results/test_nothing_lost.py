"""An output folder is replaced whole or not at all, and only by results that cover it."""

import errno
import itertools
from pathlib import Path

import pytest

import wmscore
from tests.results.sweeps import make_sweep
from tests.results.test_commands import wmscore as command
from wmscore import storage
from wmscore.errors import Refused, WmscoreError
from wmscore.report.formats import FILES, encoded

STEPS = {"step_1": 2.0, "step_2": 1.0}


def results_of(errors=STEPS, episodes=3, metrics=("psnr", "lpips")):
    return make_sweep(errors, episodes, cameras=1, metrics=metrics).results()


OLD, NEW = results_of(), results_of(STEPS | {"step_3": 0.5})


class Killed(BaseException):
    pass


def saved_until(results, out, changes, monkeypatch):
    """Whether it finished. Nothing is written or removed after so many changes, as after a kill."""
    count = itertools.count()

    def mortal(change):
        def changed(*arguments, **keywords):
            if next(count) >= changes:
                raise Killed
            return change(*arguments, **keywords)

        return changed

    with monkeypatch.context() as patch:
        for name in ("write", "remove"):
            patch.setattr(storage, name, mortal(getattr(storage, name)))
        try:
            results.save(out)
        except Killed:
            return False
    return True


@pytest.mark.parametrize("on_s3", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_kill_at_any_write_leaves_one_whole_result(on_s3, tmp_path, request, monkeypatch):
    root, versions = (
        request.getfixturevalue("bucket") if on_s3 else str(tmp_path),
        [encoded(OLD), encoded(NEW)],
    )
    for changes in itertools.count():
        out = f"{root}/{changes}"
        for name, content in versions[0].items():
            storage.write(f"{out}/{name}", content)
        finished = saved_until(NEW, out, changes, monkeypatch)
        assert wmscore.load(out) in (OLD, NEW)
        # Whatever another program finds there is of one version.
        files = {name: storage.read(f"{out}/{name}") for name in FILES}
        usable = {
            name: content for name, content in files.items() if any(content == v[name] for v in versions)
        }
        assert any(usable.items() <= version.items() for version in versions)
        if finished:
            break
        # A second kill, in the next run.
        saved_until(NEW, out, 3, monkeypatch)
        assert wmscore.load(out) in (OLD, NEW)
    assert changes > 2 * len(FILES) and files == versions[1]


def test_report_finishes_a_replacement_that_was_cut_short(tmp_path, monkeypatch):
    OLD.save(tmp_path)
    saved_until(NEW, tmp_path, len(FILES) + 4, monkeypatch)
    assert b"wmscore report" in (tmp_path / "samples.parquet").read_bytes()
    assert command("report", tmp_path).exit_code == 0
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == encoded(NEW)


def test_a_full_disk_leaves_the_earlier_result(tmp_path, monkeypatch):
    OLD.save(tmp_path)
    count, write = itertools.count(), Path.write_bytes

    def until_full(path, content):
        if next(count) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(WmscoreError, match="No space left"):
        NEW.save(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == encoded(OLD)


@pytest.mark.parametrize("name", FILES)
def test_a_users_own_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"format": 1, "mine": true}')
    with pytest.raises(Refused, match=f"{name} is not from a wmscore sweep"):
        OLD.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": 1, "mine": true}']


def test_ones_own_notes_in_place_of_the_report_are_not_overwritten(tmp_path):
    OLD.save(tmp_path)
    (tmp_path / "report.md").write_text("# Notes")
    assert command("report", tmp_path).exit_code == 2 and (tmp_path / "report.md").read_text() == "# Notes"


def resized():
    sweep = make_sweep(STEPS, 3, cameras=1, metrics=("psnr", "lpips"))
    sweep.run["protocol"]["size"] = (64, 64)
    return sweep.results()


@pytest.mark.parametrize(
    "less",
    [results_of({"step_2": 1.0}), results_of(episodes=2), results_of(metrics=["psnr"]), resized()],
    ids=["checkpoints", "samples", "metrics", "protocol"],
)
def test_results_that_are_not_covered_stay_within_reach(tmp_path, less, capsys):
    OLD.save(tmp_path)
    for _ in range(2):
        less.save(tmp_path)
    (kept,) = (tmp_path / "earlier").iterdir()
    assert wmscore.load(kept) == OLD and wmscore.load(tmp_path).summary == less.summary
    assert capsys.readouterr().err.count(str(kept)) == 1
    assert f"earlier/{kept.name}/report.html" in (tmp_path / "report.html").read_text()


def test_results_that_are_covered_are_just_replaced(tmp_path):
    for results in (OLD, OLD, NEW):
        results.save(tmp_path)
    assert not (tmp_path / "earlier").exists()


def test_a_run_that_scored_nothing_replaces_nothing(tmp_path):
    OLD.save(tmp_path)
    sweep = make_sweep(STEPS, 3)
    for name in STEPS:
        sweep.lose(name, sweep.ids)
    assert sweep.results().save(tmp_path) == f"{tmp_path}/unscored"
    assert wmscore.load(tmp_path) == OLD and wmscore.load(tmp_path / "unscored").best is None
