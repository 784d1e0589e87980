"""What a job needs, and which of that the cache lacks."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rich.filesize import decimal

from distbow.classifiers.base import Classifier
from distbow.errors import InputError
from distbow.experiment.context import Context
from distbow.experiment.graph import (
    Features,
    Image,
    LabelledImages,
    Source,
    Training,
    Vectors,
    Words,
)

#: What the driver and Ray's services take, and what a worker takes before it has any data.
SERVICE_BYTES, WORKER_BYTES = 1_000_000_000, 400_000_000
_DISTINCT = 0.3  # of the words that an image's codes use in a cell, about this share are distinct

Images = dict[str, Image]
#: Trainings, each with the further images that it will score.
Demand = Iterable[tuple[Training, LabelledImages | None]]


@dataclass(frozen=True)
class Work:
    """The descriptors, codebooks and vectors to compute before any classifier runs."""

    descriptors: dict[Features, Images]
    codebooks: list[Words]
    vectors: dict[Vectors, Images]

    def counts(self) -> dict[str, int]:
        return {
            "features": sum(map(len, self.descriptors.values())),
            "codebook": len(self.codebooks),
            "coding": sum(map(len, self.vectors.values())),
        }


def plan_work(demand: Demand, context: Context | None = None) -> Work:
    """Work back from the classifiers to the images. Without a context, nothing counts as cached."""
    wanted: dict[Source, set[LabelledImages]] = defaultdict(set)
    for training, scored in demand:
        wanted[training.source].add(training.images)
        if scored is not None:
            wanted[training.source].add(scored)
        if len(training.grid) > 1:
            wanted[training.source].add(training.validation)

    def lacking(source: Source, images: Images) -> Images:
        stored = context.index(source) if context else {}
        return {key: image for key, image in images.items() if key not in stored}

    descriptors: dict[Features, Images] = defaultdict(dict)
    codebooks: dict[Words, None] = {}
    vectors = {}
    for source, sets in wanted.items():
        images = {image.id: image for subset in sets for image in subset.images}
        if isinstance(source, Features):
            descriptors[source] |= images
        elif images := lacking(source, images):
            vectors[source] = images
            descriptors[source.words.features] |= images
            if not (context and context.codebook(source.words)):
                codebooks[source.words] = None
    missing = {features: lacking(features, images) for features, images in descriptors.items()}
    return Work({k: images for k, images in missing.items() if images}, list(codebooks), vectors)


def fit_bytes(source: Source, images: LabelledImages, classifier: Classifier) -> int:
    """Roughly the memory that one fit takes."""
    if isinstance(source, Vectors):
        n_values = len(images) * source.length
    else:
        n_values = source.total(images) * source.extractor.n_features
    return classifier.working_bytes(len(images), n_values)


def training_bytes(training: Training) -> int:
    return fit_bytes(training.source, training.images, training.recipe.classifier)


def check_feasible(trainings: Iterable[Training]) -> None:
    """Refuse, before any work, what would fail later."""
    for training in trainings:
        if isinstance(training.source, Vectors):
            words = training.source.words
            words.codebook.check_supply(words.features.total(words.training))
        if len(training.grid) > 1 and not training.folds:
            names = [
                k
                for k in training.grid[0]
                if any(s[k] != training.grid[0][k] for s in training.grid)
            ]
            raise InputError(
                f"classifier.{', '.join(names)} cannot be chosen by validation, because no class "
                "has two separate training images: give each one value"
            )


def check_room(context: Context, trainings: Iterable[Training], work: Work) -> None:
    """Refuse what cannot fit in a node's memory or on the workspace's disk."""
    memory = context.cluster.node_bytes
    for training in trainings:
        if (needed := training_bytes(training) + SERVICE_BYTES) > memory:
            raise InputError(
                f"classifier {training.recipe.settings['classifier']['kind']} needs about "
                f"{decimal(needed)} of memory for {len(training.images):,} training images, and a "
                f"node has {decimal(int(memory))}: use svm, fewer images or shorter vectors"
            )
    if not context.workspace.remote:
        needed, free = (
            sum(disk_bytes(work).values()),
            shutil.disk_usage(context.workspace.root).free,
        )
        if needed > free:
            raise InputError(
                f"the job needs about {decimal(needed)} of disk, and {context.workspace.root} has "
                f"{decimal(free)} free: try `distbow cache --prune`, or another --workspace"
            )


def disk_bytes(work: Work) -> dict[str, int]:
    """About what the work adds to the cache."""
    descriptors = sum(
        features.count(image) * (features.extractor.n_features + 8)
        for features, images in work.descriptors.items()
        for image in images.values()
    )
    codebooks = sum(4 * w.codebook.words * w.features.extractor.n_features for w in work.codebooks)
    vectors = 0
    for source, images in work.vectors.items():
        per_descriptor = getattr(source.coder, "K", 8) or source.words.codebook.words
        cells = per_descriptor * len(source.pooling.pyramid)
        for image in images.values():
            non_zeros = min(
                source.length, int(_DISTINCT * cells * source.words.features.count(image))
            )
            vectors += source.length // 8 + 4 * non_zeros
    return {"features": descriptors, "codebook": codebooks, "coding": vectors}
