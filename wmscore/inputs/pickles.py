"""Pickles as plain data. Nothing that they name is imported or run."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

from wmscore.errors import BadInput


class _Inert(dict[Any, Any]):
    """Stands for a class or a function that a pickle names. It keeps the items, as of an OrderedDict."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def plain_data(name: str, content: bytes, stand_ins: Mapping[str, Callable[..., Any] | str] = {}) -> Any:
    """`stand_ins` takes the place of the classes and functions of those names."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return stand_ins.get(name, _Inert)

        def persistent_load(self, id: Any) -> Any:
            return id

    try:
        return Unpickler(io.BytesIO(content)).load()
    except Exception as error:  # a damaged pickle can raise anything
        raise BadInput(f"{name} cannot be read as plain data ({error})") from error
