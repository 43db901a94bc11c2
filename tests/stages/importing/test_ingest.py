"""What an import does to a run."""

from pathlib import Path

import duckdb
import gymnasium
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from runs import command, contents, digests, entries, rows, saved, summary, tiny, train

from tqcflow.stages import SampleBatch, TQCConfig
from tqcflow.stages.batches.parquet import from_parquet
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import DamagedRunError, InputError
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step


def imported(run):
    paths = [path for each in summary(run)["imports"] for path in each["samples"]]
    return SampleBatch.concatenate(
        [from_parquet(Run.existing(run).store.read(p))[0] for p in paths]
    )


def log(name="log.csv", count=600, seed=0):
    """Random actions on Target."""
    obs, actions = np.random.default_rng(seed).uniform(-0.8, 0.8, (2, count)).round(3)
    lines = (f"{o},{a},{-abs(o - a)},1" for o, a in zip(obs, actions, strict=True))
    Path(name).write_text("\n".join(["obs,action,reward,terminated", *lines]))
    return name


def test_a_policy_is_learnt_from_imported_rows_alone(address):
    config = tiny().rollouts(steps=1).training(updates=1500, actor_lr=3e-3, critic_lr=3e-3, gamma=0)
    command("import", address, log(), "--source", saved(config.training(initial_alpha=0.01)))
    (result,) = train(TQCConfig(), address)  # the import has stored the config
    assert result["env_steps"] == 5
    assert result["evaluation"]["held_out"]["mean"] > -0.5  # untrained, about −2
    assert set(rows(address)["source"]) == {"policy"}  # imported rows count against random_steps


def test_our_own_files_come_back_as_they_were(run, tmp_path):
    config = tiny("zoo:Shifts", odd_one="b").environment(policy_mapping={"a": "crew", "b": "boss"})
    train(config, run)
    command("import", tmp_path / "copy", run / "samples", "--source", saved(config))
    assert [each["round"] for each in summary(tmp_path / "copy")["imports"]] == [1, 1]
    columns = "agent_id, obs, new_obs, actions, rewards, terminateds, truncateds, t, n_step_return"
    for policy in "crew", "boss":
        ours, copied = (
            duckdb.sql(
                f"SELECT {columns} FROM '{folder}/samples/*{policy}*.parquet' ORDER BY ALL"
            ).fetchall()
            for folder in (run, tmp_path / "copy")
        )
        assert ours == copied != []
    marks = duckdb.sql(
        f"SELECT DISTINCT source, action_logp FROM '{tmp_path}/copy/samples/*.parquet'"
    )
    assert marks.fetchall() == [("imported", None)]


def test_importing_twice_adds_nothing_and_restores_what_is_lost(run):
    command("import", run, log(), "log.csv", "--source", saved(tiny()))
    before = contents(run)
    Path("again.csv").write_text(Path("log.csv").read_text().replace(",", ";"))
    command("import", run, "again.csv", "log.csv")
    assert contents(run) == before
    assert len(set(imported(run)["eps_id"])) == 600

    (run / summary(run)["imports"][0]["samples"][0]).unlink()
    with pytest.raises(DamagedRunError, match=r"is missing. Restore it.*tqcflow import .* log.csv"):
        train(tiny(), run)
    command("import", run, "log.csv")
    assert train(tiny(), run)[0]["digest"]


def walk(count, name="log.csv"):
    """Two interleaved episodes, whose rewards number the rows."""
    lines = [f"{n % 2},{n / 100},0,{n}" for n in range(count)]
    Path(name).write_text("\n".join(["episode,obs,action,reward", *lines]))
    return name


def test_a_log_that_has_grown_adds_only_its_new_rows(run):
    command("import", run, walk(6), "--source", saved(tiny()))
    command("import", run, walk(11))
    command("import", run, walk(14, "renamed.csv"), "log.csv")
    assert [each["rows"] for each in summary(run)["imports"]] == [4, 5, 3]
    found, before = imported(run), contents(run)
    assert sorted(found["rewards"]) == [*range(12)]
    assert found["new_obs"] - found["obs"] == pytest.approx(0.02, abs=1e-6)
    assert found["t"].tolist() == [0, 1, 0, 1, 0, 1, 2, 0, 1, 0, 0, 1]
    for each in summary(run)["imports"]:
        (run / each["samples"][0]).unlink()
    command("import", run, "renamed.csv")
    assert contents(run) == before


def test_another_log_of_the_same_name_is_added_with_a_warning(run, caplog):
    command("import", run, log(), "--source", saved(tiny()))
    command("import", run, log(seed=1))
    assert "an earlier import was also named log.csv" in caplog.text
    assert imported(run).count == 1200


def test_replace_corrects_an_import_also_after_training(run, tmp_path):
    Path("log.csv").write_text("obs,action,reward,profit,terminated\n0.5,0.5,1,7,1\n")
    command("import", run, "log.csv", "--source", saved(tiny()))
    train(tiny(), run)
    with pytest.raises(InputError, match=r"now gives other rows. .* --replace"):
        command("import", run, "log.csv", "--column=rewards=profit")
    for flags, reward in (["--column=rewards=profit"], 7), ([], 1), ([], 1):
        command("import", run, "log.csv", "--replace", *flags)
        assert imported(run)["rewards"].tolist() == [reward]
        files, _ = Run.existing(run).state.replay_files("default", 1000, 1)
        assert [file.stage for file in files] == ["rollout"]
    train(tiny(), run)
    command("verify", run)
    with pytest.raises(InputError, match=r"no import of these files. It has log.csv"):
        command("import", run, log("other.csv"), "--replace")


