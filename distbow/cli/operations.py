"""The commands for clusters and for upkeep."""

import json
import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from distbow.cli.options import JobArgument, Json, Overrides, Sweeps, WorkspaceOption, read_job
from distbow.errors import InputError
from distbow.store.workspace import DEFAULT, Workspace

if TYPE_CHECKING:
    from distbow.cluster.jobs import JobServer

Server = Annotated[
    str, typer.Option("--address", metavar="URL", help="Ray's job server: http://HOST:8265.")
]
Submission = Annotated[str, typer.Argument(metavar="ID", help="What `submit` printed.")]


def submit(
    job: JobArgument,
    address: Server,
    overrides: Overrides = None,
    sweep: Sweeps = None,
    workspace: WorkspaceOption = DEFAULT,
    detach: Annotated[bool, typer.Option("--detach", help="Print the id and return.")] = False,
    as_json: Json = False,
) -> None:
    """Run a job on a cluster, through Ray's Jobs API."""
    from distbow.cluster.jobs import JobServer
    from distbow.experiment.submission import submit_job

    loaded, server = read_job(job, overrides, sweep), JobServer(address)
    name = submit_job(loaded, Workspace(workspace), server, progress=True)
    again = f"{name} --address {shlex.quote(address)}"
    print(f"Submitted. It runs on until it ends, or until: distbow stop {again}", file=sys.stderr)
    print(f"Its state and results: distbow status {again}", file=sys.stderr)
    if detach:
        print(json.dumps({"submission": name}) if as_json else name)
    else:
        _show(server, name, True, as_json)


def status(
    submission: Submission,
    address: Server,
    follow: Annotated[bool, typer.Option("--follow", help="Show the log and wait.")] = False,
    as_json: Json = False,
) -> None:
    """Show a submitted job's state, or its results once it has ended."""
    from distbow.cluster.jobs import JobServer

    _show(JobServer(address), submission, follow, as_json)


def _show(server: "JobServer", name: str, follow: bool, as_json: bool) -> None:
    details = server.details(name)
    if follow:
        server.follow(name)
        details = server.wait(name)
    state = details.status.value.lower()
    if state == "succeeded":
        from distbow.cli.tables import print_results
        from distbow.experiment.submission import collect

        if "workspace" not in details.metadata:
            raise InputError(f"{name} succeeded, but `distbow submit` did not send it")
        document = {**collect(Workspace(details.metadata["workspace"]), name), "status": state}
        print(json.dumps(document)) if as_json else print_results(document, False)
        return
    print(json.dumps({"submission": name, "status": state}) if as_json else f"{name}: {state}")
    if details.status.is_terminal():
        if not follow:
            print(*server.log(name).splitlines()[-5:], sep="\n", file=sys.stderr)
        raise typer.Exit(2 if details.driver_exit_code == 2 else 1)


def stop(submission: Submission, address: Server) -> None:
    """Stop a submitted job. Submitting it again resumes it."""
    from distbow.cluster.jobs import JobServer

    print(f"{submission}: {JobServer(address).stop(submission).status.value.lower()}")


def submitted(step: str, workspace: str, submission: str) -> None:
    """What `submit` runs on the cluster."""
    from distbow.experiment.submission import run_submitted

    raise typer.Exit(run_submitted(step, Workspace(workspace), submission))


def fetch(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Such as scene15.")],
) -> None:
    """Download named data sets ahead of a job, and print their folders."""
    from distbow.data.named import download

    for name in names:
        print(download(name, progress=True))


def cache(
    workspace: WorkspaceOption = DEFAULT,
    prune: Annotated[bool, typer.Option("--prune", help="Remove what can be recomputed.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Prune this kind alone.")
    ] = None,
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Prune only what is this old.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Show what takes space in the workspace, and prune its cache."""
    from rich.filesize import decimal

    from distbow.cli.tables import print_table
    from distbow.experiment.jobfile import suggestion
    from distbow.store import usage

    opened = Workspace(workspace)
    opened.require()
    for kind in set(only or []) - set(usage.CACHE_KINDS):
        raise InputError(f"--only {kind}: {suggestion(kind, usage.CACHE_KINDS)}")
    if (only or older_than) and not prune:
        raise InputError("--only and --older-than go with --prune")
    pruned = usage.prune(opened, only or usage.CACHE_KINDS, older_than) if prune else {}
    parts = usage.usage(opened)
    if as_json:
        print(json.dumps({"parts": parts, **pruned}))
        return
    rows = ([p["kind"], "yes" if p["prunable"] else "never", decimal(p["bytes"])] for p in parts)
    print_table(["kind", "pruned", "size"], rows, 2)
    if prune:
        freed, in_use = map(decimal, pruned.values())
        print(f"\nFreed {freed}. Left for running jobs: {in_use}.")
