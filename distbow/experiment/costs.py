"""The core-seconds that one configuration needs on one split, whatever was cached or shared."""

import statistics
from collections import defaultdict

from distbow.experiment.context import Context
from distbow.experiment.graph import Features, Stored, Vectors, method_key
from distbow.experiment.stages.classification import Trial


def stage_costs(context: Context, final: Trial, validation: list[Trial]) -> dict[str, float]:
    used: dict[Stored, set[str]] = defaultdict(set)
    for source, fit, scored in {trial.data for trial in (final, *validation)}:
        for part in source.parts:
            for table in {part, part.features}:
                used[table].update(fit.ids, scored.ids)
    stored = {table: _stored_cost(context, table, ids) for table, ids in used.items()}
    costs = {"features": sum(cost for k, cost in stored.items() if isinstance(k, Features))}
    if coded := [table for table in used if isinstance(table, Vectors)]:
        costs["codebook"] = sum(map(context.cost, {table.words for table in coded}))
        costs["coding"] = sum(stored[table] for table in coded)
    if method := final.classifier.decomposer():
        costs["decomposition"] = context.cost(final.source, final.fit, method_key(method))
    if groups := {(*trial.data, trial.shared) for trial in validation}:
        costs["validation"] = sum(context.cost(*group) for group in groups)
    return {**costs, "classifier": context.cost(*final.data, final.shared)}


def _stored_cost(context: Context, source: Stored, ids: set[str]) -> float:
    index = context.index(source)
    shards = (index[item][0].facts for item in ids if item in index)
    rates = [facts.get("seconds", 0.0) / len(facts["ids"]) for facts in shards]
    # A worker's first shard also pays for loading the kernels, which the median leaves out.
    return len(ids) * statistics.median(rates or [0.0])
