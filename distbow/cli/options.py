"""Arguments and options that several commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from distbow.cluster.session import Cluster

if TYPE_CHECKING:
    from distbow.experiment.job import Job

JobArgument = Annotated[
    str,
    typer.Argument(
        metavar="JOB",
        help="A YAML file, a shipped job (see `distbow jobs`), or images for the default recipe.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings such as coding.K=10."),
]
Sweeps = Annotated[
    list[str] | None,
    typer.Option("--sweep", metavar="KEY=V1,V2", help="Compare these values. Repeat for a grid."),
]
WorkspaceOption = Annotated[
    str,
    typer.Option(
        "--workspace", metavar="DIR", help="A folder or s3:// prefix for results and cache."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Cpus = Annotated[
    int | None, typer.Option("--cpus", min=1, help="Cores to use; all of them by default.")
]
Address = Annotated[
    str | None,
    typer.Option("--address", metavar="HOST:PORT", help="Join this Ray cluster, or `auto`."),
]


@contextmanager
def open_cluster(cpus: int | None, address: str | None) -> Iterator[Cluster]:
    """Ray prints news such as a lost node to stdout, which is for results alone."""
    with redirect_stdout(sys.stderr), Cluster(cpus, address) as cluster:
        yield cluster


def read_job(job: str, overrides: list[str] | None, sweeps: list[str] | None) -> "Job":
    from distbow.experiment.job import load_job
    from distbow.experiment.jobfile import parse_overrides, parse_sweeps

    return load_job(job, parse_overrides(overrides or []), parse_sweeps(sweeps or []))
