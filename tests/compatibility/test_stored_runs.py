"""Runs that earlier releases stored open whole, act as they did, and continue."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from runs import certify, command, contents, summary, train

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.maintenance.verify import verify
from tqcflow.stages.model.plain import from_data
from tqcflow.stages.store.entries import FORMAT
from tqcflow.stages.store.run import Run

HERE = Path(__file__).parent
RECORDER = runpy.run_path(HERE / "record.py")


def assert_holds(now, then, where="show"):
    """Later releases may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        for i, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{i}]")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


@pytest.mark.parametrize("kind", RECORDER["KINDS"])
@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_stored_run(format, kind):
    shutil.unpack_archive(HERE / f"format-{format}.zip")
    expected, before = json.loads(Path(f"{kind}.json").read_text()), contents(kind)
    if verdict := expected["show"].get("verdict"):  # its wording may change, and not what it says
        assert summary(kind)["verdict"].startswith(
            expected["show"].pop("verdict").partition(".")[0]
        ), verdict
    assert_holds(summary(kind), expected["show"])

    for name, actions in RECORDER["actions"](kind, expected["observations"]).items():
        assert np.array(actions) == pytest.approx(np.array(expected["actions"][name]), abs=1e-5)
    command("report", kind)
    command("verify", kind)
    (third,) = train(TQCConfig(), kind)
    assert (third["round"], bool(third["evaluation"])) == (3, True)
    assert {(path, data) for path, data in before.items() if "snapshots" not in path} < set(
        contents(kind).items()
    )


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [("continuous", "unproven", "breach"), ("gru", "no_rules", "no_rules")],
)
@pytest.mark.parametrize("format", [1, 2])
def test_certify_gives_an_earlier_releases_run_a_standing(format, kind, before, after):
    shutil.unpack_archive(HERE / f"format-{format}.zip")
    assert summary(kind)["standing"] == before
    assert not certify(kind)
    assert (summary(kind)["standing"], summary(kind)["judged"]) == (after, True)


def test_an_earlier_releases_round_can_be_confirmed():
    shutil.unpack_archive(HERE / "first-release.zip")
    with pytest.warns(UserWarning, match="tqcflow certify"):
        round = load_policy("limits").round
    TQCConfig().evaluation(limits={"length": {"max": 99}}, baseline=None).build("limits").close()
    assert certify("limits")
    assert (summary("limits")["standing"], load_policy("limits").round) == ("fit", round)


def test_a_lost_file_of_an_earlier_release_needs_a_backup():
    shutil.unpack_archive(HERE / "format-2.zip")
    train(TQCConfig(), "gru")
    for number in 1, 3:
        next(Path("gru/samples").glob(f"00000{number}-*")).unlink()
    old, new = (each.remedy for each in verify(Run.existing("gru"))[1])
    assert old == "Only a backup can restore it: an earlier release made it."
    assert new.startswith("Restore it: tqcflow rerun")


def test_a_mixed_head_is_read_as_format_2_names_its_parts():
    parts = {
        "amounts": {"type": "Gaussian", "size": 2},
        "choice": {"type": "Categorical", "sizes": [3]},
    }
    head = from_data({"type": "Hybrid", **parts})
    assert (head.continuous.size, head.discrete.sizes) == (2, (3,))
