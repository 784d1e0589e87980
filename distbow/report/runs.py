"""A workspace's finished runs, grouped so that only comparable ones are ever ranked together."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import PureWindowsPath
from typing import Any, TypeVar

import numpy as np

from distbow.data.wording import count, some
from distbow.errors import InputError
from distbow.experiment.job import KINDS
from distbow.store.workspace import Workspace
from distbow.tracking.runs import describe

Record = dict[str, Any]
Params = Mapping[str, Any]
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Split:
    """A split's record, and its test images as rows of the data set's `Images`."""

    key: str
    record: Record
    images: "Images"

    @cached_property
    def truth(self) -> np.ndarray:
        return np.array(self.record["test"]["labels"])

    @cached_property
    def rows(self) -> np.ndarray:
        return np.array([self.images.rows[digest] for digest in self.record["test"]["sha256"]])

    @cached_property
    def groups(self) -> np.ndarray:
        return np.array(self.images.groups)[self.rows]


class Images:
    """The images of one data set that its runs have used. A path is None where none is known."""

    def __init__(self, record: Record | None) -> None:
        record = record or {"sha256": [], "paths": [], "groups": []}
        self.rows = {digest: row for row, digest in enumerate(record["sha256"])}
        self.digests: list[str] = list(record["sha256"])
        self.paths: list[str | None] = list(record["paths"])
        self.groups: list[int] = list(record["groups"])
        self.names = [""] * len(self.digests)

    def add(self, side: Record) -> None:
        for digest, name in zip(side["sha256"], side["files"], strict=True):
            if digest not in self.rows:
                self.rows[digest] = len(self.digests)
                self.groups.append(len(self.digests))
                self.digests.append(digest)
                self.paths.append(None)
                self.names.append("")
            self.names[self.rows[digest]] = name


@dataclass(frozen=True, eq=False)
class Run:
    record: Record
    evaluations: list[Record]
    splits: list[Split]

    @property
    def id(self) -> str:
        return self.record["key"][:8]

    @property
    def job(self) -> str:
        return self.record["job"]["name"]

    @property
    def params(self) -> Record:
        return self.record["params"]

    @property
    def digest(self) -> str:
        return self.record["dataset"]["digest"]

    @property
    def classes(self) -> list[str]:
        return self.record["dataset"]["classes"]

    @property
    def dataset_name(self) -> str:
        source = self.record["job"]["dataset"]
        return source.get("name") or PureWindowsPath(source["path"]).name  # either slash

    @property
    def percent(self) -> float:
        return 100 * self.record["accuracy"]["mean"]

    @property
    def spread(self) -> float | None:
        return percent(self.record["accuracy"]["std"])

    @property
    def footing(self) -> Hashable:
        """Equal for runs on the same images and splits."""
        return self.digest, frozenset(split.key for split in self.splits)

    @cached_property
    def costs(self) -> dict[str, float]:
        """Core-seconds of each stage, for the median split."""
        costs = [evaluation.get("core_seconds", {}) for evaluation in self.evaluations]
        stages = dict.fromkeys(stage for split in costs for stage in split)
        return {s: float(np.median([split[s] for split in costs if s in split])) for s in stages}

    @property
    def seconds(self) -> float | None:
        return sum(self.costs.values()) or None


@dataclass(frozen=True, eq=False)
class Study:
    """The runs of one job on one data set, or without a `job`, those of all jobs on it."""

    job: str | None
    title: str
    runs: list[Run]
    diagnostics: list[Record]

    @cached_property
    def boards(self) -> list[list[Run]]:
        """Runs that share their splits, best first. Boards with more training images lead."""
        ranked = sorted(self.runs, key=lambda run: -run.percent)
        return sorted(
            grouped(ranked, lambda run: run.footing),
            key=lambda runs: (
                -len(runs[0].splits[0].record["train"]["labels"]),
                len(runs[0].splits[0].record["damaged"]),
                runs[0].record["protocol"],
            ),
        )

    @cached_property
    def names(self) -> dict[Run, str]:
        return run_names(self.runs)


@dataclass(frozen=True)
class Results:
    workspace: Workspace
    runs: list[Run]
    diagnostics: list[Record]
    warnings: list[str]

    @cached_property
    def studies(self) -> list[Study]:
        found: dict[tuple[str, str], tuple[list[Run], list[Record]]] = defaultdict(lambda: ([], []))
        for run in self.runs:
            found[run.job, run.digest][0].append(run)
        for record in self.diagnostics:
            found[record["name"], record["dataset"].get("digest", "")][1].append(record)
        jobs = [job for job, _ in found]
        studies = [
            Study(job, job if jobs.count(job) == 1 else f"{job} (data {digest[:6]})", *parts)
            for (job, digest), parts in sorted(found.items())
        ]
        for runs in grouped(self.runs, lambda run: run.digest):
            if len({run.job for run in runs}) > 1:
                title = f"All jobs on {runs[0].dataset_name} (data {runs[0].digest[:6]})"
                studies.append(Study(None, title, without_repeats(runs), []))
        return studies


def load_results(workspace: Workspace, jobs: Sequence[str] = ()) -> Results:
    """What has finished, of these jobs or of all. Anything else is counted in the warnings."""
    workspace.require()
    records = [workspace.read_record("runs", key) for key in workspace.record_keys("runs")]
    diagnostics = [
        workspace.read_record("diagnostics", key) for key in workspace.record_keys("diagnostics")
    ]
    damaged = records.count(None) + diagnostics.count(None)
    records, diagnostics = list(filter(None, records)), list(filter(None, diagnostics))
    used = {key for record in records for key in record["evaluations"]}
    pending = len(set(workspace.record_keys("evaluations")) - used)
    names = {record["job"]["name"] for record in records} | {d["name"] for d in diagnostics}
    if names and (unknown := [job for job in jobs if job not in names]):
        raise InputError(f"no results of the job {unknown[0]}: there are {some(sorted(names), 20)}")
    runs = _join(workspace, [r for r in records if not jobs or r["job"]["name"] in jobs])
    warnings = []
    if damaged := damaged + runs.count(None):
        warnings.append(
            f"Left out for a missing or unreadable record: {count(damaged, 'run')}. "
            "Run the job again to repair that."
        )
    if pending:
        warnings.append(
            f"Left out as part of a job that has not finished: {count(pending, 'evaluation')}."
        )
    diagnostics = [record for record in diagnostics if not jobs or record["name"] in jobs]
    if not any(runs) and not diagnostics:
        raise InputError(
            " ".join([f"{workspace.root} has no finished runs: run a job first.", *warnings])
        )
    return Results(workspace, list(filter(None, runs)), diagnostics, warnings)


def _join(workspace: Workspace, records: list[Record]) -> list[Run | None]:
    @cache
    def images(digest: str) -> Images:
        return Images(workspace.read_record("images", digest))

    @cache
    def split(key: str, digest: str) -> Split | None:
        if (record := workspace.read_record("splits", key)) is None:
            return None
        images(digest).add(record["train"])
        images(digest).add(record["test"])
        return Split(key, record, images(digest))

    @cache
    def evaluation(key: str) -> Record | None:
        record = workspace.read_record("evaluations", key)
        return record and {**record, "predicted": np.array(record["predicted"], np.int32)}

    def run(record: Record) -> Run | None:
        evaluations = list(filter(None, map(evaluation, record["evaluations"])))
        digest = record["dataset"]["digest"]
        splits = list(filter(None, (split(e["split"], digest) for e in evaluations)))
        whole = len(splits) == len(record["evaluations"])
        return Run(record, evaluations, splits) if whole else None

    return [run(record) for record in records]


def percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def without_repeats(runs: Iterable[Run]) -> list[Run]:
    """One run for a configuration that several jobs hold, with a published figure if any has."""
    repeats = grouped(runs, lambda run: (run.digest, *run.record["evaluations"]))
    return [max(same, key=lambda run: len(run.record.get("published", []))) for same in repeats]


def differing(params: Sequence[Params]) -> list[str]:
    """The keys with several values, kinds first. A key that one kind alone takes is not one."""
    values = defaultdict(set)
    for one in params:
        for key, value in one.items():
            values[key].add(repr(value))
    keys = [key for key, seen in values.items() if len(seen) > 1]
    # Unlike a method's section, these can be absent with no other kind in their place.
    for key in (*KINDS, "protocol.damage.kind"):
        if len(values[key]) == 1 and not all(key in one for one in params):
            keys.append(key)
    return sorted(keys, key=lambda key: (key not in KINDS[:3], not key.endswith(".kind")))


def run_names(runs: Sequence[Run]) -> dict[Run, str]:
    return dict(zip(runs, short_names([run.params for run in runs]), strict=True))


def short_names(params: Sequence[Params]) -> list[str]:
    """Names from as few keys as tell these settings apart, such as `plc max K=10`."""
    keys: list[str] = []
    distinct = 1
    for key in differing(params):
        seen = len({json.dumps([one.get(k) for k in (*keys, key)]) for one in params})
        if seen > distinct or key in KINDS:
            keys, distinct = [*keys, key], seen

    def name(one: Params) -> str:
        shown = keys if any(key in one for key in keys) else KINDS
        return describe({key: one[key] for key in shown if key in one})

    return [name(one) for one in params]
