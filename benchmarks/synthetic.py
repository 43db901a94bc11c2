"""A learner's setup and random rows for it, without a run. It needs only numpy."""

from collections.abc import Sequence

import numpy as np

from tqcflow.stages.batches.sample_batch import SampleBatch
from tqcflow.stages.model.heads.categorical import Categorical
from tqcflow.stages.model.heads.gaussian import Gaussian
from tqcflow.stages.model.network import Network, perceptron
from tqcflow.stages.model.preprocessor import ObsPreprocessor
from tqcflow.stages.model.spec import ModelSpec
from tqcflow.stages.model.tensors import with_prefix
from tqcflow.stages.train.learner import Hyperparameters, LearnerSetup, initial_state


def synthetic_setup(
    features: int,
    actions: int | tuple[int, ...],
    actor_hidden: Sequence[int],
    critic_hidden: Sequence[int],
    critics: int,
    quantiles: int,
    settings: Hyperparameters,
    alpha: float = 1.0,
    blocks: tuple[int, int] = (0, 0),
) -> LearnerSetup:
    """`actions` is how many there are, or for discrete ones how many values each part has.

    `blocks` are the actor's and the critics'. With blocks, the critics also normalise returns.
    """
    head = Gaussian(actions) if isinstance(actions, int) else Categorical(actions)
    inputs, outputs = head.critic_size(features, quantiles)
    actor = Network(perceptron([features, *actor_hidden, head.outputs], blocks=blocks[0]))
    ensemble = Network(
        perceptron([inputs, *critic_hidden, outputs], blocks=blocks[1]), None, critics
    )
    spec = ModelSpec(features, False, head, actor, ensemble, quantiles, bool(blocks[1]))
    tensors = with_prefix("actor", actor.initial(np.random.default_rng(1)))
    tensors |= initial_state(spec, alpha, np.random.default_rng(2))
    if spec.normalize_returns:
        tensors["value_scale"] = np.array([0.5, 2.0, 1.5])
    return LearnerSetup(spec, tensors, settings, ObsPreprocessor([None] * features))


def random_rows(spec: ModelSpec, count: int) -> SampleBatch:
    rng, head = np.random.default_rng(3), spec.head
    obs, later = rng.standard_normal((2, count, spec.features), np.float32)
    masks, later_masks = rng.random((2, count, head.mask_size)) < 0.7
    actions = rng.uniform(-1, 1, (count, head.width))
    if isinstance(head, Categorical):
        actions = rng.integers(head.sizes, size=actions.shape)
        for each in masks, later_masks:
            each[np.arange(count), head.joint(actions)] = True
    return SampleBatch(
        obs=obs,
        policy_actions=actions.astype(np.float32),
        action_mask=masks,
        n_step_return=1.5 * rng.standard_normal(count, np.float32),  # on both sides of Huber's bend
        n_step_discount=rng.choice(np.float32([0, 0.99, 0.97]), count),
        n_step_obs=later,
        n_step_action_mask=later_masks,
    )
