"""distbow beside its peers: python benchmarks/speed.py [NAME...]

Needs the `benchmark` extra, Debian's libvlfeat1, and the baseline and Scene-15 in ../shared.
"""

from measure import CORE, SCENE15, SHARED, best_of, distbow, run_named, show, timed

# isort: split
import ctypes
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sklearn.cluster import MiniBatchKMeans
from threadpoolctl import threadpool_info, threadpool_limits

import distbow as ours
from distbow.classifiers.decomposition import LowRankSparse
from distbow.executor import Executor
from distbow.kernels.nearest import WordSearch

sys.path.insert(0, str(SHARED / "peer"))
import baseline

FILES = sorted(SCENE15.glob("train/*/*.jpg"))
SAMPLE = FILES[::6]


def one_core() -> Any:
    import faiss  # noqa: F401  (thread pools must be loaded before they can be limited)
    import spams  # noqa: F401

    cores = {pool["architecture"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    assert cores == {CORE}, cores
    cv2.setNumThreads(1)
    return threadpool_limits(1)


@cache
def described() -> ours.Descriptors:
    return ours.DenseSift().transform(SAMPLE)


@cache
def bag(coder: type) -> ours.BagOfWords:
    return ours.BagOfWords(coder=coder()).fit(described())


def sift() -> None:
    """Our side includes smoothing and rounding to bytes; VLFeat's is its C call alone."""
    images = [ours.DenseSift().load(file) for file in SAMPLE]

    def vlfeat() -> None:
        for image in images:
            handle = baseline.vlfeat.vl_dsift_new_basic(*image.shape[::-1], 8, 4)
            handle.contents.flat_window = 1
            baseline.vlfeat.vl_dsift_process(handle, image.ctypes.data_as(ctypes.c_void_p))
            baseline.vlfeat.vl_dsift_delete(handle)

    with one_core():
        theirs = best_of(2, vlfeat)[0]
        mine = best_of(3, lambda: ours.DenseSift().describe_all(images))[0]
    per_image = 1000 / len(images)
    show("sift", ms=mine * per_image, peer_ms=theirs * per_image, ratio=theirs / mine)


def coding(name: str, coder: type, peer: Any, n_images: int) -> None:
    """Both sides code and pool the same descriptors with the same words."""
    images, fitted = described()[:n_images], bag(coder)
    baseline.inherited.update(words=fitted.coder_.codebook_, coder=peer)
    baseline.inherited["images"] = [
        (image.floats(), (4 * image.positions).astype(int) @ [1, 4]) for image in images
    ]
    with one_core():
        theirs, expected = best_of(2, lambda: [baseline.encode(i) for i in range(n_images)])
        mine, vectors = best_of(3, lambda: fitted.transform(images))
    per_image, cosine = 1000 / n_images, float(np.vecdot(vectors, np.array(expected)).mean())
    show(name, ms=mine * per_image, peer_ms=theirs * per_image, ratio=theirs / mine, cosine=cosine)


def local_coders() -> None:
    coding("llc", ours.LLC, baseline.llc, len(SAMPLE))
    coding("plc", ours.PLC, baseline.llc, len(SAMPLE))


def nnsc() -> None:
    import spams

    coder, descriptors = bag(ours.NonNegativeSparseCoder).coder_, described()[::8].floats()
    options = {"D": coder.codebook_.T, "lambda1": 0.15, "pos": True, "numThreads": 1}
    with one_core():
        theirs, expected = best_of(2, lambda: spams.lasso(descriptors.T, **options).T)
        mine, codes = best_of(3, lambda: coder.transform(descriptors))

    def objective(u: Any) -> float:
        errors = np.square(descriptors - u @ coder.codebook_, dtype=np.float64)
        return float(errors.sum() / 2 + 0.15 * u.data.sum(dtype=np.float64))

    per_image, relative = 1000 / len(described()[::8]), objective(codes) / objective(expected)
    times = {"ms": mine * per_image, "peer_ms": theirs * per_image, "ratio": theirs / mine}
    show("nnsc", **times, objective_excess=relative - 1)


def kmeans() -> None:
    """Ours on one core, against scikit-learn on one and on all; its faster time counts."""
    points = described().floats()[np.random.default_rng(0).permutation(len(described().values))]
    points = points[:200_000]
    peer = MiniBatchKMeans(1024, batch_size=4096, compute_labels=False, random_state=0)
    theirs = best_of(1, lambda: peer.fit(points))[0]
    with one_core():
        theirs = min(theirs, best_of(1, lambda: peer.fit(points))[0])
        mine, fitted = best_of(3, lambda: ours.KMeans().fit(points))
    inertias = [
        WordSearch(words).nearest(points, 1)[1].mean(dtype=np.float64)
        for words in (fitted.codebook_, peer.cluster_centers_)
    ]
    relative = float(inertias[0] / inertias[1])
    show("kmeans", seconds=mine, peer_seconds=theirs, ratio=theirs / mine, inertia=relative)


def decomposition() -> None:
    from pyrpca import rpca_pcp_ialm

    rows = bag(ours.NonNegativeSparseCoder).transform(ours.DenseSift().transform(FILES[:100]))
    for factor in (1, 3):
        beta = factor / rows.shape[1] ** 0.5
        method, matrix = LowRankSparse(beta=beta, eta=0.0), rows.T.astype(np.float64)
        with one_core():
            theirs, (low_rank, _) = best_of(1, lambda: rpca_pcp_ialm(matrix, beta, verbose=False))  # noqa: B023
            mine, [parts] = best_of(3, lambda: method.decompose([rows], Executor()))  # noqa: B023
        objectives = [
            np.linalg.norm(A, "nuc") + beta * np.abs(matrix - A).sum()
            for A in (parts.low_rank.T.astype(np.float64), low_rank)
        ]
        times = {"seconds": mine, "peer_seconds": theirs, "ratio": theirs / mine}
        excess = float(objectives[0] / objectives[1] - 1)
        show(f"decomposition, beta = {factor} / sqrt(d)", **times, objective_excess=excess)


def whole_job(kind: str, splits: int = 5) -> None:
    """From an empty workspace. A first run measures memory and compiles kernels."""
    job = ["run", SCENE15, "protocol.train_per_class=100", f"coding.kind={kind}", "--json"]
    job.append(f"protocol.splits={splits}")
    with tempfile.TemporaryDirectory() as folder:
        peak_gb = distbow(*job, "--workspace", Path(folder, "first"), memory=True).peak_gb
        mine = distbow(*job, "--workspace", Path(folder, "timed"))
        rerun = distbow(*job, "--workspace", Path(folder, "timed"))
    theirs = timed(
        [sys.executable, baseline.__file__, SCENE15, "--coding", kind, "--splits", splits]
    )
    show(
        f"{kind} job, {splits} splits",
        seconds=mine.seconds,
        peer_seconds=theirs.seconds,
        ratio=theirs.seconds / mine.seconds,
        accuracy=mine.document["results"][0]["accuracy"]["mean"],
        peer_accuracy=float(np.mean(theirs.document["accuracy"])),
        peak_gb=peak_gb,
        rerun_seconds=rerun.seconds,
        stages={name: stage["seconds"] for name, stage in mine.document["stages"].items()},
    )


def commands() -> None:
    show("--help", seconds=min(distbow("--help").seconds for _ in range(3)))
    with tempfile.TemporaryDirectory() as folder:
        model, workspace = Path(folder, "model"), ["--workspace", folder]
        show("demo", seconds=distbow("run", "demo", *workspace).seconds)
        show("train", seconds=distbow("train", SCENE15 / "train", "-o", model, *workspace).seconds)
        show("predict one", seconds=min(distbow("predict", model, FILES[0]).seconds for _ in "ab"))
        loaded, files = ours.load_model(model), sorted(SCENE15.glob("test/*/*.jpg"))[::5]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    with one_core():
        seconds = best_of(2, lambda: loaded.predict(files))[0]
    os.sched_setaffinity(0, cores)
    show("loaded model, one core", images_a_second=len(files) / seconds)


if __name__ == "__main__":
    run_named(
        {
            "sift": sift,
            "local": local_coders,
            "kmeans": kmeans,
            "nnsc": nnsc,
            "decomposition": decomposition,
            "commands": commands,
            "llc-job": lambda: whole_job("llc"),
            "nnsc-job": lambda: whole_job("nnsc", int(os.environ.get("NNSC_SPLITS", 5))),
        }
    )
