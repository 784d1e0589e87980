import numpy as np
import pytest
from scipy import stats

from distbow.report.statistics import judge, over_images, over_splits, wilson

DIFFERENCES = np.array([0.01, 0.03, 0.02, 0.04, 0.0])


def test_without_overlap_it_is_the_paired_t_test():
    reference = stats.ttest_1samp(DIFFERENCES, 0)
    verdict = judge(over_splits(DIFFERENCES, 0), 1)
    assert verdict[:3] == pytest.approx((*reference.confidence_interval(), reference.pvalue))


def test_corrections_worked_by_hand():
    # s^2 = 0.00025, so the variance is 0.00025 (1/5 + 1/5) = 0.01^2, and t = 2.
    low, high, p, alone = judge(over_splits(DIFFERENCES, 1 / 5), 5)
    assert alone == pytest.approx(2 * stats.t.sf(2, 4))
    assert p == 5 * alone
    assert (low, high) == pytest.approx((0.02 - 0.04604, 0.02 + 0.04604), abs=1e-5)


def test_overlapping_splits_raise_few_false_alarms():
    """Two methods are equally good, and all splits test images of one finite data set."""
    rng, corrected, plain = np.random.default_rng(0), 0, 0
    for _ in range(300):
        gains = rng.choice([-1, 0, 1], 200)
        differences = np.array([rng.permutation(gains)[:100].mean() for _ in range(10)])
        corrected += judge(over_splits(differences, 1), 1).p < 0.05
        plain += judge(over_splits(differences, 0), 1).p < 0.05
    assert corrected / 300 < 0.08
    assert plain / 300 > 0.3


def test_no_spread_is_no_evidence():
    assert judge(over_splits(np.full(3, 0.1), 1), 1) is None


def test_one_split_is_a_stratified_mean_over_images():
    truth = np.repeat([0, 2, 3], 40)
    gains = np.random.default_rng(1).choice([-1, 0, 1], 120)
    by_class = gains.reshape(3, 40)
    expected = by_class.mean(), by_class.var(axis=1, ddof=1).sum() / 40 / 9, 117
    assert over_images(gains, truth, np.arange(120)) == pytest.approx(expected)
    copies = (np.repeat(values, 5) for values in (gains, truth, np.arange(120)))
    assert over_images(*copies) == pytest.approx(expected)


@pytest.mark.parametrize(("correct", "trials"), [(0, 1), (1, 1), (3, 4), (70, 100)])
def test_wilson_agrees_with_scipy(correct, trials):
    expected = stats.binomtest(correct, trials).proportion_ci(method="wilson")
    assert wilson(np.float64(correct / trials), trials) == pytest.approx(tuple(expected))
