from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """Third-party clips, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party clips are not beside this checkout")
    return folder
