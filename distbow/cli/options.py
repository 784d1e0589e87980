"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
    Path, typer.Option("--workspace", metavar="DIR", help="Holds the results, cache and MLflow.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Cpus = Annotated[
    int | None, typer.Option("--cpus", min=1, help="Cores to use; all of them by default.")
]
