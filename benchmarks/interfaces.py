"""The same jobs through the command line, Python and `submit`: python benchmarks/interfaces.py

Each is a whole process on an empty workspace. `submit` uses the tests' cluster, which needs root.
"""

from measure import SHARED, distbow, show, timed

# isort: split
import json
import os
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any

from pictures import FILES, write_crops, write_photographs

from distbow.registry import METHODS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from integration.services import RayNodes

PYTHON = "import distbow, sys; distbow.run(sys.argv[1], workspace=sys.argv[2])"


def jobs(folder: Path) -> dict[str, dict[str, Any]]:
    def job(images: Path, per_class: int, *recipes: dict[str, Any]) -> dict[str, Any]:
        protocol = {"train_per_class": per_class, "test_per_class": 50, "splits": 1}
        return {"dataset": str(images), "protocol": protocol, "sweep": {"recipes": recipes or [{}]}}

    def each(section: str, *kinds: str) -> dict[str, Any]:
        histograms = {"coding": "hard"} if section == "classifier" else {}
        return job(four, 30, *({**histograms, section: kind} for kind in kinds or METHODS[section]))

    four = SHARED / "data" / "caltech4"
    extremes = [{"codebook.words": 256}, {"codebook.words": 8192}, {"features.step": 4}]
    return {
        "extractors": each("features", "dsift", "sift", "colour"),
        "coders": each("coding"),
        "poolings": each("pooling", "max", "sum", "rms", "mean_abs"),
        "classifiers": each("classifier"),
        "extremes": job(four, 30, *extremes, {"coding.K": 2}, {"coding.K": 20}),
        "32x32": job(write_photographs(folder / "tiny", 400, (32, 32)), 50),
        "12 megapixels": job(write_photographs(folder / "huge", 60, (4000, 3000)), 8),
        "257 classes": job(write_crops(folder / "many", len(FILES), 128, 257), 8),
    }


def compare(folder: Path) -> None:
    seconds: dict[str, dict[str, float]] = {}
    for name, job in jobs(folder).items():
        file, workspace = folder / f"{name}.yaml", folder / name
        file.write_text(json.dumps(job))
        seconds[name] = {
            "cli": distbow("run", file, "--workspace", f"{workspace}-cli").seconds,
            "python": timed([sys.executable, "-c", PYTHON, file, f"{workspace}-python"]).seconds,
        }
    os.environ.update(
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_GRAFANA_HOST="DISABLED",
    )
    nodes = RayNodes(*(Path(tempfile.mkdtemp(dir=folder)) for _ in range(2)))
    try:
        submit = "--address", nodes.url, "--workspace"
        distbow("submit", "demo", *submit, folder / "first")
        for name, local in seconds.items():
            done = distbow("submit", folder / f"{name}.yaml", *submit, folder / f"{name}-submit")
            show(name, **local, submit=done.seconds)
    finally:
        nodes.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        compare(Path(temporary))
