"""Which of a job's configurations a diagnosis is about, and the methods that it compares."""

from typing import Any, NamedTuple

from distbow.codebooks.base import Codebook
from distbow.coding.base import Coder
from distbow.coding.local import LLC, RidgeCoder
from distbow.coding.plc import PLC
from distbow.data.spec import Protocol
from distbow.diagnostics.analysis import Analysis
from distbow.errors import InputError
from distbow.experiment.job import Job, dotted
from distbow.features.base import Extractor
from distbow.pooling import Pooling

_SAMPLE, _SMALLEST_SAMPLE = 50_000, 500
_POWER = 0.5
_SHARED = ("protocol", "features", "codebook")


class Subject(NamedTuple):
    protocol: Protocol
    extractor: Extractor
    codebook: Codebook
    analysis: Analysis
    params: dict[str, Any]
    notes: list[str]

    @property
    def default_sample(self) -> int:
        """Smaller over K = 10, where a descriptor's cost grows as K squared and faster."""
        return max(_SMALLEST_SAMPLE, min(_SAMPLE, _SAMPLE * 100 // self.analysis.K**2))


def choose_subject(job: Job) -> Subject:
    """The first configuration with a codebook. Each coder is as the job first sets it."""
    plain = [c for c in job.configurations if "features" in c.settings]
    if not plain:
        raise InputError("a diagnosis is of one codebook: give a job without `choose` or `fusion`")
    bags = [(c, c.recipes[""].channels[0].bag) for c in plain]
    coded = [(c, *bag.methods()[1:]) for c, bag in bags if bag]
    if not coded:
        raise InputError(
            f"classifier {plain[0].params['classifier.kind']} uses no codebook, so "
            "there are no words to diagnose: add classifier.kind=svm"
        )
    first, codebook, _, pooling = coded[0]
    [(extractor, bag, _)] = first.recipes[""].channels
    if codebook.is_mixture or (bag and not bag.methods().projection.is_identity):
        raise InputError(
            "paper 1 regresses whole descriptors on their nearest words: diagnose a job without "
            "`projection` or a Gaussian mixture, such as one with coding.kind=llc"
        )
    shared = {name: first.settings[name] for name in _SHARED}
    alike = [row for row in coded if shared.items() <= row[0].settings.items()]
    given = [coder for _, _, coder, _ in alike]
    k = next(filter(None, (getattr(c, "K", None) for c in given)), min(LLC.K, codebook.words))
    length = extractor.n_features
    if k > length - 2:
        raise InputError(
            f"coding.K is {k}, and a descriptor's {length} components leave the tests no degree "
            f"of freedom: set coding.K to at most {length - 2}"
        )

    def as_set(kind: Any) -> Any:
        return next((c for c in given if isinstance(c, kind) and k == c.K), kind(K=k))

    coders: dict[str, Coder] = {"LLC": as_set(LLC), "ridge": as_set(RidgeCoder), "PLC": as_set(PLC)}
    params = {**dotted(shared), "coding.K": k}
    for name, coder in coders.items():
        own = {key: value for key, value in coder.get_params().items() if key != "K"}
        params |= dotted(own, f"diagnostics.{name.lower()}.")
    # PLC with every component: the gap between the two is what dropping components buys.
    coders["least squares"] = PLC(**{**coders["PLC"].get_params(), "components": k})
    power = next((p.power for *_, p in alike if p.power != 1), _POWER)
    cells: dict[str, Any] = {"pyramid": pooling.pyramid, "weights": pooling.weights}
    poolings = {
        "sum": Pooling(kind="sum", **cells),
        f"sum, power {power:g}": Pooling(kind="sum", power=power, **cells),
        "max": Pooling(kind="max", **cells),
    }
    params |= {f"pooling.{key}": first.params[f"pooling.{key}"] for key in cells}
    params["pooling.power"] = power
    analysis = Analysis(k, codebook.words, coders, poolings)
    notes = _sweep_notes(job, params)
    return Subject(first.protocol, extractor, codebook, analysis, params, notes)


def _sweep_notes(job: Job, params: dict[str, Any]) -> list[str]:
    """Says which value was taken of each swept key that the diagnosis depends on."""
    chosen: dict[str, None] = {}
    for configuration in job.configurations:
        own = f"diagnostics.{configuration.params.get('coding.kind')}."
        for key, value in configuration.params.items():
            taken = params.get(key, params.get(key.replace("coding.", own), value))
            if taken != value and (key, value) != ("pooling.power", 1):
                chosen[f"{key}={taken}"] = None
    if not chosen:
        return []
    return [
        f"Of the job's sweep, this is {', '.join(chosen)}: set a key to diagnose another value."
    ]
