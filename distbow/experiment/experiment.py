"""A job bound to its images: every split of every configuration, checked and ready to run."""

import sys
from dataclasses import dataclass
from typing import Self

from distbow.cluster.session import in_ray_job
from distbow.data.dataset import Dataset, load_dataset
from distbow.data.splits import make_splits
from distbow.errors import InputError
from distbow.experiment.graph import Contest, Evaluation, all_images, sides_of
from distbow.experiment.job import Job
from distbow.experiment.plan import check_feasible
from distbow.store.workspace import Workspace


@dataclass(frozen=True)
class Experiment:
    job: Job
    dataset: Dataset
    #: By configuration, then by split.
    evaluations: list[list[Evaluation]]

    @classmethod
    def prepare(
        cls, job: Job, workspace: Workspace, progress: bool, dataset: Dataset | None = None
    ) -> Self:
        dataset = dataset or find_dataset(job, workspace, progress)
        images = all_images(dataset)
        sides = {
            protocol: [
                sides_of(s, protocol, dataset, images) for s in make_splits(dataset, protocol)
            ]
            for protocol in dict.fromkeys(c.protocol for c in job.configurations)
        }
        evaluations = [
            [Evaluation(Contest.among(c.recipes, s.train, s.val), s) for s in sides[c.protocol]]
            for c in job.configurations
        ]
        experiment = cls(job, dataset, evaluations)
        check_feasible(evaluation.contest for evaluation in experiment.distinct())
        return experiment

    def distinct(self) -> list[Evaluation]:
        return list(dict.fromkeys(e for splits in self.evaluations for e in splits))


def find_dataset(job: Job, workspace: Workspace, progress: bool) -> Dataset:
    """Load the job's images, and say what was found."""
    if in_ray_job() and "runtime_resources" in workspace.root.parts:
        raise InputError(
            f"the workspace {workspace.root} is in this Ray job's temporary folder, and would be "
            "lost: give --workspace a shared folder or s3://BUCKET/PREFIX"
        )
    workspace.create()
    dataset = load_dataset(job.dataset, workspace.local / "cache" / "data", progress)
    if progress:
        recipes = (recipe for c in job.configurations for recipe in c.recipes.values())
        sides = dict.fromkeys(c.features.max_side for recipe in recipes for c in recipe.channels)
        lines = dict.fromkeys(line for side in sides for line in dataset.describe(side))
        print(*lines, sep="\n", file=sys.stderr)
    return dataset
