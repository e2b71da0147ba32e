"""What this machine offers, found without importing torch where possible: that takes seconds."""

import os
import re
import shutil
from pathlib import Path

from wmscore.networks.catalogue import Network

# Limits that keep oneDNN from a processor's bfloat16 instructions.
_ISAS_BEFORE_BFLOAT16 = re.compile("SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", re.IGNORECASE)


def count_gpus() -> int:
    if not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()):
        return 0
    import torch

    return torch.cuda.device_count()


def cpu_has_bfloat16() -> bool:
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    if _ISAS_BEFORE_BFLOAT16.fullmatch(limit):
        return False
    flags = Path("/proc/cpuinfo")
    return flags.exists() and bool({"avx512_bf16", "amx_bf16"} & set(flags.read_text().split()))


def dtype_of(network: Network, device: str, precision: str) -> str:
    """The dtype enters the records' keys, so it is chosen before any work and handed to the actors."""
    if device == "cuda":
        reduced = precision == "fast" or network.bfloat16_on_gpu
    else:
        reduced = precision == "fast" and cpu_has_bfloat16()
    return "bfloat16" if reduced else "float32"
