"""Where a sweep writes, and what it runs on."""

import os
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from wmscore import storage

BATCH_SIZES = {"cpu": 4, "cuda": 64}


def _uri(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("expected a path or an s3:// URI")
    return storage.resolve(value) if isinstance(value, str | os.PathLike) else value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Uri = Annotated[str, BeforeValidator(_uri)]
AnyCase = BeforeValidator(_lowered)


class SweepOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False)

    out: Uri = Field(description="The folder or S3 prefix for the tables and the report.")
    store: Uri | None = Field(
        None, description="The record store; sweeps may share one. Default: OUT/records."
    )
    weights: Uri | None = Field(
        default_factory=lambda: os.environ.get("WMSCORE_WEIGHTS") or None,
        description="A folder or S3 prefix of weight files (WMSCORE_WEIGHTS). Default: download them once.",
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field(
        default_factory=lambda: os.environ.get("WMSCORE_DEVICE") or "auto",  # type: ignore[arg-type]
        description="Where the networks run (WMSCORE_DEVICE). Default: auto.",
    )
    precision: Annotated[Literal["exact", "fast"], AnyCase] = Field(
        "exact",
        description="exact: float32, but the VAE in bfloat16 on a GPU. fast: bfloat16 where it is faster.",
    )
    baselines: bool = Field(True, description="Also score the (frozen) and (reference) baselines.")
    workers: int | None = Field(
        None,
        ge=1,
        description="The most model actors, and so GPUs, to use. Default: what this machine has; "
        "on a cluster, what is up, and at least 8.",
    )
    cpu_workers: int | None = Field(
        None, ge=1, description="The most CPU actors. Default: to match --workers."
    )
    batch_size: int | None = Field(
        None, ge=1, description="Frames per forward pass. Default: 4 on CPUs and 64 on GPUs."
    )
    stall_seconds: float = Field(
        600, gt=0, description="An actor that reads no frame for this long counts as hung, and is restarted."
    )

    @property
    def store_uri(self) -> str:
        return self.store or f"{self.out}/records"
