"""Loads a transformers model from its folder."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

from wmscore.networks.runtime import Runtime


def pretrained(path: Path, runtime: Runtime, family: tuple[str, ...]) -> Any:
    """The model, ready for inference. Its type must be one of `family`."""
    from transformers import AutoModel, __version__
    from transformers.utils import logging

    renamed = tuple(map(int, __version__.split(".")[:2])) >= (4, 56)
    dtype: dict[str, Any] = {"dtype" if renamed else "torch_dtype": runtime.dtype}
    # disable_progress_bar() would also overwrite the caller's choices for huggingface_hub's bars.
    with patch.object(logging, "_tqdm_active", False, create=True):
        model, loading = AutoModel.from_pretrained(
            path, local_files_only=True, output_loading_info=True, **dtype
        )
    if model.config.model_type not in family:
        raise ValueError(f"it is a {model.config.model_type} model, and not one of {', '.join(family)}")
    # transformers would fill them with random values.
    if missing := sorted(loading["missing_keys"]):
        raise ValueError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    return model.to(runtime.device).eval()
