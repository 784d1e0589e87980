"""Running a job, and saying what running it would take."""

from collections.abc import Sequence
from typing import Any

from distbow.cluster.session import Cluster
from distbow.experiment.context import UNITS, Context
from distbow.experiment.costs import stage_costs
from distbow.experiment.experiment import Experiment
from distbow.experiment.graph import Evaluation
from distbow.experiment.job import Job
from distbow.experiment.plan import classifier_bytes, disk_bytes, plan_work
from distbow.experiment.results import Record, evaluation_record, images_record, run_records
from distbow.experiment.stages.classification import Trial, missing_trials, run_trials
from distbow.experiment.training import choose, compute_inputs, validation_trials
from distbow.store.workspace import Workspace
from distbow.tracking.tracker import Tracker

_SHOWN = (
    "params differs protocol accuracy overall_accuracy classes confusion chosen converged blank"
)
_DRIVER_BYTES, _WORKER_BYTES = 1_000_000_000, 400_000_000  # with Ray's services; with libraries


def run_job(job: Job, workspace: Workspace, cluster: Cluster, progress: bool) -> dict[str, Any]:
    """Compute what is missing, record it, and return the document that `--json` prints."""
    experiment = Experiment.prepare(job, workspace, progress)
    context = Context(workspace, cluster, progress)
    evaluations = experiment.distinct()
    records = {e: workspace.read_record("evaluations", e.key) for e in evaluations}
    if pending := [evaluation for evaluation in evaluations if records[evaluation] is None]:
        cluster.start()
    tracker = Tracker(workspace)
    if pending:
        records |= context.repairing(lambda: _evaluate(context, pending))
    for sides in {evaluation.sides for evaluation in evaluations}:
        if workspace.read_record("splits", sides.key) is None:
            workspace.write_record("splits", sides.key, sides.record)
    workspace.write_record("images", experiment.dataset.digest, images_record(experiment.dataset))
    runs = []
    for run in run_records(experiment, records, dict(context.seconds)):
        if (earlier := workspace.read_record("runs", run["key"])) is None:
            workspace.write_record("runs", run["key"], run)
        elif earlier.get("published") != run["published"]:
            workspace.write_record("runs", run["key"], {**earlier, "published": run["published"]})
        runs.append((run, earlier or run))
    run_ids = tracker.log_runs([first for _, first in runs])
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
            for (run, _), run_id in zip(runs, run_ids, strict=True)
        ],
        "stages": stages,
    }


def _evaluate(context: Context, evaluations: Sequence[Evaluation]) -> dict[Evaluation, Record]:
    compute_inputs(context, [(e.training, e.sides.test) for e in evaluations])
    choices = choose(context, [e.training for e in evaluations])
    trials = [_final_trial(e, c.setting) for e, c in zip(evaluations, choices, strict=True)]
    outcomes = run_trials(context, trials, "classifier")
    records = {}
    for evaluation, choice, trial, outcome in zip(
        evaluations, choices, trials, outcomes, strict=True
    ):
        costs = stage_costs(context, trial, validation_trials(evaluation.training))
        records[evaluation] = evaluation_record(evaluation, choice, outcome, costs)
        context.workspace.write_record("evaluations", evaluation.key, records[evaluation])
    return records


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
    decompositions = {
        (t.source, t.fit, t.classifier.shares_with()) for t in trials if t.classifier.decomposer()
    }
    counts["decomposition"] = len(decompositions) + len(
        {(t.source, t.fit, t.classifier.shares_with()) for t in finals if t.classifier.decomposer()}
    )
    counts["validation"] = len({(trial.data, trial.id) for trial in trials})
    return {**counts, "classifier": len(evaluations)}


def plan_job(job: Job, workspace: Workspace, cluster: Cluster, progress: bool) -> dict[str, Any]:
    """The document that `plan --json` prints. It starts no Ray."""
    experiment = Experiment.prepare(job, workspace, progress)
    context, cpus = Context(workspace, cluster), cluster.local_cpus
    evaluations = experiment.distinct()
    pending = [e for e in evaluations if workspace.read_record("evaluations", e.key) is None]
    missing = _totals(pending, context)
    disk = disk_bytes(plan_work([(e.training, e.sides.test) for e in pending], context))
    fits = sorted((classifier_bytes(e.training) for e in pending), reverse=True)[:cpus]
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
        "memory_bytes": _DRIVER_BYTES + (cpus * _WORKER_BYTES + sum(fits) if pending else 0),
    }
