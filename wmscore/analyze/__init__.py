"""Rollouts on their own, outside a benchmark: `analyze`, `batch` and `compare`."""
