"""Poses, odometry, flow, decay and revisits. No file is opened, and torch is not loaded."""
