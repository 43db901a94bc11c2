"""Tables as people and programs save them."""

import base64
import pickle
import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tqcflow.stages import SampleBatch
from tqcflow.stages.errors import InputError
from tqcflow.stages.importing import episodes, tables
from tqcflow.stages.importing.columns import parse_columns
from tqcflow.stages.importing.conforming import Conformer
from tqcflow.stages.importing.finding import find_sources
from tqcflow.stages.importing.source import Options
from tqcflow.stages.spaces.definitions import Box, Dict, Discrete, Spaces

BOX = Box.between(np.full(2, -9), np.full(2, 9), np.float32)
SPACES = Spaces(observation=BOX, action=Box.between(np.zeros(1), np.full(1, 4), np.float32))
CLEAN = """episode,obs_0,obs_1,next_obs_0,next_obs_1,action,reward,terminated
a,0.5,1,1.5,2,1,0.25,false
a,1.5,2,2.5,3,4,-1.5,true
b,3.5,4,4.5,5,2,1000.5,false
"""
EXPECTED = {
    "obs": [[0.5, 1], [1.5, 2], [3.5, 4]],
    "new_obs": [[1.5, 2], [2.5, 3], [4.5, 5]],
    "actions": [[1], [4], [2]],
    "policy_actions": [[-0.5], [1], [0]],
    "rewards": [0.25, -1.5, 1000.5],
    "terminateds": [False, True, False],
    "truncateds": [False, False, True],
    "t": [0, 1, 0],
}
HEADER, *LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "upper case": CLEAN.upper(),
    "spaces in names": CLEAN.replace("next_obs_", "Next Obs "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "ones and zeros": CLEAN.replace("false", "0").replace("true", "1.0"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows": SEMICOLONS.replace("\n", "\n;;;;;;;\n"),
    "a title": "Rewards of May, line 2\n\n" + CLEAN,
    "a spreadsheet's title": "Rewards of May;;;;;;;\n;;;;;;;\n" + SEMICOLONS,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "pandas' index": f",{HEADER}\n" + "".join(f"{i},{line}\n" for i, line in enumerate(LINES)),
    "interleaved": "\n".join([HEADER, LINES[0], LINES[2], LINES[1]]),
    "a name like a comment": CLEAN.replace("a,", "#1,"),
    "savetxt's header": "# " + CLEAN,
    "a row of units": CLEAN.replace("\n", "\n,m,m/s,m,m/s,[N],€,\n", 1),
    "a typographic minus": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace("0.5", "０．５"),
    "thousands apart": CLEAN.replace("1000.5", '"1,000.5"'),
    "thousands apart by a space": CLEAN.replace("1000.5", "1\u202f000.5"),
    "totals": CLEAN + "Total,5.5,7,8.5,10,7,999.25,2\n",
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "numpy's arrays": re.sub(r"(?m)^(\w),(.*?),(.*?),(.*?),(.*?),(.*?),", r'\1,[ \2  \3],"[[\4]\n [\5]]","array([\6], dtype=float32)",', CLEAN).replace("obs_0,obs_1,next_obs_0,next_obs_1", "obs,new_obs"),
    "tuples of numpy's numbers": re.sub(r"(?m)^(\w),(.*?),(.*?),", r'\1,"(np.float32(\2), \3)",', CLEAN).replace("obs_0,obs_1,next", "obs,next"),
    "lists": re.sub(r"(?m)^(\w),(.*?,.*?),(.*?,.*?),", r'\1,"[\2]","[\3]",', CLEAN).replace("obs_0,obs_1,next_obs_0,next_obs_1", "obs,new_obs"),
}  # fmt: skip


def read(data, *columns, name="log [1].csv", spaces=SPACES, time=None, **options):
    if isinstance(data, dict):
        pq.write_table(pa.table(data), name := "log.parquet")
    else:
        Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    options = Options(parse_columns(columns) | ({"time": [time]} if time else {}), **options)
    (source,) = find_sources([name], options, Path())
    chunks = map(Conformer(source, spaces, options, False), source.chunks(spaces, None, []))
    batch = SampleBatch.concatenate([*episodes.whole_episodes(chunks, source)])
    return {k: x.tolist() for k, x in batch.items() if k not in ("agent_id", "row", "last_row")}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_each_way_of_saving_gives_the_same_rows(text):
    assert read(text) == EXPECTED


def test_what_is_ambiguous_is_read_once_it_is_said():
    assert read(SEMICOLONS.replace(".", ","), decimal_comma=True) == EXPECTED
    assert (
        read(SEMICOLONS.replace(".", ",").replace("1000", "1.000"), decimal_comma=True) == EXPECTED
    )
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == EXPECTED
    assert read(CLEAN.replace("terminated", "done"), "terminateds=done") == EXPECTED
    theirs = CLEAN.replace("obs_0", "level (m)").replace("obs_1", 'it\'s "x"')
    assert (
        read(theirs, 'obs=Level (m),it\'s "x"', "new_obs=next_level (m)", 'new_obs=next_it\'s "x"')
        == EXPECTED
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SEMICOLONS.replace(".", ","), "row 2, column obs_0: '0,5' is not a finite number.*--decimal-comma"),
        (CLEAN.replace("1000.5", '"1,000"'), "row 4, column reward: '1,000' is not a finite number"),
        (CLEAN.replace("1000.5", "1,000.5"), "row 4: it has more cells than the header"),
        (CLEAN.replace("-1.5", "high").replace("0.25", "low"), "row 2, column reward: 'low' is not"),
        (CLEAN.replace("true", "2"), "row 3, column terminated: 2 is neither true nor false"),
        (CLEAN.replace("\nb,", "\n,"), "row 4, column episode: an empty cell"),
        (CLEAN.replace("4.5,5", "4.5,50"), r"row 4, column next_obs_1: 50 is not in Box"),
        (CLEAN.replace(",4,-1.5", ",-1,-1.5"), "row 3, column action: -1 is not in .*--actions normalized"),
        (CLEAN.replace("obs_1", "x"), r"row 2, column obs_0: obs has 1 values, but Box.* has 2"),
        (CLEAN.replace("terminated", "done"), "column done may mean that the task ended, or only that time ran out"),
        (CLEAN.replace("reward", "profit"), "no column for rewards. Its columns are episode, obs_0"),
        (CLEAN.replace("episode", "Reward"), "it has 2 columns named reward"),
        (CLEAN.replace("episode", "rewards"), "both rewards and reward could be rewards"),
        ("\n".join([f"{HEADER},step", f"{LINES[0]},1", f"{LINES[1]},0"]), "row 3, column step: step 0 follows step 1"),
        (CLEAN.encode("utf-16"), "cannot be read: .*utf-8.*--encoding"),
        ("", "is empty"),
        ("\n".join(LINES), "has no header: its row 1 holds numbers"),
        ("# " + CLEAN.replace(",", " "), "has spaces between its columns"),
        (CLEAN.replace("-1.5", "(1.5)"), r"row 3, column reward: '\(1.5\)' is not"),
        (CLEAN.replace("next_obs_0", "next_state_0").replace("next_obs_1", "x"), "column next_state_0 looks like the next observation"),
    ],
)  # fmt: skip
def test_a_wrong_or_ambiguous_table_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=rf"^log \[1\].csv.*{message}"):
        read(text)


