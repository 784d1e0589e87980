"""Running a job from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distbow.cluster.session import Cluster
from distbow.store.workspace import DEFAULT, Workspace

if TYPE_CHECKING:
    import pandas as pd

    from distbow.experiment.job import JobSource


def run(
    job: "JobSource",
    overrides: Mapping[str, Any] | None = None,
    *,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    workspace: str | Path = DEFAULT,
    cpus: int | None = None,
    address: str | None = None,
    progress: bool = True,
) -> "pd.DataFrame":
    """Run a job, on the caller's Ray if there is one, and return one row a configuration.

    `job` is what the command line takes, or a mapping of sections. `overrides` and `sweep` have
    dotted keys. The frame's `attrs["document"]` is all that `distbow run --json` prints.
    """
    opened = Workspace(workspace)
    with Cluster(cpus, address) as cluster:
        if not opened.exists:
            cluster.start()  # nothing can be cached, so let Ray boot during the imports
        import pandas as pd

        from distbow.experiment.job import load_job
        from distbow.experiment.runner import run_job

        document = run_job(load_job(job, overrides, sweep), opened, cluster, progress)
    frame = pd.DataFrame(
        {
            **result["differs"],
            "accuracy": result["accuracy"]["mean"],
            "std": result["accuracy"]["std"],
            "splits": result["accuracy"]["splits"],
            "overall_accuracy": result["overall_accuracy"]["mean"],
            "protocol": result["protocol"],
            "run_id": result["run_id"],
            **result["params"],
        }
        for result in document["results"]
    )
    frame.attrs["document"] = document
    return frame
