"""Guesses where corners went when they moved, or grew, by more than optical flow can follow."""

import cv2
import numpy as np
from scipy.spatial import KDTree

MAX_DESCRIPTOR_BITS = 50
REACH_PX = 30.0


def guesses(
    before: np.ndarray, after: np.ndarray, xy: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of the places `xy` are near a matched ORB descriptor, and their new places and growth by it."""
    orb = cv2.ORB.create(1000, nlevels=6, edgeThreshold=19, fastThreshold=7)
    (old, old_bits), (new, new_bits) = (orb.detectAndCompute(grey, None) for grey in (before, after))  # type: ignore[call-overload]
    matches = (
        cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(old_bits, new_bits) if old and new else ()
    )
    pairs = [(old[m.queryIdx], new[m.trainIdx]) for m in matches if m.distance < MAX_DESCRIPTOR_BITS]
    seeds = np.reshape([(*a.pt, *b.pt, b.size / a.size) for a, b in pairs], (-1, 5))
    distances, nearest = KDTree(seeds[:, :2]).query(xy)
    near = distances < REACH_PX
    seeds = seeds[nearest[near]]
    return near, seeds[:, 2:4] + seeds[:, 4:] * (xy[near] - seeds[:, :2]), seeds[:, 4]
