"""Time `distbow report` on 200 runs of 102 classes, and the start of `distbow ui`.

    python benchmarks/report.py 101_ObjectCategories

The images and splits are real. Predictions are drawn at random, which costs no training and is
the worst case for size: no two runs share their mistakes. Prints JSON.
"""

import argparse
import json
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import requests

from distbow.cluster.session import Cluster
from distbow.experiment.context import Context
from distbow.experiment.experiment import Experiment
from distbow.experiment.job import load_job
from distbow.experiment.results import evaluation_record, images_record, run_records
from distbow.experiment.stages.classification import Outcome
from distbow.experiment.training import Choice
from distbow.store.workspace import Workspace
from distbow.tracking.database import prepare_database

DISTBOW = [sys.executable, "-m", "distbow"]


def simulate(images: Path, workspace: Workspace) -> None:
    job = {
        "dataset": {"path": str(images)},
        "protocol": {"train_per_class": 30, "splits": 5},
        "classifier": {"kind": "lrsd_cr", "beta": 0.02, "eta": 0, "gamma": 1},
        "sweep": {"coding.K": range(1, 21), "classifier.alpha": [a / 10 for a in range(10)]},
    }
    experiment = Experiment.prepare(load_job(job), workspace, progress=False)
    dataset, rng, records = experiment.dataset, np.random.default_rng(0), {}
    for evaluation in experiment.distinct():
        truth = evaluation.sides.test.labels
        guesses = rng.integers(len(dataset.classes), size=len(truth))
        predicted = np.where(rng.random(len(truth)) < 0.7, truth, guesses)
        solves = [
            {"singular_values": spectrum, "low_rank_energy": 0.7, "sparse_energy": 0.1}
            for spectrum in (-np.sort(-rng.exponential(size=(len(dataset.classes), 30)))).tolist()
        ]
        outcome = Outcome(predicted, {"classes": solves, "blank_images": 0}, 1.0, None)
        costs = {stage: rng.uniform(1, 30) for stage in ("features", "coding", "classifier")}
        choice = Choice(evaluation.contest.options[0], [])
        records[evaluation] = evaluation_record(evaluation, choice, outcome, costs)
        workspace.write_record("evaluations", evaluation.key, records[evaluation])
    for sides in {evaluation.sides for evaluation in records}:
        workspace.write_record("splits", sides.key, sides.record)
    for run in run_records(experiment, records, {}):
        workspace.write_record("runs", run["key"], run)
    workspace.write_record("images", dataset.digest, images_record(dataset))
    words = experiment.evaluations[0][0].contest.options[0].training.source.words
    descriptors = words.features.extractor.transform(dataset.files[:50]).floats()
    codebooks = Context(workspace, Cluster()).collection("codebooks", words)
    codebooks.add({"words": rng.choice(descriptors, words.codebook.words, replace=False)})
    prepare_database(workspace)


def time_report(workspace: Workspace) -> dict[str, float]:
    output, start = workspace.root / "report.html", time.perf_counter()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [*DISTBOW, "report", "--workspace", workspace.root, "--output", output]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return {
        "runs": len(workspace.record_keys("runs")),
        "report_seconds": time.perf_counter() - start,
        "report_cpu_seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
        "report_megabytes": output.stat().st_size / 1e6,
    }


def time_ui(workspace: Workspace) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    start = time.perf_counter()
    server = psutil.Popen(
        [*DISTBOW, "ui", "--workspace", workspace.root, "--port", str(port)], stdout=sys.stderr
    )
    try:
        while server.poll() is None:
            try:
                requests.get(f"http://127.0.0.1:{port}/", timeout=60).raise_for_status()
                return {"ui_seconds": time.perf_counter() - start}
            except requests.ConnectionError:
                time.sleep(0.1)
        raise SystemExit("distbow ui ended before it answered")
    finally:
        family = [server, *server.children(recursive=True)]
        for process in family:
            process.terminate()
        psutil.wait_procs(family, timeout=20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="Caltech-101's class folders")
    parser.add_argument("--workspace", type=Path, help="a new folder in which to keep the report")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(arguments.workspace or folder)
        if workspace.exists:
            parser.error("simulated runs must not join an existing workspace")
        simulate(arguments.images, workspace)
        figures = time_report(workspace) | time_ui(workspace)
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
