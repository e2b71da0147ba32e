"""What the distances between sets make of blur and of faults in time, and how they settle with more clips.

    python -m benchmarks.distance_gauntlet CLIPS KEPT [--weights WEIGHTS] [--vjepa-frames 8]

CLIPS holds real videos, as for benchmarks.gauntlet. The middle 16 frames of each are the real clip, and each
fault of it is a checkpoint. The records are kept in KEPT, so the command may be stopped and run again.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.gauntlet import Clips, real_clips
from wmscore import Clip, Pair, Record
from wmscore.inputs.sources import Source
from wmscore.protocol import Protocol
from wmscore.results import statistics
from wmscore.results.groups import OVERALL, episode_numbers
from wmscore.results.reduce import Reducer
from wmscore.results.set_scores import SetScore
from wmscore.schema import Identity
from wmscore.scorers.pair import SampleView
from wmscore.scorers.registry import MetricOptions
from wmscore.scorers.setup import Scorer, set_up

FRAMES, DRAWS = 16, 100
REAL, BLURRED = "real", "blurred"
FAULTS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    REAL: lambda frames, seed: frames,
    BLURRED: lambda frames, seed: np.stack([cv2.GaussianBlur(frame, (0, 0), 1.5) for frame in frames]),
    "shuffled": lambda frames, seed: np.random.default_rng(seed).permutation(frames),
    "frozen": lambda frames, seed: frames[[0] * len(frames)],
    "reversed": lambda frames, seed: frames[::-1],
}
SHOWN = ("fvd", "kvd", "fd_dino", "vjepa_distance")

# By fault, each clip's record.
Records = dict[str, list[Record]]


def record_of(scorer: Scorer, networks: dict[str, object], frames: np.ndarray) -> Record:
    # Without context, so that no fault moves a frame out of what is scored.
    clip = Clip(Source.in_memory("clip", frames), Protocol(context=0))
    view = SampleView(meta=None)
    return scorer.score(
        Pair(
            sample=view, generation=clip, reference=clip, options=scorer.options, context=0, networks=networks
        )
    )


def records_of(scorer: Scorer, clips: Clips, kept: Path) -> Records:
    networks = cache(lambda: {name: found.load() for name, found in scorer.weights.items()})
    records: Records = {fault: [] for fault in FAULTS}
    for index, (_, clip) in enumerate(clips):
        real = clip[(len(clip) - FRAMES) // 2 :][:FRAMES]
        for fault, spoil in FAULTS.items():
            path = kept / f"{scorer.name}-{index}-{fault}.npz"
            if not path.exists():
                path.write_bytes(record_of(scorer, networks(), spoil(real, index)).to_bytes())
            records[fault].append(Record.from_bytes(path.read_bytes()))
    return records


def distances(
    scorer: Scorer, records: Records, fault: str, samples: Sequence[Identity]
) -> dict[str, SetScore]:
    real, generated = ({s.id: records[side][int(s.id)] for s in samples} for side in (REAL, fault))
    sets = Reducer(scorer, samples, real)(generated).sets
    return {name: sets[name][OVERALL] for name in SHOWN if name in sets}


def responses(
    scorer: Scorer, records: Records, samples: Sequence[Identity]
) -> dict[str, dict[str, SetScore]]:
    """By score and fault."""
    found = {fault: distances(scorer, records, fault, samples) for fault in FAULTS if fault != REAL}
    return {name: {fault: found[fault][name] for fault in found} for name in found[BLURRED]}


def settling(
    scorer: Scorer, records: Records, fault: str, samples: Sequence[Identity], episodes: int
) -> dict[str, np.ndarray]:
    """By score, its values on random choices of that many episodes."""
    rng, numbers = np.random.default_rng(0), episode_numbers(samples)
    choices = (rng.choice(numbers.max() + 1, episodes, replace=False) for _ in range(DRAWS))
    subsets = ([s for s, n in zip(samples, numbers, strict=True) if n in chosen] for chosen in choices)
    draws = [distances(scorer, records, fault, subset) for subset in subsets]
    return {name: np.array([draw[name].value for draw in draws]) for name in draws[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips")
    parser.add_argument("kept", type=Path)
    parser.add_argument("--weights")
    parser.add_argument("--metrics", default="vjepa,fvd,dino")
    parser.add_argument("--vjepa-frames", type=int, default=8)
    parser.add_argument("--episodes", type=int, nargs="+", default=[2, 4, 8])
    args = parser.parse_args()
    kept = args.kept / f"{args.vjepa_frames}-frames"
    kept.mkdir(parents=True, exist_ok=True)
    clips = real_clips(args.clips)
    samples = [Identity(id=f"{i:05}", episode=episode) for i, (episode, _) in enumerate(clips)]
    numbers = episode_numbers(samples)
    print(f"{len(clips)} clips of {numbers.max() + 1} episodes")
    chosen = MetricOptions.checked({"metrics": args.metrics, "vjepa_frames": args.vjepa_frames})
    scorers = [set_up(metric, args.weights) for metric in chosen.metrics_for(None)]
    for scorer, records in [(scorer, records_of(scorer, clips, kept)) for scorer in scorers]:
        found = responses(scorer, records, samples)
        for name, by_fault in found.items():
            for fault, score in by_fault.items():
                margin = statistics.margins(statistics.means(score.terms[None], numbers), 0.95)[0]
                ratio = score.value / by_fault[BLURRED].value
                print(f"{name:16}{fault:10}{score.value:10.4g} ± {margin:<10.2g}{ratio:6.2f} of blur's")
        for fault in (BLURRED, "shuffled"):
            for episodes in args.episodes:
                for name, values in settling(scorer, records, fault, samples, episodes).items():
                    # A distance that is blind to the fault has only its rounding to settle.
                    if found[name][fault].value < 1e-6 * found[name][BLURRED].value:
                        continue
                    shares = values / found[name][fault].value
                    print(
                        f"{name:16}{fault:10}{episodes} episodes: "
                        f"{shares.mean():.2f} ± {shares.std():.2f} of the value on all"
                    )


if __name__ == "__main__":
    main()
