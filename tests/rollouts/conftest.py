from string import ascii_lowercase

import cv2
import pytest
from threadpoolctl import threadpool_limits

from tests.rollouts.support import SIZE
from tests.support.clips import save
from wmscore.demo.rollouts import Shoot


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    """On frames this small, more threads only wait for each other."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    cv2.setNumThreads(before)


@pytest.fixture(scope="session")
def forward(tmp_path_factory):
    """17 frames that follow w*4."""
    return save(tmp_path_factory.mktemp("clips") / "forward.mp4", Shoot("w*4", size=SIZE).faithful())


@pytest.fixture(scope="session")
def there_and_back(tmp_path_factory):
    """17 frames that follow l*4,j*4."""
    frames = Shoot("l*4,j*4", frames_per_step=2, size=SIZE).faithful()
    return save(tmp_path_factory.mktemp("clips") / "loop.mp4", frames)


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """The folder of a CLIP with seeded weights and a token for each letter, the model, and its processor."""
    import torch
    import transformers

    letters = [letter + ending for letter in ascii_lowercase for ending in ("", "</w>")]
    vocabulary = {token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    layers = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "max_position_embeddings": 32}
    config = transformers.CLIPConfig(
        text_config=layers | text,
        vision_config=layers | {"image_size": 32, "patch_size": 8},
        projection_dim=8,
    )
    torch.manual_seed(0)
    model = transformers.CLIPModel(config).eval()
    processor = transformers.CLIPProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        transformers.CLIPTokenizer(vocabulary, merges=[]),
    )
    folder = tmp_path_factory.mktemp("clip")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder, model, processor
