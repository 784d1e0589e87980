"""What the measurements say of the nearest words: Figs. 1 and 2 and Tables 1 and 2 of paper 1."""

import numpy as np

from distbow.diagnostics.analysis import LEVEL, SHOWN_NEIGHBOURS, Analysis, Example, Measurements
from distbow.diagnostics.sheet import Sheet, mean, number, quantiles, series

# The usual rules of thumb for harmful collinearity.
_HIGH_INFLATION, _HIGH_CONDITION = 10, 30
_MOST_POINTS, _MOST_PAIRS = 1024, 4
_SPREAD = ["10th percentile", "median", "90th percentile"]
_RANK_AXES = "distance rank of the word", "correlation with the descriptor"


def describe_ranks(sheet: Sheet, analysis: Analysis, sample: Measurements, one: Example) -> None:
    ranks, by_rank = analysis.ranks, sample["by_rank"]
    average = mean(by_rank)
    low, _, high = np.transpose([quantiles(column) for column in by_rank.T])
    fifth, middle = (np.abs(ranks - analysis.n_words / part).argmin() for part in (5, 2))
    overlap = mean(sample["most_correlated"])
    sheet.find(
        f"A descriptor's mean correlation with a word is {number(average[0])} at distance rank 1, "
        f"{number(average[fifth])} at rank {ranks[fifth]} and {number(average[-1])} at rank "
        f"{ranks[-1]}. Of its {analysis.K} nearest words, {overlap:.1%} are also among the "
        f"{analysis.K} most correlated.",
        nearest_correlation=average[0],
        most_correlated=overlap,
    )
    negative = mean(np.where(np.isnan(by_rank), np.nan, by_rank < 0))
    shown = np.unique([0, np.abs(ranks - analysis.K).argmin(), fifth, middle, len(ranks) - 1])
    sheet.table(
        "ranks",
        "Correlation by distance rank",
        "A flat word has no correlation, and is left out.",
        ["rank", "mean", _SPREAD[0], _SPREAD[2], "negative %"],
        ([ranks[i], average[i], low[i], high[i], 100 * negative[i]] for i in shown),
    )
    places = np.arange(0, analysis.n_words, -(-analysis.n_words // _MOST_POINTS))
    sheet.figure(
        "fig1-example",
        "Fig. 1: correlation by distance rank, one descriptor",
        "Pearson's correlation over the components.",
        _RANK_AXES,
        [series("example", "scatter", places + 1, one.correlations[places])],
    )
    sheet.figure(
        "fig1-sample",
        "Fig. 1: correlation by distance rank, whole sample",
        "The mean, with bars from the 10th to the 90th percentile.",
        _RANK_AXES,
        [series("mean", "line", ranks, average, low=low, high=high)],
    )


def describe_tests(sheet: Sheet, analysis: Analysis, sample: Measurements, one: Example) -> None:
    k, fit = analysis.K, one.regression
    passed, each = sample["f_p"] < LEVEL, sample["t_p"] < LEVEL
    masked, chance = np.mean(passed & ~each.all(axis=1)), np.mean(sample["shuffled_f_p"] < LEVEL)
    sheet.find(
        f"At the {LEVEL} level, {passed.mean():.1%} of regressions are significant, and "
        f"{each.mean():.1%} of coefficients. In {masked:.1%} of descriptors the regression is "
        "significant while some coefficient is not.",
        f_significant=passed.mean(),
        t_significant=each.mean(),
        f_without_every_t=masked,
    )
    real, shuffled = (quantiles(sample[name])[1] for name in ("r_squared", "shuffled_r_squared"))
    sheet.find(
        f"With each descriptor's components shuffled, {chance:.1%} of regressions on its nearest "
        f"words are significant, where a fair test would pass {LEVEL:.0%}. The median R² is "
        f"{number(shuffled)} shuffled and {number(real)} as it is.",
        f_significant_shuffled=chance,
        r_squared=real,
    )
    tests = zip(fit.coefficients[0], fit.t[0], fit.t_p[0], *one.codes.values(), strict=True)
    sheet.table(
        "table1-example",
        "Table 1: significance tests, one descriptor",
        f"F = {number(fit.f[0])} (p = {fit.f_p[0]:.2g}) and R² = {number(fit.r_squared[0])}. "
        "The last columns are each coder's weights on the same words.",
        ["neighbour", "coefficient", "t", "p", "significant", *one.codes],
        (
            [i, coefficient, t, p, "yes" if p < LEVEL else "no", *weights]
            for i, (coefficient, t, p, *weights) in enumerate(tests, 1)
        ),
    )
    coefficients = np.where(np.isnan(sample["t"]), np.nan, sample["coefficients"])
    sheet.table(
        "table1-sample",
        "Table 1: significance tests, whole sample",
        "A word that is flat, or a combination of the others, counts as not significant.",
        ["neighbour", "median coefficient", "median t", "significant %", "negative %"],
        (
            [i, quantiles(c)[1], quantiles(t)[1], 100 * significant.mean(), 100 * np.mean(c < 0)]
            for i, (c, t, significant) in enumerate(
                zip(coefficients.T, sample["t"].T, each.T, strict=True), 1
            )
        ),
    )
    sheet.table(
        "regression",
        "The regression as a whole",
        "A shuffled descriptor has its components in random order, and its own nearest words.",
        ["measure", *_SPREAD],
        [
            ["F", *quantiles(sample["f"])],
            ["R²", *quantiles(sample["r_squared"])],
            ["R², shuffled", *quantiles(sample["shuffled_r_squared"])],
            ["sum of the coefficients", *quantiles(coefficients.sum(axis=1))],
        ],
    )
    counts = np.bincount(each.sum(axis=1), minlength=k + 1)
    sheet.figure(
        "significant-coefficients",
        "Significant coefficients in a regression",
        f"Two-sided t tests at the {LEVEL} level.",
        (f"significant coefficients, of {k}", "descriptors, %"),
        [series("descriptors", "bar", np.arange(k + 1), 100 * counts / len(each))],
    )


def describe_collinearity(
    sheet: Sheet, analysis: Analysis, sample: Measurements, one: Example
) -> None:
    if analysis.K == 1:
        sheet.find("With one neighbour there is no collinearity, so Table 2 and Fig. 2 are absent.")
        return
    shown = min(analysis.K, SHOWN_NEIGHBOURS)
    pairs = sample["correlations"][:, *np.triu_indices(shown, 1)].ravel()
    inflation, condition = sample["inflation"].max(axis=1), sample["condition"]
    inflated, ill = np.mean(inflation > _HIGH_INFLATION), np.mean(condition > _HIGH_CONDITION)
    sheet.find(
        f"Two of the {shown} nearest words correlate at {number(mean(pairs))} on average. A "
        f"descriptor's largest variance inflation has median {number(quantiles(inflation)[1])} and "
        f"is over {_HIGH_INFLATION} for {inflated:.1%}; the condition number has median "
        f"{number(quantiles(condition)[1])} and is over {_HIGH_CONDITION} for {ill:.1%}.",
        neighbour_correlation=mean(pairs),
        largest_inflation=quantiles(inflation)[1],
        condition_number=quantiles(condition)[1],
    )
    if singular := np.count_nonzero(np.isinf(condition)):
        sheet.find(f"{singular:,} descriptors have a flat neighbour or exactly collinear ones.")
    numbers = range(1, shown + 1)
    for name, scope, matrix in (
        ("example", "one descriptor", one.regression.correlations[0, :shown, :shown]),
        ("sample", "mean of the sample", mean(sample["correlations"])),
    ):
        sheet.table(
            f"table2-{name}",
            f"Table 2: correlations of the neighbours, {scope}",
            f"The nearest {shown} of {analysis.K}." if shown < analysis.K else "",
            ["neighbour", *map(str, numbers)],
            ([i, *row] for i, row in zip(numbers, matrix.round(2), strict=True)),
        )
    sheet.table(
        "collinearity",
        "Collinearity of the neighbours",
        "The condition number is that of the words, centred and at unit length. "
        "A missing value is infinite or undefined.",
        ["measure", *_SPREAD],
        [
            ["correlation of two neighbours", *quantiles(pairs)],
            ["largest correlation", *quantiles(sample["largest_pair"])],
            ["variance inflation", *quantiles(sample["inflation"])],
            ["largest variance inflation", *quantiles(inflation)],
            ["condition number", *quantiles(condition)],
        ],
    )
    words, correlations = one.neighbours, one.regression.correlations[0]
    sheet.figure(
        "fig2-example",
        "Fig. 2: each neighbour against the next, one descriptor",
        "A point is one component of the two words.",
        ("component of neighbour i", "component of neighbour i + 1"),
        (
            series(
                f"i = {i}, r = {number(correlations[i - 1, i])}", "scatter", *words[i - 1 : i + 1]
            )
            for i in range(1, min(analysis.K, _MOST_PAIRS + 1))
        ),
    )
    counts, edges = np.histogram(pairs[~np.isnan(pairs)].clip(-1, 1), 40, (-1, 1))
    shares, centres = 100 * counts / max(counts.sum(), 1), (edges[1:] + edges[:-1]) / 2
    sheet.figure(
        "fig2-sample",
        "Fig. 2: correlations of neighbours, whole sample",
        f"Every pair among a descriptor's {shown} nearest words.",
        ("correlation", "pairs, %"),
        [series("pairs", "bar", centres, shares)],
    )
