"""A sample's prompt."""

from wmscore.errors import BadInput
from wmscore.inputs.pickles import plain_data
from wmscore.storage import File


def prompt_text(prompt: str | File) -> str:
    if isinstance(prompt, str):
        return prompt
    value = plain_data(prompt.name, prompt.read())
    caption = value.get("caption") if isinstance(value, dict) else value
    if not isinstance(caption, str):
        raise BadInput(f"{prompt.name} holds neither a string nor a dict with a string under 'caption'")
    return caption
