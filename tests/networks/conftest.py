import json
from functools import cache
from string import ascii_lowercase

import pytest
import torch

from tests.networks.cases import CASES
from wmscore.networks.catalogue import ALEXNET, I3D, INCEPTION, WAN_VAE
from wmscore.networks.runtime import Runtime


@pytest.fixture(scope="session")
def paths(weights, tmp_path_factory):
    """Each network's weights by name. CLIP and DINO are tiny and seeded."""
    import transformers

    clip, dino = tmp_path_factory.mktemp("clip"), tmp_path_factory.mktemp("dino")
    letters = [letter + ending for letter in ascii_lowercase for ending in ("", "</w>")]
    tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
    (clip / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(tokens)}))
    (clip / "merges.txt").write_text("#version: 0.2\n")
    # Laid out as OpenAI's is.
    preparation = {
        "feature_extractor_type": "CLIPFeatureExtractor",
        "size": 32,
        "crop_size": 32,
        "resample": 3,
    }
    (clip / "preprocessor_config.json").write_text(json.dumps(preparation))
    layers = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "max_position_embeddings": 32}
    vision = {"image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    config = transformers.CLIPConfig(
        text_config=layers | text, vision_config=layers | vision, projection_dim=8
    )
    transformers.CLIPModel(config).save_pretrained(clip)
    transformers.Dinov2Model(transformers.Dinov2Config(**layers, **vision)).save_pretrained(dino)
    return {n.name: weights / n.path for n in (ALEXNET, I3D, INCEPTION, WAN_VAE)} | {
        "clip": clip,
        "dino": dino,
    }


@pytest.fixture(scope="session")
def usual_values(paths):
    """A network's values on the CPU in float32, with torch's default settings."""
    return cache(lambda name: CASES[name].values(Runtime.on().load(CASES[name].loader, paths[name])))
