"""The commands that make and use a model."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distbow.cli.options import Address, Cpus, Json, Overrides, WorkspaceOption, open_cluster
from distbow.errors import InputError
from distbow.store.workspace import DEFAULT, Workspace

if TYPE_CHECKING:
    from distbow.experiment.job import Job
    from distbow.model.classifier import BagOfWordsClassifier

ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A file from `distbow train`.")
]
Trust = Annotated[
    list[str] | None,
    typer.Option("--trust", metavar="MODULE", help="Let the model import a method from here."),
]


def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="File to write.")],
    job: Annotated[
        str | None,
        typer.Argument(metavar="JOB", help="As for `run`. With --from-run, other images to use."),
    ] = None,
    overrides: Overrides = None,
    from_run: Annotated[
        str | None, typer.Option(metavar="ID", help="Take the settings of this MLflow run.")
    ] = None,
    workspace: WorkspaceOption = DEFAULT,
    cpus: Cpus = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Fit a model to all of a job's labelled images."""
    opened = Workspace(workspace)
    with open_cluster(cpus, address) as cluster:
        cluster.start()  # Ray boots during the imports
        from distbow.cli.tables import command_name, percent
        from distbow.experiment.train import train_job

        loaded = _job_to_train(job, overrides or [], from_run, opened)
        document = train_job(loaded, output, opened, cluster, True)
    if as_json:
        print(json.dumps(document))
        return
    if recipe := document["params"].get("recipe"):
        print(f"Validation chose the recipe {recipe}.")
    print(f"Saved {output}. In MLflow: {document['model_uri'] or 'not logged'}")
    print(f"Accuracy on images held out for calibration: {percent(document['held_out_accuracy'])}%")
    print("That is a check, not a test: `run` and `evaluate` give figures to quote.")
    if not document["converged"]:
        print("Warning: the classifier's solver did not converge.")
    kinds = [kind for key, kind in document["params"].items() if key.endswith(".kind")]
    trust = sorted({f"--trust={kind.rpartition('.')[0]}" for kind in kinds if "." in kind})
    arguments = shlex.join([*trust, str(output)])
    print(f"\nClassify images:  {command_name()} predict {arguments} PATH...")


def _job_to_train(
    job: str | None, items: list[str], from_run: str | None, workspace: Workspace
) -> "Job":
    from distbow.experiment.job import load_job
    from distbow.experiment.jobfile import parse_overrides, read_job
    from distbow.experiment.train import job_of_run

    if not from_run:
        if not job:
            raise InputError("give a JOB, such as a folder of images, or --from-run ID")
        return load_job(job, parse_overrides(items))
    source = job_of_run(workspace, from_run)
    if job and "=" in job and not Path(job).exists():
        items = [job, *items]
    elif job:
        source = {**source, "dataset": read_job(job).get("dataset")}
    return load_job(source, parse_overrides(items))


def predict(
    model: ModelArgument,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images or folders.")],
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help="Answer `unsure` under this probability.")
    ] = 0.0,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="List unreadable files without a label.")
    ] = False,
    trust: Trust = None,
    cpus: Cpus = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a column a class.")] = False,
    as_json: Json = False,
) -> None:
    """Classify images with a saved model."""
    from distbow.cli.tables import print_predictions
    from distbow.model.predictions import predict_files

    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    loaded = _load(model, trust, cpus)
    rows = predict_files(loaded, paths, threshold, skip_unreadable)
    if as_json:
        print(json.dumps(rows))
    elif as_csv:
        from distbow.spreadsheet import write_csv

        classes = list(map(str, loaded.classes_))
        cells = [[row["path"], row["label"], *map(row["scores"].get, classes)] for row in rows]
        write_csv(sys.stdout, [["path", "label", *(f"p({name})" for name in classes)], *cells])
    else:
        print_predictions(rows)


def evaluate(
    model: ModelArgument,
    data: Annotated[str, typer.Argument(metavar="DATA", help="Labelled images, in any layout.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Settings such as dataset.exclude=[other]."),
    ] = None,
    trust: Trust = None,
    cpus: Cpus = None,
    as_json: Json = False,
) -> None:
    """Score a saved model on labelled images, leaving out those it was trained on."""
    from distbow.cli.tables import print_evaluation
    from distbow.experiment.job import load_job
    from distbow.experiment.jobfile import parse_overrides
    from distbow.model.predictions import evaluate_model

    settings = parse_overrides(overrides or [])
    if others := [key for key in settings if not key.startswith("dataset.")]:
        raise InputError(f"{others[0]} cannot be set here: a saved model takes only dataset keys")
    document = evaluate_model(_load(model, trust, cpus), load_job(data, settings).dataset)
    if as_json:
        print(json.dumps(document))
    else:
        print_evaluation(document)


def _load(model: Path, trust: list[str] | None, cpus: int | None) -> "BagOfWordsClassifier":
    from distbow.model.file import load_model

    loaded = load_model(model, trust or [])
    loaded.n_jobs = cpus or -1
    return loaded
