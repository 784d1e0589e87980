"""The core-seconds that one configuration needs on one split, whatever was cached or shared."""

import statistics

from distbow.experiment.context import Context
from distbow.experiment.graph import Features, Source, Vectors, method_key
from distbow.experiment.stages.classification import Trial


def stage_costs(context: Context, final: Trial, validation: list[Trial]) -> dict[str, float]:
    source = final.source
    ids = {item for t in (final, *validation) for side in (t.fit, t.scored) for item in side.ids}
    features = source if isinstance(source, Features) else source.words.features
    costs = {"features": _stored_cost(context, features, ids)}
    if isinstance(source, Vectors):
        costs["codebook"] = context.cost(source.words)
        costs["coding"] = _stored_cost(context, source, ids)
    decomposers = [(trial.fit, trial.classifier.decomposer()) for trial in (final, *validation)]
    if decomposed := {(fit, method_key(method)) for fit, method in decomposers if method}:
        costs["decomposition"] = sum(context.cost(source, *parts) for parts in decomposed)
    if groups := {(*trial.data, trial.shared) for trial in validation}:
        costs["validation"] = sum(context.cost(*group) for group in groups)
    return {**costs, "classifier": context.cost(*final.data, final.shared)}


def _stored_cost(context: Context, source: Source, ids: set[str]) -> float:
    index = context.index(source)
    shards = (index[item][0].facts for item in ids if item in index)
    rates = [facts.get("seconds", 0.0) / len(facts["ids"]) for facts in shards]
    # A worker's first shard also pays for loading the kernels, which the median leaves out.
    return len(ids) * statistics.median(rates or [0.0])
