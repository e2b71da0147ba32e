"""Commanded and recovered camera paths. Pure functions: no files are opened, and torch is not loaded."""
