"""A workspace of real runs on images whose names look like markup and formulas."""

import csv

import cv2
import numpy as np
from samples import stripe_image

from distbow.experiment.job import load_job
from distbow.experiment.runner import run_job
from distbow.report.figures import new_figure
from distbow.report.formats import new_table
from distbow.store.workspace import Workspace

CLASSES = ["<b>x</b>", "=1+1", "a_b & 50%", "猫"]
FILE = "<img src=x onerror=console.error(1)>"
JOB = "grid <i>&"
SWEEP = {"coding.K": [2, 5], "classifier.alpha": [0.5, 1]}


def write_images(folder):
    """Two of the classes look alike, so that there are mistakes to show."""
    rng, rows = np.random.default_rng(0), [("path", "label")]
    folder.mkdir()
    for name, degrees in zip(CLASSES, (0, 3, 60, 120), strict=True):
        for _ in range(10):
            rows.append((f"{FILE}{len(rows)}.png", name))
            (folder / rows[-1][0]).write_bytes(cv2.imencode(".png", stripe_image(degrees, rng))[1])
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


def fill_workspace(root, images, cluster):
    """A grid of four runs, and a job of two training sizes, of which one has the grid's splits."""
    workspace = Workspace(root)
    base = {
        "dataset": {"path": str(images)},
        "protocol": {"train_per_class": 5, "splits": 3},
        "codebook": {"words": 16},
    }
    grid = {
        "name": JOB,
        "classifier": {"kind": "lrsd_cr", "beta": 0.2, "eta": 0, "gamma": 0.1},
        "published": [
            {"percent": 61.5, "source": "an example", "where": {"coding.K": "5"}},
            {"percent": 40, "source": "an example", "method": "other"},
        ],
        "sweep": SWEEP,
    }
    sizes = {"name": "sizes", "sweep": {"protocol.train_per_class": [3, 5]}}
    documents = [run_job(load_job(base | job), workspace, cluster, False) for job in (grid, sizes)]
    series = {"name": CLASSES[0], "mark": "line", "x": [1, 2], "y": [0.9, 0.5]}
    diagnostics = {
        "key": "d",
        "name": JOB,
        "dataset": documents[0]["dataset"],
        "params": {"coding.K": 5},
        "findings": ["<b>A finding</b>"],
        "tables": [new_table("tests", "Tests", ["name", "p"], [[CLASSES[1], 0.25]])],
        "figures": [new_figure("ranks", "Ranks", "rank", "correlation", [series])],
    }
    workspace.write_record("diagnostics", "d", diagnostics)
    return workspace
