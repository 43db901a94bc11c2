"""The minibatches of a chunk of updates, in the form that the kernels read."""

import numpy as np

from ...model.heads.categorical import Categorical
from ...model.value_scale import value_scale
from ..setup import ADAM_BETAS, LearnerSetup
from ..transitions import Transitions


class Slots:
    """Arrays of [update, row, …]. A network's inputs are the features, and then its memory's."""

    def __init__(self, setup: LearnerSetup, chunk: int, batch: int) -> None:
        def blank(*shape: int) -> np.ndarray:
            return np.zeros((chunk, batch, *shape), np.float32)

        spec, head = setup.spec, setup.spec.head
        self._setup, self._batch = setup, batch
        memory = spec.actor.memory.size if spec.actor.memory else 0
        self.remembered = slice(spec.features, spec.features + memory)
        self.actor_now, self.actor_later = blank(self.remembered.stop), blank(self.remembered.stop)
        self.critic_now = self.actor_now.copy() if memory else self.actor_now
        self.critic_later = self.actor_later.copy() if memory else self.actor_later
        self.masks, self.later_masks = blank(head.mask_size), blank(head.mask_size)
        self.returns, self.discounts, self.weights = blank(), blank(), blank()
        self.continuous, self.discrete = blank(head.continuous_size), blank()
        """The rows' actions. The discrete parts are one number together."""
        self.later_noise, self.now_noise = blank(head.continuous_size), blank(head.continuous_size)
        self.discrete_noise = blank()
        bounds = 2 * head.continuous_size if spec.bounds else 0
        self.bounds, self.later_bounds = blank(bounds), blank(bounds)
        self.steps = {name: np.zeros((chunk, 2), np.float32) for name in spec.optimizers()}
        """What `kernels.adam` takes, by optimiser."""
        self._loaded: dict[int, tuple[Transitions[np.ndarray], int]] = {}

    def load(self, rows: Transitions[np.ndarray], first: int) -> None:
        """Put consecutive minibatches into the slots, from this one on."""
        head, preprocess = self._setup.spec.head, self._setup.preprocessor
        places = slice(first, first + len(rows.obs) // self._batch)
        returns = value_scale(self._setup.tensors).rewards(rows.n_step_return, rows.n_step_discount)
        continuous, discrete = np.hsplit(rows.policy_actions, [head.continuous_size])
        columns = [
            (self.actor_now[..., : self.remembered.start], preprocess(rows.obs)),
            (self.actor_later[..., : self.remembered.start], preprocess(rows.n_step_obs)),
            (self.continuous, continuous),
            (self.masks, rows.action_mask),
            (self.later_masks, rows.n_step_action_mask),
            (self.returns, returns),
            (self.discounts, rows.n_step_discount),
            (self.weights, rows.weights),
        ]
        if size := self.bounds.shape[-1]:
            columns.append((self.bounds, rows.obs[:, -size:]))
            columns.append((self.later_bounds, rows.n_step_obs[:, -size:]))
        if isinstance(categorical := getattr(head, "discrete", head), Categorical):
            columns.append((self.discrete, categorical.joint(discrete)))
        with np.errstate(over="ignore"):  # the stage reports what is no longer finite
            for slots, column in columns:
                slots[places] = column.reshape(slots[places].shape)
        self._loaded |= dict.fromkeys(range(places.start, places.stop), (rows, first))

    def rows(self, slot: int) -> Transitions[np.ndarray]:
        """As they were loaded."""
        rows, first = self._loaded[slot]
        return rows.map(lambda column: column[(slot - first) * self._batch :][: self._batch])

    def begin(self, updates: int, rng: np.random.Generator, done: int) -> None:
        """Draw the noise, and work out Adam's step sizes, for the updates after `done` others."""
        head, settings = self._setup.spec.head, self._setup.settings
        noise = head.training_noise(rng, updates, self._batch)
        self.later_noise[:updates] = noise[:, 0, :, : head.continuous_size]
        self.now_noise[:updates] = noise[:, -1, :, : head.continuous_size]
        self.discrete_noise[:updates] = noise[:, 0, :, -1]
        numbers = np.arange(done + 1, done + updates + 1)[:, None]
        for name, step in self.steps.items():
            debias = 1 - np.power(ADAM_BETAS, settings.steps_of(name, numbers))
            step[:updates, 0] = getattr(settings.rates, name) / debias[:, 0]
            step[:updates, 1] = debias[:, 1] ** -0.5
