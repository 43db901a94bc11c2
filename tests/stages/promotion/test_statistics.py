"""The bounds, by values worked out beforehand, and how often each kind of rule is wrong."""

import numpy as np
import pytest

from tqcflow.stages.config.model import EvaluateConfig
from tqcflow.stages.config.proof import attempt_significance, clean_episodes
from tqcflow.stages.promotion.attempts import ending, plan_analyses
from tqcflow.stages.promotion.findings import Sample, all_kept, assess
from tqcflow.stages.promotion.standing import Criteria
from tqcflow.stages.promotion.statistics import contributions, mean_at_least, rate_at_most
from tqcflow.stages.store.results import Played, Results, Scores


def test_clean_episodes_that_show_a_rate():
    assert [clean_episodes(rate, 0.05) for rate in (0.1, 0.05, 0.01, 0.001)] == [29, 59, 299, 2995]
    assert rate_at_most(0, 59, 0.05) == pytest.approx(1 - 0.05 ** (1 / 59))
    assert rate_at_most(1, 10, 0.025) == pytest.approx(0.4450, abs=1e-4)  # from the usual table


def test_students_bound_of_one_to_five():
    # 3 − 2.1318 · 1.5811 / √5
    assert mean_at_least(np.arange(1.0, 6), 0.05) == pytest.approx(1.4926, abs=1e-4)


def test_one_disaster_is_not_taken_for_noise():
    """Student's bound would be 0.708 − 1.994 · 0.292 = 0.127."""
    assert mean_at_least(np.array([1.0] * 71 + [-20]), 0.025) < -1


@pytest.mark.parametrize(("figure", "value"), [("iqm", 10.5), ("worst_tenth", 1.5), ("mean", 59.5)])
def test_contributions_average_to_their_figure(figure, value):
    assert contributions(figure, np.array([1000.0, *range(1, 20)])).mean() == pytest.approx(value)


def test_all_analyses_of_all_attempts_stay_within_the_significance():
    settings = EvaluateConfig(baseline="a:b")
    plans = [plan_analyses(settings, number, None) for number in range(1, 1000)]
    assert [analysis.episodes for analysis in plans[0]] == [
        10,
        21,
        43,
        86,
        172,
        344,
        688,
        1376,
        2000,
    ]
    assert sum(analysis.significance for analysis in plans[0]) == pytest.approx(
        attempt_significance(0.95, 1)
    )
    assert 0.0499 < sum(analysis.significance for plan in plans for analysis in plan) < 0.05


def played(returns, kind=Played, **fields):
    count = len(returns)
    flags = fields.pop("successes", [None] * count)
    return kind(returns=list(returns), lengths=[1] * count, successes=flags, policies={}, **fields)


def confirmed(settings, ours, theirs=None):
    """Whether a first attempt passes. `ours` are the fields of as many episodes as it may need."""
    whole = Results(
        scores=played(kind=Scores, round=1, **ours), baseline=theirs and played(**theirs)
    )
    analyses, criteria = (
        plan_analyses(settings, 1, None),
        Criteria({"evaluate": settings.model_dump()}, None),
    )
    for place, analysis in enumerate(analyses):
        fresh = Sample(1, whole.part(range(analysis.episodes)), analysis.significance)
        if (findings := ending(analyses, place, fresh, [], criteria)) is not None:
            return all_kept(findings)


N = 200


def rate(settings, draw, trials=300):
    rng, settings = np.random.default_rng(0), EvaluateConfig(max_episodes=N, **settings)
    return np.mean([confirmed(settings, *draw(rng)) for _ in range(trials)])


NOISES = {
    "normal": lambda rng: rng.normal(size=N),
    "skewed": lambda rng: 1 - rng.exponential(size=N),
}


@pytest.mark.parametrize("metric", ["mean", "iqm", "worst_tenth"])
@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
@pytest.mark.slow
def test_an_equal_policy_is_rarely_confirmed(noise, metric):
    """The attempt may be wrong in 2.5% of trials. More than 5% of 300 would not be chance."""
    settings = {"baseline": "a:b", "metric": metric}
    assert rate(settings, lambda rng: ({"returns": noise(rng)}, {"returns": noise(rng)})) <= 0.05


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_a_lead_of_half_a_deviation_is_confirmed(noise):
    def draw(rng):
        return {"returns": noise(rng) + 0.5 * 2**0.5}, {"returns": noise(rng)}

    assert rate({"baseline": "a:b"}, draw) >= 0.95


@pytest.mark.parametrize(
    ("limit", "wrong", "right"),
    [
        ({"max": 0}, 0.051, 0),
        ({"max": 0.2}, 0.201, 0.05),
        ({"max": 0.5, "of": "max", "rate": 0.2}, 0.201, 0.05),
    ],
)
@pytest.mark.slow
def test_a_rate_just_over_its_limit_is_rarely_confirmed(limit, wrong, right):
    def share(violations):
        def draw(rng):
            infos = {"info_x": (rng.random(N) < violations).astype(float).tolist()}
            return ({"returns": np.zeros(N), "infos": infos},)

        return rate({"limits": {"info_x": limit}}, draw)

    assert share(wrong) <= 0.05
    assert share(right) >= 0.95


@pytest.mark.slow
def test_a_mean_with_a_long_tail_just_over_its_limit_is_rarely_confirmed():
    def share(limit):
        def draw(rng):
            return ({"returns": np.zeros(N), "infos": {"info_x": rng.lognormal(size=N).tolist()}},)

        return rate({"limits": {"info_x": {"max": limit}}}, draw)

    assert share(np.exp(0.5) - 0.01) <= 0.05
    assert share(5) >= 0.9


def test_five_more_successes_than_the_baseline_are_not_enough():
    """The sign test gives 1/32, which is over the significance. Student's would let them pass."""
    criteria = Criteria(
        {"evaluate": EvaluateConfig(baseline="a:b", metric="success_rate").model_dump()}, None
    )

    def shown(wins):
        ours = played([0] * 100, Scores, round=1, successes=[n < wins for n in range(100)])
        results = Results(scores=ours, baseline=played([0] * 100, successes=[False] * 100))
        return all_kept(assess([Sample(1, results, 0.025)], criteria.rules))

    assert (shown(5), shown(6)) == (False, True)
