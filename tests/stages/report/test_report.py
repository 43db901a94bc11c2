import csv
import os
import struct
from pathlib import Path

import pytest
from runs import command, summary, tiny, train
from tensorboardX.proto.event_pb2 import Event

from tqcflow.flows.ui.summary_page import summary_page
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.report.curves import RunHistory, by_settings, pooled_series, read_records
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step

pytestmark = pytest.mark.slow

NASTY = "=1+1</td></svg><script>document.title='owned'</script>"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two seeds of one config, and another config."""
    folder, settings = (
        tmp_path_factory.mktemp("report"),
        {"a": (0, 3e-3), "b": (1, 3e-3), "c": (0, 1e-3)},
    )
    for name, (seed, rate) in settings.items():
        config = (
            tiny("Echo", jitter=1e-3)
            .general(seed=seed)
            .training(actor_lr=rate, critic_lr=1e-2, initial_alpha=0.01)
        )
        config.evaluation(scenarios={NASTY: {"gain": 2}}, baseline="hooks:idle")
        train(config.training(updates=40).evaluation(video=True), folder / name, 4)
    return [str(folder / name) for name in settings]


def test_only_runs_that_differ_in_seed_alone_are_pooled(runs):
    a, b, c = read_records([*runs, runs[0]])
    twin = RunHistory("fork", a.summary, a.verdict)
    assert by_settings([a, c, b, twin]) == [[a, b], [c], [twin]]
    means = [[own["evaluation"]["mean"] for own in each.summary["rounds"]] for each in (a, b)]
    pooled = pooled_series([a, b], "evaluation", "mean")
    assert pooled.points == [
        (20 * n, (x + y) / 2) for n, (x, y) in enumerate(zip(*means, strict=True), 1)
    ]
    ends = [
        end
        for each in (a, b)
        for end in each.summary["rounds"][-1]["evaluation"]["intervals"]["mean"]
    ]
    assert pooled.band[-1][1:] == pytest.approx((min(ends), max(ends)))


def test_csv_and_tensorboard_hold_the_figures(runs):
    for _ in range(2):
        command("report", runs[0], "--csv", "all.csv", "--tensorboard", "board")
    assert not Path("report.html").exists()
    expected = [own["evaluation"]["scenarios"][NASTY]["mean"] for own in summary(runs[0])["rounds"]]
    table = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert [
        float(r["value"]) for r in table if r["metric"] == f"evaluation/scenarios/{NASTY}/mean"
    ] == expected
    assert not [
        row
        for row in table
        if (row["run"][0], row["metric"][0]) != ("/", row["metric"][0].strip("=+-@"))
    ]

    (events,) = Path("board").glob("*/events.*")
    data, found = events.read_bytes(), []
    while data:  # a length and its checksum, then an event and its checksum
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        found += [
            (event.step, x.simple_value) for x in event.summary.value if x.tag == "evaluation/mean"
        ]
    means = [own["evaluation"]["mean"] for own in summary(runs[0])["rounds"]]
    assert found == [(20 * n, pytest.approx(x)) for n, x in enumerate(means, 1)]


def test_a_scenarios_name_is_no_markup_in_the_ui(runs):
    outside_config = summary_page(runs[0], Run.existing(runs[0]).state).partition("## Config")[0]
    assert "![Return in each scenario]" in outside_config
    assert "<script>" not in outside_config


def test_a_lost_video_is_restored_by_a_rerun(runs):
    video = Path(runs[1], summary(runs[1])["rounds"][0]["evaluation"]["video"])
    footage = video.read_bytes()
    video.unlink()
    with LocalRunner(Run.existing(runs[1])) as runner:
        assert runner.execute(Step("evaluate", 1, rerun=True)) is Outcome.RESTORED
    assert video.read_bytes() == footage


@pytest.mark.services
def test_the_page_in_a_browser(runs, page, tmp_path):
    command("report", *runs)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    page.screenshot(
        path=Path(os.environ.get("SCREENSHOTS", tmp_path), "report.png"), full_page=True
    )

    assert page.title() == "simulators:Echo: tqcflow report"
    assert page.locator("script").count() == 0
    assert page.locator("td", has_text=f"scenario {NASTY}").count() == 6  # score and evidence
    assert page.get_by_role("cell", name="train.actor_lr").is_visible()
    assert page.get_by_text("mean of 2 seeds").is_visible()
    curve = page.get_by_role("img", name="Return, held out")
    assert (curve.locator("polyline").count(), curve.locator("polygon").count()) == (2, 2)
    video = page.locator("video").first
    assert video.evaluate("async v => { await v.play(); return [v.videoWidth, v.duration] }") == [
        64,
        1,
    ]
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == errors == []
