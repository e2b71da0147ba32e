"""How well each frame matches the prompt, by CLIP."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from wmscore import Metric, Network, Null, Options, Pair, Record
from wmscore.errors import BadInput
from wmscore.networks.catalogue import Hub, hub_model
from wmscore.options import AlwaysInKey
from wmscore.scorers.diagnostic import column, too_short

NAME = "clip"
DEFAULT_MODEL = "openai/clip-vit-base-patch32"
_DEFAULT_REVISION = "3d74acf9a28c67741b2f4f2ea7635f0aaf6f0268"
_DEFAULT_PIN = "a63082132ba4f97a80bea76823f544493bffa8082296d62d71581a4feff1576f"

_COLUMNS = (
    column("clip_mean", "higher", "Mean cosine between the CLIP features of a frame and of the prompt"),
    column("clip_slope", "higher", "Change per frame of the CLIP cosine between the frames and the prompt"),
)


class ClipOptions(Options):
    clip_model: Annotated[str, AlwaysInKey] = Field(
        DEFAULT_MODEL, description="The model of the clip metric: a name on the hub, or its folder."
    )


def _network(model: str) -> Network:
    network = hub_model(NAME, "wmscore.networks.clip:Clip", model)
    if model != DEFAULT_MODEL:
        return network
    # It was published before safetensors. transformers reads the older format without running code from it.
    origin = Hub(model, _DEFAULT_REVISION, patterns=("*.json", "*.txt", "pytorch_model.bin"))
    return replace(network, origin=origin, pin=_DEFAULT_PIN)


def _prompt(pair: Pair) -> str | Null:
    from wmscore.inputs.captions import prompt_text

    try:
        return prompt_text(pair.sample.prompt or "").strip() or Null("there is no prompt")
    except BadInput as error:
        return Null(str(error))


def score(pair: Pair) -> Record:
    from wmscore.rollout.decay import line_through

    prompt = _prompt(pair)
    if isinstance(prompt, Null):
        return METRIC.unmeasured(prompt)
    if nulls := too_short(pair, _COLUMNS, min(pair.context, 1) + 2):
        return Record(nulls)
    model, clip = pair.networks[NAME], pair.generation
    text, was_cut = model.encode_text(prompt)
    cosines = np.concatenate(list(pair.per_frame(clip, model.encode_frames))).astype(np.float64) @ text
    record = pair.over_frames(
        {"clip_mean": np.broadcast_to(cosines, clip.length)}, "CLIP's features are not finite"
    )
    mean, series = record.scores["clip_mean"], record.frames["clip_mean"][pair.context :]
    slope = mean if isinstance(mean, Null) else line_through(series).slope
    notes = {"prompt": "the prompt is longer than CLIP reads, and was cut"} if was_cut else {}
    return Record({"clip_mean": mean, "clip_slope": slope}, record.frames, notes=notes)


METRIC = Metric(
    name=NAME,
    score=score,
    variant="{clip_model}, centre crop",
    columns=_COLUMNS,
    options=ClipOptions(),
    networks=lambda options: (_network(options.clip_model),),
    needs=("prompt",),
    core_seconds=6.0,
    order=21,
    title="Prompt alignment",
    phrases={"clip_mean": "CLIP cosine {:.3f}", "clip_slope": "changing by {:+z.5f} a frame"},
)
