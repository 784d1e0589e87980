"""Everything up to the final fit: its inputs, and the choice of recipe and parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from distbow.classifiers.choice import best_setting
from distbow.experiment.context import Context
from distbow.experiment.graph import Contest, Features, Option, Training
from distbow.experiment.plan import Demand, Images, check_room, plan_work
from distbow.experiment.reach import check_own_code, nodes_see, sample_of, upload
from distbow.experiment.stages.classification import Trial, run_trials
from distbow.experiment.stages.codebooks import learn_codebooks
from distbow.experiment.stages.coding import code
from distbow.experiment.stages.features import extract


class Choice(NamedTuple):
    winner: Option
    #: Every option, with its accuracy on held-out training images; empty if there was one.
    validation: list[dict[str, Any]]


def compute_inputs(context: Context, demand: Demand, trainings: Sequence[Training] = ()) -> None:
    """`trainings` are refused now if they will not fit."""
    work = plan_work(demand, context)
    check_room(context, trainings, work)
    check_own_code(context.cluster)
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


def validation_trials(contest: Contest) -> list[Trial]:
    """By option, then by fold."""
    if len(contest.options) == 1:
        return []
    return [
        Trial(option.training.source, *fold, option.classifier)
        for option in contest.options
        for fold in option.training.folds
    ]


def choose(context: Context, contests: Sequence[Contest]) -> list[Choice]:
    trials = [trial for contest in contests for trial in validation_trials(contest)]
    outcomes = iter(run_trials(context, trials, "validation"))
    choices = []
    for contest in contests:
        options = contest.options
        if len(options) == 1:
            choices.append(Choice(options[0], []))
            continue
        truth = [held_out.labels for _, held_out in options[0].training.folds]
        tried = [[next(outcomes) for _ in truth] for _ in options]
        best, accuracies = best_setting(
            truth, [[outcome.predicted for outcome in fold] for fold in zip(*tried, strict=True)]
        )
        validation = [
            {
                **option.chosen,
                "accuracy": accuracy,
                "converged": all(outcome.report["converged"] for outcome in folds),
            }
            for option, accuracy, folds in zip(options, accuracies, tried, strict=True)
        ]
        choices.append(Choice(options[best], validation))
    return choices