def test_a_log_comes_back_after_the_replay_was_dropped(run):
    config = tiny().environment(on_change="drop_replay")
    command("import", run, log(), "--source", saved(config))
    train(config, run)
    train(config.environment(version="2"), run)
    command("import", run, "log.csv")
    assert [each["round"] for each in summary(run)["imports"]] == [1, 3]
    assert len(set(imported(run)["eps_id"])) == 1200


def test_a_folders_hidden_copies_are_not_read(run):
    Path("logs/.ipynb_checkpoints").mkdir(parents=True)
    log("logs/a.csv"), log("logs/.ipynb_checkpoints/a-checkpoint.csv", seed=1)
    command("import", run, "logs", "--source", saved(tiny()))
    assert [each["name"] for each in summary(run)["imports"]] == ["logs/a.csv"]


def test_a_reward_function_takes_the_place_of_the_column(run):
    Path("log.csv").write_text("episode,obs,action\n1,0.25,0.5\n1,0.75,-1\n1,0.5,0\n")
    with pytest.raises(InputError, match=r"no column for rewards.*--reward module:function"):
        command("import", run, "log.csv", "--source", saved(tiny()))
    with pytest.raises(InputError, match=r"row 2: --reward hooks:idle\(obs, .* TypeError"):
        command("import", run, "log.csv", "--source", "config.json", "--reward=hooks:idle")
    command("import", run, "log.csv", "--source", "config.json", "--reward=hooks:digits")
    assert imported(run)["rewards"].tolist() == [25 + 5 + 0.75, 75 - 10 + 0.5]


@pytest.mark.parametrize(
    ("ends", "flags", "warning"),
    [
        ("0101", [], "2 episodes of log.csv terminate at step 2, and none is longer"),
        ("0000", [], "no episode of log.csv terminates"),
        ("0000", ["--column=terminateds="], None),
        ("1001", [], None),
    ],
)
def test_doubtful_endings_get_a_warning(run, caplog, ends, flags, warning):
    Path("log.csv").write_text("\n".join(["obs,new_obs,action,reward,terminated", *(f"0,0,0,0,{x}" for x in ends)]))  # fmt: skip
    command("import", run, "log.csv", "--source", saved(tiny()), *flags)
    assert warning in caplog.text if warning else "WARNING" not in caplog.text


def test_one_bad_file_imports_nothing(run):
    Path("bad.csv").write_text(Path(log()).read_text() + "\n0,0,1O.5,1")
    with pytest.raises(InputError, match=r"bad.csv, row 602, column reward"):
        command("import", run, "log.csv", "bad.csv", "--source", saved(tiny()))
    assert not run.exists()
    with pytest.raises(InputError, match=r"gone.csv cannot be read"):
        command("import", run, "gone.csv", "--source", "config.json")


def test_an_import_joins_the_next_unopened_round(run, tmp_path):
    train(tiny(), tmp_path / "between")
    command("import", tmp_path / "between", log())
    train(tiny(), tmp_path / "between")

    with tiny().build(run) as algorithm, LocalRunner(Run.existing(run)) as runner:
        runner.execute(Step("rollout", 1))
        command("import", run, "log.csv")
        algorithm.train(), algorithm.train()
        assert runner.execute(Step("train", 2, rerun=True)) is Outcome.REPRODUCED
    assert entries(run, "import")[0]["round"] == 2
    assert digests(run) == digests(tmp_path / "between")
    command("fork", run, "--round", 1, "--to", tmp_path / "fork")
    assert train(tiny(), tmp_path / "fork")[0]["digest"] == digests(run)[1]


def test_a_minari_dataset(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    obs = np.arange(4, dtype=np.float32)[:, None] / 10
    episode = EpisodeBuffer(
        observations=obs,
        actions=obs[1:],
        rewards=[1, 2, 3],
        terminations=[False] * 3,
        truncations=[False, False, True],
    )
    box = gymnasium.spaces.Box(-1, 1, (1,))
    with pytest.warns(UserWarning, match="is set to None|is None"):
        minari.create_dataset_from_buffers(
            "logged-v0", [episode] * 2, observation_space=box, action_space=box
        )
    command("import", run, tmp_path / "logged-v0", "--source", saved(tiny()))
    found = imported(run)
    assert found["new_obs"][:, 0] == pytest.approx([0.1, 0.2, 0.3] * 2)
    assert (found["t"].tolist(), len(set(found["eps_id"]))) == ([0, 1, 2] * 2, 2)


def test_rows_that_are_left_out_are_counted(run, caplog):
    Path("log.csv").write_text("episode,obs,action,reward\na,0,0,0\na,0,0,0\nA,0,0,0\n")
    command("import", run, "log.csv", "--source", saved(tiny()))
    assert "left out: 2 in all, first row 3" in caplog.text
    assert imported(run).count == 1
