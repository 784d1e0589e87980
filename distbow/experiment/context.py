"""What every stage needs: the cache, the cluster, and an account of the work done."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from distbow.cluster.session import Cluster
from distbow.experiment.graph import Features, Node, Source, Words, method_key
from distbow.store.entries import Collection, DamagedEntryError, Entry, Index, discard
from distbow.store.keys import content_key
from distbow.store.workspace import Workspace

T = TypeVar("T")

#: The stages, and what each one counts.
UNITS = {
    "features": "image",
    "codebook": "codebook",
    "coding": "vector",
    "decomposition": "training set",  # runs inside the next two
    "validation": "fit",
    "classifier": "fit",
    "diagnosis": "descriptor",
}


def _key(parts: tuple[Node | str, ...]) -> str:
    return content_key(*(part if isinstance(part, str) else part.key for part in parts))


class Context:
    def __init__(self, workspace: Workspace, cluster: Cluster, progress: bool = False) -> None:
        self.workspace, self.cluster, self.progress = workspace, cluster, progress
        self.seconds: dict[str, float] = defaultdict(float)
        self.computed: Counter[str] = Counter()
        self._codebooks: dict[Words, Entry] = {}
        self._indexes: dict[Source, Index] = {}

    def collection(self, kind: str, *parts: Node | str) -> Collection:
        key = _key(parts)
        return Collection(self.workspace.cache / kind / key)

    def codebook(self, words: Words) -> Entry | None:
        if words not in self._codebooks and (entry := self.collection("codebooks", words).first()):
            self._codebooks[words] = entry
        return self._codebooks.get(words)

    def table(self, source: Source) -> Collection:
        """Vectors are keyed by their codebook's bytes, so a refitted one never meets old ones."""
        if isinstance(source, Features):
            return self.collection("descriptors", source)
        codebook = self.codebook(source.words)
        assert codebook is not None
        methods = method_key(source.coder), method_key(source.pooling)
        return self.collection("vectors", source.words.features, codebook.facts["digest"], *methods)

    def index(self, source: Source) -> Index:
        """Where each of a source's stored images lies."""
        if not isinstance(source, Features) and not self.codebook(source.words):
            return {}
        if source not in self._indexes:
            self._indexes[source] = self.table(source).index()
        return self._indexes[source]

    def stored(self, source: Source, entry: Entry) -> None:
        self.index(source).update(entry.rows())

    def note_cost(self, seconds: float, *parts: Node | str) -> None:
        """Keep the core-seconds of some work, for later jobs that find it in the cache."""
        self.workspace.write_record("costs", _key(parts), seconds)

    def cost(self, *parts: Node | str) -> float:
        return self.workspace.read_record("costs", _key(parts)) or 0.0

    @contextmanager
    def stage(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        """Time a stage and show its progress. Call what this yields with the work just done."""
        _ = self.cluster.cpus  # waiting for Ray is no part of a stage
        start = time.perf_counter()
        bar = tqdm(total=total, desc=f"{name:<10}", unit=UNITS[name], disable=not self.progress)

        def advance(count: int) -> None:
            self.computed[name] += count
            bar.update(count)

        try:
            with bar:
                yield advance
        finally:
            self.seconds[name] += time.perf_counter() - start

    def repairing(self, work: Callable[[], T]) -> T:
        """Do work that computes whatever is missing, again after each damaged entry it meets."""
        while True:
            started = time.time_ns()
            try:
                return work()
            except DamagedEntryError as error:
                path, written = error.args
                if written > started:
                    raise OSError(f"{path} was damaged as soon as it was written") from error
                discard(path)
                self._codebooks.clear()
                self._indexes.clear()
