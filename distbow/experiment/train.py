"""Fitting one recipe to all of a job's images, with the stages and cache that `run` uses."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from distbow.cluster.session import Cluster, get
from distbow.data.dataset import Dataset
from distbow.data.splits import check_classes
from distbow.errors import InputError
from distbow.experiment.context import Context
from distbow.experiment.experiment import find_dataset
from distbow.experiment.graph import Contest, Vectors, all_images
from distbow.experiment.job import Job, params_of
from distbow.experiment.plan import check_feasible
from distbow.experiment.stages.classification import Trial, run_trials
from distbow.experiment.stages.fitting import Fitting
from distbow.experiment.training import Choice, choose, compute_inputs
from distbow.metrics import mean_class_accuracy
from distbow.model.calibration import check_folds, fit_sharpness
from distbow.model.classifier import BagOfWordsClassifier
from distbow.model.file import is_model, save_model
from distbow.registry import to_settings
from distbow.store.keys import content_key
from distbow.store.shards import read_words
from distbow.store.workspace import Workspace
from distbow.tracking.models import log_model
from distbow.tracking.tracker import Tracker


def train_job(
    job: Job, output: Path, workspace: Workspace, cluster: Cluster, progress: bool
) -> dict[str, Any]:
    """Save the model to `output`, log it, and return the document that `--json` prints."""
    recipes = {
        content_key({name: recipe.settings for name, recipe in c.recipes.items()})
        for c in job.configurations
    }
    if len(recipes) > 1:
        keys = dict.fromkeys(key for differs in job.differences() for key in differs)
        raise InputError(
            f"a model has one recipe, and this job sweeps {len(recipes)}: set {', '.join(keys)} "
            "on the command line, or pick a run with --from-run"
        )
    _check_output(output)
    dataset = find_dataset(job, workspace, progress)
    check_classes(dataset)
    images = all_images(dataset)
    contest = Contest.among(job.configurations[0].recipes, images, images.take(np.arange(0)))
    check_feasible([contest])
    check_folds(images.folds)
    cluster.start()
    tracker = Tracker(workspace)
    with Context(workspace, cluster, progress) as context:
        model, choice, accuracy = context.repairing(lambda: _fit(context, contest, dataset))
    save_model(model, output)
    winner, classifier = choice.winner, to_settings("classifier", model.classifier_)
    params = params_of({**winner.training.recipe.settings, "classifier": classifier})
    params |= winner.chosen
    key = content_key("model", contest.key, dataset.classes)
    params_logged = {**params, "dataset.digest": dataset.digest}
    libraries = winner.training.recipe.libraries
    run_id = log_model(tracker, job.name, key, params_logged, accuracy, output, libraries)
    return {
        "model": str(output),
        "run_id": run_id,
        "model_uri": run_id and f"runs:/{run_id}/model",
        "dataset": dataset.to_json(),
        "params": params,
        "validation": choice.validation,
        "held_out_accuracy": accuracy,
        "converged": model.classifier_.report().get("converged", True),
    }


def _check_output(output: Path) -> None:
    if output.is_dir():
        raise InputError(f"--output {output} is a folder: name a file, such as model.distbow")
    if output.exists() and output.stat().st_size and not is_model(output):
        raise InputError(f"--output {output} exists and is not a model: choose another name")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise InputError(f"cannot write --output {output}: {error.strerror}") from None


def _fit(
    context: Context, contest: Contest, dataset: Dataset
) -> tuple[BagOfWordsClassifier, Choice, float]:
    compute_inputs(context, contest.demand, list(contest.trainings.values()))
    [choice] = choose(context, [contest])
    training, classifier = choice.winner.training, choice.winner.classifier
    source, recipe = training.source, training.recipe
    compute_inputs(context, [(source, training.fit), *training.validation_demand])
    trials = [Trial(*fold, classifier) for fold in training.folds]
    outcomes = run_trials(context, trials, "classifier")
    truth = [trial.scored.labels for trial in trials]
    sharpness = fit_sharpness(truth, [o.scores for o in outcomes if o.scores is not None])
    predicted = np.concatenate([outcome.predicted for outcome in outcomes])
    fitting = Fitting.prepare(context, source, training.fit, [classifier], True)
    [fitted] = get([context.cluster.submit(Fitting.run, fitting, memory=fitting.bytes)])
    channels = []
    for channel, part in zip(recipe.channels, source.parts, strict=True):
        if isinstance(part, Vectors):
            codebook = context.codebook(part.words)
            assert codebook is not None
            channel = channel._replace(bag=clone(channel.bag).use(*read_words(codebook)))
        channels.append(channel)
    digests = np.frombuffer(bytes.fromhex("".join(dataset.digests)), np.uint8).reshape(-1, 32)
    trained_on = {
        "digests": digests,
        "fingerprints": dataset.fingerprints,
        "labels": dataset.labels,
        "sizes": dataset.sizes,
    }
    model = BagOfWordsClassifier(mirror=recipe.mirror).assemble(
        channels, fitted.models[0], dataset.classes, sharpness, trained_on
    )
    return model, choice, mean_class_accuracy(np.concatenate(truth), predicted)


def job_of_run(workspace: Workspace, run_id: str) -> dict[str, Any]:
    """The job behind an MLflow run. A split's run brings what was chosen in that split."""
    key, split = Tracker(workspace).find_run(run_id) if workspace.exists else (None, None)
    if not key or not (run := workspace.read_record("runs", key)):
        raise InputError(
            f"the workspace {workspace.root} has no evaluation run {run_id}: "
            "take the id from `distbow run --json` or from MLflow"
        )
    job, chosen = run["job"], {} if split is None else run["chosen"][split]
    if name := chosen.pop("recipe", None):
        job |= job.pop("choose")[name]
    return job | {key: value for key, value in chosen.items() if value is not None}
