import pytest

from benchmarks.gpu_traffic import traffic


@pytest.mark.slow
def test_the_vae_moves_at_most_150_gb_for_a_clip():
    moved = traffic()
    # The convolutions' own traffic shows that the whole network was counted.
    assert 60e9 < moved["conv3d"] < moved.total() <= 150e9
