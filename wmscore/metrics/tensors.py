"""Arguments of the probes that run in torch, on the device that holds the training features."""

import warnings

import numpy as np
import torch
from torch import Tensor

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, check_axes


def as_tensor(name: str, value: Array, axes: str) -> Tensor:
    """The argument as a tensor without gradients. Features can be huge, so their memory is shared."""
    if isinstance(value, Tensor):
        check_axes(name, value.shape, axes)
        if value.is_complex():
            raise Refused(f"{name} must hold real numbers, not {value.dtype}")
        return value.detach()
    array = as_array(name, value, axes)
    if min(array.strides) < 0 or not array.dtype.isnative:
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    # torch warns of read-only arrays, such as memory maps, but nothing here writes to them.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def without_autocast(device: torch.device) -> torch.autocast:
    """A score must not depend on the mixed precision of the training loop that asks for it."""
    return torch.autocast(device.type, enabled=False)
