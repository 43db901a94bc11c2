"""The report opens with whether to ship, also on a phone."""

import os
import re
import shutil
from pathlib import Path

import pytest
from runs import command, summary, tiny, train

from tqcflow.stages import TQCConfig
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Step

HEADLINES = {
    "fit": r"Round \d is promoted, and fit to ship\.",
    "breach": r"Round \d is promoted, but in breach\.",
    "none": r"No round is promoted, so there is nothing to ship\.",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts")
    config = tiny("plants:Cart").rollouts(steps=200).training(updates=150, initial_alpha=0.05)
    config.training(actor_lr=3e-3, critic_lr=1e-2, gamma=0.8)
    config.evaluation(episodes=10, baseline="hooks:idle", scenarios={"long shift": {"length": 9}})
    strict = {"info_effort": {"of": "last", "max": 0.01}, "worst_tenth": {"min": -20}}
    train(
        config.evaluation(limits=strict | {"info_effort": {"of": "last", "max": 8}}),
        folder / "fit",
        5,
    )
    with LocalRunner(Run.existing(folder / "fit")) as runner:
        runner.execute(Step("evaluate", 2, 0, True, {"evaluate.episodes": 11}))
    shutil.copytree(folder / "fit", folder / "breach")
    train(TQCConfig().evaluation(limits=strict), folder / "breach")
    train(config.evaluation(limits=strict), folder / "none", 3)
    return folder


def report(*runs):
    command("report", *runs)
    return Path("report.html").read_text()


@pytest.mark.parametrize("standing", HEADLINES)
def test_the_report_and_show_give_one_verdict(runs, standing, capsys):
    command("show", runs / standing)
    opening = report(runs / standing).partition("<svg")[0]
    for text in opening, capsys.readouterr().out:
        assert re.search(HEADLINES[standing], text)
        assert re.search(
            r"info_effort of .* in scenario long shift (keeps|is above) the limit", text
        )
        assert "The baseline is hooks:idle." in text


def test_charts_have_the_rules_and_the_rounds_and_reruns_are_listed(runs):
    page = report(runs / "fit")
    charts = dict(re.findall(r'aria-label="(.*?)"(.*?)</svg>', page.partition("<h2>Scores")[2]))
    baseline = summary(runs / "fit")["rounds"][-1]["evaluation"]["baseline"]
    assert f"baseline {baseline['mean']:.4g}" in charts["Mean return, deciding seeds"]
    assert "at most 8" in charts["info_effort, mean over episodes, scenario long shift"]
    assert all(">round<" in chart for chart in charts.values())
    outside_config = page.partition("<summary>Config")[0].replace("&#34;", "")
    assert "{length: 9}" in outside_config
    assert "{evaluate.episodes: 11}" in outside_config


def test_the_page_has_what_a_colleague_signs_for(runs):
    shown, page = summary(runs / "fit"), report(runs / "fit").partition("<h2>Scores")[0]
    opened = Run.existing(runs / "fit").state
    fresh, train = shown["confirmation"], opened.trained(shown["promoted_round"])
    assert page.count('<td class="kept">') == len(fresh["findings"]) == 6
    for text in train.checkpoint["default"].policy.sha256, opened.code.parts["plants"], "Signature":
        assert text in page
    ahead = sum(a > b for a, b in zip(fresh["returns"], fresh["baseline"]["returns"], strict=True))
    assert f"Lead in return: ahead in {ahead} of {fresh['episodes']}" in page
    typical, worst = page.partition("A typical episode")[2].split("The worst episode")
    for traces in typical, worst:
        effort = dict(re.findall(r'aria-label="(.*?)"(.*?)</svg>', traces))["info_effort"]
        assert (effort.count("<polyline"), effort.count('class="limit"')) == (2, 1)
    assert worst.startswith(" in scenario long shift")


def test_with_nothing_promoted_the_reasons_are_not_folded_away(runs):
    assert re.search(r"<details open>\s*<summary>Not promoted: 3", report(runs / "none"))


def test_several_runs_are_compared_in_words(runs):
    best = summary(runs / "fit")["served"]["held_out"]["mean"]
    page = report(runs / "breach", runs / "fit")
    assert (
        f"is fit: 1 of 2. The others are not ranked. By mean return on held-out episodes, B has {best:.4g}."
        in page
    )


@pytest.mark.services
@pytest.mark.parametrize("size", [(390, 664), (1280, 720)], ids=["390", "1280"])
@pytest.mark.parametrize("standing", HEADLINES)
def test_the_verdict_is_on_the_first_screen(runs, standing, size, page, tmp_path):
    report(runs / standing)
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto((tmp_path / "report.html").as_uri())
    pictures = Path(os.environ.get("SCREENSHOTS", tmp_path))
    page.screenshot(path=pictures / f"{standing}-{size[0]}.png")
    page.screenshot(path=pictures / f"{standing}-{size[0]}-whole.png", full_page=True)

    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    cut_off = "[...document.querySelectorAll('.scroll')].some(x => x.scrollWidth > x.clientWidth)"
    assert not page.evaluate(cut_off)

    smallest = page.evaluate(
        "Math.min(...[...document.querySelectorAll('svg text')].map(t => t.getBoundingClientRect().height))"
    )
    assert smallest >= 12
    for line in (
        page.locator(".verdict").get_by_text(re.compile(HEADLINES[standing])),
        page.locator(".verdict li").first,
    ):
        box = line.bounding_box(timeout=1000)
        assert box["y"] + box["height"] <= size[1]
