"""The tuned update computes what the reference does."""

import os
import platform
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pytest
from synthetic import random_rows, synthetic_setup

from tqcflow.stages import do_minibatch_sgd
from tqcflow.stages.learner.backends.distributed import DistributedLearner, Ranks
from tqcflow.stages.learner.backends.reference import ReferenceLearner
from tqcflow.stages.learner.backends.tuned import TunedLearner
from tqcflow.stages.learner.kernels import kernels, update
from tqcflow.stages.learner.setup import Hyperparameters, Rates
from tqcflow.stages.learner.terms.boltzmann import Boltzmann
from tqcflow.stages.learner.terms.cloning import Cloning
from tqcflow.stages.model.heads.categorical import Categorical
from tqcflow.stages.model.heads.gaussian import Gaussian
from tqcflow.stages.model.heads.hybrid import Hybrid


@dataclass(frozen=True)
class Case:
    obs: int = 5
    actions: int = 2
    actor: tuple = (24, 17)
    critic: tuple = (33, 20)
    critics: int = 2
    quantiles: int = 7
    batch: int = 37
    alpha: float = 0.7
    settings: Hyperparameters = Hyperparameters(target_entropy=-2)  # noqa: RUF009
    log_std_shift: float = 0.0
    weighted: bool = False

    choices: tuple = ()
    mixed: bool = False
    blocks: tuple = (0, 0)

    def setup(self):
        head = Categorical(self.choices) if self.choices else Gaussian(self.actions)
        head = Hybrid(Gaussian(self.actions), head) if self.mixed else head
        sizes = self.obs, head, self.actor, self.critic
        setup = synthetic_setup(
            *sizes, self.critics, self.quantiles, self.settings, self.alpha, self.blocks
        )
        setup.tensors[f"actor.{setup.spec.actor.layers[-1].name}.bias"][self.actions :] += (
            self.log_std_shift
        )
        for name in setup.tensors:  # or mixing up targets and critics would go unnoticed
            if name.startswith("targets"):
                setup.tensors[name] *= 1.5
        return setup

    def rows(self, count):
        batch = random_rows(self.setup().spec, count)
        if self.weighted:
            batch["weights"] = np.random.default_rng(3).random(count)
        return batch

    def learner(self, kind, *where, state=None):
        setup = replace(self.setup(), tensors=state) if state else self.setup()
        return kind(setup, np.random.default_rng(4), *where)

    def tuned_with(self, choices=(), **settings):
        settings = replace(self.settings, **settings)
        return replace(self, settings=settings, choices=choices or self.choices)


