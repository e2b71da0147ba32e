"""Named arrays in an npz file, such as WM4VLA's episode_meta.npz. Pickles are never loaded."""

import io
import zipfile
import zlib
from collections.abc import Collection

import numpy as np

from wmscore.errors import BadInput
from wmscore.schema import NPY_HEADER_LOCK


def read_npz(
    content: bytes, names: Collection[str] | None = None, required: str = ""
) -> dict[str, np.ndarray]:
    """Every array, or those of `names` that it holds."""
    try:
        with NPY_HEADER_LOCK, np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
            if required and required not in archive:
                raise BadInput(f"expected {required} in the npz file; it holds {', '.join(archive.files)}")
            return {name: archive[name] for name in names or archive.files if name in archive}
    except BadInput:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, TypeError, EOFError, OSError) as error:
        raise BadInput(f"cannot read it as plain arrays ({error})") from error
