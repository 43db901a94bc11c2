"""Random histories of a run, with real stages on a tiny task."""

import shlex
import shutil
import tempfile
import warnings
from contextlib import closing, suppress
from pathlib import Path
from statistics import fmean

import plants
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from runs import command, summary, tiny

from tqcflow.stages import load_policy
from tqcflow.stages.config.given import given_settings
from tqcflow.stages.config.resolve import resolve
from tqcflow.stages.engine.judging import certify
from tqcflow.stages.engine.planner import Goal, Planner, later_steps, whole_stage
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.envs.processes.worker_pool import Workers
from tqcflow.stages.errors import DamagedRunError, InputError
from tqcflow.stages.maintenance.fork import fork
from tqcflow.stages.maintenance.verify import verify
from tqcflow.stages.promotion.pin import pin
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Step

RULES = st.one_of(
    st.sampled_from([0.5, 2, 4, 9]).map(
        lambda x: {"evaluate.limits": {"info_effort": {"of": "last", "max": x}}}
    ),
    st.sampled_from([{}, {"mean": {"min": -4}}]).map(lambda x: {"evaluate.limits": x}),
    st.sampled_from([None, "plants:flee", "plants:steer"]).map(lambda x: {"evaluate.baseline": x}),
    st.sampled_from([{}, {"long": {"length": 8}}]).map(lambda x: {"evaluate.scenarios": x}),
    st.sampled_from([{}, {"wage": -1}, {"length": 3}]).map(lambda x: {"env.kwargs": x}),
    st.sampled_from([1, 2]).map(lambda x: {"evaluate.every": x}),
)
RERUNS = st.sampled_from(
    [
        ("rollout", {}),
        ("rollout", {"rollout.steps": 15}),
        ("rollout", {"env.kwargs.wage": 2, "train.updates": 3}),
        ("train", {"train.gamma": 0.9}),
        ("train", {"train.actor_lr": 0.3, "evaluate.episodes": 3}),
        ("evaluate", {"env.kwargs.wage": 5}),
        ("evaluate", {"evaluate.limits": {}, "evaluate.baseline": None}),
    ]
)
EPISODES = 200
ROUNDS_BACK = st.sampled_from([0, 0, 1, 2])


def play(act, episodes, **kwargs):
    """The metrics that the rules use, worked out without the evaluate stage, on other seeds."""
    cart, returns, efforts = plants.Cart(**kwargs), [], []
    for number in range(episodes):
        obs, total, over = cart.reset(seed=number)[0], 0.0, False
        while not over:
            obs, reward, _, over, info = cart.step([float(act(obs).item())])
            total += reward
        returns.append(total)
        efforts.append(info["effort"])
    return {"mean": fmean(returns), "info_effort": fmean(efforts)}


def keeps_the_rules(policy, config):
    import numpy as np

    rules, kwargs = config["evaluate"], config["env"]["kwargs"]
    for scenario in {}, *rules["scenarios"].values():
        figures = play(policy.act, EPISODES, **kwargs | scenario)
        for metric, limit in rules["limits"].items():
            if not (limit["min"] or -np.inf) <= figures[metric] <= (limit["max"] or np.inf):
                return False
    if not rules["baseline"]:
        return True
    controller = getattr(plants, rules["baseline"].partition(":")[2])
    rival = play(lambda obs: np.float32(controller(obs)), EPISODES, **kwargs)
    return play(policy.act, EPISODES, **kwargs)["mean"] > rival["mean"]


