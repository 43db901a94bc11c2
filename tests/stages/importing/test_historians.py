"""Logs as a historian writes them give the rows of a plain one."""

from pathlib import Path

import numpy as np
import pytest
from ovens import Oven

from tqcflow.stages.errors import InputError
from tqcflow.stages.importing.source import Options
from tqcflow.stages.monitoring.logs import logged_episodes
from tqcflow.stages.spaces.from_gymnasium import convert_spaces

COLUMNS = ["obs=T.PV", "actions=T.OP"]
HEAT = [40 + t // 2 for t in range(12)]
POWER = [50 + t // 4 for t in range(12)]
ROWS = [*zip(range(0, 120, 10), HEAT, POWER, strict=True)]


@pytest.fixture
def spaces():
    return convert_spaces(Oven.observation_space, Oven.action_space, "Oven", None, True)


def read(spaces, header, rows, period=10):
    Path("log.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    options = Options.from_flags(COLUMNS, None, None, monitored=["rewards"], period=period)
    episodes = logged_episodes(["log.csv"], options, spaces)
    return [(x["obs"].ravel().tolist(), x["actions"].ravel().tolist()) for x in episodes]


def stamp(seconds):
    return f"14/03/2024 08:{seconds // 60:02}:{seconds % 60:02}"


def changes(values):
    return [x if not n or x != values[n - 1] else "" for n, x in enumerate(values)]


WIDE, LONG = "time,T.PV,T.OP", "Timestamp,TagName,Value,Quality"
TAGS = [(t, tag, x) for t, *both in ROWS for tag, x in zip(["T.PV", "T.OP"], both, strict=True)]
LOGS = {
    "in minutes": ("time (min),T.PV,T.OP", [(t / 60, *rest) for t, *rest in ROWS]),
    "five times as often": (WIDE, [(t + n, x + n, u) for t, x, u in ROWS for n in range(0, 10, 2)]),
    "on change": (WIDE, [*zip(range(0, 120, 10), changes(HEAT), changes(POWER), strict=True)]),
    "long": (LONG, [(stamp(t), tag, x, "Good") for t, tag, x in TAGS]),
    "long, by tag": (LONG, [(stamp(t), *x, "Good") for t, *x in sorted(TAGS, key=lambda x: x[1])]),
    "long, with a slow tag": (LONG, [(*x, "") for x in TAGS if x[1] == "T.PV" or x[0] % 40 == 0]),
}


@pytest.mark.parametrize(("header", "rows"), LOGS.values(), ids=LOGS)
def test_each_gives_the_same_steps(spaces, header, rows):
    assert read(spaces, header, rows) == [(HEAT, POWER)]


@pytest.mark.parametrize("missing", ["[-11059] No Good Data", ""])
def test_a_lost_reading_is_a_gap_and_is_not_held(spaces, missing):
    rows = [(t, missing if t == 50 else x, u) for t, x, u in ROWS]
    assert [heat for heat, _ in read(spaces, WIDE, rows)] == [HEAT[:5], HEAT[6:]]


@pytest.mark.parametrize(("header", "rows"), [(WIDE, ROWS), LOGS["long"]], ids=["wide", "long"])
def test_a_slower_log_is_refused(spaces, header, rows):
    with pytest.raises(InputError, match=r"a row every 10 s, and env\.period is 2 s"):
        read(spaces, header, rows, period=2)


def test_a_spreadsheets_serial_dates_are_refused(spaces):
    with pytest.raises(InputError, match="clock seems not to be in seconds"):
        read(spaces, WIDE, [(45365 + t / 86400, *rest) for t, *rest in ROWS])


def test_tags_at_times_of_their_own_need_a_period(spaces):
    rows = [(t + np.sin(n), tag, x, "") for n, (t, tag, x) in enumerate(TAGS)]
    with pytest.raises(InputError, match=r"Set env\.period"):
        read(spaces, LONG, rows, period=None)
