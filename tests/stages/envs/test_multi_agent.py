import numpy as np
import pytest
from runs import rows, summary, tiny, train

from tqcflow.stages import Episode, load_policy
from tqcflow.stages.errors import InputError, SimulatorError
from tqcflow.stages.policy.tensor_file import unpack

EACH = {"*": "{agent}"}


def one_episode(simulator="zoo:Shifts", mapping=None, **kwargs):
    return tiny(simulator, **kwargs).rollouts(steps=1).environment(policy_mapping=mapping)


def table(batch, *columns):
    return list(zip(*(np.ravel(batch[name]).tolist() for name in columns), strict=True))


@pytest.mark.parametrize("isolate", [False, True])
def test_one_agent_terminates_and_the_other_is_truncated(run, isolate):
    result = train(one_episode().environment(isolate=isolate), run)[0]
    assert table(rows(run), "agent_id", "t", "new_obs", "n_step_discount") == [
        ("a", 0, 1, 0.99),
        ("a", 1, 2, 0),
        *(("b", t, t + 1, 0.99) for t in range(5)),
    ]
    assert (result["env_steps"], result["evaluation"]["mean"]) == (5, 2 + 50)


def test_an_agent_joins_late_and_our_time_limit_truncates_all(run):
    shifts = {"a": [0, 9, "terminated"], "b": [2, 9, "terminated"]}
    train(one_episode(shifts=shifts).environment(max_episode_steps=4), run)
    assert table(rows(run), "agent_id", "obs", "truncateds") == [
        *(("a", t, t == 3) for t in range(4)),
        *(("b", t, t == 3) for t in (2, 3)),
    ]


def test_in_a_turn_based_game_rewards_gather_until_the_next_turn(run):
    train(one_episode("zoo:Turns"), run)
    assert table(rows(run), "agent_id", "obs", "new_obs", "rewards", "terminateds") == [
        ("0", 0, 2, 11, False),
        ("0", 2, 4, 1100, False),
        ("0", 4, 5, 10000, True),
        ("1", 1, 3, 110, False),
        ("1", 3, 5, 11000, True),
    ]


def test_our_time_limit_counts_turns(run):
    train(one_episode("zoo:Turns").environment(max_episode_steps=3), run)
    assert table(rows(run), "agent_id", "new_obs", "truncateds") == [
        ("0", 2, False),
        ("0", 3, True),
        ("1", 3, True),
    ]


def test_separate_policies_have_their_own_spaces_files_and_scores(run):
    result = train(one_episode(mapping={"*": "crew", "b": "boss"}, odd_one="b"), run, 2)[1]
    assert [path.split("-")[3] for path in result["samples"]] == ["boss", "crew"]
    assert {name: own["mean"] for name, own in result["evaluation"]["policies"].items()} == {
        "boss": 50,
        "crew": 2,
    }
    assert (set(result["metrics"]), result["updates"]) == ({"boss", "crew"}, 20)
    assert load_policy(run, policy="boss").act([0]) in (0, 1, 2)
    assert load_policy(run, policy="crew").act([0]).shape == (1,)
    with pytest.raises(InputError, match="has the policies boss, crew"):
        load_policy(run)
    with pytest.raises(InputError, match=r"policies of env.policy_mapping cannot change"):
        one_episode(mapping=EACH, odd_one="b").build(run)


def test_a_frozen_policy_stays_as_it_is_and_is_left_out_of_the_score(run):
    train(one_episode(mapping=EACH), run)
    result = train(one_episode(mapping=EACH).training(policies=["a"]), run)[0]
    hashes = [
        {name: files["policy"].rpartition("-")[2] for name, files in own["checkpoint"].items()}
        for own in summary(run)["rounds"]
    ]
    assert (hashes[0]["a"] == hashes[1]["a"], hashes[0]["b"] == hashes[1]["b"]) == (False, True)
    assert (list(result["metrics"]), result["evaluation"]["mean"]) == (["a"], 2)


