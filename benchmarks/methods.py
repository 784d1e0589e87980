"""Each method beside its fastest peer, on one core: python benchmarks/methods.py [NAME...]"""

from measure import CORE, SCENE15, best_of, run_named, show

# isort: split
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import faiss
import numpy as np
import peers
import spams
from peers import baseline
from pictures import write_photographs
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_info, threadpool_limits

import distbow as ours
from distbow.classifiers.decomposition import LowRankSparse
from distbow.executor import Executor
from distbow.kernels.gaussians import Mixture
from distbow.kernels.nearest import WordSearch

FILES = sorted(SCENE15.glob("train/*/*.jpg"))
SAMPLE = FILES[::6]

Work = Callable[[], Any]


def versus(
    name: str, mine: Work, theirs: Work, count: int = 1, agreement: Callable[..., Any] | None = None
) -> None:
    """Milliseconds for each of `count` items. Quick work is repeated, and its best time counts."""
    seconds, result = best_of(2, mine)
    peer_seconds, expected = best_of(1, theirs)
    if peer_seconds < 2:
        peer_seconds = min(peer_seconds, best_of(1, theirs)[0])
    times = {"ms": 1000 * seconds / count, "peer_ms": 1000 * peer_seconds / count}
    agreed = agreement(result, expected) if agreement else {}
    show(name, **times, ratio=peer_seconds / seconds, **agreed)


def cosine(vectors: np.ndarray, expected: Any) -> dict[str, float]:
    return {"cosine": float(np.vecdot(vectors, np.array(expected)).mean())}


@cache
def described() -> ours.Descriptors:
    return ours.DenseSift().transform(SAMPLE)


@cache
def points() -> np.ndarray:
    return np.random.default_rng(0).permutation(described().floats())[:200_000]


@cache
def bag(coder: type) -> ours.BagOfWords:
    return ours.BagOfWords(coder=coder()).fit(described())


