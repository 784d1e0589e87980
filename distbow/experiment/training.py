"""Everything up to a classifier's final fit: its inputs, and the choice of its parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from distbow.classifiers.choice import best_setting
from distbow.experiment.context import Context
from distbow.experiment.graph import Features, Training
from distbow.experiment.plan import Demand, Images, check_room, plan_work
from distbow.experiment.reach import nodes_see, sample_of, upload
from distbow.experiment.stages.classification import Trial, run_trials
from distbow.experiment.stages.codebooks import learn_codebooks
from distbow.experiment.stages.coding import code
from distbow.experiment.stages.features import extract


class Choice(NamedTuple):
    setting: dict[str, Any]
    #: Every candidate's setting and accuracy on held-out training images; empty if there was one.
    validation: list[dict[str, Any]]


def compute_inputs(context: Context, demand: Demand) -> None:
    demand = list(demand)
    work = plan_work(demand, context)
    check_room(context, [training for training, _ in demand], work)
    extract(context, _reachable(context, work.descriptors))
    learn_codebooks(context, work.codebooks)
    code(context, work.vectors)


def _reachable(context: Context, missing: dict[Features, Images]) -> dict[Features, Images]:
    """Check a cluster's nodes, and move into the workspace any images that they cannot see."""
    files = [(image.file, image.digest) for images in missing.values() for image in images.values()]
    if context.cluster.is_embedded or nodes_see(
        context.cluster, context.workspace, sample_of(files)
    ):
        return missing
    places = upload(context.workspace, files, context.progress)
    return {
        features: {key: image._replace(file=places[image.digest]) for key, image in images.items()}
        for features, images in missing.items()
    }


def validation_trials(training: Training) -> list[Trial]:
    """By fold, then by setting."""
    if len(training.grid) == 1:
        return []
    classifiers = [training.classifier(setting) for setting in training.grid]
    return [Trial(training.source, *fold, c) for fold in training.folds for c in classifiers]


def choose(context: Context, trainings: Sequence[Training]) -> list[Choice]:
    trials = [trial for training in trainings for trial in validation_trials(training)]
    outcomes = iter(run_trials(context, trials, "validation"))
    choices = []
    for training in trainings:
        if len(training.grid) == 1:
            choices.append(Choice(training.grid[0], []))
            continue
        folds = [[next(outcomes) for _ in training.grid] for _ in training.folds]
        best, accuracies = best_setting(
            [held_out.labels for _, held_out in training.folds],
            [[outcome.predicted for outcome in fold] for fold in folds],
        )
        validation = [
            {
                **setting,
                "accuracy": accuracy,
                "converged": all(o.report["converged"] for o in tried),
            }
            for setting, accuracy, *tried in zip(training.grid, accuracies, *folds, strict=True)
        ]
        choices.append(Choice(training.grid[best], validation))
    return choices
