"""Builds a benchmark from a pool of robot clips, as WM4VLA v4 was built."""