def features() -> None:
    """Our dense SIFT includes smoothing and rounding to bytes, and VLFeat's does not."""
    images = [ours.DenseSift().load(file) for file in SAMPLE]
    for step in (8, 4):
        mine = partial(ours.DenseSift(step=step).describe_all, images)
        versus(
            f"dsift, step {step}",
            mine,
            lambda s=step: [peers.dense_sift(i, s) for i in images],
            len(images),
        )
    few, detector = images[::8], cv2.SIFT.create()
    versus(
        "sift",
        partial(ours.KeypointSift().describe_all, few),
        lambda: [detector.detectAndCompute((255 * i).astype("u1"), None) for i in few],
        len(few),
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, size, count in (("32x32", (32, 32), 400), ("12 megapixels", (4000, 3000), 15)):
            files = sorted(write_photographs(Path(folder, name), count, size).glob("*/*"))
            mine = partial(ours.DenseSift().transform, files)
            versus(
                f"file to dsift, {name}",
                mine,
                lambda f=files: list(map(baseline.describe, f)),
                count,
            )
    tinted = [np.dstack([image, image**2, 1 - image]) for image in images]
    versus(
        "colour",
        partial(ours.ColourStatistics().describe_all, tinted),
        lambda: [cv2.integral2(image) for image in tinted],
        len(tinted),
    )


def deep() -> None:
    """Against the bare network on batches of 16."""
    import torch
    import transformers

    torch.set_num_threads(1)
    extractor = ours.DeepPatches()
    images = [extractor.load(file) for file in SAMPLE[:16]]
    network = torch.inference_mode()(transformers.AutoModel.from_pretrained(extractor.model))
    batch = torch.rand(16, 3, 224, 224)
    versus("deep", partial(extractor.describe_all, images), partial(network, batch), 16)


def codebooks() -> None:
    def inertia(*codebooks: np.ndarray) -> dict[str, float]:
        mine, theirs = (WordSearch(w).nearest(points(), 1)[1].mean(dtype=float) for w in codebooks)
        return {"relative_inertia": float(mine / theirs)}

    def by_faiss() -> np.ndarray:
        means = faiss.Kmeans(128, 1024, niter=5)
        means.train(points())
        return means.centroids

    minibatch = MiniBatchKMeans(1024, batch_size=4096, compute_labels=False, random_state=0)
    for peer, theirs in (
        ("scikit-learn", lambda: minibatch.fit(points()).cluster_centers_),
        ("faiss", by_faiss),
    ):
        versus(f"kmeans, {peer}", lambda: ours.KMeans().fit(points()).codebook_, theirs, 1, inertia)
    pca = PCA(64, svd_solver="covariance_eigh")
    versus(
        "PCA",
        lambda: ours.Projection(components=64).learn([points()], Executor()),
        lambda: pca.fit(points()),
    )
    short = pca.transform(points()[:50_000])
    mine = partial(ours.GaussianMixture().fit, short)
    versus("gmm, VLFeat", mine, partial(peers.mixture, short, 256, 10))
    em = GaussianMixture(256, covariance_type="diag", max_iter=10, init_params="random_from_data")
    versus("gmm, scikit-learn", mine, partial(em.fit, short))


def coding(name: str, fitted: ours.BagOfWords, peer: Any, n_images: int) -> None:
    """Both sides code and pool the same descriptors with the same words."""
    images, words = described()[:n_images], fitted.coder_.codebook_
    baseline.WORDS, baseline.NEIGHBOURS = len(words), getattr(fitted.coder_, "K", 1)
    baseline.inherited.update(words=words, coder=peer)
    baseline.inherited["images"] = [
        (image.floats(), (4 * image.positions).astype(int) @ [1, 4]) for image in images
    ]
    mine = partial(fitted.transform, images)
    versus(name, mine, lambda: list(map(baseline.encode, range(n_images))), n_images, cosine)


def local_coders() -> None:
    """The peers all pool by maximum, and PLC's is LLC."""
    axes, words = bag(ours.LLC).axes_, bag(ours.LLC).coder_.codebook_
    for coder, peer in (
        (ours.HardAssignment(), peers.hard),
        (ours.SoftAssignment(), peers.soft),
        (ours.RidgeCoder(), peers.ridge),
        *((kind(K=K), baseline.llc) for kind in (ours.LLC, ours.PLC) for K in (5, 2, 20)),
    ):
        coding(repr(coder), ours.BagOfWords(coder=coder).use(axes, words), peer, 60)
    for kind in ("sum", "rms", "mean_abs"):
        pooled = ours.BagOfWords(pooling=ours.Pooling(kind=kind)).use(axes, words)
        coding(f"LLC, {kind} pooling", pooled, baseline.llc, 60)
    for count in (256, 8192):
        fitted = ours.BagOfWords(ours.KMeans(words=count, steps=2)).fit(described())
        coding(f"LLC, {count} words", fitted, baseline.llc, 30)


def sparse_coders() -> None:
    coding("nnsc", bag(ours.NonNegativeSparseCoder), baseline.nnsc, 20)
    coding("sc", bag(ours.SparseCoder), peers.sc, 20)


def residual_coders() -> None:
    """256 words. Fisher takes 64 principal components, and its peer gets them ready-made."""
    images, fitted = described()[:60], bag(ours.Fisher)
    gaussians = list(map(np.ascontiguousarray, Mixture.from_words(fitted.coder_.codebook_)))
    short = [fitted.projection_.apply(fitted.axes_, i.floats(), i.positions) for i in images]
    mine = partial(fitted.transform, images)
    versus("fisher", mine, lambda: [peers.fisher(p, *gaussians) for p in short], len(short), cosine)
    whole, words = [image.floats() for image in images], bag(ours.VLAD).coder_.codebook_
    for name, own in (("vlad, VLFeat", True), ("vlad, VLFeat with faiss", False)):
        mine = partial(bag(ours.VLAD).transform, images)
        versus(
            name, mine, lambda o=own: [peers.vlad(p, words, o) for p in whole], len(whole), cosine
        )


def classify(name: str, model: ours.Classifier, peer: Any, X: Any, labels: np.ndarray) -> None:
    """Every other image trains, and the rest are scored."""
    train, known, test, truth = X[::2], labels[::2], X[1::2], labels[1::2]
    if isinstance(X, np.ndarray):
        train, test = np.ascontiguousarray(train), np.ascontiguousarray(test)

    def accuracies(*predicted: np.ndarray) -> dict[str, Any]:
        return {"accuracies": [round(float(np.mean(p == truth)), 3) for p in predicted]}

    mine = lambda: model.fit(train, known).predict(test)  # noqa: E731
    versus(name, mine, partial(peer, train, known, test), 1, accuracies)


def classifiers() -> None:
    descriptors = ours.DenseSift().transform(FILES)
    labels = np.unique([file.parent.name for file in FILES], return_inverse=True)[1]
    X, places = bag(ours.LLC).transform(descriptors), np.arange(len(labels))
    for name, y in (("15", labels), ("2", labels // 8), ("257", places // 2 * 2 * 257 // len(X))):
        classify(f"svm, {name} classes", ours.LinearSVM(), baseline.classify, X, y)

    def by_ridge(train: np.ndarray, known: np.ndarray, test: np.ndarray) -> np.ndarray:
        return RidgeClassifier(0.1, solver="cholesky").fit(train, known).predict(test)

    classify("kernel_ridge", ours.KernelRidge(ridge=0.1), by_ridge, X, labels)
    classify("crc", ours.CRC(gamma=1.0, norm_power=0.1), peers.crc, X, labels)
    classify("src", ours.SRC(), peers.src, X, labels)
    counting = ours.BagOfWords(
        coder=ours.HardAssignment(), pooling=ours.Pooling(kind="sum", norm="l1")
    )
    counting.use(bag(ours.LLC).axes_, bag(ours.LLC).coder_.codebook_)
    histograms = counting.transform(described())
    for kernel in ("intersection", "chi2"):
        peer = partial(peers.kernel_svm, kernel)
        classify(
            f"kernel_svm, {kernel}", ours.KernelSVM(kernel=kernel), peer, histograms, labels[::6]
        )
    classify("nbnn", ours.NBNN(), peers.nbnn, described(), labels[::6])
    classify("local_nbnn", ours.LocalNBNN(), peers.local_nbnn, described(), labels[::6])


def decomposition() -> None:
    from pyrpca import rpca_pcp_ialm

    rows = bag(ours.NonNegativeSparseCoder).transform(ours.DenseSift().transform(FILES[:100]))
    matrix = rows.T.astype(np.float64)

    def excess(beta: float, parts: Any, expected: Any) -> dict[str, float]:
        mine, theirs = (
            np.linalg.norm(A, "nuc") + beta * np.abs(matrix - A).sum()
            for A in (parts[0].low_rank.T.astype(np.float64), expected[0])
        )
        return {"objective_excess": float(mine / theirs - 1)}

    for factor in (1, 3):
        beta = factor / rows.shape[1] ** 0.5
        mine = partial(LowRankSparse(beta=beta, eta=0.0).decompose, [rows], Executor())
        theirs = partial(rpca_pcp_ialm, matrix, beta, verbose=False)
        versus(f"decomposition, beta = {factor} / sqrt(d)", mine, theirs, 1, partial(excess, beta))


def lasso() -> None:
    """Without pooling, so that the objectives can be compared."""
    coder, descriptors = bag(ours.NonNegativeSparseCoder).coder_, described()[::8].floats()

    def excess(*codes: Any) -> dict[str, float]:
        mine, theirs = (
            np.square(descriptors - u @ coder.codebook_, dtype=float).sum() / 2
            + 0.15 * u.data.sum(dtype=float)
            for u in codes
        )
        return {"objective_excess": float(mine / theirs - 1)}

    options = {"D": coder.codebook_.T, "lambda1": 0.15, "pos": True, "numThreads": 1}
    mine, count = partial(coder.transform, descriptors), len(described()[::8])
    versus("nnsc codes", mine, lambda: spams.lasso(descriptors.T, **options).T, count, excess)


if __name__ == "__main__":
    kernels = {pool["architecture"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    assert kernels == {CORE}, kernels
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        run_named(
            features,
            deep,
            codebooks,
            local_coders,
            sparse_coders,
            lasso,
            residual_coders,
            classifiers,
            decomposition,
        )
