"""Running a job, and saying what running it would take."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from distbow.cluster.session import Cluster
from distbow.data.dataset import Dataset
from distbow.experiment.context import UNITS, Context
from distbow.experiment.costs import stage_costs
from distbow.experiment.experiment import Experiment
from distbow.experiment.graph import Evaluation, Option
from distbow.experiment.job import Job
from distbow.experiment.plan import (
    SERVICE_BYTES,
    WORKER_BYTES,
    Work,
    check_room,
    disk_bytes,
    plan_work,
    training_bytes,
)
from distbow.experiment.results import Record, evaluation_record, images_record, run_records
from distbow.experiment.stages.classification import Trial, missing_trials, run_trials
from distbow.experiment.training import choose, compute_inputs, validation_trials
from distbow.store.workspace import Workspace
from distbow.tracking.runs import log_runs
from distbow.tracking.tracker import Tracker

Evaluated = dict[Evaluation, Record]

_SHOWN = (
    "key params differs protocol accuracy overall_accuracy classes confusion chosen converged blank"
)


def run_job(
    job: Job,
    workspace: Workspace,
    cluster: Cluster,
    progress: bool,
    dataset: Dataset | None = None,
    track: bool = True,
) -> dict[str, Any]:
    """Compute what is missing, record it, and return the document that `--json` prints."""
    with Context(workspace, cluster, progress) as context:
        experiment = Experiment.prepare(job, workspace, progress, dataset)
        evaluations = experiment.distinct()
        evaluated = _evaluated(workspace, evaluations)
        if len(evaluated) < len(evaluations):
            cluster.start()
        tracker = Tracker(workspace) if track else None
        runs = context.repairing(lambda: _record(context, experiment, evaluated))
    run_ids = log_runs(tracker, runs) if tracker else [None] * len(runs)
    stages = {
        stage: {
            "seconds": round(context.seconds[stage], 3),
            "computed": context.computed[stage],
            "cached": max(total - context.computed[stage], 0),
            "unit": UNITS[stage],
        }
        for stage, total in _totals(evaluations, evaluated).items()
        if total
    }
    return {
        "name": job.name,
        "workspace": str(workspace.root),
        "dataset": experiment.dataset.to_json(),
        "results": [
            {"run_id": run_id, **{field: run[field] for field in _SHOWN.split()}}
            for run, run_id in zip(runs, run_ids, strict=True)
        ],
        "stages": stages,
    }


def _evaluated(workspace: Workspace, evaluations: Sequence[Evaluation]) -> Evaluated:
    return {
        e: record for e in evaluations if (record := workspace.read_record("evaluations", e.key))
    }


def _record(context: Context, experiment: Experiment, evaluated: Evaluated) -> list[Record]:
    """Write every record of the job. A run that is there keeps its first times and versions."""
    workspace, evaluations = context.workspace, experiment.distinct()
    if pending := [e for e in evaluations if e not in evaluated]:
        _evaluate(context, pending, evaluated)
    for sides in {evaluation.sides for evaluation in evaluations}:
        if workspace.read_record("splits", sides.key) is None:
            workspace.write_record("splits", sides.key, sides.record)
    workspace.write_record("images", experiment.dataset.digest, images_record(experiment.dataset))
    runs = run_records(experiment, evaluated, dict(context.seconds))
    for run in runs:
        if earlier := workspace.read_record("runs", run["key"]):
            run |= {field: earlier[field] for field in ("seconds", "versions")}
        if run != earlier:
            workspace.write_record("runs", run["key"], run)
    return runs


def _evaluate(context: Context, evaluations: Sequence[Evaluation], evaluated: Evaluated) -> None:
    """Where recipes compete, only each split's winner meets its test images."""
    contests = [e.contest for e in evaluations]
    demand = [need for contest in contests for need in contest.demand]
    demand += [
        (e.contest.options[0].training.source, e.sides.test)
        for e in evaluations
        if len(e.contest.trainings) == 1
    ]
    compute_inputs(context, demand, [t for c in contests for t in c.trainings.values()])
    choices = choose(context, contests)
    trials = [_final_trial(e, c.winner) for e, c in zip(evaluations, choices, strict=True)]
    if any(len(contest.trainings) > 1 for contest in contests):
        compute_inputs(context, [need for trial in trials for need in trial.demand])
    outcomes = run_trials(context, trials, "classifier")
    for evaluation, choice, trial, outcome in zip(
        evaluations, choices, trials, outcomes, strict=True
    ):
        costs = stage_costs(context, trial, validation_trials(evaluation.contest))
        record = evaluation_record(evaluation, choice, outcome, costs)
        context.workspace.write_record("evaluations", evaluation.key, record)
        evaluated[evaluation] = record


