"""Loads a transformers model from its folder."""

from pathlib import Path
from typing import Any

from wmscore.networks.runtime import Runtime


def pretrained(path: Path, runtime: Runtime, family: tuple[str, ...]) -> Any:
    """The model, ready for inference. Its type must be one of `family`."""
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    model, loading = AutoModel.from_pretrained(
        path, dtype=runtime.dtype, local_files_only=True, output_loading_info=True
    )
    if model.config.model_type not in family:
        raise ValueError(f"it is a {model.config.model_type} model, and not one of {', '.join(family)}")
    # transformers would fill them with random values.
    if missing := sorted(loading["missing_keys"]):
        raise ValueError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    return model.to(runtime.device).eval()