MODERN = {"huber_threshold": 0.2, "actor_delay": 2, "lowest_critic": True}
MIXED = {"choices": (3, 2), "target_entropy": (-1.5, 0.4)}
CASES = {
    "modern": Case(17, 6, (128,), (128,), 2, 25, 256, blocks=(1, 1)).tuned_with(**MODERN),
    "ragged blocks": Case(actor=(21,), critic=(37,), critics=3, blocks=(3, 2)).tuned_with(
        actor_delay=3
    ),
    "blocks in the actor alone": Case(actor=(16,), blocks=(1, 0)).tuned_with(**MODERN),
    "modern choices": Case(actor=(32,), critic=(40,), blocks=(1, 1)).tuned_with(
        (3, 2), terms=(Boltzmann(0.7),), **MODERN
    ),
    "folded and clipped": Case(3, 2, (53,), (37,), 3, batch=21, blocks=(2, 2)).tuned_with(
        grad_clip=0.05
    ),
    "too many inputs to fold": Case(40, 2, (64,), (64,), blocks=(1, 1)).tuned_with(**MODERN),
    "blocks after several layers": Case(
        actor=(130, 19, 24), critic=(20, 140), blocks=(2, 1)
    ).tuned_with(**MODERN),
    "mixed": Case(mixed=True, weighted=True).tuned_with(**MIXED),
    "modern mixed": Case(mixed=True, blocks=(1, 1)).tuned_with(
        terms=(Boltzmann(0.7),), **MIXED, **MODERN
    ),
    "cloned mixed": Case(mixed=True).tuned_with(terms=(Boltzmann(0.7), Cloning(0.4)), **MIXED),
    "the Boltzmann term in torch": Case().tuned_with((4,), terms=(Cloning(0.4), Boltzmann(0.7))),
    "clipped": Case(critic=(130, 20)).tuned_with(grad_clip=0.01),
    "clipped blocks": Case(actor=(9,), critic=(33,), blocks=(1, 1)).tuned_with(
        grad_clip=0.3, **MODERN
    ),
    "imitation": Case(actor=(21,), blocks=(1, 0)).tuned_with(terms=(Cloning(0.6),), **MODERN),
    "imitated choices": Case().tuned_with((3, 2), terms=(Cloning(0.3),)),
    "odd": Case(),
    "default": Case(17, 6, (256, 256), (256, 256), 2, 25, 256),
    "ones": Case(1, 1, (1,), (1,), 1, 1, 1).tuned_with(drop_per_critic=0),
    "whole tiles": Case(15, 16, (16, 32), (64, 48), 2, 16, 32),
    "deep and many": Case(3, 1, (9, 40, 7), (18, 35, 50, 8), 5, 25, 19),
    "wide inputs": Case(131, 21, (70,), (130,), 3, 33, 9),
    "wide and ragged": Case(4, 2, (70, 150), (200, 130, 129), 2, 7, 75),
    "deep, with whole strips": Case(critic=(20, 128, 37)),
    "wide choices": Case(actor=(65, 129), critic=(130, 140)).tuned_with(choices=(5, 4)),
    "one atom each": Case().tuned_with(drop_per_critic=6),
    "nothing dropped": Case().tuned_with(drop_per_critic=0),
    "fixed temperature": Case().tuned_with(rates=Rates(temperature=0)),
    "other rates": Case().tuned_with(rates=Rates(1e-3, 2e-3, 5e-2), tau=0.3),
    "hard targets": Case().tuned_with(tau=1, target_entropy=3),
    "log std at its top": Case(log_std_shift=2),
    "log std at its bottom": Case(log_std_shift=-20),
    "weighted rows": Case(weighted=True),
    "two choices": Case().tuned_with(choices=(2,), target_entropy=0.3),
    "many choices": Case(quantiles=25, weighted=True).tuned_with(choices=(22,), target_entropy=2),
    "choices of one atom": Case(critics=3, quantiles=1).tuned_with(choices=(5,), drop_per_critic=0),
}


@pytest.fixture(autouse=True)
def threads_even_for_small_networks(monkeypatch):
    monkeypatch.setattr(update, "_THREAD_WORK", 1)


