"""What a user's metric is made of, so that an edit gives its records other keys."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from wmscore.metrics.arguments import is_tensor
from wmscore.scorers.base import Metric
from wmscore.storage.store import digest


def source_file(module: str) -> Path | None:
    """Found without importing it. The running script has none: only what a metric uses of it counts."""
    top, *inner = module.split(".")
    try:
        spec = None if top == "__main__" else find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
    files = [file for place in places for file in (place / "__init__.py", place.with_suffix(".py"))]
    return next((file for file in (files if inner else [Path(spec.origin or "")]) if file.is_file()), None)


def edited(sources: Mapping[str, str]) -> list[str]:
    """The modules whose files here are not the ones that were fingerprinted."""
    return [name for name, then in sources.items() if (file := source_file(name)) and _hash(file) != then]


def _hash(content: Path | bytes) -> str:
    return hashlib.sha256(content.read_bytes() if isinstance(content, Path) else content).hexdigest()


def _imports(file: Path, module: str) -> Iterator[str]:
    """The names that may be modules, wherever in the file they are imported."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    with suppress(SyntaxError, ValueError, ImportError):  # a compiled extension has no imports to follow
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names_in(inner))


class Fingerprint:
    """Covers the files of the user's own that the metric imports, and the code and values that it holds.

    The second is for metrics made in a notebook or by a factory. Libraries count by name only.
    """

    def __init__(self, metric: Metric) -> None:
        score = metric.score
        parts = (score.func, *score.args) if isinstance(score, partial) else (score,)
        self._packages = {str(getattr(part, "__module__", "")).partition(".")[0] for part in parts}
        self._seen: dict[int, Any] = {}
        # The SHA-256 of each module's file.
        self.sources: dict[str, str] = {}
        self.digest = digest(self._described({**vars(metric), "options": dict(metric.options)}), self.sources)

    def _is_own(self, module: str) -> bool:
        """The metric's own package, or any that is not installed, as a checkout is not."""
        top = module.partition(".")[0]
        if top == "wmscore" or top in sys.stdlib_module_names:
            return False
        file = source_file(module)
        installed = file and (
            {"site-packages", "dist-packages"} & set(file.parts)
            or file.is_relative_to(sysconfig.get_path("stdlib"))
        )
        return top in self._packages or not installed

    def _follow(self, module: str) -> None:
        waiting = [module]
        while waiting:
            name = waiting.pop()
            if name not in self.sources and self._is_own(name) and (file := source_file(name)):
                self.sources[name] = _hash(file)
                waiting += _imports(file, name)

    def _described(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | complex):
            return repr(value)
        if isinstance(value, bytes):
            return _hash(value)
        if isinstance(value, tuple):
            return [self._described(each) for each in value]
        if isinstance(value, set | frozenset):
            return sorted((self._described(each) for each in value), key=str)
        if id(value) in self._seen:
            return "seen"
        self._seen[id(value)] = value
        try:
            return self._described(self._parts(value))
        except Exception:  # a lock or an open file has no value to compare
            return type(value).__qualname__

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, list | dict):
            return tuple(value.items() if isinstance(value, dict) else value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, ModuleType):
            self._follow(value.__name__)
            return (value.__name__,)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, type):
            self._follow(value.__module__)
            members = vars(value).items() if self._is_own(value.__module__) else ()
            own = [m for name, m in members if name == "__call__" or name == "__init__" or name[:2] != "__"]
            return value.__qualname__, value.__bases__, own
        if is_tensor(value):
            return (value.detach().cpu().double().numpy(),)
        # Such as a property, a cached function or one that Numba compiles.
        if wrapped := getattr(value, "__wrapped__", None) or getattr(value, "fget", None):
            return (wrapped,)
        # What pickle would keep of it: its name, or its class, its state and iterators of its items.
        reduced = value.__reduce_ex__(4)
        return (
            (reduced,) if isinstance(reduced, str) else (*reduced[:3], *(list(i or ()) for i in reduced[3:5]))
        )

    def _function_parts(self, function: FunctionType) -> tuple[Any, ...]:
        module, code = function.__globals__.get("__name__", "__main__"), function.__code__
        # A library's decorator holds the user's function in its closure.
        held = [cell.cell_contents for cell in function.__closure__ or ()]
        if not self._is_own(module):
            return module, function.__qualname__, held
        self._follow(module)
        used = {name: function.__globals__[name] for name in _names_in(code) if name in function.__globals__}
        for name in _names_in(code) if module == "__main__" else ():
            self._follow(name)  # it may be imported inside the function
        return code, function.__defaults__, function.__kwdefaults__, held, used
