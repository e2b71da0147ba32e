"""Windows of one long file against as many small files: CPU seconds, exactness, and bytes read from S3.

    python -m benchmarks.windows CLIP.mp4 [--codec h264 av1] [--window 49] [--s3]

The long file repeats CLIP forwards and backwards, with each frame's number drawn in it. Both sides are the
same sweep of one checkpoint, in this process, on one thread and with an empty store.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from itertools import islice
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import av
import cv2
import numpy as np
import s3fs

from tests.support import servers
from wmscore.engine.driver import Driver
from wmscore.engine.executors.inline import Executor
from wmscore.engine.process import limit_threads
from wmscore.inputs.benchmarks import read_benchmark
from wmscore.inputs.decoding import decode
from wmscore.sweep.prepare import prepare
from wmscore.sweep.settings import read_settings

# Both with their encoders' own distance between keyframes, which is far longer than LeRobot's two frames.
CODECS = {"h264": ("libx264", {"preset": "veryfast", "bf": "3"}), "av1": ("libsvtav1", {"preset": "12"})}


def frames_of(path: Path) -> Iterator[np.ndarray]:
    with av.open(str(path)) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def numbered(clip: list[np.ndarray], count: int) -> Iterator[np.ndarray]:
    there_and_back = clip + clip[-2:0:-1]
    for number in range(count):
        frame = there_and_back[number % len(there_and_back)].copy()
        yield cv2.putText(frame, str(number), (8, 32), cv2.FONT_HERSHEY_PLAIN, 2, (255, 255, 255), 2)


def encode(path: Path, frames: Iterable[np.ndarray], codec: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(CODECS[codec][0], 30, CODECS[codec][1])
        for number, frame in enumerate(frames):
            if not number:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_inputs(root: Path, args: argparse.Namespace, codec: str) -> int:
    """Returns how many windows equal the same frames of one pass through the whole file."""
    encode(root / "long.mp4", numbered(list(frames_of(args.clip)), args.frames), codec)
    spacing, rng = args.frames // args.count, np.random.default_rng(0)
    starts = [i * spacing + int(rng.integers(spacing - args.window + 1)) for i in range(args.count)]
    rows = [
        {"id": f"{i:04}", "video": "long.mp4", "start": s, "frames": args.window}
        for i, s in enumerate(starts)
    ]
    (root / "windows.json").write_text(json.dumps(rows))
    whole, position, exact = frames_of(root / "long.mp4"), 0, 0
    for sample, start in zip(read_benchmark(str(root / "windows.json")).samples, starts, strict=True):
        frames = list(islice(whole, start - position, start - position + args.window))
        position = start + args.window
        exact += np.array_equal([frame.pixels for frame in decode(sample.video)], frames)
        encode(root / f"small/{sample.id}.mp4", frames, codec)
        encode(root / f"runs/model/{sample.id}.mp4", (cv2.blur(frame, (3, 3)) for frame in frames), "h264")
    return exact


def cpu_seconds(root: Path, benchmark: str, metrics: str, samples: str = "*") -> float:
    with tempfile.TemporaryDirectory() as out:
        given = {"benchmark": root / benchmark, "generations": root / "runs", "out": out}
        given |= {"metrics": metrics, "samples": samples}
        started, executor = time.process_time(), Executor()
        results = Driver(executor).results(prepare(read_settings(None, given), executor.device))
        assert not results.run["counts"]["failed"]
        return time.process_time() - started


@contextmanager
def counting_proxy(endpoint: str, counts: list[int]) -> Iterator[str]:
    """In front of an S3 server. It notes the size of every answer that holds a part of the long file."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self) -> None:
            upstream = HTTPConnection(urlsplit(endpoint).netloc)
            upstream.request(self.command, self.path, headers=dict(self.headers))
            response = upstream.getresponse()
            content = response.read()
            counts.extend([len(content)] * self.path.endswith("long.mp4"))
            self.send_response_only(response.status)
            for header in response.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = forward

    with servers.http_server(Proxy) as url:
        yield url


def bytes_from_s3(root: Path, metrics: str) -> int:
    """Of the long file, by a whole `wmscore run` on Ray, from a server on loopback."""
    port, counts = servers.free_port(), list[int]()
    os.environ.update(servers.s3_environment(port))
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    with servers.moto(port), counting_proxy(endpoint, counts) as url, tempfile.TemporaryDirectory() as out:
        s3 = s3fs.S3FileSystem(endpoint_url=endpoint)
        s3.mkdir("windows")
        s3.pipe({f"windows/{name}": (root / name).read_bytes() for name in ("long.mp4", "windows.json")})
        places = ["--benchmark", "s3://windows/windows.json", "--generations", root / "runs", "--out", out]
        environment = os.environ | {"AWS_ENDPOINT_URL": url, "WMSCORE_CACHE": f"{out}/cache"}
        command = [sys.executable, "-m", "wmscore.run", *places, "--metrics", metrics]
        subprocess.run(command, env=environment, check=True, capture_output=True)
    return sum(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--codec", nargs="+", choices=CODECS, default=list(CODECS))
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--window", type=int, default=49)
    parser.add_argument("--metrics", default="psnr,ssim")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--s3", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs, which a later call takes again")
    args = parser.parse_args()
    os.environ["SVT_LOG"] = "1"
    limit_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for codec in args.codec:
            root = (args.keep or Path(folder)).resolve() / f"{codec}-{args.frames}-{args.count}-{args.window}"
            if not (root / "exact").exists():
                exact = write_inputs(root, args, codec)
                (root / "exact").write_text(str(exact))
            print(f"{codec}: {(root / 'exact').read_text()} of {args.count} windows are exact", flush=True)
            cpu_seconds(root, "small", args.metrics, samples="0000")
            turns = [
                [cpu_seconds(root, name, args.metrics) for name in ("windows.json", "small")]
                for _ in range(args.repeats)
            ]
            for windows, small in [map(median, zip(*turns, strict=True))] if turns else ():
                print(
                    f"  windows {windows:.1f} s, small files {small:.1f} s: {windows / small:.2f} times",
                    flush=True,
                )
            if args.s3:
                size, read = (root / "long.mp4").stat().st_size, bytes_from_s3(root, args.metrics)
                print(f"  from S3: {read / 1e6:.1f} MB of {size / 1e6:.1f} MB: {read / size:.2f} times")


if __name__ == "__main__":
    main()