def test_a_function_can_map_each_episode_anew(run):
    config = tiny("zoo:Shifts").environment(policy_mapping="hooks:by_coin").rollouts(steps=100)
    with pytest.raises(InputError, match="agent 'b' the unknown policy 'rival'"):
        train(config, run)
    train(config.environment(policies={"rival": "b"}), run)
    assert set(table(rows(run), "agent_id", "policy_id")) == {
        ("a", "main"),
        ("b", "main"),
        ("b", "rival"),
    }


def test_an_agent_with_training_disabled_gives_no_rows(run):
    result = train(one_episode(mapping=EACH, resting="b"), run)[0]
    assert set(rows(run)["agent_id"]) == set(result["metrics"]) == {"a"}
    assert unpack((run / result["checkpoint"]["b"]["learner"]).read_bytes())[0]["updates"] == 0


def test_postprocessors_see_the_others_unchanged(run):
    train(one_episode().rollouts(postprocessors=["hooks:envy"]), run)
    assert set(table(rows(run), "agent_id", "rewards", "train_rewards")) == {
        ("a", 1, 50),
        ("b", 10, 2),
    }


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (one_episode(odd_one="b"), "agent 'b' has .*Discrete.*Give it a policy of its own"),
        (one_episode(mapping={"a": "x"}), "gives agent 'b' no policy"),
        (one_episode(mapping={"*": "x", "red_*": "y"}), r"'red_\*' matches none of a, b"),
        (one_episode(mapping={"*": "../x"}), "made of letters"),
    ],
)
def test_a_wrong_mapping_is_refused(run, config, message):
    with pytest.raises(InputError, match=message):
        config.build(run)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (
            "silently",
            "episode r1-s0-e0.* agent 'a' of policy 'default' was neither terminated nor truncated",
        ),
        ("back", "episode r1-s0-e0.* agent 'a' "),
    ],
)
def test_an_unfinished_trajectory_is_an_error(run, ending, message):
    with pytest.raises(SimulatorError, match=message):
        train(one_episode(shifts={"a": [0, 2, ending], "b": [0, 5, "truncated"]}), run)


def test_the_episodes_interface():
    asked = []
    episode = Episode(
        "e", lambda agent, _: asked.append(agent) or "pq"[len(asked) > 2], "pq", env_id=3
    )
    assert not episode.has_init_obs()
    episode.record_observations({"a": [0]}, {"a": {"n": 0}})
    episode.record_action("a", actions=[1])
    episode.record_step({"a": [1], "b": [1]}, {"a": 1.0}, {}, {}, {"a": {"n": 1}})
    for agent in "ab":
        episode.record_action(agent, actions=[2])
    episode.record_step({"a": [2], "b": [2]}, {"a": 2.0, "b": 5.0}, {"a": True}, {})

    assert (episode.id, episode.env_id, episode.length, episode.agent_steps) == ("e", 3, 2, 3)
    assert (episode.get_agents(), episode.agent_index("b")) == (["a", "b"], 1)
    assert (episode.total_reward, episode.agent_rewards) == (8, {("a", "p"): 3, ("b", "p"): 5})
    assert episode.reward_history == {"a": [1, 2], "b": [5]}
    assert [episode.has_init_obs(agent) for agent in "bc"] == [True, False]
    assert (episode.is_terminated("a"), episode.is_truncated("a")) == (True, False)
    assert (episode.is_done("a"), episode.is_done("b"), episode.is_done()) == (True, False, False)
    assert (episode.last_info_for("a"), episode.last_info_for("c")) == ({"n": 1}, None)
    assert (episode.policy_for("a"), asked) == ("p", ["a", "b"])
    assert episode.policy_for("a", refresh=True) == "q"
    with pytest.raises(SimulatorError, match=r"agent 'a' of policy 'q' acts after its end"):
        episode.record_action("a", actions=[3])
