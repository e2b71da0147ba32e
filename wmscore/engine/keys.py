"""What a job's stored objects are called: hashes of all that their content depends on.

Keys are a stored format. A change here makes every user compute everything again.
"""

from collections.abc import Mapping, Sequence

from wmscore import storage
from wmscore.engine.job import Job
from wmscore.inputs.sample import files_in
from wmscore.inputs.sources import Source
from wmscore.inputs.states import States
from wmscore.results import reduce
from wmscore.results.references import IN_MEMORY, References
from wmscore.storage.store import digest
from wmscore.storage.versions import versions


class Keys:
    def __init__(self, job: Job) -> None:
        fields = {name: scorer.sample_fields for name, scorer in job.scorers.items()}
        samples = [*job.samples, *job.real_set]
        values = [getattr(s, field) for field in set().union(*fields.values()) for s in samples]
        values += [source for found in job.generations.values() for source in found.values()]
        self.versions = versions(file for value in values for file in files_in(value))
        # A protocol's name is only a label for its settings.
        protocol = job.protocol.definition() | {"name": ""}
        metrics = {name: digest(name, scorer.identity(), protocol) for name, scorer in job.scorers.items()}
        # All that a record depends on but the generation, by sample and metric.
        self.contexts = {
            sample.id: {
                name: digest(metrics[name], [self._version(getattr(sample, field)) for field in fields[name]])
                for name in metrics
            }
            for sample in samples
        }
        # A file that holds its own truth is compared with itself.
        self.references: References = {
            s.id: {
                f: self._described(getattr(s, f))
                for f in sorted(set().union(*fields.values()))
                if getattr(s, f)
            }
            for s in job.samples
            if not s.holds_truth
        }
        self._context = job.protocol.context
        self._groupings = {
            s.id: digest((s.id, s.episode, s.dataset, s.embodiment, s.robot, *s.groups)) for s in samples
        }
        self._seed_rule = "best" if job.best_seed else "mean"

    def _version(self, value: object) -> object:
        found: list[object] = [self.versions[file.uri] for file in files_in(value)]
        # Only a part of a file adds to its version.
        part = value.definition() if isinstance(value, Source | States) else None
        return [*found, part] if part else found or value

    def _described(self, value: object) -> list[object]:
        files, part = files_in(value), value.definition() if isinstance(value, Source | States) else {}
        # A hash holds anywhere, and a store's tag only at its address.
        uris = [file.uri for file in files if storage.is_remote(file.uri)]
        place = IN_MEMORY if uris and uris[0].startswith(f"{IN_MEMORY}://") else digest(uris)[:8]
        return [sum(file.size for file in files), digest(part)[:8], place, digest(self._version(value))[:12]]

    def of_clip(
        self, sample: str, role: str, source: Source, metrics: Sequence[str]
    ) -> tuple[str, dict[str, str]]:
        """The id of the task that scores it, and its records' keys by metric."""
        if role == "frozen" and self._context > 1:
            # The first release stored a frozen first frame under the plain name.
            role = "frozen after the context"
        clip, contexts = digest(role, self._version(source)), self.contexts[sample]
        keys = {name: f"scores/{name}/{digest(contexts[name], clip)}.npz" for name in metrics}
        return digest(sample, contexts, clip), keys

    def of_real_set(self, records: Mapping[str, str]) -> str:
        """Of its clips' records of one metric, by their ids."""
        return digest([(key, self._groupings[id]) for id, key in records.items()])

    def of_reduction(
        self,
        metric: str,
        samples: Sequence[str],
        records: Sequence[Sequence[str]],
        real_set: str | None = None,
    ) -> str:
        """`records` has each sample's keys, one for each seed. `real_set` is from `of_real_set`."""
        merged = [own[0] if len(own) == 1 else [self._seed_rule, *own] for own in records]
        # A record's key covers its reference's version, and so the reference's features too.
        members = merged, [self._groupings[id] for id in samples], *filter(None, [real_set])
        return f"reductions/{metric}/{digest(reduce.VERSION, members)}.npz"


def reference_key(metric: str, context: str, name: str) -> str:
    """Of the arrays that a metric keeps of a reference, such as its latents."""
    return f"references/{metric}/{context if name == metric else digest(context, name)}.npz"
