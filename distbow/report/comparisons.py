"""Is one run really better than another?"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distbow.data.wording import count, some
from distbow.errors import InputError
from distbow.experiment.jobfile import parse_yaml
from distbow.experiment.published import means
from distbow.report.formats import Table, new_table
from distbow.report.runs import Results, Run, Split, grouped, run_names, without_repeats
from distbow.report.statistics import judge, over_images, over_splits
from distbow.tracking.tracker import Tracker


class Comparison(NamedTuple):
    """A run minus its baseline, in mean class accuracy from 0 to 1, on the splits they share."""

    difference: float
    low: float | None
    high: float | None
    p: float | None
    p_alone: float | None
    wins: int
    splits: int
    verdict: str


def compare(run: Run, baseline: Run, comparisons: int) -> Comparison:
    if run.digest != baseline.digest:
        raise InputError(
            f"{run.id} and {baseline.id} cannot be compared: they ran on different images "
            f"({run.dataset_name}, {run.record['dataset']['images']:,}, and "
            f"{baseline.dataset_name}, {baseline.record['dataset']['images']:,})"
        )
    ours, theirs = ({e["split"]: e for e in one.evaluations} for one in (run, baseline))
    shared = list({split.key: split for split in run.splits if split.key in theirs}.values())
    if not shared:
        raise InputError(
            f"{run.id} and {baseline.id} cannot be compared: they share no split "
            f"({run.record['protocol']}; against {baseline.record['protocol']})"
        )
    differences = np.array([ours[s.key]["accuracy"] - theirs[s.key]["accuracy"] for s in shared])
    if len(shared) > 1:
        estimate = over_splits(differences, _test_to_train(shared))
    else:
        [split] = shared
        right, base = (one[split.key]["predicted"] == split.truth for one in (ours, theirs))
        estimate = over_images(right.astype(int) - base, split.truth, split.groups)
    tested_as = judge(estimate, comparisons)
    if tested_as is None:
        verdict = "no spread to test" if differences.any() else "equal"
    else:
        verdict = "better" if tested_as.low > 0 else "worse" if tested_as.high < 0 else "unclear"
    low, high, p, alone = tested_as or (None, None, None, None)
    wins = int(np.sum(differences > 1e-12))
    return Comparison(estimate.difference, low, high, p, alone, wins, len(shared), verdict)


def _test_to_train(splits: Sequence[Split]) -> float:
    tested = sum(len(split.truth) for split in splits)
    return tested / sum(len(split.record["train"]["labels"]) for split in splits)


def pairs(runs: Sequence[Run]) -> int:
    """A baseline that is picked for its rank could have been any run, so every pair counts."""
    return len(runs) * (len(runs) - 1) // 2


def comparison_table(baseline: Run, runs: Sequence[Run], comparisons: int) -> Table:
    names = run_names(runs)
    found = {run: compare(run, baseline, comparisons) for run in runs if run is not baseline}
    rows = [
        [
            *(run.id, names[run]),
            *(None if share is None else 100 * share for share in (c.difference, c.low, c.high)),
            *(c.p, c.p_alone, f"{c.wins} of {c.splits}", c.verdict),
        ]
        for run, c in found.items()
    ]
    notes = ["Each run minus the baseline, in points, on the splits that they share."]
    if any(c.splits > 1 for c in found.values()):
        notes.append("The t test is corrected for overlapping training sets (Nadeau and Bengio).")
        if (ratio := _test_to_train(baseline.splits)) > 1:
            notes.append(f"That is cautious with {ratio:.1f} test images to a training image.")
    if any(c.splits == 1 for c in found.values()):
        notes.append("On one split the test is over test images, and holds for that training set.")
    if comparisons > 1:
        notes.append(
            f"The 95% intervals and p are corrected for {comparisons:,} comparisons (Bonferroni); "
            "p alone holds only for a pair that was chosen before seeing the results."
        )
    return new_table(
        "comparison",
        f"Against {names[baseline]} ({baseline.id})",
        [
            "run",
            "name",
            "difference",
            "95% from",
            "95% to",
            "p",
            "p alone",
            "splits won",
            "verdict",
        ],
        rows,
        note=" ".join(notes),
        decimals={"difference": 2, "95% from": 2, "95% to": 2, "p": 4, "p alone": 4},
    )


def comparison_document(runs: Sequence[Run], comparisons: int) -> dict[str, Any]:
    """What `compare --json` prints of some runs, of which the first is the baseline."""

    names = run_names(runs)

    def facts(run: Run) -> dict[str, Any]:
        fields = {field: run.record[field] for field in ("params", "protocol", "accuracy")}
        return {"run": run.id, "job": run.job, "name": names[run], **fields}

    return {
        "dataset": runs[0].dataset_name,
        "corrected_for": comparisons,
        "baseline": facts(runs[0]),
        "comparisons": [
            facts(run) | compare(run, runs[0], comparisons)._asdict() for run in runs[1:]
        ],
    }


def find_run(results: Results, selector: str) -> Run:
    """The one run with this id, MLflow id, or these words: a job, kinds and KEY=VALUE settings."""
    terms = re.findall(r"(?:\[[^\]]*\]|[^\s,])+", selector)
    found = [
        run
        for run in results.runs
        if run.job == selector or (terms and all(_matches(run, term) for term in terms))
    ]
    if not found and re.fullmatch("[0-9a-f]{32}", selector):
        key, _ = Tracker(results.workspace).find_run(selector)
        found = [run for run in results.runs if run.record["key"] == key]
    found = without_repeats(found)
    if len(found) == 1:
        return found[0]
    listed = found or results.runs
    names = {
        run: name
        for same in grouped(results.runs, lambda run: run.job)
        for run, name in run_names(same).items()
    }
    options = some(f"{run.id} ({run.job} {names[run]})" for run in listed)
    raise InputError(
        f"{selector!r} matches {count(len(found), 'run')}. Give one run's id, or words and "
        f"KEY=VALUE settings that fit it alone. There are {options or 'none'}"
    )


def _matches(run: Run, term: str) -> bool:
    key, equals, text = term.partition("=")
    if equals:
        typed = parse_yaml(text, key)
        return any(
            f".{name}".endswith(f".{key}") and means(typed, value)
            for name, value in run.params.items()
        )
    kinds = [value for name, value in run.params.items() if name.endswith(".kind")]
    return term in (run.job, *kinds) or (len(term) >= 4 and run.record["key"].startswith(term))
