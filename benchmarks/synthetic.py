"""A learner's setup and random rows for it, without a run. It needs only numpy."""

from collections.abc import Sequence

import numpy as np

from tqcflow.stages.batches.sample_batch import SampleBatch
from tqcflow.stages.learner.setup import Hyperparameters, LearnerSetup, initial_state
from tqcflow.stages.model.heads import ActionHead
from tqcflow.stages.model.heads.categorical import Categorical
from tqcflow.stages.model.network import Network, perceptron
from tqcflow.stages.model.preprocessor import ObsPreprocessor
from tqcflow.stages.model.spec import ModelSpec
from tqcflow.stages.model.tensors import with_prefix


def synthetic_setup(
    features: int,
    head: ActionHead,
    actor_hidden: Sequence[int],
    critic_hidden: Sequence[int],
    critics: int,
    quantiles: int,
    settings: Hyperparameters,
    alpha: float = 1.0,
    blocks: tuple[int, int] = (0, 0),
) -> LearnerSetup:
    """`blocks` are the actor's and the critics'. Critics with blocks also normalise returns."""
    inputs, outputs = head.critic_size(features, quantiles)
    actor = Network(perceptron([features, *actor_hidden, head.outputs], blocks=blocks[0]))
    ensemble = Network(
        perceptron([inputs, *critic_hidden, outputs], blocks=blocks[1]), None, critics
    )
    spec = ModelSpec(features, False, head, actor, ensemble, quantiles, bool(blocks[1]))
    tensors = with_prefix("actor", actor.initial(np.random.default_rng(1)))
    tensors |= initial_state(spec, tensors, alpha, np.random.default_rng(2))
    if spec.normalize_returns:
        tensors["value_scale"] = np.array([0.5, 2.0, 1.5])
    return LearnerSetup(spec, tensors, settings, ObsPreprocessor([None] * features))


def random_rows(spec: ModelSpec, count: int) -> SampleBatch:
    rng, head = np.random.default_rng(3), spec.head
    obs, later = rng.standard_normal((2, count, spec.features), np.float32)
    masks, later_masks = rng.random((2, count, head.mask_size)) < 0.7
    actions = rng.uniform(-1, 1, (count, head.width))
    if isinstance(discrete := getattr(head, "discrete", head), Categorical):
        indices = rng.integers(discrete.sizes, size=(count, discrete.width))
        actions[:, head.continuous_size :] = indices
        for each in masks, later_masks:
            each[np.arange(count), discrete.joint(indices)] = True
    return SampleBatch(
        obs=obs,
        policy_actions=actions.astype(np.float32),
        action_mask=masks,
        n_step_return=1.5 * rng.standard_normal(count, np.float32),  # on both sides of Huber's bend
        n_step_discount=rng.choice(np.float32([0, 0.99, 0.97]), count),
        n_step_obs=later,
        n_step_action_mask=later_masks,
    )
