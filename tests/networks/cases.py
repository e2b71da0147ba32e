"""Every network, with a call that goes through each of its public methods."""

from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from wmscore.networks import i3d
from wmscore.networks.clip import Clip
from wmscore.networks.dino import Dino
from wmscore.networks.inception import Inception
from wmscore.networks.lpips import Lpips
from wmscore.networks.wan_vae import WanEncoder

FRAMES = np.random.default_rng(0).integers(256, size=(9, 10, 14, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)


class Case(NamedTuple):
    loader: type
    call: Callable

    def values(self, network):
        parts = self.call(network)
        return np.concatenate([(p.numpy(force=True) if torch.is_tensor(p) else p).ravel() for p in parts])


def _lpips(network):
    a, b = network.features(FRAMES[:2]), network.features(FRAMES[2:4])
    return [network.distances(a, b, FRAMES[:2, ..., 0] > 128), network.between(FRAMES[:1], FRAMES[1:2])]


def _i3d(network):
    with patch.object(i3d, "_SIDE", 64):
        return network.features([FRAMES], len(FRAMES))


CASES = {
    "alexnet": Case(Lpips, _lpips),
    "inception": Case(Inception, lambda network: [network.features(FRAMES[:1])]),
    "i3d": Case(i3d.I3d, _i3d),
    "wan_vae": Case(WanEncoder, lambda network: [network.latents(FRAMES[:, :16, :24])]),
    "clip": Case(Clip, lambda network: [network.encode_frames(FRAMES), network.encode_text("an arm")[0]]),
    "dino": Case(Dino, lambda network: network.encode(FRAMES[:2])),
}
