"""The driver's cost at scale: tiny clips on an S3 server on loopback, so that nothing else counts.

python -m benchmarks.scale [--samples 240] [--checkpoints 10 100]
"""

import argparse
import math
import os
import re
import tempfile
from collections import Counter
from pathlib import Path

import s3fs

import wmscore
from benchmarks.processes import Measured, measured
from tests.support import servers
from tests.support.clips import as_flags, noisy, scenery
from wmscore import storage
from wmscore.engine.plan import MOST_CHECKPOINTS_PER_UNIT
from wmscore.inputs.encoding import h264


def write_clips(root: str, samples: int, checkpoints: int) -> None:
    def write(sample: int) -> None:
        frames = scenery(sample, length=3, size=(16, 16))
        storage.write(f"{root}/benchmark/{sample}.mp4", h264(frames))
        for step in range(checkpoints):
            clip = h264(noisy(frames, 20, seed=step), preset="ultrafast")
            storage.write(f"{root}/generations/step_{step}/{sample}.mp4", clip)

    storage.concurrently(write, range(samples), threads=4)


def measure(samples: int, checkpoints: int, log: Path) -> None:
    s3fs.S3FileSystem().mkdir("sweep")
    write_clips("s3://sweep", samples, checkpoints)
    settings = {name: f"s3://sweep/{name}" for name in ("benchmark", "generations", "out")}

    def run(label: str, command: str) -> Measured:
        before = len(log.read_text())
        done = measured("-m", "wmscore", command, *as_flags(settings), "--metrics=psnr")
        requests = Counter(re.findall(r"(GET|PUT|HEAD|DELETE|POST) /", log.read_text()[before:]))
        print(f"  {label}: {done.seconds:.1f} s, driver {done.peak_megabytes['driver']} MB, {dict(requests)}")
        return done

    print(f"{samples} samples × {checkpoints} checkpoints", flush=True)
    run("check", "check")
    first = run("first run", "run")
    results = wmscore.load(settings["out"])
    print(f"    {results.run['counts']}, seconds {results.run['seconds']}")
    units = samples * math.ceil(checkpoints / MOST_CHECKPOINTS_PER_UNIT)
    for role in ("driver", "Ledger"):
        print(f"    {role}: {1000 * first.core_seconds[role] / units:.1f} core-ms a unit, all stages counted")
    run("nothing new", "run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=240)
    parser.add_argument("--checkpoints", type=int, nargs="+", default=[10, 100])
    args = parser.parse_args()
    port = servers.free_port()
    os.environ.update(servers.s3_environment(port))
    for checkpoints in args.checkpoints:
        with tempfile.NamedTemporaryFile("a") as log, servers.moto(port, log):
            measure(args.samples, checkpoints, Path(log.name))


if __name__ == "__main__":
    main()
