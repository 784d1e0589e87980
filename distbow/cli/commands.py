"""The commands."""

import json
import shlex
from collections.abc import Callable
from typing import Annotated

import typer

from distbow.cli import diagnosing, models, operations, reporting
from distbow.cli.options import (
    Address,
    Cpus,
    JobArgument,
    Json,
    Overrides,
    Sweeps,
    WorkspaceOption,
    open_cluster,
    read_job,
)
from distbow.store.workspace import DEFAULT, Workspace

app = typer.Typer(
    help="Evaluate and compare bag-of-visual-words image classifiers. Try: distbow run demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def run(
    job: JobArgument,
    overrides: Overrides = None,
    sweep: Sweeps = None,
    workspace: WorkspaceOption = DEFAULT,
    cpus: Cpus = None,
    address: Address = None,
    per_class: Annotated[
        bool, typer.Option("--per-class", help="Add each class's recall.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Evaluate a job and record it in MLflow."""
    opened = Workspace(workspace)
    with open_cluster(cpus, address) as cluster:
        if not opened.exists:
            cluster.start()  # nothing can be cached, so let Ray boot during the imports
        from distbow.cli.tables import command_name, print_results
        from distbow.experiment.runner import run_job

        document = run_job(read_job(job, overrides, sweep), opened, cluster, progress=True)
    if as_json:
        print(json.dumps(document))
        return
    print_results(document, per_class)
    where = "" if workspace == DEFAULT else f" --workspace {shlex.quote(str(workspace))}"
    print(f"\nOpen these runs in MLflow:  {command_name()} ui{where}")
    if job == "demo":
        print(f"Run on your own images:     {command_name()} run FOLDER  (a sub-folder a class)")


@app.command()
def plan(
    job: JobArgument,
    overrides: Overrides = None,
    sweep: Sweeps = None,
    workspace: WorkspaceOption = DEFAULT,
    cpus: Cpus = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Show a job's stages, cache hits, and the disk and memory it needs."""
    from distbow.cli.tables import print_plan
    from distbow.experiment.runner import plan_job

    with open_cluster(cpus, address) as cluster:
        document = plan_job(read_job(job, overrides, sweep), Workspace(workspace), cluster, True)
    if as_json:
        print(json.dumps(document))
    else:
        print_plan(document)


_OTHERS: list[Callable[..., None]] = [
    *(operations.submit, operations.status, operations.stop, diagnosing.diagnose),
    *(models.train, models.predict, models.evaluate),
    *(reporting.report, reporting.compare, reporting.export, operations.cache, operations.fetch),
]
for command in _OTHERS:
    app.command()(command)
app.command(hidden=True)(operations.submitted)


@app.command()
def ui(
    workspace: WorkspaceOption = DEFAULT,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Port on 127.0.0.1.")] = 5000,
) -> None:
    """Serve MLflow's UI on the workspace."""
    from distbow.tracking.ui import serve_ui

    serve_ui(Workspace(workspace), port)


@app.command()
def jobs(name: Annotated[str | None, typer.Argument(help="Print this job's YAML.")] = None) -> None:
    """List the shipped jobs, or print one to copy."""
    from distbow.errors import InputError
    from distbow.experiment.jobfile import shipped_jobs
    from distbow.schema import suggestion

    texts = {job: file.read_text(encoding="utf-8") for job, file in shipped_jobs().items()}
    if name is None:
        for job, text in texts.items():
            print(f"{job:<28}{text.splitlines()[0].removeprefix('# ')}")
    elif name in texts:
        print(texts[name], end="")
    else:
        raise InputError(f"no shipped job is called {name}: {suggestion(name, texts)}")


@app.command()
def keys() -> None:
    """Print every job key, with its default and meaning."""
    from distbow.experiment.reference import key_reference

    print(key_reference(), end="")