def test_the_next_observation_is_found_by_the_observations_name():
    shuffled = "\n".join([HEADER.replace("obs", "state"), *reversed(LINES)])
    assert sorted(read(shuffled, "obs=state")["new_obs"]) == EXPECTED["new_obs"]


@pytest.mark.parametrize("columns", [(), ("terminateds=done",)])
def test_done_beside_truncated_is_no_termination_at_a_time_limit(columns):
    text = "obs0,obs1,action,reward,done,truncated\n0,0,1,1,1,0\n1,1,1,2,0,0\n2,2,1,3,1,1"
    found = read(text, *columns)
    assert (found["rewards"], found["terminateds"]) == ([1, 2], [True, False])


def timed(*times):
    rows = [f'"{time}",{n % 9},0,1,{n}' for n, time in enumerate(times)]
    return "\n".join(['Time,x [m],goal [m],"Push (N, set)",reward', *rows])


def read_timed(text, time="Time", **options):
    return read(text, "obs=x [m],goal [m]", "actions=Push (N, set)", time=time, **options)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-01 08:00:00", "2024-03-01 08:01:02", "2024-03-01 08:02:00", "2024-03-02 08:00:00", "2024-03-02 08:01:00"],
        ["2024-03-31T01:58+01:00", "2024-03-31T01:59+01:00", "2024-03-31T03:00+02:00", "2024-03-31T03:02+02:00", "2024-03-31T01:03Z"],
        ["08:00:00.1", "08:00:00.2", "08:00:00.3", "08:00:01", "08:00:01.1"],
        [0, 0.5, 1, 0, 0.5],
    ],
    ids=["a day's gap", "summer time and a missing row", "times of day", "a clock that restarts"],
)  # fmt: skip
def test_a_gap_in_time_ends_an_episode(times):
    found = read_timed(timed(*times))
    assert (found["rewards"], found["truncateds"]) == ([0, 1, 3], [False, True, True])


START = datetime(2024, 3, 13, 23, 57)
MINUTES = [START + timedelta(minutes=n) for n in (0, 1, 2, 3, 4, 6, 7)]  # past midnight, with a gap
JOINED = [0, 1, 2, 3, 5]


