"""Which saved file belongs to which checkpoint."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from wmscore.errors import Refused
from wmscore.inputs.generations import Generations
from wmscore.inputs.sources import Source
from wmscore.storage import File

SUFFIXES = (".npz", ".safetensors", ".parquet")
ONLY_NAME = "saved"
_FIELDS = {"{checkpoint}": "(?P<checkpoint>.+)", "{name}": "(?P<name>[^/]+)", "*": "[^/]*"}


def saved_files(files: Mapping[str, File], layout: str | None) -> Generations:
    """By checkpoint, then by name. By default a folder is a checkpoint, or else, without folders, a file."""
    usable = {path: file for path, file in files.items() if file.suffix in SUFFIXES}
    if layout is None:
        layout = "{checkpoint}/{name}" if any("/" in path for path in usable) else "{checkpoint}"
    if layout.count("{checkpoint}") != 1 or layout.count("{name}") > 1:
        raise Refused(f"--layout must hold {{checkpoint}} once, and may hold {{name}} once, not {layout!r}")
    pattern = "".join(_FIELDS.get(part, re.escape(part)) for part in re.split(r"(\{\w+\}|\*)", layout))
    found: Generations = defaultdict(dict)
    for path, file in usable.items():
        # The layout may be written with the extension or without it.
        target = path if layout.lower().endswith(SUFFIXES) else posixpath.splitext(path)[0]
        if match := re.fullmatch(pattern, target):
            checkpoint, name = match["checkpoint"], match.groupdict().get("name", ONLY_NAME)
            if other := found[checkpoint].get(name):
                raise Refused(
                    f"{other.uri} and {file.uri} are both {name} of {checkpoint}; choose with --layout"
                )
            found[checkpoint][name] = Source.of(file)
    if usable and not found:
        raise Refused(f"no file fits --layout {layout}; there is {next(iter(usable))}")
    return dict(found)
