"""What this machine offers, found without importing torch where possible: that takes seconds."""

import os
import re
import shutil
import warnings
from pathlib import Path
from typing import Any

from wmscore.errors import Fatal, one_line
from wmscore.networks.catalogue import Network

# Limits that keep oneDNN from a processor's bfloat16 instructions.
_ISAS_BEFORE_BFLOAT16 = re.compile("SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", re.IGNORECASE)


class NoBfloat16(Fatal):
    """A worker's card cannot run the dtype that was chosen before any card was there to ask."""


def _has_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists()


def _cuda() -> Any:
    import torch

    return torch.cuda


def count_gpus() -> int:
    return _cuda().device_count() if _has_driver() else 0


def _capabilities() -> list[tuple[int, int]]:
    return [_cuda().get_device_capability(gpu) for gpu in range(count_gpus())]


def why_gpus_are_unusable() -> str | None:
    """The driver counts cards that this build of torch cannot run on."""
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if not _cuda().is_available():
            cause = f" ({one_line(complaints[0].message)})" if complaints else ""  # type: ignore[arg-type]
            return f"this torch cannot use the GPU's driver{cause}; update it, or install a torch for it"
        capabilities = _capabilities()
    builds = [m for arch in _cuda().get_arch_list() if (m := re.match(r"(sm|compute)_(\d+)(\d)", arch))]
    for gpu, (major, minor) in enumerate(capabilities if builds else ()):
        # Machine code serves its own generation, and PTX every later one.
        usable = (b for b in builds if b[1] == "compute" or int(b[2]) == major)
        if not any((int(build[2]), int(build[3])) <= (major, minor) for build in usable):
            return (
                f"this torch has no kernels for the {_cuda().get_device_name(gpu)} (capability "
                f"{major}.{minor}); install a torch that has, or choose cards with CUDA_VISIBLE_DEVICES"
            )
    return None


def gpus_have_bfloat16() -> bool:
    """Below capability 8, as on a T4, torch emulates it without cuDNN. True where there is no GPU to ask."""
    return not count_gpus() or bool(why_gpus_are_unusable()) or min(_capabilities()) >= (8, 0)


def cpu_has_bfloat16() -> bool:
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    if _ISAS_BEFORE_BFLOAT16.fullmatch(limit):
        return False
    flags = Path("/proc/cpuinfo")
    return flags.exists() and bool({"avx512_bf16", "amx_bf16"} & set(flags.read_text().split()))


def dtype_of(network: Network, device: str, precision: str) -> str:
    """The dtype enters the records' keys, so it is chosen before any work and handed to the actors."""
    is_fast = precision == "fast" and network.bfloat16_from is not None
    if device == "cuda":
        reduced = (is_fast or precision == network.bfloat16_from) and gpus_have_bfloat16()
    else:
        reduced = is_fast and cpu_has_bfloat16()
    return "bfloat16" if reduced else "float32"
