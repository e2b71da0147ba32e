"""Scoring from a training loop."""
