"""The examples in CONTRIBUTING.md work as they are printed."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from runs import tiny, train
from synthetic import random_rows, synthetic_setup

from tqcflow.stages import Column, Term, load_policy
from tqcflow.stages.errors import InputError, UserCodeError
from tqcflow.stages.learner.backends.catalog import Reference, Tuned
from tqcflow.stages.learner.setup import Hyperparameters, initial_state
from tqcflow.stages.model import layers
from tqcflow.stages.model.heads.gaussian import Gaussian
from tqcflow.stages.model.tensors import with_prefix

GUIDE = (Path(__file__).parent.parent / "CONTRIBUTING.md").read_text()
TERM, _, LAYER = re.findall(r"```python\n(.*?)```", GUIDE, re.S)


def test_the_term_gives_the_same_on_the_kernels_and_in_torch():
    names = {"__name__": __name__}
    exec(TERM, names)

    def after_updates(backend, *terms):
        settings = Hyperparameters(-2, actor_delay=2, terms=terms)
        setup = synthetic_setup(5, Gaussian(2), [32], [32], 2, 5, settings, blocks=(1, 1))
        learner = backend(("cpu",), 2).make(setup, None, 40, np.random.default_rng(0))
        steps = [learner.learn_on_batch(random_rows(setup.spec, 40)) for _ in range(3)]
        return steps[-1], learner.tensors()["adam.m.actor.0.weight"]

    term = names["Smoothness"](weight=3)
    tuned, reference = after_updates(Tuned, term), after_updates(Reference, term)
    assert "action_jump" in tuned[0]
    assert tuned[0] == pytest.approx(reference[0], rel=1e-4)
    assert tuned[1] == pytest.approx(reference[1], abs=1e-6)
    assert tuned[1] != pytest.approx(after_updates(Tuned)[1], abs=1e-3)


def test_the_term_is_one_file_that_a_config_names(tmp_path):
    Path("smoothness.py").write_text(TERM)
    spreads = []
    for weight in 0, 1000:
        term = {"id": "smoothness:Smoothness", "kwargs": {"weight": weight}}
        config = (
            tiny().rollouts(steps=200).training(updates=300, actor_lr=3e-3, gamma=0.5, terms=[term])
        )
        last = train(config, tmp_path / str(weight), 2)[-1]
        assert last["learner"] == "tuned update on cpu"
        assert last["metrics"]["default"]["action_jump"] > 0
        policy = load_policy(tmp_path / str(weight), 2)
        spreads.append(policy.act([0.8])[0] - policy.act([-0.8])[0])
    assert abs(spreads[1]) < 0.2 * spreads[0]  # it no longer follows the target, which jumps


class Clock(Term):
    columns = (Column("times", "t", "sum"), Column("last_time", "t", "last"))

    def loss(self, seen):
        rows = seen.rows
        return 0 * seen.outputs.sum(), {"last": rows.last_time.max(), "sum": rows.times.max()}


class Hungry(Clock):
    columns = (Column("cost", "info_cost"),)


class Broken(Term):
    def loss(self, seen):
        return seen.rows.cost.mean(), {}


def test_a_term_gets_the_columns_that_it_declares(run, monkeypatch):
    monkeypatch.setattr("simulators.Clock", Clock, raising=False)
    config = tiny("Counter", length=4).training(
        terms=["simulators:Clock"], n_step=2, gamma=0.5, minibatch_size=99
    )
    metrics = train(config, run)[0]["metrics"]["default"]
    assert (metrics["last"], metrics["sum"]) == (3, 2 + 0.5 * 3)


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        (Hungry, InputError, "train.terms needs the column info_cost, which samples/"),
        (
            Broken,
            UserCodeError,
            "one of train.terms raised AttributeError: no column cost is declared",
        ),
        (
            dict,
            InputError,
            "train.terms: simulators:Wrong is not a subclass of tqcflow.stages.Term",
        ),
    ],
)
def test_a_wrong_term_is_named(term, error, message, run, monkeypatch):
    monkeypatch.setattr("simulators.Wrong", term, raising=False)
    with pytest.raises(error, match=message):
        train(tiny().training(terms=["simulators:Wrong"]), run)


def test_the_layer_trains():
    names, rng = vars(layers) | {"np": np}, np.random.default_rng(0)
    exec(LAYER, names)
    setup = synthetic_setup(3, Gaussian(2), [4], [4], 2, 5, Hyperparameters(-2))
    actor, critics = (
        replace(each, layers=(*each.layers, names["Gain"]("out", each.layers[-1].outputs)))
        for each in (setup.spec.actor, setup.spec.critics)
    )
    spec = replace(setup.spec, actor=actor, critics=critics)
    tensors = with_prefix("actor", actor.initial(rng))
    tensors |= initial_state(spec, tensors, 1.0, rng)
    learner = Reference(("cpu",), 1).make(replace(setup, spec=spec, tensors=tensors), None, 8, rng)
    learner.learn_on_batch(random_rows(spec, 8))
    assert all((learner.tensors()[f"{name}.out.gain"] != 1).all() for name in ("actor", "critics"))
    assert "Gain layers" in Tuned(("cpu",), 1).lacks(spec, tiny().train)
