"""Running a job, and saying what running it would take."""

from collections.abc import Sequence
from typing import Any

from distbow.cluster.session import Cluster
from distbow.data.dataset import Dataset
from distbow.experiment.context import UNITS, Context
from distbow.experiment.costs import stage_costs
from distbow.experiment.experiment import Experiment
from distbow.experiment.graph import Evaluation
from distbow.experiment.job import Job
from distbow.experiment.plan import (
    SERVICE_BYTES,
    WORKER_BYTES,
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
        if _pending(workspace, evaluations):
            cluster.start()
        tracker = Tracker(workspace) if track else None
        runs = context.repairing(lambda: _record(context, experiment))
    run_ids = log_runs(tracker, runs) if tracker else [None] * len(runs)
    stages = {
        stage: {
            "seconds": round(context.seconds[stage], 3),
            "computed": context.computed[stage],
            "cached": max(total - context.computed[stage], 0),
            "unit": UNITS[stage],
        }
        for stage, total in _totals(evaluations).items()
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


def _pending(workspace: Workspace, evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    return [e for e in evaluations if workspace.read_record("evaluations", e.key) is None]


def _record(context: Context, experiment: Experiment) -> list[Record]:
    """Write every record of the job. A run that is there keeps its first times and versions."""
    workspace, evaluations = context.workspace, experiment.distinct()
    if pending := _pending(workspace, evaluations):
        _evaluate(context, pending)
    for sides in {evaluation.sides for evaluation in evaluations}:
        if workspace.read_record("splits", sides.key) is None:
            workspace.write_record("splits", sides.key, sides.record)
    workspace.write_record("images", experiment.dataset.digest, images_record(experiment.dataset))
    evaluated = {e: workspace.read_record("evaluations", e.key) for e in evaluations}
    runs = run_records(experiment, evaluated, dict(context.seconds))
    for run in runs:
        if earlier := workspace.read_record("runs", run["key"]):
            run |= {field: earlier[field] for field in ("seconds", "versions")}
        if run != earlier:
            workspace.write_record("runs", run["key"], run)
    return runs


def _evaluate(context: Context, evaluations: Sequence[Evaluation]) -> None:
    compute_inputs(context, [(e.training, e.sides.test) for e in evaluations])
    choices = choose(context, [e.training for e in evaluations])
    trials = [_final_trial(e, c.setting) for e, c in zip(evaluations, choices, strict=True)]
    outcomes = run_trials(context, trials, "classifier")
    for evaluation, choice, trial, outcome in zip(
        evaluations, choices, trials, outcomes, strict=True
    ):
        costs = stage_costs(context, trial, validation_trials(evaluation.training))
        record = evaluation_record(evaluation, choice, outcome, costs)
        context.workspace.write_record("evaluations", evaluation.key, record)


def _final_trial(evaluation: Evaluation, setting: dict[str, Any]) -> Trial:
    training = evaluation.training
    return Trial(
        training.source, training.images, evaluation.sides.test, training.classifier(setting)
    )


def _totals(evaluations: Sequence[Evaluation], context: Context | None = None) -> dict[str, int]:
    """Each stage's units of work: all of them, or with a context those that its cache lacks."""
    counts = plan_work([(e.training, e.sides.test) for e in evaluations], context).counts()
    trials = [trial for e in evaluations for trial in validation_trials(e.training)]
    if context:
        trials = missing_trials(context, trials, "validation")
    # A final fit counts once, whichever parameters validation will choose for it.
    finals = [_final_trial(e, e.training.grid[0]) for e in evaluations]
    decompositions = {(t.source, t.fit, t.shared) for t in trials if t.classifier.decomposer()}
    counts["decomposition"] = len(decompositions) + len(
        {(t.source, t.fit, t.shared) for t in finals if t.classifier.decomposer()}
    )
    counts["validation"] = len({(trial.data, trial.id) for trial in trials})
    return {**counts, "classifier": len(evaluations)}


def plan_job(job: Job, workspace: Workspace, cluster: Cluster, progress: bool) -> dict[str, Any]:
    """The document that `plan --json` prints. It starts no Ray."""
    experiment = Experiment.prepare(job, workspace, progress)
    context, cpus = Context(workspace, cluster), cluster.cpus
    evaluations = experiment.distinct()
    pending = _pending(workspace, evaluations)
    missing = _totals(pending, context)
    work = plan_work([(e.training, e.sides.test) for e in pending], context)
    check_room(context, [e.training for e in pending], work)
    disk = disk_bytes(work)
    fits = sorted((training_bytes(e.training) for e in pending), reverse=True)[:cpus]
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
            for stage, total in _totals(evaluations).items()
            if total
        },
        "memory_bytes": SERVICE_BYTES + (cpus * WORKER_BYTES + sum(fits) if pending else 0),
    }
