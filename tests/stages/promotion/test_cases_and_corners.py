"""Cases are kept apart, and a limit on every episode holds at the corners too."""

from itertools import combinations
from pathlib import Path

import pytest
from runs import certify, command, learn, summary, tiny

from tqcflow.stages.config.corners import corner_names

COOL = {"info_heat": {"of": "max", "max": 332}}
MOSTLY_COOL = {"info_heat": {"of": "max", "max": 332, "rate": 0.3}}
RANGES = {"cooling": [0.8, 1.2], "activity": [0.8, 1.2]}
CLEAN = "week,load,use\n1,0.5,train\n2,1.0,train\n3,0.5,select\n4,1.5,test\n"


def weeks(cases=40, limits=MOSTLY_COOL, **kwargs):
    cases = [{"week": n} for n in range(cases)] if isinstance(cases, int) else cases
    return tiny("ovens:Weeks", **kwargs).environment(cases=cases).evaluation(limits=limits)


def played(low, high):
    """The weeks of the episodes whose seeds have so many bits."""
    lines = [line.split() for line in Path("diary").read_text().splitlines()]
    return [int(week) for week, seed in lines if low <= int(seed).bit_length() <= high]


@pytest.mark.parametrize("isolate", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_use_plays_only_its_own_cases_and_the_test_plays_each(isolate, run):
    config = weeks(diary="diary").environment(isolate=isolate).rollouts(steps=300)
    shown = learn(config.evaluation(scenarios={"loaded": {"load": 3.0}}, episodes=8), run, 3)
    assert shown["standing"] == "fit"
    assert 15 < len(set(played(31, 31))) <= 20
    assert set(played(31, 31)) <= set(range(20))
    assert set(played(29, 30)) == set(range(20, 28))
    assert set(played(28, 28)) == set(range(28, 40))
    assert shown["confirmation"]["episodes"] == 12
    assert "in all 12 test cases, so in at least 73% of all cases" in shown["verdict"]


def test_a_limit_that_only_a_test_case_breaks_is_found(run):
    shown = learn(weeks(300, COOL, hot=[299]), run)
    assert shown["promoted_round"] is None
    assert "89 of 90 test cases" in shown["verdict"]


def test_a_rule_that_the_cases_cannot_show_is_refused_with_the_rate_that_they_can(run):
    with pytest.raises(ValueError, match=r"needs 72 test cases.* gives 12.*rate: 0\.367"):
        weeks(limits=COOL).build(run)
    assert (
        learn(weeks(limits={"info_heat": COOL["info_heat"] | {"rate": 0.367}}), run)["standing"]
        == "fit"
    )


def test_few_cases_make_a_weaker_claim_against_the_baseline(run):
    shown = learn(weeks(limits={}).evaluation(baseline="ovens:off"), run)
    assert (
        "on 12 test cases, which may miss what happens in under 27% of all cases"
        in shown["verdict"]
    )
    assert certify(run, "--episodes", 1000)


def test_a_scenario_wins_over_a_case_and_a_case_over_a_draw(run):
    cases = [{"week": n, "load": 1.0} for n in range(40)]
    config = weeks(cases, {"obs_0": {"of": "max", "max": 1e4, "rate": 0.3}})
    config.environment(randomize={"load": [100.0, 200.0]}).evaluation(
        scenarios={"far": {"load": 1000.0}}
    )
    served = learn(config, run)["served"]
    assert served["obs_0"] < 80 < 1040 < served["scenarios"]["far"]["obs_0"]
    assert served["corners"] == {}


def test_the_file_is_the_simulators_data(run):
    Path("cases.csv").write_text("week\n" + "\n".join(map(str, range(60))))
    assert learn(weeks("cases.csv", hot=[*range(100, 140)]), run)["standing"] == "fit"
    Path("cases.csv").write_text("week\n" + "\n".join(map(str, [*range(42), *range(100, 118)])))
    assert not certify(run)
    assert summary(run)["standing"] == "breach"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , ").replace("train", "Train").replace("use", "Use") + "\n,,\n",
        CLEAN.replace("\n", ",,\n").replace("1.0", "1"),
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_same_run(saved):
    digests = set()
    for name, text in ("clean", CLEAN), ("saved", saved):
        Path("cases.csv").write_bytes(text.encode())
        digests.add(learn(weeks("cases.csv", {}), name)["rounds"][0]["digest"])
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("4,1.5", "1,0.5"), r"line 5 \(test\) repeats line 2 \(train\)"),
        (CLEAN.replace("select", "validation"), "line 4 has the use 'validation'"),
        (CLEAN.replace("select", "train"), "has no select case"),
        (CLEAN.replace("1.0", ""), "line 3 has no value for load"),
        (CLEAN.replace(",", ";").replace(".", ","), "line 2 has 0,5 for load"),
        (CLEAN.replace("1.0", "(1.0)"), r"column load holds numbers, and also '\(1.0\)'"),
        (CLEAN.replace("load", "lode"), "env.cases gave.*lode"),
    ],
)
def test_a_wrong_file_gets_its_cause(text, words, run):
    Path("cases.csv").write_text(text)
    with pytest.raises(ValueError, match=words):
        weeks("cases.csv", {}).build(run)


def test_a_limit_that_breaks_only_at_a_corner_is_found(run):
    shown = learn(tiny("ovens:Fouled").environment(randomize=RANGES).evaluation(limits=COOL), run)
    assert shown["promoted_round"] is None
    assert "at the corner (activity=1.2, cooling=0.8)" in shown["verdict"]


def test_a_fit_verdict_names_the_worst_corner_and_a_mean_need_not_hold_there(run):
    limits = {"info_heat": {"of": "max", "max": 333}, "obs_0": {"of": "mean", "max": 60}}
    shown = learn(tiny("ovens:Fouled").environment(randomize=RANGES).evaluation(limits=limits), run)
    assert shown["standing"] == "fit"
    at_corners = [each for each in shown["confirmation"]["findings"] if each["scenario"]]
    assert [(x["rule"], x["slack"]) for x in at_corners] == [("info_heat", pytest.approx(0.9))]
    assert "(activity=1.2, cooling=0.8) was at most 333 in all 86" in shown["verdict"]
    assert len(shown["confirmation"]["corners"]) == 4
    command("report", run, "--out", "page.html")
    command("replay", run, "confirm-1-3", "--scenario", at_corners[0]["scenario"])
    assert certify(run)


def test_training_meets_the_corners(run):
    config = tiny("ovens:Fouled", diary="diary").environment(randomize={"delay": [0.0, 2.0]})
    learn(config.rollouts(steps=2000), run)
    drawn = Path("diary").read_text().split()
    assert 0.15 < (drawn.count("0.0") + drawn.count("2.0")) / len(drawn) < 0.35


def test_of_many_corners_any_three_arguments_meet_in_every_way():
    names = corner_names(dict.fromkeys("abcdefgh", (0, 1)))
    assert len(set(names)) == 16
    for three in combinations(range(8), 3):
        assert len({tuple(name.split(", ")[n][-1] for n in three) for name in names}) == 8
