"""Metrics and networks that misbehave or keep count, for the real pipeline to run."""

import os
import time
import uuid
from dataclasses import replace

import numpy as np
import ray
import torch

from wmscore.engine.driver import Driver
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.networks.i3d import I3d
from wmscore.networks.inception import Inception
from wmscore.networks.lpips import Lpips
from wmscore.networks.runtime import Runtime
from wmscore.networks.wan_vae import WanEncoder
from wmscore.sweep.prepare import prepare
from wmscore.sweep.race import is_race, race
from wmscore.sweep.settings import read_settings


def log(weights_path, line):
    with (weights_path.parent / "log").open("a") as file:
        print(line, file=file)


def counting(network, method):
    """The network, logging each load and each frame that passes through it beside its weights."""

    class Counting(network):
        def __init__(self, path, runtime):
            super().__init__(path, runtime)
            log(path, f"load {network.__name__} {os.getpid()}")
            self._path = path

    def counted(self, frames, *arguments):
        frames = frames if hasattr(frames, "shape") else list(frames)
        log(self._path, f"pass {network.__name__} {arguments[0] if arguments else len(frames)}")
        return getattr(network, method)(self, frames, *arguments)

    setattr(Counting, method, counted)
    return Counting


CountingLpips, CountingInception = counting(Lpips, "features"), counting(Inception, "features")
CountingI3d, CountingWanEncoder = counting(I3d, "features"), counting(WanEncoder, "latents")


class SmallMemoryLpips(Lpips):
    def features(self, frames):
        if len(frames) > 2:
            raise torch.OutOfMemoryError("out of memory")
        return super().features(frames)


class LogicalGpuLpips(Lpips):
    """Computes on the CPU, slowly, and logs the GPU that Ray gave it."""

    def __init__(self, path, runtime):
        super().__init__(path, Runtime.on("cpu"))
        context = ray.get_runtime_context()
        print(
            f"LOADED for {runtime.device} with {len(ray.get_gpu_ids())} GPU on {context.get_node_id()}",
            f"as {uuid.uuid4().hex}",
            flush=True,
        )

    def trial(self, frames):
        return [np.ones(1)]

    def features(self, frames):
        time.sleep(0.3)
        print(f"SCORED on {ray.get_runtime_context().get_node_id()}", flush=True)
        return super().features(frames)


def job_of(settings, executor, loaders=None):
    """The job of these settings, with other classes of this module in place of the networks'."""

    def swapped(weights):
        loader = (loaders or {}).get(weights.network.name)
        return (
            replace(weights, network=replace(weights.network, loader=f"{__name__}:{loader}"))
            if loader
            else weights
        )

    job = prepare(read_settings(None, settings), executor.device)
    scorers = {
        name: replace(scorer, weights={network: swapped(found) for network, found in scorer.weights.items()})
        for name, scorer in job.scorers.items()
    }
    return replace(job, scorers=scorers)


def run_with(settings, loaders=None, before_psnr=None):
    """`before_psnr` is called with each pair, in the actor."""
    with RayExecutor() as executor:
        job = job_of(settings, executor, loaders)
        if before_psnr:
            psnr = job.scorers["psnr"]
            hooked = replace(psnr, score=lambda pair: before_psnr(pair) or psnr.score(pair))
            job = replace(job, scorers={**job.scorers, "psnr": hooked})
        driver, options = Driver(executor), read_settings(None, settings)
        results = race(driver, job, options) if is_race(job, options) else driver.results(job)
    results.save(settings["out"])
    return results