class History(RuleBasedStateMachine):
    def __init__(self, workers):
        super().__init__()
        self.workers, self.folder = workers, Path(tempfile.mkdtemp(dir="."))
        self.run = Run.for_writing(self.folder / "run")
        self.runner = LocalRunner(self.run, workers)

    def teardown(self):
        self.runner.close()
        shutil.rmtree(self.folder)

    def execute(self, steps):
        for step in steps:
            self.runner.execute(step)

    def reach(self, rounds, runner=None):
        runner = runner or self.runner
        planner = Planner(runner.run, Goal(rounds=rounds, evaluate_last=False))
        for _ in range(80):
            if not (steps := planner.next_steps()):
                return runner.run.state.trained(rounds)
            runner.execute(steps[0])
        raise AssertionError("the planner never finishes")

    def earlier(self, back):
        return max(self.run.log.refresh().last_trained - back, 1)

    @initialize(shards=st.sampled_from([1, 2]), on_change=st.sampled_from(["keep", "drop"]))
    def begin(self, shards, on_change):
        config = tiny("plants:Cart").environment(on_change=f"{on_change}_replay")
        config.rollouts(steps=10, random_steps=10, shards=shards).evaluation(
            shards=shards, max_episodes=300
        )
        config.training(updates=2, actor_lr=0.1, keep_learners=2, replay_capacity=40)
        self.run.configure(resolve(given_settings(config)))
        self.reach(1)

    @rule(rounds=st.integers(1, 2))
    def train(self, rounds):
        self.reach(self.earlier(0) + rounds)
        assert summary(self.run.url)["judged"] or not self.run.state.promoted_round

    @rule()
    def take_one_step_and_be_killed(self):
        self.execute(Planner(self.run, Goal(rounds=99)).next_steps()[:1])

    @rule()
    def import_a_log(self):
        path = self.folder / f"{self.run.log.refresh().entries}.csv"
        path.write_text(f"obs_0,obs_1,action,reward,terminated\n0,1,1,{path.stem},1\n")
        command("import", self.run.url, path)
        self.run.log.refresh()

    @rule(request=RERUNS, back=ROUNDS_BACK)
    def rerun(self, request, back):
        step = Step(request[0], self.earlier(back), 0, True, request[1])
        try:
            self.execute(whole_stage(self.run, step))
            for steps in later_steps(self.run, step):
                self.execute(steps)
        except InputError as error:
            if "is pinned" not in str(error) and "was pruned" not in str(error):
                raise
        self.reach(step.round)

    @rule(back=ROUNDS_BACK)
    def certify(self, back):
        certify(self.run, self.earlier(back), None, self.execute)

    @rule(change=RULES)
    def change_the_rules(self, change):
        self.run.configure(resolve(given_settings(change), self.run.config().as_json()))

    @rule(back=st.none() | ROUNDS_BACK)
    def pin_or_unpin(self, back):
        pin(self.run, None if back is None else self.earlier(back))

    @rule(back=ROUNDS_BACK)
    def a_fork_trains_on_as_its_parent(self, back):
        number, state = self.earlier(back), self.run.state
        if number not in state.learners:
            return
        forked = fork(self.run, number, tempfile.mkdtemp(dir=self.folder))
        assert forked.state.trained(number).digest == state.trained(number).digest
        assert verify(forked)[1] == []
        with LocalRunner(forked, self.workers) as runner:
            theirs = self.reach(number + 1, runner)
        ours = self.reach(number + 1)
        following = state.rounds[number]
        if {following.config} == set(following.stage_configs.values()):  # no rerun changed it
            assert theirs.digest == ours.digest

    @rule(data=st.data())
    def lose_files_and_repair_them(self, data):
        paths = [file.path for file in self.run.log.refresh().files()]
        places = data.draw(st.sets(st.integers(1, len(paths)), min_size=1, max_size=3))
        backup = {paths[-n]: self.run.store.read(paths[-n]) for n in places}
        for path in backup:
            self.run.store.delete(path)
        damage, hopeless = verify(self.run)[1], []
        assert {each.path for each in damage} == set(backup)
        for each in damage:
            if "Only a backup" in each.remedy:
                round, stage = each.path.partition("/")[2].split("-")[:2]
                with suppress(DamagedRunError, InputError):
                    self.repair(stage, round)
                assert self.run.store.read(each.path) is None
                hopeless.append(each.path)
                continue
            verb, *arguments = shlex.split(each.remedy.partition(": tqcflow ")[2])
            command(verb, *arguments) if verb == "import" else self.repair(*arguments[1::2])
            assert self.run.store.read(each.path) == backup[each.path]
        for path in hopeless:
            self.run.store.write(path, backup[path])

    def repair(self, stage, round):
        with LocalRunner(self.run, self.workers) as cold:
            for step in whole_stage(self.run, Step(stage, int(round), rerun=True)):
                cold.execute(step)

    @invariant()
    def the_served_round_keeps_todays_rules_or_is_flagged(self):
        shown = summary(self.run.url)
        if shown["promoted_round"] is None:
            return
        standing, rules = shown["standing"], shown["config"]["evaluate"]
        if standing == "breach" and not shown["pinned"]:
            with pytest.raises(InputError, match="in breach"):
                load_policy(self.run.url)
        with warnings.catch_warnings(record=True, action="always") as caught:
            policy = load_policy(self.run.url, shown["promoted_round"])
        assert bool(caught) == (standing in ("unproven", "breach"))
        assert (standing == "no_rules") == (
            shown["judged"] and not (rules["limits"] or rules["baseline"])
        )
        if standing in ("fit", "breach"):
            assert keeps_the_rules(policy, shown["config"]) == (standing == "fit")

    @invariant()
    def the_run_is_sound(self):
        assert verify(self.run)[1] == []


@pytest.mark.slow
def test_random_histories():
    with closing(Workers()) as workers:
        run_state_machine_as_test(
            lambda: History(workers), settings=settings(max_examples=25, stateful_step_count=16)
        )
