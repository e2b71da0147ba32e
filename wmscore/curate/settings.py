"""The settings of `wmscore curate`."""

from typing import Self

from pydantic import Field, model_validator

from wmscore.options import Options, Uri


class CurateSettings(Options):
    topic = "Options"

    pool: Uri = Field(description="Clips in WM4VLA's layout, each with its skeleton video.")
    out: Uri = Field(description="The folder or S3 prefix of the new benchmark.")
    samples: int = Field(ge=1, description="How many samples the benchmark gets.")
    frames: int = Field(81, ge=2, description="The length of the window in which the arm must be visible.")
    search_frames: int = Field(200, ge=2, description="The window must lie within this many frames.")
    first_pixels: int = Field(3000, ge=0, description="Its first skeleton must have more pixels than this.")
    least_pixels: int = Field(500, ge=0, description="Each of its skeletons must have more pixels than this.")
    pixel_ratio: float = Field(
        3, gt=1, description="Its largest skeleton must be under this many times its smallest."
    )
    seed: int = Field(0, ge=0, description="Seeds the clustering.")
    workers: int | None = Field(
        None, ge=1, description="The most clips to work on at once. Default: one a core."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.search_frames < self.frames:
            raise ValueError(f"--search-frames must be at least --frames, which is {self.frames}")
        pool, out = f"{self.pool}/", f"{self.out}/"
        if pool.startswith(out) or out.startswith(pool):
            raise ValueError("--out and the pool must be apart, since the pool is never changed")
        return self
