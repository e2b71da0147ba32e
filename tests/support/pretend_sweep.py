"""`wmscore` on pretended GPUs, in its own process and in Ray's actors.

python -m tests.support.pretend_sweep DRIVERS_CARDS WORKERS_CARD FAULT ARGUMENTS...
"""

import sys
import warnings
from contextlib import ExitStack
from unittest.mock import patch

import ray

from tests.networks.pretend_cuda import PretendCuda, installed
from wmscore.cli import main
from wmscore.engine.executors.ray import pipeline
from wmscore.engine.executors.ray.actors import ModelActor


class Faulty(PretendCuda):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        if (
            self.fault == "wrong"
            and func.__name__ == "conv2d"
            and getattr(result.untyped_storage(), "on_gpu", False)
        ):
            result[:, ::2] *= 1.01
        return result


def actor_with(card, fault):
    class Pretending(ModelActor):
        def _pretending(self):
            stack = ExitStack()
            stack.enter_context(installed(card))
            stack.enter_context(Faulty(fault))
            return stack

        def _set_up(self, stage):
            warnings.warn(f"ready on GPU {ray.get_gpu_ids()[0]}", stacklevel=1)
            with self._pretending():
                super()._set_up(stage)

        def _score(self, row):
            with self._pretending():
                return super()._score(row)

    return Pretending


if __name__ == "__main__":
    from tests.support import pretend_sweep

    cards, card, fault, *arguments = sys.argv[1:]
    with (
        installed(*cards.split(",")),
        patch.object(pipeline, "ModelActor", pretend_sweep.actor_with(card, fault)),
    ):
        main(arguments)