def assert_close(tuned, reference, tolerance):
    assert tuned.keys() == reference.keys()
    for name, expected in reference.items():
        assert (tuned[name].shape, tuned[name].dtype) == (expected.shape, expected.dtype), name
        error = np.abs(tuned[name] - expected).max()
        assert error <= tolerance * np.abs(expected).max(), name


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_gradients_match(case):
    tuned, reference = case.learner(TunedLearner, 2), case.learner(ReferenceLearner)
    batch = case.rows(case.batch)
    statistics = tuned.learn_on_batch(batch)
    assert statistics == pytest.approx(reference.learn_on_batch(batch), rel=1e-5, abs=1e-6)
    assert tuned.row_losses() == pytest.approx(reference.row_losses(), rel=1e-4)

    # After one step, Adam's first moment is a tenth of the gradient.
    def gradients(learner):
        return {name: x for name, x in learner.tensors().items() if name.startswith("adam.m.")}

    assert np.any(gradients(reference)["adam.m.actor.1.bias"])
    assert_close(gradients(tuned), gradients(reference), 2e-5)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_first_steps_match(case):
    rows = case.rows(4 * case.batch + (case.batch + 1) // 2)  # the last minibatch is short
    learners = case.learner(TunedLearner, 2), case.learner(ReferenceLearner)
    statistics = [
        do_minibatch_sgd(rows, {"default": each}, 1, case.batch, rng=np.random.default_rng(5))
        for each in learners
    ]
    assert statistics[0]["default"] == pytest.approx(statistics[1]["default"], rel=1e-4, abs=1e-5)
    assert_close(learners[0].tensors(), learners[1].tensors(), 5e-4)
    assert learners[0].tensors()["updates"] == 5


@pytest.mark.parametrize("settings", [{}, {"choices": (3,)}, {"terms": (Cloning(0.5),)}])
def test_threads_and_chunks_do_not_change_a_bit(settings):
    case = Case(actor=(70, 90), critic=(130, 128, 65)).tuned_with(**settings)
    rows = case.rows(300 * case.batch)
    batches = [rows.take(range(i, i + case.batch)) for i in range(0, rows.count, case.batch)]
    stepwise = case.learner(TunedLearner, 1)
    expected = [stepwise.learn_on_batch(batch) for batch in batches]
    for threads in 2, 5:
        learner = case.learner(TunedLearner, threads)
        assert learner.learn_on_epoch(batches) == expected
        assert_close(learner.tensors(), stepwise.tensors(), 0)


@pytest.mark.parametrize("kind", [TunedLearner, ReferenceLearner])
def test_the_tensors_are_the_whole_state(kind):
    case = Case()
    batch, whole = case.rows(case.batch), case.learner(kind)
    whole.learn_on_batch(batch)
    resumed = case.learner(kind, state=whole.tensors())
    for learner in whole, resumed:
        learner.rng = np.random.default_rng(6)
        learner.learn_on_batch(batch)
    assert_close(resumed.tensors(), whole.tensors(), 0)


@pytest.mark.parametrize("kind", [TunedLearner, ReferenceLearner])
@pytest.mark.parametrize("column", ["obs", "n_step_obs", "n_step_return"])
def test_a_nan_reaches_the_loss(kind, column):
    case = Case()
    batch = case.rows(case.batch)
    batch[column][3] = np.nan
    assert np.isnan(case.learner(kind).learn_on_batch(batch)["critic_loss"])


def test_clipping_bounds_each_networks_gradient():
    case = Case().tuned_with(grad_clip=1e-3)
    learner = case.learner(ReferenceLearner)
    learner.learn_on_batch(case.rows(case.batch))
    for network in "actor", "critics":
        moments = [x for n, x in learner.tensors().items() if n.startswith(f"adam.m.{network}")]
        assert 10 * np.sqrt(sum((x**2).sum() for x in moments)) == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("name", ["odd", "many choices"])
@pytest.mark.slow
def test_two_data_parallel_processes_equal_one(name):
    case = CASES[name].tuned_with(grad_clip=0.5)
    rows = case.rows(10 * case.batch)  # an odd batch, so the ranks' shares differ
    with closing(Ranks(["cpu", "cpu"], threads=1)) as ranks:
        learners = case.learner(DistributedLearner, ranks), case.learner(ReferenceLearner)
        shared, alone = (
            do_minibatch_sgd(rows, {"default": each}, 2, case.batch, rng=np.random.default_rng(5))
            for each in learners
        )
    assert shared["default"] == pytest.approx(alone["default"], rel=1e-5)
    assert_close(learners[0].tensors(), learners[1].tensors(), 1e-4)
    assert learners[0].tensors()["updates"] == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.float32([0]), np.float32([0])), "add_up takes 3 arguments, not 2"),
        ((np.float32([0]), np.float64([0]), 1), "values of add_up cannot be"),
        ((np.float32([0]), np.float32([0]), 1.0), "count of add_up cannot be"),
    ],
)
def test_a_kernel_call_is_checked_against_its_signature(arguments, message):
    with pytest.raises(TypeError, match=message):
        kernels.add_up(*arguments)


def cpu_flags():
    import llvmlite.binding

    return {flag for flag, on in llvmlite.binding.get_host_cpu_features().items() if on}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 instruction sets")
@pytest.mark.parametrize(
    ("name", "features", "lanes"),
    [
        ("skylake-avx512", "avx512f avx2 avx fma", 16),
        ("haswell", "avx2 avx fma", 8),
        ("x86-64", "sse2", 4),
    ],
)
@pytest.mark.slow
def test_each_instruction_set(name, features, lanes):
    if not cpu_flags() >= set(features.split()):
        pytest.skip(f"this CPU cannot run {name} code")
    flags = ",".join(f"+{feature}" for feature in features.split())
    script = (
        "import pytest, sys; from tqcflow.stages.learner.kernels.vectors import LANES\n"
        f"assert LANES == {lanes}; sys.exit(pytest.main(['-q', '-k', 'match', {__file__!r}]))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": flags}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    assert f"{2 * len(CASES)} passed".encode() in done.stdout
