"""Input past each limit is refused quickly, in little memory, before any work."""

import resource
import time
from pathlib import Path

import pytest
from runs import tqcflow

LAUGHS = "".join(f"    k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]\n" for n in range(12))
MERGES = "".join(
    f"    k{n + 1}: &k{n + 1} {{<<: [{', '.join([f'*k{n}'] * 9)}]}}\n" for n in range(12)
)
ENV = "env:\n  id: Pendulum-v1\n"
PAST = {
    "size": ("c.yaml", ENV + "#" * 2**20, "at most 1 MiB"),
    "nesting": ("c.yaml", ENV + "  kwargs: {a: " + "[" * 40 + "]" * 40 + "}", "nested more than 32 deep"),
    "endless nesting": ("c.yaml", "a: " + "[" * 10**6, "nested more than 32 deep"),
    "json nesting": ("c.json", '{"a":' * 10**5, "nested more than 32 deep"),
    "toml nesting": ("c.toml", "[" + "a." * 200 + "a]", "nested more than 32 deep"),
    "aliases": ("c.yaml", ENV + "  kwargs:\n    k0: &k0 [1]\n" + LAUGHS, "more than 200,000 values"),
    "merges": ("c.yaml", ENV + "  kwargs:\n    k0: &k0 {a: 1}\n" + MERGES, "more than 200,000 values"),
    "an alias of itself": ("c.yaml", ENV + "  kwargs: &a {a: *a}", "nested more than 32 deep"),
    "episode length": ("c.yaml", ENV + "  max_episode_steps: 1e9", "less than or equal to 10000000"),
    "observations": ("c.yaml", "env: {id: 'simulators:WithSpaces', kwargs: {observation: 'Box(0, 1, (999, 999))'}}", "limit is 100,000"),
    "networks": ("c.yaml", ENV + "train: {critic_hidden: [8192, 8192, 8192]}", "limit is 100,000,000"),
    "networks in memory": ("c.yaml", ENV + "policy: {hidden: [8192, 8192], blocks: 0}", "weights, which needs 3.0 GiB"),
    "replay": ("c.yaml", ENV + "train: {replay_capacity: 1e8}", "has 2.0 GiB in all, enough for at most"),
    "minibatch": ("c.yaml", ENV + "train: {minibatch_size: 1e6, updates: 1}", "train.minibatch_size is 1,000,000"),
    "train batch": ("c.yaml", ENV + "rollout: {steps: 1e9}", "rollout.steps or train.updates make a train batch"),
}  # fmt: skip


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


@pytest.mark.parametrize(("name", "text", "message"), PAST.values(), ids=PAST)
@pytest.mark.slow
def test_past_a_limit(name, text, message, run):
    Path(name).write_text(text)
    began = time.monotonic()
    assert message in tqcflow("check", name, "--run", run, status=2, preexec_fn=cap_memory).stderr
    assert time.monotonic() - began < 30  # against work without end; it takes a second or two
    assert not run.exists()
