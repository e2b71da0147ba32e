"""SciPy's LAPACK without the interpreter's lock, which its own wrappers hold: threads would take turns."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack


@cache
def _routine(name: str) -> Any:
    capsule, api = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None)(address_of(capsule, name_of(capsule)))


def call(name: str, *arguments: bytes | int | float | np.ndarray) -> int:
    """With Fortran's arguments but the last, `info`, which it returns. Arrays are changed in place."""
    held = [np.array([a], np.intc) if isinstance(a, int) else np.atleast_1d(a) for a in (*arguments, 0)]
    assert all(array.flags.c_contiguous for array in held)
    _routine(name)(*(ctypes.c_void_p(array.ctypes.data) for array in held))
    return int(held[-1][0])
