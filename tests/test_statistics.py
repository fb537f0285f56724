import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import studykit as sk
from studykit.report.claims import assess, evidence, verdict
from studykit.statistics import mean_interval, share_interval


def judge(values, above=None, below=None, log=False):
    return assess(values, above=above, below=below, log=log, judged=True)


def test_t_interval_on_lopsided_data():
    # Mean 3, s = sqrt(13), and the table gives t(0.975, 2) = 4.3027.
    found = mean_interval([0, 2, 7])
    assert found.estimate == 3
    assert found.high - 3 == pytest.approx(4.3027 * math.sqrt(13 / 3), rel=1e-4)
    assert found.low + found.high == pytest.approx(6)


def test_ratios_use_the_geometric_mean():
    found = mean_interval([1, 10, 100], log=True)
    assert found.estimate == pytest.approx(10)
    assert math.log10(found.high) == pytest.approx(1 + 4.3027 / math.sqrt(3), rel=1e-4)
    with pytest.raises(sk.InputError, match="above 0"):
        mean_interval([1, 0], log=True)


def test_t_interval_covers_the_mean_95_times_in_100():
    samples = np.random.default_rng(0).normal(1, 2, (3000, 5))
    covered = np.mean([each.low < 1 < each.high for each in map(mean_interval, samples)])
    assert covered == pytest.approx(0.95, abs=0.012)


@given(st.integers(1, 60), st.data())
def test_exact_interval_matches_the_binomial_test(n, data):
    k = data.draw(st.integers(0, n))
    found = share_interval(k, n)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(k, n).proportion_ci(), abs=1e-9)


@pytest.mark.parametrize(
    ("low", "high", "above", "below", "expected"),
    [
        (1, 2, 0, None, "holds"),
        (-1, 2, 0, None, "inconclusive"),
        (-2, -1, 0, None, "fails"),
        (0, 0, 0, None, "fails"),
        (-2, -1, None, 0, "holds"),
        (1, 2, None, 0, "fails"),
        (-0.5, 0.5, -1, 1, "holds"),
        (-0.5, 1.5, -1, 1, "inconclusive"),
        (2, 3, -1, 1, "fails"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, above, below, expected):
    assert verdict(low, high, above, below) == expected


def test_five_of_five_is_not_yet_most():
    assert judge([True] * 5, above=0.5)["verdict"] == "inconclusive"
    claim = judge(pd.Series([True] * 6, dtype="boolean"), above=0.5)
    assert (claim["verdict"], claim["low"]) == ("holds", pytest.approx(0.025 ** (1 / 6)))
    assert "6 of 6 seeds" in evidence(claim | {"unit": "seeds"})


def test_one_seed_or_a_diverged_one_proves_nothing():
    assert judge([5.0], above=0)["verdict"] == "inconclusive"
    claim = judge([5.0, 5.1, 5.2, math.nan], above=0)
    assert (claim["verdict"], claim["estimate"], claim["n"]) == ("inconclusive", None, 4)
    assert "1 of 4 seeds diverged" in evidence(claim | {"unit": "seeds"})


@pytest.mark.parametrize("values", [0.5, [], ["a"], [[1, 2], [3, 4]]])
def test_a_claim_needs_one_value_a_seed(values):
    with pytest.raises(sk.InputError, match="for each seed"):
        judge(values, above=0)


def test_summarize_keeps_missing_arms_and_diverged_runs():
    runs = pd.DataFrame({"arm": [None] * 3 + ["b"] * 3, "seed": [0, 1, 2] * 2})
    runs["acc"] = [0, 2, 7, 1, 1, math.nan]
    runs["diverged"] = runs["acc"].isna()
    table = sk.summarize(runs, "acc", "arm").set_index("arm")
    assert table.loc["None", ["mean", "median", "n", "diverged"]].tolist() == [3, 2, 3, 0]
    assert math.isnan(table.loc["b", "mean"]) and table.loc["b", "diverged"] == 1
    with pytest.raises(sk.InputError, match="several rows"):
        sk.summarize(runs, "acc", [])


def test_first_step_marks_runs_that_never_arrive():
    curves = {0: [0, 1, 0, 1, 1], 1: [0, 0, 0, 0, 0]}
    rows = [(s, 10 * at, acc) for s, curve in curves.items() for at, acc in enumerate(curve)]
    runs = pd.DataFrame(rows, columns=["seed", "step", "acc"])
    assert sk.first_step(runs, "acc", 1).values.tolist() == [[0, 10, False], [1, 40, True]]
    assert sk.first_step(runs, "acc", 1, hold=2, limit=99)["step"].tolist() == [30, 99]


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=5))
def test_expected_best_is_the_mean_maximum_over_all_draws(scores):
    for n in range(1, len(scores) + 1):
        distinct = np.mean([max(each) for each in itertools.combinations(scores, n)])
        repeated = np.mean([max(each) for each in itertools.product(scores, repeat=n)])
        assert sk.expected_best(scores)[n] == pytest.approx(distinct, abs=1e-9)
        assert sk.expected_best(scores, unbiased=False)[n] == pytest.approx(repeated, abs=1e-9)


def test_expected_best_of_uniform_scores():
    typical = np.arange(1, 51) / 51  # the means of the order statistics, in which both are linear
    assert sk.expected_best(typical)[20] == pytest.approx(20 / 21)
    assert sk.expected_best(typical, unbiased=False)[50] == pytest.approx(0.96936, abs=1e-5)
    with pytest.raises(sk.InputError, match="diverged"):
        sk.expected_best([0.5, np.nan])


def test_the_last_step_is_each_runs_own_and_arms_pair_by_seed():
    rows = [
        ("b", 1, 9, 0.4),
        ("b", 1, 2, 0.1),
        ("b", 0, 5, 0.3),
        ("a", 0, 7, 0.9),
        ("a", 1, 7, 0.5),
    ]
    runs = pd.DataFrame(rows, columns=["arm", "seed", "step", "score"])
    table = sk.paired(sk.last_step(runs, "arm"), "score", "arm")
    assert list(table) == ["b", "a"]
    assert (table["a"] - table["b"]).tolist() == pytest.approx([0.6, 0.1])
    assert sk.paired(runs, "score", ["arm", "step"])["b", 2].dropna().to_dict() == {1: 0.1}
    with pytest.raises(sk.InputError, match="last_step"):
        sk.paired(runs, "score", "arm")
    with pytest.raises(sk.InputError, match="`by`"):
        sk.last_step(runs.assign(step=1))
