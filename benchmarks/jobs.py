"""Whole processes, from an empty workspace: python benchmarks/jobs.py [NAME...]"""

from measure import BASELINE, SCENE15, SHARED, Process, best_of, distbow, run_named, show, timed

# isort: split
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pictures import FILES, write_crops, write_photographs
from threadpoolctl import threadpool_limits

from distbow import load_model


def fresh(*job: Any, memory: bool = False) -> Process:
    with tempfile.TemporaryDirectory() as folder:
        return distbow("run", *job, "--json", "--workspace", folder, memory=memory)


def stages(process: Process) -> dict[str, float]:
    return {name: round(stage["seconds"], 1) for name, stage in process.document["stages"].items()}


def versus(name: str, images: Path, per_class: int, splits: int, coder: str = "llc") -> None:
    protocol = [f"protocol.train_per_class={per_class}", f"protocol.splits={splits}"]
    fresh("demo", f"coding={coder}", "protocol.splits=1")  # compiles the kernels
    mine = fresh(images, f"coding={coder}", *protocol)
    options = ["--coding", coder, "--train-per-class", per_class, "--splits", splits]
    theirs = timed([sys.executable, BASELINE, images, *options])
    show(
        name,
        seconds=mine.seconds,
        peer_seconds=theirs.seconds,
        ratio=theirs.seconds / mine.seconds,
        accuracy=mine.document["results"][0]["accuracy"]["mean"],
        peer_accuracy=float(np.mean(theirs.document["accuracy"])),
        stages=stages(mine),
    )


def llc() -> None:
    versus("llc", SCENE15, 100, 5)


def nnsc() -> None:
    versus("nnsc", SCENE15, 100, 5, "nnsc")


def sizes() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, count, size, splits in (
            ("400 images of 64x64", 400, (64, 64), 3),
            ("400 images of 32x32", 400, (32, 32), 3),
            ("100 images of 12 megapixels", 100, (4000, 3000), 1),
        ):
            versus(name, write_photographs(Path(folder, name), count, size), count // 8, splits)
        for n_classes, per_class in ((2, 1000), (257, 8)):
            images = write_crops(Path(folder, f"{n_classes}"), len(FILES), 128, n_classes)
            versus(f"{n_classes} classes", images, per_class, 1)


def sweeps() -> None:
    def compare(name: str, job: list[Any], *one: str) -> None:
        alone, whole = fresh(*job, *one), fresh(*job)
        times = {"seconds": whole.seconds, "one_seconds": alone.seconds}
        show(
            name,
            **times,
            ratio=whole.seconds / alone.seconds,
            stages=stages(whole),
            one=stages(alone),
        )

    table = ["paper1-table3", f"dataset.path={SHARED / 'data' / 'caltech4'}"]
    compare("Table 3", table, "coding=llc", "pooling=max")
    alphas = ["paper2-fig4-scene15", f"dataset.path={SCENE15}", "protocol.splits=1"]
    compare("11 alphas", alphas, "classifier.alpha=0.5")


def large_sweep() -> None:
    costs = ",".join(f"{cost:.3f}" for cost in np.geomspace(0.1, 100, 25))
    grid = ["coding.kind=llc,plc", "coding.K=2,5", "pooling.kind=max,sum", f"classifier.C={costs}"]
    job = [SHARED / "data" / "caltech4", "protocol.train_per_class=30"]
    done = fresh(*job, *(part for axis in grid for part in ("--sweep", axis)))
    show(
        "200 configurations",
        seconds=done.seconds,
        one_seconds=fresh(*job).seconds,
        stages=stages(done),
    )


def shipped(name: str) -> None:
    job = [name, f"dataset.path={SCENE15}", "protocol.train_per_class=100", "protocol.splits=1"]
    with tempfile.TemporaryDirectory() as folder:
        done = distbow("run", *job, "--json", "--workspace", folder, memory=True)
        disk = sum(file.stat().st_size for file in Path(folder).rglob("*"))
    show(name, seconds=done.seconds, peak_gb=done.peak_gb, disk_gb=disk / 1e9, stages=stages(done))


def recipes() -> None:
    for name in ("fast", "accurate", "auto"):
        shipped(name)


def deep() -> None:
    shipped("deep")


def commands() -> None:
    show("--help", seconds=min(distbow("--help").seconds for _ in range(3)))
    show("demo", seconds=fresh("demo").seconds)
    with tempfile.TemporaryDirectory() as folder:
        model, job = Path(folder, "model"), [SCENE15, "protocol.train_per_class=100"]
        for name, command in {
            "plan": ["plan", *job],
            "run": ["run", *job],
            "rerun": ["run", *job],
            "diagnose": ["diagnose", *job],
            "report": ["report", "--output", Path(folder, "report.html")],
            "train": ["train", SCENE15 / "train", "--output", model],
        }.items():
            show(name, seconds=distbow(*command, "--workspace", Path(folder, "w")).seconds)
        show("predict one", seconds=min(distbow("predict", model, FILES[0]).seconds for _ in "ab"))
        show("predict 2,985", seconds=distbow("predict", model, SCENE15 / "test").seconds)
        loaded, files = load_model(model), FILES[::7]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        seconds = best_of(2, lambda: loaded.predict(files))[0]
    os.sched_setaffinity(0, cores)
    show("loaded model, one core", images_a_second=len(files) / seconds)


if __name__ == "__main__":
    run_named(llc, nnsc, sizes, sweeps, large_sweep, recipes, deep, commands)
