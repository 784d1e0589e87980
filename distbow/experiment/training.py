"""Everything up to the final fit: its inputs, and the choice of recipe and parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from distbow.classifiers.choice import best_group, best_setting
from distbow.experiment.context import Context
from distbow.experiment.graph import Contest, Features, Option, Training
from distbow.experiment.plan import Demand, Images, check_room, plan_work
from distbow.experiment.reach import check_own_code, nodes_see, sample_of, upload
from distbow.experiment.stages.classification import Outcome, Trial, run_trials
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


def _tried(contest: Contest) -> list[Option]:
    scouts = [scout for training in contest.trainings.values() for scout in training.scouts]
    return [*contest.options, *scouts] if contest.options[1:] else []


def validation_trials(contest: Contest) -> list[Trial]:
    """By option, then by fold."""
    return [
        Trial(*fold, option.classifier)
        for option in _tried(contest)
        for fold in option.training.folds
    ]


def choose(context: Context, contests: Sequence[Contest]) -> list[Choice]:
    trials = [trial for contest in contests for trial in validation_trials(contest)]
    outcomes = iter(run_trials(context, trials, "validation"))
    return [
        _choose(contest, {o: [next(outcomes) for _ in o.training.folds] for o in _tried(contest)})
        for contest in contests
    ]


def _choose(contest: Contest, outcomes: dict[Option, list[Outcome]]) -> Choice:
    options = contest.options
    if not outcomes:
        return Choice(options[0], [])
    truth = [fold.held_out.labels for fold in options[0].training.folds]

    def rank(among: list[Option]) -> tuple[int, list[float]]:
        folds = zip(*(outcomes[option] for option in among), strict=True)
        return best_setting(truth, [[outcome.predicted for outcome in fold] for fold in folds])

    for training in contest.trainings.values():
        if scouts := training.scouts:
            shared = best_group([s.classifier.shares_with() for s in scouts], rank(scouts)[1])
            options = [
                o
                for o in options
                if o.training is not training or o.classifier.shares_with() == shared
            ]
    best, accuracies = rank(options)
    validation = [
        {
            **option.chosen,
            "accuracy": accuracy,
            "converged": all(outcome.report["converged"] for outcome in outcomes[option]),
        }
        for option, accuracy in zip(options, accuracies, strict=True)
    ]
    return Choice(options[best], validation)
