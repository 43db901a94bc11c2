"""Limits that say what an engineer means, on plain and vector simulators."""

import pytest
from runs import learn, tiny, train

from tqcflow.stages.errors import InputError


@pytest.fixture(params=["Plant", "plants"])
def plant(request):
    def config(limits, baseline=None, **kwargs):
        made = tiny(f"scripted:{request.param}", **kwargs).environment(
            vector=request.param == "plants"
        )
        return made.evaluation(limits=limits, baseline=baseline)

    return config


@pytest.mark.parametrize(
    ("of", "figure"), [("last", 2), ("sum", 8), ("mean", 8 / 3), ("max", 5), ("min", 1)]
)
def test_how_steps_give_a_figure(plant, run, of, figure):
    (result,) = train(plant({"info_heat": {"of": of, "max": 9}}).evaluation(promote="manual"), run)
    assert result["evaluation"]["info_heat"] == pytest.approx(figure)


@pytest.mark.parametrize(
    ("limit", "standing"),
    [
        ({"of": "sum", "max": 332}, "fit"),  # a mean, which 9 episodes in 100 at 400 do not break
        ({"of": "max", "max": 332}, None),
        ({"of": "max", "max": 332, "rate": 0.25}, "fit"),
        ({"of": "max", "max": 332, "rate": 0.03}, None),
        ({"of": "sum", "max": 332, "rate": 0}, None),
    ],
)
def test_a_limit_can_say_never(plant, run, limit, standing):
    config = plant({"info_heat": limit}, hot=0.09, when="fresh").evaluation(episodes=50)
    assert learn(config, run)["standing"] == standing


def test_the_figures_of_actions(plant, run):
    """The baseline acts −1, 1 and 0.5 in a range of 2."""
    (result,) = train(plant({}, "scripted:bang"), run)
    figures = result["evaluation"]["baseline"]
    assert (figures["action_change"], figures["saturation"]) == pytest.approx(
        ((1 + 0.25) / 2, 2 / 3)
    )


def test_another_discrete_action_is_a_change_of_one(run):
    (result,) = train(tiny("plants:Gears").evaluation(baseline="scripted:alternate"), run)
    figures = result["evaluation"]["baseline"]
    assert (figures["action_change"], figures["saturation"]) == (1, 0)


@pytest.mark.parametrize(
    ("baseline", "standing"), [("scripted:nearly_bang", "fit"), ("scripted:zero", None)]
)
@pytest.mark.parametrize("of", [None, "max"])
def test_no_worse_than_the_baseline(run, baseline, standing, of):
    limits = {"action_change": {"max": "baseline", "of": of}}
    config = tiny("scripted:Plant").evaluation(limits=limits, baseline=baseline)
    assert learn(config, run)["standing"] == standing


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"saturation": {"max": "baseline"}}, "evaluate.baseline names no controller"),
        ({"length": {"max": 5, "of": "max"}}, "evaluate.limits.length takes no `of`"),
        ({"std": {"max": 5, "rate": 0.1}}, "takes no rate"),
        ({"info_heat": {"max": 5, "rate": 5}}, "less than 1"),
        ({"info_heat": {"max": 5, "of": "peak"}}, "'last', 'sum', 'mean', 'max' or 'min'"),
        ({"info_haet": {"max": 5, "of": "max"}}, "has no finite number named haet"),
    ],
)
def test_a_limit_that_means_nothing_is_refused(run, limits, message):
    with pytest.raises(InputError, match=message):
        train(tiny("scripted:Plant").evaluation(limits=limits), run)
