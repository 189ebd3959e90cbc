"""Expected values are those printed in the papers that each test names."""

import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from foretrade.engine.metrics.luck import luck_p
from foretrade.engine.studies.papers.boosted_ensembles import ACCURACY
from foretrade.engine.studies.statistics import overfitting, pairs
from foretrade.engine.studies.statistics.ranks import friedman

# Demšar (2006), Table 6: the AUC of four kinds of C4.5 on 14 data sets.
DEMSAR = np.array(
    [
        [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
        [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
        [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
        [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
    ]
).T / 1000  # fmt: skip


def test_kendalls_w_from_table_2_of_ampomah_gives_its_table_6():
    ranking = friedman(ACCURACY)
    assert ranking.kendall_w == approx(0.61, abs=0.005)
    assert ranking.chi_square == approx(21.29, abs=0.005)
    assert ranking.chi_square_corrected == approx(21.55, abs=0.005)
    # The paper gives the best model the highest rank.
    assert 7 - ranking.mean_ranks == approx([4.64, 3.64, 1.71, 5.21, 4.00, 1.79], abs=0.005)


def test_friedman_and_nemenyi_give_the_example_of_demsar():
    ranking = friedman(DEMSAR)
    assert ranking.mean_ranks == approx([3.143, 2.000, 2.893, 1.964], abs=0.04)
    assert ranking.chi_square_corrected == approx(10.2283, abs=1e-4)  # R and MATLAB
    assert ranking.p == approx(0.01672, abs=1e-5)
    assert ranking.critical_difference(0.05) == approx(1.25, abs=0.005)
    assert ranking.critical_difference(0.10) == approx(1.12, abs=0.005)


def test_nemenyi_agrees_with_scikit_posthocs():
    posthocs = pytest.importorskip("scikit_posthocs")
    expected, ranking = posthocs.posthoc_nemenyi_friedman(DEMSAR).to_numpy(), friedman(DEMSAR)
    for pair in combinations(range(4), 2):
        assert ranking.nemenyi(*pair) == approx(expected[pair])


@given(st.integers(0, 10**6), st.integers(3, 6), st.integers(2, 9))
def test_friedman_agrees_with_scipy_also_with_ties(seed, models, blocks):
    scores = np.random.default_rng(seed).integers(0, 4, (blocks, models))
    scores[0] = range(models)
    expected = stats.friedmanchisquare(*scores.T)
    assert (friedman(scores).chi_square_corrected, friedman(scores).p) == approx(tuple(expected))


def test_models_that_always_tie_do_not_differ():
    assert (friedman(np.ones((4, 3))).p, friedman(np.ones((4, 3))).kendall_w) == (1, 0)
    assert pairs.wilcoxon([1, 2], [1, 2]).p == pairs.paired_t([1, 2], [1, 2]).p == 1
    assert pairs.two_proportion_z(1, 10, 1, 10).p == 1


def test_wilcoxon_gives_table_2_of_demsar():
    outcome = pairs.wilcoxon(DEMSAR[:, 1], DEMSAR[:, 0])
    assert outcome.statistic == 12
    assert outcome.p < 0.05


def test_wilcoxon_is_exact_without_ties():
    assert pairs.wilcoxon(range(1, 7), np.zeros(6)).p == approx(2 / 2**6)


def test_the_paired_t_test_gives_students_sleep_example():
    first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    assert pairs.paired_t(first, second) == approx((-4.0621, 0.002833), rel=2e-4)


def test_the_z_test_gives_the_first_row_of_the_geometric_cbr_paper():
    assert pairs.two_proportion_z(165 / 307, 307, 139 / 307, 307) == approx(
        (2.099, 0.036), abs=1e-3
    )


@pytest.mark.parametrize(
    ("trials", "skewness", "kurtosis", "expected"),
    [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)],
)
def test_the_deflated_sharpe_ratio_of_bailey_and_lopez_de_prado(
    trials, skewness, kurtosis, expected
):
    luck, sharpe = overfitting.luck_sharpe(trials, 0.5 / 250), 2.5 / math.sqrt(250)
    found = overfitting.probabilistic_sharpe(sharpe, luck, 1250, skewness, kurtosis)
    assert found == approx(expected, abs=5e-5)
    assert overfitting.luck_sharpe(100, 0.5 / 250) == approx(0.1132, abs=5e-5)


def test_the_deflated_sharpe_ratio_takes_the_moments_of_the_returns():
    returns = np.random.default_rng(0).gamma(2, 0.01, 300) - 0.018
    moments = stats.skew(returns), stats.kurtosis(returns, fisher=False)
    sharpe = returns.mean() / returns.std(ddof=1)
    expected = overfitting.probabilistic_sharpe(sharpe, 0.05, 300, *moments)
    assert overfitting.deflated_sharpe(returns, 0.05) == approx(expected)
    assert overfitting.deflated_sharpe(np.zeros(300), 0.05) is None


@given(st.integers(0, 10**6), st.integers(2, 7))
def test_the_probability_of_overfitting_follows_its_definition(seed, variants):
    returns = np.random.default_rng(seed).normal(size=(variants, 60))
    logits = []
    for half in combinations(range(6), 3):
        inside = np.isin(np.arange(60) // 10, half)
        past, later = (
            r.mean(axis=1) / r.std(axis=1) for r in (returns[:, inside], returns[:, ~inside])
        )
        rank = stats.rankdata(later)[past.argmax()] / (variants + 1)
        logits.append(math.log(rank / (1 - rank)))
    expected = np.mean((1 - np.sign(logits)) / 2)
    assert overfitting.overfitting_probability(
        overfitting.Moments.of([returns], parts=6)
    ) == approx(expected)


def test_overfitting_is_even_on_noise_and_absent_with_one_real_edge():
    noise = np.random.default_rng(0).normal(size=(30, 50, 600))
    assert np.mean(
        [overfitting.overfitting_probability(overfitting.Moments.of([one])) for one in noise]
    ) == approx(0.5, abs=0.1)
    noise[0, 7] += 0.5
    assert overfitting.overfitting_probability(overfitting.Moments.of(noise[:1])) == 0


def test_the_luck_test_keeps_its_level_however_many_are_tried():
    random = np.random.default_rng(0)
    draws = random.standard_t(4, (200, 50, 30))
    found = np.array([luck_p(draw, int(draw.sum(axis=1).argmax())) for draw in draws])
    assert 0.01 <= (found <= 0.05).mean() <= 0.08


def test_copies_of_a_variant_are_not_further_tries():
    one = np.random.default_rng(0).normal(0.3, 1, (1, 50))
    assert luck_p(one.repeat(200, axis=0), 0) == luck_p(one, 0)
    # Only one of the 2^4 ways to flip four signs leaves them all positive.
    assert luck_p(np.ones((1, 4)), 0) == approx(1 / 16, abs=0.015)
