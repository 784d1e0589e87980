"""How time and memory grow: python benchmarks/scale.py [NAME...]

Needs 10 GB of disk.
"""

from measure import SCENE15, best_of, distbow, run_named, show

# isort: split
import tempfile
from pathlib import Path

from pictures import write_crops

from distbow.cluster.session import Cluster
from distbow.data.dataset import load_dataset
from distbow.data.spec import DatasetSpec
from distbow.experiment.job import load_job
from distbow.experiment.runner import run_job
from distbow.store.workspace import Workspace


def cores() -> None:
    """On workers that a small job has already started, as start-up does not divide among cores."""
    job = {"dataset": str(SCENE15), "protocol": {"train_per_class": 100, "splits": 2}}
    warm = load_job({"dataset": {"name": "digits"}, "protocol.splits": 1, "codebook.words": 64})
    documents = []
    for cpus in (1, 2):
        with tempfile.TemporaryDirectory() as folder, Cluster(cpus) as cluster:
            run_job(warm, Workspace(folder), cluster, False)
            documents.append(run_job(load_job(job), Workspace(folder), cluster, False))
    same = documents[0]["results"][0]["confusion"] == documents[1]["results"][0]["confusion"]
    for stage in ("features", "coding"):
        one, two = (document["stages"][stage]["seconds"] for document in documents)
        show(stage, one_core=one, two_cores=two, ratio=one / two, same_confusion=same)


def growth() -> None:
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            images, workspace = write_crops(Path(folder, "images"), count, 128), Path(folder, "w")
            halves = ["protocol.train_fraction=0.5", "protocol.splits=1", "--json"]
            done = distbow("run", images, *halves, "--workspace", workspace, memory=True)
            spec, cache = DatasetSpec(path=images), workspace / "cache" / "data"
            listing = best_of(1, lambda: load_dataset(spec, cache))[0]  # noqa: B023
            sizes = distbow("cache", "--workspace", workspace, "--json").document["parts"]
        found = done.document["dataset"]["images"]
        show(
            f"{count} images",
            ms_an_image=1000 * done.seconds / found,
            peak_gb=done.peak_gb,
            converged=done.document["results"][0]["converged"],
            stages={name: stage["seconds"] for name, stage in done.document["stages"].items()},
            bytes_an_image={part["kind"]: part["bytes"] // found for part in sizes},
            second_listing_seconds=listing,
        )


def caltech256() -> None:
    """The final fit is the peak. Its parameters are given, as choosing them only repeats it."""
    recipe = ["coding.kind=nnsc", "codebook.words=2048", "protocol.train_per_class=30"]
    recipe += ["classifier={kind: lrsd_cr, beta: 0.015, eta: 0.0004, gamma: 0.3, alpha: 0.5}"]
    with tempfile.TemporaryDirectory() as folder:
        images = write_crops(Path(folder, "images"), 30_607, 128, 257)
        where = ["protocol.splits=1", "--workspace", Path(folder, "w"), "--json"]
        done = distbow("run", images, *recipe, *where, memory=True)
    show("Caltech-256's shape", seconds=done.seconds, peak_gb=done.peak_gb)


if __name__ == "__main__":
    run_named(cores, growth, caltech256)
