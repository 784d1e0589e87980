"""What every stage needs: the cache, the cluster, and an account of the work done."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from tqdm import tqdm

from distbow.cluster.session import Cluster
from distbow.experiment.graph import (
    Features,
    LabelledImages,
    Node,
    Source,
    Stored,
    Words,
    method_key,
)
from distbow.locations import is_storage_error, redact
from distbow.store.entries import (
    Collection,
    DamagedEntryError,
    Entry,
    Index,
    Piece,
    discard,
    locate,
    written_at,
)
from distbow.store.keys import content_key
from distbow.store.leases import Lease
from distbow.store.workspace import Workspace

T = TypeVar("T")

#: The stages, and what each one counts.
UNITS = {
    "features": "image",
    "codebook": "codebook",
    "coding": "vector",
    "decomposition": "training set",  # of the final fits; validation does its own
    "validation": "fit",
    "classifier": "fit",
    "diagnosis": "descriptor",
}


_FRESH_DAMAGE = 5  # so many entries damaged since the job began mean that the store is failing
_OUTAGE_SECONDS, _RETRY_SECONDS = 600, 3


def _key(parts: tuple[Node | str, ...]) -> str:
    return content_key(*(part if isinstance(part, str) else part.key for part in parts))


class Context:
    def __init__(self, workspace: Workspace, cluster: Cluster, progress: bool = False) -> None:
        self.workspace, self.cluster, self.progress = workspace, cluster, progress
        self.seconds: dict[str, float] = defaultdict(float)
        self.computed: Counter[str] = Counter()
        self._codebooks: dict[Words, Entry] = {}
        self._indexes: dict[Stored, Index] = {}
        self._lease: Lease | None = None

    def __enter__(self) -> Self:
        """Inside the block, pruning leaves alone what this context has used."""
        self.workspace.create()
        self._lease = Lease(self.workspace)
        return self

    def __exit__(self, *error: object) -> None:
        if self._lease:
            self._lease.release()

    def collection(self, kind: str, *parts: Node | str) -> Collection:
        key = _key(parts)
        if self._lease:
            self._lease.use(kind, key)
        return Collection(self.workspace.cache / kind / key)

    def codebook(self, words: Words) -> Entry | None:
        if words not in self._codebooks and (entry := self.collection("codebooks", words).first()):
            self._codebooks[words] = entry
        return self._codebooks.get(words)

    def table(self, source: Stored) -> Collection:
        """Vectors are keyed by their codebook's bytes, so a refitted one never meets old ones."""
        if isinstance(source, Features):
            return self.collection("descriptors", source)
        codebook = self.codebook(source.words)
        assert codebook is not None
        methods = method_key(source.coder), method_key(source.pooling)
        return self.collection("vectors", source.words.features, codebook.facts["digest"], *methods)

    def index(self, source: Stored) -> Index:
        """Where each of a source's stored images lies."""
        if not isinstance(source, Features) and not self.codebook(source.words):
            return {}
        if source not in self._indexes:
            self._indexes[source] = self.table(source).index()
        return self._indexes[source]

    def pieces(self, source: Source, images: LabelledImages) -> list[Piece]:
        """Where these images' descriptors, or each part of their vectors, lie."""
        found, column = [], 0
        for part, factor in source.parts.items():
            own = locate(self.index(part), images.ids)
            found += [piece._replace(column=column, factor=factor) for piece in own]
            column += part.length
        return found

    def stored(self, source: Stored, entry: Entry) -> None:
        self.index(source).update(entry.rows())

    def note_cost(self, seconds: float, *parts: Node | str) -> None:
        """Keep the core-seconds of some work, for later jobs that find it in the cache."""
        self.workspace.write_record("costs", _key(parts), seconds)

    def cost(self, *parts: Node | str) -> float:
        return self.workspace.read_record("costs", _key(parts)) or 0.0

    @contextmanager
    def stage(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        """Time a stage and show its progress. Call what this yields with the work just done."""
        if self._lease:
            self._lease.publish()
        self.cluster.connect()  # waiting for Ray is no part of a stage
        start = time.perf_counter()
        bar = tqdm(
            total=total,
            desc=f"{name:<10}",
            unit=UNITS[name],
            disable=not self.progress,
            mininterval=0.1 if sys.stderr.isatty() else 5,
        )

        def advance(count: int) -> None:
            self.computed[name] += count
            bar.update(count)

        try:
            with bar:
                yield advance
        finally:
            self.seconds[name] += time.perf_counter() - start

    def repairing(self, work: Callable[[], T]) -> T:
        """Do work that computes whatever is missing, again after a damaged entry or an outage."""
        started, fresh = time.time(), 0
        give_up, done = 0.0, -1
        while True:
            try:
                return work()
            except DamagedEntryError as error:
                [path] = error.args
                if (fresh := fresh + (written_at(path) > started)) >= _FRESH_DAMAGE:
                    raise OSError(f"new data keeps being damaged, the last at {path}") from error
                discard(path)
            except Exception as error:
                stored = self.computed.total() - self.computed["decomposition"]
                if stored != done:  # work went on since the last outage
                    give_up, done = time.time() + _OUTAGE_SECONDS, stored
                passing = is_storage_error(error) and not isinstance(error, PermissionError)
                if not (self.workspace.remote and passing) or time.time() > give_up:
                    raise
                print(
                    f"The store failed, and will be tried again: {redact(str(error))}",
                    file=sys.stderr,
                )
                time.sleep(_RETRY_SECONDS)
            self._codebooks.clear()
            self._indexes.clear()