def _final_trial(evaluation: Evaluation, winner: Option) -> Trial:
    training = winner.training
    return Trial(training.source, training.fit, evaluation.sides.test, winner.classifier)


def _likely_trial(evaluation: Evaluation, evaluated: Evaluated) -> Trial:
    """Before validation has chosen, the recipe with the longest vectors stands for the winner."""
    options = evaluation.contest.options
    if record := evaluated.get(evaluation):
        options = [o for o in options if o.name == record["chosen"].get("recipe", "")]
    return _final_trial(evaluation, max(options, key=lambda o: o.training.source.length))


def _work(
    evaluations: Sequence[Evaluation], evaluated: Evaluated, context: Context | None = None
) -> Work:
    needs = ([*e.contest.demand, *_likely_trial(e, evaluated).demand] for e in evaluations)
    return plan_work(chain.from_iterable(needs), context)


def _totals(
    evaluations: Sequence[Evaluation],
    evaluated: Evaluated,
    context: Context | None = None,
    work: Work | None = None,
) -> dict[str, int]:
    """Each stage's units of work: all of them, or with a context those that its cache lacks."""
    counts = (work or _work(evaluations, evaluated)).counts()
    trials = [trial for e in evaluations for trial in validation_trials(e.contest)]
    if context:
        trials = missing_trials(context, trials, "validation")
    # A final fit counts once, whichever parameters validation will choose for it.
    finals = [_likely_trial(e, evaluated) for e in evaluations]
    decomposed = {(t.source, t.fit, t.shared) for t in finals if t.classifier.decomposer()}
    counts["decomposition"] = len(decomposed)
    counts["validation"] = len({(trial.data, trial.id) for trial in trials})
    return {**counts, "classifier": len(evaluations)}


def plan_job(job: Job, workspace: Workspace, cluster: Cluster, progress: bool) -> dict[str, Any]:
    """The document that `plan --json` prints. It starts no Ray."""
    experiment = Experiment.prepare(job, workspace, progress)
    context, cpus = Context(workspace, cluster), cluster.cpus
    evaluations = experiment.distinct()
    evaluated = _evaluated(workspace, evaluations)
    pending = [e for e in evaluations if e not in evaluated]
    work = _work(pending, evaluated, context)
    missing = _totals(pending, evaluated, context, work)
    trainings = [training for e in pending for training in e.contest.trainings.values()]
    check_room(context, trainings, work)
    disk = disk_bytes(work, trainings)
    fits = sorted(map(training_bytes, trainings), reverse=True)[:cpus]
    return {
        "name": job.name,
        "dataset": experiment.dataset.to_json(),
        "configurations": [configuration.params for configuration in job.configurations],
        "stages": {
            stage: {
                "compute": missing[stage],
                "cached": total - missing[stage],
                "unit": UNITS[stage],
                "disk_bytes": disk.get(stage, 0),
            }
            for stage, total in _totals(evaluations, evaluated).items()
            if total
        },
        "memory_bytes": SERVICE_BYTES + (cpus * WORKER_BYTES + sum(fits) if pending else 0),
    }
