"""The library's boundary: tensors, arrays and lists come in, and every refusal names its argument."""

import math
import sys
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from wmscore.errors import Refused

# A NumPy array, a torch tensor on any device, or nested lists. Naming the tensor type would load torch.
Array: TypeAlias = Any


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def check_axes(name: str, shape: tuple[int, ...], axes: str) -> None:
    """`axes` is written as in the docstrings: "N, D" or "B, T, ..."."""
    extra = len(shape) - len(axes.replace("...", "").replace(",", " ").split())
    if extra < 0 or (extra > 0 and "..." not in axes):
        raise Refused(f"{name} must have shape ({axes}), not {tuple(shape)}")
    if 0 in shape:
        raise Refused(f"{name} is empty: its shape is {tuple(shape)}")


def as_array(name: str, value: Array, axes: str) -> np.ndarray:
    """The argument as a NumPy array of real numbers, sharing its memory where it can."""
    if is_tensor(value):
        if value.dtype.itemsize < 4 and value.dtype.is_floating_point:
            value = value.float()  # NumPy has no bfloat16
        array = value.numpy(force=True)
    else:
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise Refused(f"{name} must be one array of shape ({axes}): {error}") from error
    check_axes(name, array.shape, axes)
    if array.dtype.kind not in "biuf":
        raise Refused(f"{name} must hold real numbers, not {array.dtype}")
    return array


def float_type(*arrays: np.ndarray) -> type[np.floating]:
    """float32 where it holds every value exactly, else float64."""
    for array in arrays:
        if array.itemsize > (4 if array.dtype.kind == "f" else 2):
            return np.float64
    return np.float32


def as_floats(name: str, value: Array, axes: str) -> np.ndarray:
    array = as_array(name, value, axes)
    return np.asarray(array, float_type(array), order="C")


def as_flags(name: str, value: Array, axes: str) -> np.ndarray:
    array = as_array(name, value, axes)
    if array.dtype.kind == "b":
        return array
    flags = array == 1
    if np.count_nonzero(flags) != np.count_nonzero(array != 0):
        stray = array[~flags & (array != 0)][0]
        raise Refused(f"{name} must hold booleans, or only 0 and 1, but holds {stray}")
    return flags


def as_labels(name: str, value: Array, rows: int, rows_of: str) -> np.ndarray:
    """One integer for each row of another argument. A column (N, 1) means the same as (N,)."""
    labels = as_array(name, value, "N, ...")
    if labels.shape not in ((rows,), (rows, 1)):
        raise Refused(f"{name} must have shape ({rows},), one for each row of {rows_of}, not {labels.shape}")
    if labels.dtype.kind == "f":
        raise Refused(f"{name} must hold integers, not {labels.dtype}")
    return labels.ravel()


def check_same_shape(pred: np.ndarray, target: np.ndarray) -> None:
    if pred.shape != target.shape:
        raise Refused(f"pred has shape {pred.shape} but target has {target.shape}; they must be the same")


def check_count(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise Refused(f"{name} must be a whole number from 1 up, not {value!r}")


def check_positive(name: str, value: float, *, or_zero: bool = False) -> None:
    if not isinstance(value, Real) or not (0 < value < math.inf or (or_zero and value == 0)):
        raise Refused(f"{name} must be a number {'from 0 up' if or_zero else 'above 0'}, not {value!r}")


def refuse_non_finite(**arguments: Array) -> NoReturn:
    """Names the cause of a result that is not finite."""
    for name, value in arguments.items():
        for index, row in enumerate(value):
            if not np.isfinite(as_array(name, row, "...")).all():
                raise Refused(f"{name} holds NaN or infinity, first in {name}[{index}]")
    raise Refused(f"the values of {' and '.join(arguments)} are too large to compute with")


def check_finite(*results: np.ndarray | float, **arguments: Array) -> None:
    """Checks the results that the arguments led to, which spares a pass over them, or else the arguments."""
    if not all(np.isfinite(values).all() for values in results or arguments.values()):
        refuse_non_finite(**arguments)


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def like(argument: Array, result: np.ndarray) -> Array:
    """The result as a tensor on the argument's device if that is a tensor, or a list of them."""
    if isinstance(argument, (list, tuple)):
        argument = argument[0]
    if not is_tensor(argument):
        return result
    tensor = sys.modules["torch"].from_numpy(result)
    if argument.is_cpu:
        return tensor
    # Apple's GPUs have no float64.
    return (tensor.float() if argument.is_mps and result.dtype == np.float64 else tensor).to(argument.device)
