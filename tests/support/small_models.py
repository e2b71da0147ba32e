"""CLIP and DINO, tiny and seeded, laid out as the published ones are."""

import json
from string import ascii_lowercase

_LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_IMAGE = {"image_size": 32, "patch_size": 8}


def write_small_models(weights):
    """Into a weights folder, under the default models' names. CLIP has a token for each letter."""
    import torch
    import transformers

    clip, dino = weights / "openai--clip-vit-base-patch32", weights / "facebook--dinov2-small"
    text = {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "max_position_embeddings": 32}
    config = transformers.CLIPConfig(
        text_config=_LAYERS | text, vision_config=_LAYERS | _IMAGE, projection_dim=8
    )
    torch.manual_seed(0)
    transformers.CLIPModel(config).save_pretrained(clip)
    transformers.Dinov2Model(transformers.Dinov2Config(**_LAYERS, **_IMAGE)).save_pretrained(dino)
    letters = [letter + ending for letter in ascii_lowercase for ending in ("", "</w>")]
    tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
    (clip / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(tokens)}))
    (clip / "merges.txt").write_text("#version: 0.2\n")
    preparation = {
        "feature_extractor_type": "CLIPFeatureExtractor",
        "size": 32,
        "crop_size": 32,
        "resample": 3,
    }
    (clip / "preprocessor_config.json").write_text(json.dumps(preparation))
    return {"clip": clip, "dino": dino}
