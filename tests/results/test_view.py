"""`wmscore view`, on a real port."""

import http.client
import json
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import wmscore
from tests.results.footage import DARKEST, LENGTH, SAMPLES, numbered, numbers_in, tiles_of, write_footage
from tests.support.clips import noisy, save
from tests.support.commands import exit_code
from tests.support.servers import wait_until
from wmscore.view.server import server_for


@contextmanager
def serving(out):
    """Yields the port."""
    with server_for(str(out), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers={name.replace("_", "-"): v for name, v in headers.items()})
        response = connection.getresponse()
        return response.status, response.read().decode()


def clip(port, query):
    status, content = get(port, f"/clip?{query}")
    assert status == 200, content
    return json.loads(content)


def assert_every_clip_is_served(port):
    for name, sample in product(("step_1", "step_2", "step_3"), range(SAMPLES)):
        tiles = tiles_of(clip(port, f"clip={sample}&of={name}"))
        assert numbers_in(tiles["real"]) == numbers_in(tiles["0"]) == list(range(LENGTH))
        assert tiles["0"][0, -20:].mean((0, 1)).argmax() == 2 * (sample % 2)
        assert (tiles["0"][DARKEST, -20:].mean() < 60) == (name == "step_3")


@pytest.fixture(scope="module")
def port(flickering):
    with serving(flickering[0]["out"]) as port:
        yield port


def test_every_clip_of_a_folder_is_served(port):
    assert_every_clip_is_served(port)


@pytest.mark.slow
def test_every_clip_on_s3_is_served(bucket):
    settings = write_footage(bucket)
    wmscore.score(**settings)
    with serving(settings["out"]) as port:
        assert_every_clip_is_served(port)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("127.0.0.1", 200),
        ("site.example", 403),
        ("localhost.example:80", 403),
        ("", 403),
    ],
)
def test_it_answers_to_its_own_names_only(port, host, status):
    assert [get(port, path, Host=host)[0] for path in ("/", "/clip?clip=0&of=step_1")] == [status, status]


def test_it_serves_the_runs_own_clips_and_nothing_else(port, flickering):
    other = f"{flickering[0]['benchmark']}/0.mp4"
    paths = ["/run.json", "/../benchmark/0.mp4", other, "/clip", "/clip?clip=0", "/clip?clip=0&of=step_9"]
    paths += [
        f"/clip?clip={other}&of=step_1",
        "/clip?clip=0&of=../benchmark",
        "/clip?clip=0&of=step_1&score=x",
    ]
    assert {get(port, path)[0] for path in paths} == {404}
    assert get(port, "/clip?clip=0&of=step_1", Sec_Fetch_Site="cross-site")[0] == 403


def test_a_file_that_is_not_the_scored_one_is_refused_until_it_is_scored(flickering, tmp_path):
    shutil.copytree(Path(flickering[0]["out"]).parent, tmp_path, dirs_exist_ok=True)
    settings = flickering[0] | {name: tmp_path / name for name in ("benchmark", "generations", "out")}
    wmscore.score(**settings)
    with serving(tmp_path / "out") as port:
        (tmp_path / "generations/step_1/0.mp4").touch()
        (tmp_path / "generations/step_1/1.mp4").unlink()
        save(tmp_path / "generations/step_1/2.mp4", numbered()[::-1])
        touched, gone, changed = (get(port, f"/clip?clip={sample}&of=step_1") for sample in range(3))
        assert (touched[0], gone[0], changed[0]) == (200, 409, 409)
        assert "is gone" in gone[1] and "has changed since it was scored" in changed[1]
        wmscore.score(**settings)
        get(port, "/")
        assert numbers_in(tiles_of(clip(port, "clip=2&of=step_1"))["0"]) == list(range(LENGTH))[::-1]
        assert "no usable clip" in get(port, "/clip?clip=1&of=step_1")[1]


def test_a_part_of_a_file_and_a_folder_of_frames_are_served_as_they_were_scored(tmp_path):
    real = numbered()
    save(tmp_path / "wide.mp4", np.concatenate([np.zeros_like(real), real], axis=2))
    row = {"id": "a", "video": "wide.mp4", "start": 3, "stride": 2, "frames": 4, "box": "0.5,0,0.5,1"}
    (tmp_path / "manifest.json").write_text(json.dumps([row]))
    (tmp_path / "generations/model/a").mkdir(parents=True)
    for i in (8, 9, 10, 11):
        Image.fromarray(real[i]).save(tmp_path / f"generations/model/a/{i}.png")
    places = {name: tmp_path / name for name in ("generations", "out")}
    wmscore.score(benchmark=tmp_path / "manifest.json", **places, metrics="psnr")
    with serving(tmp_path / "out") as port:
        tiles = tiles_of(clip(port, "clip=a&of=model"))
    assert (numbers_in(tiles["real"]), numbers_in(tiles["0"])) == ([3, 5, 7, 9], [8, 9, 10, 11])


@pytest.mark.slow
def test_any_clip_plays_from_the_tables(page, port):
    page.open(f"http://127.0.0.1:{port}/", "#a=step_3&b=step_1").picture()
    assert len(page.each("#differing a.playable")) == len(page.each("#clips a.playable")) == SAMPLES
    page.click("#differing a", "5")
    picture = page.picture(DARKEST)
    assert page.numbers(picture) == {DARKEST} and page.each("#clip-title b") == ["5"]
    assert page.each("#tiles figcaption span")[:3] == ["Real", "step_3", "step_1"]
    assert all(len(page.numbers(each)) == 1 for each in page.watch(frames=5))


@pytest.mark.slow
def test_a_long_clip_starts_at_its_worst_frame_and_then_comes_whole(page, tmp_path):
    for sample in "ab":
        real = numbered(600, size=(16, 16))
        generated = noisy(real, 2 if sample == "a" else 9)
        generated[400, 8:] = 0
        save(tmp_path / f"benchmark/{sample}.mp4", real)
        save(tmp_path / f"generations/model/{sample}.npy", generated)
    wmscore.score(**{name: tmp_path / name for name in ("benchmark", "generations", "out")}, metrics="psnr")
    with serving(tmp_path / "out") as port:
        excerpt = clip(port, "clip=a&of=model&score=psnr")
        assert excerpt["more"] and numbers_in(tiles_of(excerpt)["0"]) == [t % 14 for t in range(392, 408)]
        page.open(f"http://127.0.0.1:{port}/", "#clip=a&of=model&on=psnr")
        wait_until(lambda: page.each("#scrubber", "e.max") == ["599"], 30)
        assert page.numbers(page.picture(400)) == {400 % 14}
        page.open(f"http://127.0.0.1:{port}/", "#clip=a&of=model&on=psnr&frame=5")
        assert page.numbers(page.picture(5)) == {5}


@pytest.mark.slow
def test_the_command_listens_on_loopback_and_ends_quietly(flickering):
    command = [sys.executable, "-m", "wmscore", "view", flickering[0]["out"], "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            (listening,) = psutil.Process(process.pid).net_connections()
            assert url == f"http://127.0.0.1:{listening.laddr.port}/" and listening.laddr.ip == "127.0.0.1"
            assert "step_2 is best" in get(listening.laddr.port, "/")[1]
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def test_refusals(port, flickering, tmp_path, capsys):
    assert exit_code("view", tmp_path) == exit_code("view", flickering[0]["out"], "--port", port) == 2
    said = capsys.readouterr().err
    assert "has no run.json" in said and f"cannot listen on port {port}" in said
