"""A sample's prompt."""

import io
import pickle
from typing import Any

from wmscore.errors import BadInput
from wmscore.storage import File


class _Inert:
    """Stands for every class and function that a pickle names, so that none is imported or run."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.items: dict[Any, Any] = {}

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self).setdefault("items", {})[key] = value

    def __setstate__(self, state: Any) -> None:
        pass


class _TextUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Inert


def prompt_text(prompt: str | File) -> str:
    if isinstance(prompt, str):
        return prompt
    content = prompt.read()
    try:
        value = _TextUnpickler(io.BytesIO(content)).load()
    except Exception as error:  # a damaged pickle can raise anything
        raise BadInput(f"{prompt.name} cannot be read as plain data ({error})") from error
    if isinstance(value, _Inert):
        value = vars(value).get("items")
    caption = value.get("caption") if isinstance(value, dict) else value
    if not isinstance(caption, str):
        raise BadInput(f"{prompt.name} holds neither a string nor a dict with a string under 'caption'")
    return caption
