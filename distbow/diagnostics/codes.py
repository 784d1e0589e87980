"""What the measurements say of the codes: their stability, and Fig. 3 of paper 1."""

import itertools

import numpy as np

from distbow.diagnostics.analysis import POOLED_CODERS, Analysis, Example, Measurements
from distbow.diagnostics.sheet import Sheet, mean, number, series
from distbow.diagnostics.stability import NOISE_LEVELS

_QUOTED_NOISE = 0.05
_MOST_POINTS = 1024
_CHANGE = "A change is |u - v| over the mean of |u| and |v|, so a coder's scale does not count."
_CAUSES = {
    "total": ("in all", "The noisy descriptor, on its own neighbours."),
    "regression": ("from the regression", "The noisy descriptor, on the clean one's neighbours."),
    "selection": ("from new neighbours", "The clean descriptor, on the noisy one's neighbours."),
}


def describe_stability(sheet: Sheet, analysis: Analysis, sample: Measurements, _: Example) -> None:
    names, noise = list(analysis.coders), 100 * np.array(NOISE_LEVELS)
    llc, plc, level = names.index("LLC"), names.index("PLC"), NOISE_LEVELS.index(_QUOTED_NOISE)
    means = {cause: mean(sample[cause]) for cause in (*_CAUSES, "switched")}
    total, held = sample["total"], sample["regression"]
    steadier = np.mean(total < total[:, [llc]], axis=0)
    steadier[llc] = np.nan

    def listed(cause: str) -> str:
        return ", ".join(f"{n} {c:.1%}" for n, c in zip(names, means[cause][:, level], strict=True))

    sheet.find(
        f"Noise of {_QUOTED_NOISE:.0%} of a descriptor's length changes its code, on average, by: "
        f"{listed('total')}. It changes the nearest words of {means['switched'][llc, level]:.1%} "
        f"of descriptors. With the words held fixed the changes are: {listed('regression')}.",
        **{
            f"change.{cause}.{name.lower().replace(' ', '_')}": means[cause][i, level]
            for cause in _CAUSES
            for i, name in enumerate(names)
        },
    )
    sheet.find(
        f"At that noise PLC's code moves less than LLC's for {steadier[plc, level]:.1%} of "
        f"descriptors, and for {np.mean(held[:, plc, level] < held[:, llc, level]):.1%} with the "
        "words held fixed.",
        plc_steadier_than_llc=steadier[plc, level],
    )
    headings = [f"{heading} %" for heading, _ in _CAUSES.values()]
    sheet.table(
        "stability",
        "Mean change of the code under noise",
        f"{_CHANGE} The two causes do not add up to the whole.",
        ["coder", "noise %", *headings, "new neighbours %", "steadier than LLC %"],
        (
            [name, noise[j], *(100 * m[i, j] for m in (*means.values(), steadier))]
            for j in range(len(noise))
            for i, name in enumerate(names)
        ),
    )
    columns = mean(sample["fit"]), mean(sample["length"]), 100 * mean(sample["negative"])
    sheet.table(
        "codes",
        "The codes without noise",
        "Fit is the squared correlation of a descriptor with its reconstruction: it shows what "
        "a steadier code gives up.",
        ["coder", "mean fit", "mean length", "negative weights %"],
        zip(names, *columns, strict=True),
    )
    for cause, (heading, meaning) in _CAUSES.items():
        sheet.figure(
            f"stability-{cause}",
            f"Change of the code under noise, {heading}",
            f"{meaning} {_CHANGE}",
            ("noise, % of the descriptor's length", "mean change, %"),
            (series(n, "line", noise, 100 * y) for n, y in zip(names, means[cause], strict=True)),
        )


def describe_sparsity(sheet: Sheet, analysis: Analysis, sample: Measurements, one: Example) -> None:
    before, after, *_ = poolings = list(analysis.poolings)
    recipes = itertools.product(POOLED_CODERS, poolings)
    means = dict(zip(recipes, mean(sample["sparsity"]), strict=True))
    (zeros, hoyer, top), (zeros_after, hoyer_after, top_after) = (
        means["PLC", pooling] for pooling in (before, after)
    )
    sheet.find(
        f"Power normalisation takes the Hoyer sparsity of summed PLC vectors from {number(hoyer)} "
        f"to {number(hoyer_after)}, and the energy in their largest 1% of values from {top:.1%} to "
        f"{top_after:.1%}. Their zeros are {zeros:.1%} before and {zeros_after:.1%} after.",
        sparsity_before_power=hoyer,
        sparsity_after_power=hoyer_after,
    )
    sheet.table(
        "sparsity",
        "Fig. 3: sparsity of the pooled vectors, mean of the images",
        "Hoyer's sparsity is 0 for equal values and 1 for a single one.",
        ["coder", "pooling", "zeros %", "Hoyer sparsity", "energy in the largest 1%, %"],
        ([*recipe, *(values * (100, 1, 100))] for recipe, values in means.items()),
    )
    words = np.arange(min(analysis.n_words, _MOST_POINTS))
    for when, pooling in (("before", before), ("after", after)):
        values = one.pooled[pooling][words]
        sheet.figure(
            f"fig3-{when}",
            f"Fig. 3: one image's vector {when} power normalisation",
            f"PLC, {pooling}: the first {len(words):,} values, in the pyramid's first cell.",
            ("word", "value, as a share of the largest"),
            [series(pooling, "line", words, values / (np.abs(values).max() or 1))],
        )
