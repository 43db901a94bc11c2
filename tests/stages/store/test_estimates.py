import numpy as np
import pytest

from tqcflow.stages.store.estimates import bootstrap, describe_returns, wilson

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(-150, 40, n),
    "skewed": lambda rng, n: -rng.exponential(100, n),
    "rare crashes": lambda rng, n: rng.normal(900, 50, n) - 800 * (rng.random(n) < 0.1),
}


def test_the_means_of_one_to_nineteen_and_an_outlier():
    figures = describe_returns([1000, *range(1, 20)])
    assert figures["mean"] == 59.5
    assert (figures["iqm"], figures["worst_tenth"]) == pytest.approx((10.5, 1.5))


def test_a_return_across_the_end_of_a_share_counts_in_part():
    figures = describe_returns([0, 1, 2, 3, 10, 20])  # the middle half is 1.5 to 4.5
    assert (figures["iqm"], figures["worst_tenth"]) == pytest.approx(((0.5 + 2 + 3 + 5) / 3, 0))
    assert describe_returns([0.1] * 7)["iqm"] == 0.1


def test_ten_successes_in_ten_are_no_certainty():
    assert wilson(10, 10) == pytest.approx((0.7225, 1), abs=1e-4)


@pytest.mark.parametrize("draw", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_intervals_from_100_episodes_cover_the_truth(draw):
    rng = np.random.default_rng(0)
    population = np.sort(draw(rng, 2_000_000))
    truths = {"mean": population.mean(), "iqm": population[500_000:1_500_000].mean()}
    intervals = [bootstrap(draw(rng, 100)) for _ in range(500)]
    for name, truth in truths.items():
        assert (
            0.9
            <= np.mean([low <= truth <= high for low, high in (i[name] for i in intervals)])
            < 0.99
        )
