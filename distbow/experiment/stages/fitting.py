"""Fitting classifiers to stored vectors or descriptors, on a worker."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import parallel_config

from distbow.classifiers.base import Classifier, StreamedVectors, blank_images
from distbow.cluster.session import get
from distbow.errors import InputError
from distbow.experiment.context import Context
from distbow.experiment.graph import LabelledImages, Source
from distbow.experiment.plan import fit_bytes
from distbow.method import Memo
from distbow.store.entries import Piece
from distbow.store.shards import read_images


class Fitted(NamedTuple):
    models: list[Classifier]
    seconds: float


@dataclass(frozen=True)
class Fitting:
    """Settings of one classifier that share a training set, and any decomposition."""

    pieces: list[Piece]
    labels: np.ndarray
    models: list[Classifier]
    parts: list[Any]  # Ray's references, by class
    bytes: int
    threads: int

    @classmethod
    def prepare(
        cls,
        context: Context,
        source: Source,
        images: LabelledImages,
        models: list[Classifier],
        final: bool,
        n_fits: int = 1,
    ) -> Self:
        """Validation has many decompositions, and each is quickest inside its own task."""
        parts = []
        if final and (decomposer := models[0].decomposer()):
            from distbow.experiment.stages.decomposition import decompose

            parts = decompose(context, source, images, decomposer)
        pieces = context.pieces(source, images)
        size = fit_bytes(source, images, models[0])
        return cls(pieces, images.labels, models, parts, size, context.cluster.share(size, n_fits))

    def run(self) -> Fitted:
        start, first = time.perf_counter(), self.models[0]
        last = self.pieces[-1]
        length = last.column + last.entry.facts.get("length", 0)
        images: Any
        if length and first.streams(len(self.labels), length):
            images = _StoredVectors(self.pieces, (len(self.labels), length))
            blank = not any(any(piece.entry.facts["counts"]) for piece in self.pieces)
        else:
            images = read_images(self.pieces)
            blank = bool(blank_images(images).all())
        if blank:
            raise InputError(
                "every training image is described by zeros alone: either the images are flat, "
                "or coding.lambda is so large that every code is zero"
            )
        memo: Memo = {}
        if self.parts:
            memo[first.decomposer().memo_key] = (get([part])[0] for part in self.parts)
        with parallel_config("threading", n_jobs=self.threads):
            fitted = [model.fit(images, self.labels, memo=memo) for model in self.models]
        return Fitted(fitted, time.perf_counter() - start)


class _StoredVectors(StreamedVectors):
    def __init__(self, pieces: list[Piece], shape: tuple[int, int]) -> None:
        self._pieces, self.shape = pieces, shape

    def __getitem__(self, rows: slice) -> Any:
        wanted = np.zeros(self.shape[0], bool)
        wanted[rows] = True
        pieces = (piece.among(wanted) for piece in self._pieces)
        return read_images([piece for piece in pieces if piece.rows])
