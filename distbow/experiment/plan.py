"""What a job needs, and which of that the cache lacks."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.filesize import decimal

from distbow.classifiers.base import Classifier
from distbow.errors import InputError
from distbow.experiment.context import Context
from distbow.experiment.graph import (
    Contest,
    Features,
    Image,
    LabelledImages,
    Source,
    Stored,
    Training,
    Vectors,
    Words,
)

#: What the driver and Ray's services take, and what a worker takes before it has any data.
SERVICE_BYTES, WORKER_BYTES = 1_000_000_000, 400_000_000
_DISTINCT = 0.3  # of the words that an image's codes use in a cell, about this share are distinct

Images = dict[str, Image]
#: What classifiers will read, and of which images.
Demand = Iterable[tuple[Source, LabelledImages]]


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
    wanted: dict[Stored, set[LabelledImages]] = defaultdict(set)
    for read, subset in demand:
        for part in read.parts:
            wanted[part].add(subset)

    def lacking(source: Stored, images: Images) -> Images:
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
    n_rows = source.total(images) if isinstance(source, Features) else len(images)
    return classifier.working_bytes(len(images), n_rows * source.length)


def training_bytes(training: Training) -> int:
    return fit_bytes(training.source, training.fit, training.recipe.classifier)


def check_supply(words: Words) -> None:
    """Other extractors' counts are known only once they have run."""
    if words.features.extractor.recomputable:
        words.codebook.check_supply(words.features.total(words.training))


def check_feasible(contests: Iterable[Contest]) -> None:
    """Refuse, before any work, what would fail later."""
    for contest in contests:
        for part in (part for t in contest.trainings.values() for part in t.source.parts):
            if isinstance(part, Vectors):
                check_supply(part.words)
        first, *others = contest.options
        if others and not first.training.folds:
            keys = [k for k, v in first.chosen.items() if any(o.chosen.get(k) != v for o in others)]
            raise InputError(
                f"{', '.join(keys)} cannot be chosen by validation, because no class has two "
                "separate training images: give each one value"
            )


def check_room(context: Context, trainings: Sequence[Training], work: Work) -> None:
    """Refuse what cannot fit in a node's memory or on the workspace's disk."""
    memory = context.cluster.node_bytes
    for training in trainings:
        if (needed := training_bytes(training) + SERVICE_BYTES) > memory:
            raise InputError(
                f"classifier {training.recipe.settings['classifier']['kind']} needs about "
                f"{decimal(needed)} of memory for {len(training.fit):,} training images, and a "
                f"node has {decimal(int(memory))}: use svm, fewer images or shorter vectors"
            )
    if not context.workspace.remote:
        needed = sum(disk_bytes(work, trainings).values())
        free = shutil.disk_usage(context.workspace.root).free
        if needed > free:
            raise InputError(
                f"the job needs about {decimal(needed)} of disk, and {context.workspace.root} has "
                f"{decimal(free)} free: try `distbow cache --prune`, or another --workspace"
            )


def disk_bytes(work: Work, trainings: Iterable[Training]) -> dict[str, int]:
    """About what the work adds to the cache."""
    descriptors = sum(
        features.count(image) * (features.length * features.extractor.value_bytes + 8)
        for features, images in work.descriptors.items()
        for image in filter(features.is_stored, images.values())
    )
    codebooks = sum(4 * w.codebook.words * w.features.length for w in work.codebooks)
    vectors = 0
    for source, images in work.vectors.items():
        if source.coder.orders:
            vectors += source.pooling.bits // 8 * source.length * len(images)
            continue
        per_descriptor = getattr(source.coder, "K", 8) or source.words.codebook.words
        cells = per_descriptor * len(source.pooling.pyramid)
        for image in images.values():
            non_zeros = min(
                source.length, int(_DISTINCT * cells * source.words.features.count(image))
            )
            vectors += source.length // 8 + 4 * non_zeros
    decomposed = {(t.source, t.fit) for t in trainings if t.options("")[0].classifier.decomposer()}
    parts = sum(8 * source.length * len(images) for source, images in decomposed)
    sizes = {"features": descriptors, "codebook": codebooks, "coding": vectors}
    return {**sizes, "decomposition": parts}