@pytest.mark.parametrize(
    "form",
    [" %m/%d  %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d/%m/%y %H:%M", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M:%S", "%d-%b-%y %H:%M:%S.000", "%B %d, %Y %I:%M %p", "%Y/%m/%d %H:%M:%S", "%a %d %b %Y %H:%M:%S CET"],
)  # fmt: skip
def test_dates_as_historians_write_them(form):
    assert read_timed(timed(*(f"{time:{form}}" for time in MINUTES)))["rewards"] == JOINED


def test_energy_plus_ends_its_day_at_24():
    assert read_timed(timed("12/13  23:00:00", "12/13  24:00:00", "12/14  01:00:00"))[
        "rewards"
    ] == [0, 1]


def test_a_doubtful_date_needs_its_format():
    text = timed("01/03/24 23:59", "02/03/24 00:00", "02/03/24 00:01")
    with pytest.raises(InputError, match=r"column Time: in '01/03/24' either .* --time-format"):
        read_timed(text)
    assert read_timed(text, time_format="%d/%m/%y %H:%M")["rewards"] == [0, 1]
    assert read_timed(text.replace("/", "."))["rewards"] == [0, 1]
    with pytest.raises(InputError, match=r"row 2, column Time: .* or a time like %Y"):
        read_timed(text, time_format="%Y")


@pytest.mark.parametrize("time", ["Time", None])
def test_the_newest_row_may_come_first_and_a_clock_is_found_by_its_name(time):
    header, *lines = timed(*MINUTES).splitlines()
    expected = read_timed(timed(*MINUTES), time)
    assert expected["rewards"] == JOINED
    assert read_timed("\n".join([header, *reversed(lines)]), time) == expected
    with pytest.raises(InputError, match=r"row 3, column Time: .* oldest first"):
        read_timed(timed(3, 2, 1), time)  # which may be a countdown


@pytest.mark.parametrize("cell", ["unavailable", "", "#DIV/0!", "NaN", "I/O Timeout"])
@pytest.mark.parametrize("column", range(5))
def test_a_missing_reading_is_a_gap(cell, column):
    header, *lines = timed(*range(8)).splitlines()
    lines[3] = ",".join(cell if n == column else x for n, x in enumerate(lines[3].split(",")))
    assert read_timed("\n".join([header, *lines]))["rewards"] == [0, 1, 4, 5, 6]


def test_a_gap_splits_only_its_own_episode():
    rows = [f"{'ab'[n % 2]},{n},0,1,{'bad' if n == 4 else n}" for n in range(10)]
    found = read("\n".join(["episode,obs0,obs1,action,reward", *rows]))
    assert sorted(found["rewards"]) == [0, 1, 3, 5, 6, 7]


@pytest.mark.parametrize("period", [1 / 6, 0.4, 0.5, 0.75, 1, 1.25, 1.5, 1.75])
def test_stamps_coarser_than_the_period_cut_only_at_gaps(period):
    steps = [*range(120), *range(150, 270)]
    found = read_timed(timed(*(int(n * period + 1e-9) for n in steps)))
    assert found["rewards"] == [n for n in range(239) if n != 119]


def test_rows_that_are_missing_within_one_stamp_are_not_joined_over():
    steps = [n for n in range(120) if n not in (62, 63)]
    found = read_timed(timed(*(n // 6 for n in steps)))
    assert set(range(117)) - set(found["rewards"]) == {59, 60, 61, 62, 63}


def test_a_folder_is_minaris_only_if_its_metadata_is_and_that_must_have_the_spaces():
    Path("logs").mkdir()
    Path("logs/a.csv").write_text(CLEAN)
    Path("logs/metadata.json").write_text('{"plant": "north"}')
    assert [each.name for each in find_sources(["logs"], Options(), Path())] == ["logs/a.csv"]
    Path("logs/metadata.json").write_text('{"minari_version": "0.5", "env_spec": "{}"}')
    with pytest.raises(InputError, match=r"has no observation_space .* would run the code"):
        [*find_sources(["logs"], Options(), Path())]


def test_without_new_obs_the_next_row_gives_it():
    rows = ["1,0,0,1,1,0", "1,1,1,1,2,1", "2,5,5,1,3,0", "2,6,6,1,4,0", "2,7,7,1,5,0"]
    found = read("\n".join(["episode,obs0,obs1,action,reward,terminated", *rows]))
    assert found["rewards"] == [1, 2, 3, 4]  # what followed the last row is unknown
    assert [row[0] for row in found["new_obs"]] == [1, 1, 6, 7]
    assert found["truncateds"] == [False, False, False, True]


@pytest.mark.parametrize("held", [10**6, 100])
def test_chunks_lose_no_row_and_join_no_strangers(monkeypatch, held):
    monkeypatch.setattr(tables, "CHUNK_VALUES", 1)
    monkeypatch.setattr(episodes, "_MAX_HELD", held)
    t, sensor = np.divmod(np.arange(9000), 3)  # three episodes of 3,000 steps, interleaved
    obs = np.stack([sensor, t / 1000], axis=1).tolist()
    found = read({"eps_id": sensor, "obs": obs, "actions": [1] * 9000, "rewards": t})
    assert sorted(found["rewards"]) == sorted([*range(2999)] * 3)
    assert np.subtract(found["new_obs"], found["obs"]) == pytest.approx(
        np.tile([0, 0.001], (8997, 1)), abs=1e-6
    )
    assert (sum(found["truncateds"]) == 3) == (held > 100)


def rllib(obs):
    return {
        "eps_id": ["x", "x"],
        "agent_id": pa.nulls(2),
        "module_id": pa.nulls(2),
        "obs": obs,
        "new_obs": pa.array([[1, 1], [2, 2]], pa.large_list(pa.float32())),
        "actions": pa.array([[3.7], [-0.5]], pa.large_list(pa.float32())),
        "rewards": [1.0, 2.0],
        "terminateds": [False, False],
        "truncateds": [False, False],
        "weights_seq_no": [0, 0],
    }


def test_rllibs_actions_are_normalised_and_unclipped():
    table = rllib(pa.array([[0, 0], [1, 1]], pa.large_list(pa.float32())))
    with pytest.raises(InputError, match=r"recorded by RLlib.*--actions normalized"):
        read(table)
    found = read(table, actions="normalized")
    assert (found["actions"], found["policy_actions"]) == ([[4], [1]], [[1], [-0.5]])
    assert (found["t"], found["truncateds"]) == ([0, 1], [False, True])


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


@pytest.mark.parametrize(
    "table",
    [
        rllib([pickle.dumps(Trap())] * 2),
        rllib([base64.b64encode(pickle.dumps(Trap())).decode()] * 2),
        {"item": [pickle.dumps(Trap())]},
    ],
)
def test_packed_cells_are_refused_with_advice(table):
    with pytest.raises(InputError, match=r"Pickled or packed.*output_compress_columns"):
        read(table, actions="normalized")
    assert not Path("sprung").exists()


def test_structs_choices_and_masks():
    flags = Box.between(np.zeros(3), np.ones(3), np.int8)
    spaces = Spaces(
        observation=Dict(spaces={"x": BOX, "action_mask": flags}),
        action=Discrete(n=(3,), start=(-1,)),
    )
    obs = [{"x": [5, 6], "action_mask": [1, 0, 1]}, {"x": [7, 8], "action_mask": [0, 1, 0]}]
    table = {"obs": obs, "actions": [1, 0], "rewards": [0, 0], "terminateds": [False, True]}
    found = read(table, spaces=spaces)
    assert (found["obs"][0], found["policy_actions"]) == ([1, 0, 1, 5, 6], [2, 1])
    assert found["new_action_mask"][0] == [False, True, False]
    with pytest.raises(InputError, match=r"row 1, column actions: 0 is an action that .* forbids"):
        read(table | {"actions": [0, 0]}, spaces=spaces)
    with pytest.raises(InputError, match=r"row 2, column actions: 0.5 is not in Discrete"):
        read(table | {"actions": [1, 0.5]}, spaces=spaces)


ONE = Box.between(np.array(-9), np.array(9), np.float32)
NAMED = Spaces(observation=Dict(spaces={"level": ONE, "flow": BOX}), action=SPACES.action)


@pytest.mark.parametrize(
    "names",
    [
        "level,flow_0,flow_1",
        "flow[1],Level [m],flow[0]",
        "obs.level,obs.flow.0,obs.flow.1",
        "flow_0,flow_1,LT-101",
    ],
)
def test_columns_that_are_named_after_a_dicts_parts_may_come_in_any_order(names):
    values = ["3" if "flow" not in x else "2" if "1" in x else "1" for x in names.split(",")]
    later = [str(int(x) + 3) for x in values]
    text = f"{names},a,b,c,action,reward,terminated\n{','.join(values + later)},1,0,true\n"
    found = read(text, f"obs={names}", "new_obs=a,b,c", spaces=NAMED)
    assert (found["obs"], found["new_obs"]) == ([[1, 2, 3]], [[4, 5, 6]])


def test_a_column_that_is_named_after_another_part_than_its_place_is_refused():
    text = "level,f,g,action,reward,terminated\n3,1,2,1,0,true\n"
    with pytest.raises(InputError, match=r"level would be read as flow\[0\].*flow\[1\], level"):
        read(text, "obs=level,f,g", spaces=NAMED)
