"""What the first round finds out about the task: its horizon, and what its rows predict."""

import logging

import numpy as np

from ..batches.parquet import from_parquet
from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..envs.processes.worker_pool import Workers
from ..errors import SimulatorError, TqcflowError
from ..model.build import is_large
from ..plan.exogenous import MOST_SQUARED, quadratic_terms, ridge
from ..plan.shaping import Transitions, fit_potential, shaping
from ..policy.history import past_actions
from ..spaces.definitions import Spaces
from ..store.plan import Potential, Survey
from .collected import Collected
from .responses import Responses, measure_responses

_FEWEST_ROWS, _MOST_ROWS = 400, 5000
_HISTORIES = (1, 2, 4, 8, 16, 32)
_FOLDS, _CURVES = 5, 100

_MUCH = 0.5  # of the error, which the past must remove, or the unmoved signals
_NOTICEABLE = 0.01  # of a signal's variance
_RIDGE = 1e-5

logger = logging.getLogger("tqcflow.stage")


def try_responses(workers: Workers, config: Config) -> Responses | None:
    """It needs a baseline, whose play shows the task where a good policy will work."""
    if not config.evaluate.baseline or config.train.recipe == "classic":
        return None
    try:
        return workers.call(measure_responses, config.collecting_at(0))
    except TqcflowError as error:
        # The baseline may be installed only where evaluate runs, and a disturbance may fail.
        if isinstance(error, SimulatorError) and not error.place:
            raise
        logger.info("The horizon could not be measured: %s", str(error).partition("\n")[0])
        return None


def make_survey(
    config: Config,
    round: int,
    spaces: dict[str, Spaces],
    collected: Collected,
    responses: Responses | None,
) -> Survey:
    survey = responses.survey(round) if responses else Survey(round=round)
    survey = survey.model_copy(
        update={"time_limit": collected.time_limit, "large": any(map(is_large, spaces.values()))}
    )

    if len(collected.rows) != 1 or config.train.recipe == "classic":
        return survey
    ((name, stored),) = collected.rows.items()
    if stored.count < _FEWEST_ROWS or stored.relabelled or spaces[name].observation.images:
        return survey
    rows = from_parquet(stored.parquet, ["obs", "new_obs", "actions", "train_rewards", "t"])[0]
    rows = SampleBatch(rows.take(np.arange(min(rows.count, _MOST_ROWS))))
    unmoved = responses.unmoved if responses else []
    policy = config.policy
    may_remember = round == 1 and not (config.start_from or policy.recurrent or policy.user_encoder)
    history = _history(rows, unmoved) if may_remember and policy.history == "auto" else 0
    survey = survey.model_copy(update={"history": history})
    if not (responses and responses.same_lengths):
        return survey
    varying = [column for column in unmoved if np.ptp(rows["obs"][:, column])]
    found = {"exogenous": _exogenous(rows, varying), "potential": _potential(rows, varying)}
    return survey.model_copy(update=found)


def _history(rows: SampleBatch, unmoved: list[int]) -> int:
    """The fewest past steps that predict the reward and the next observation as well as more."""
    obs = rows["obs"].astype(float)
    actions = _standardized(rows["actions"].reshape(rows.count, -1))
    if obs.shape[1] + actions.shape[1] > MOST_SQUARED:
        return 0
    changes = np.delete(rows["new_obs"] - obs, unmoved, axis=1)
    histories = [steps for steps in _HISTORIES if (rows["t"] >= steps).sum() >= rows.count / 2]
    if not histories:
        return 0
    later = rows["t"] >= histories[-1]
    targets = _standardized(np.column_stack([changes, rows["train_rewards"]])[later])
    present = quadratic_terms(np.hstack([_standardized(obs), actions]), MOST_SQUARED)
    last_changes = _standardized(np.roll(changes, 1, axis=0) * later[:, None])
    without = _errors(present[later], targets)
    # The past also stands in for a curve that the present's terms lack, so it must beat those too.
    moved = np.delete(_standardized(obs), unmoved, axis=1)
    curves = np.hstack([present, _random_features(np.hstack([moved, actions]))])
    curved = _errors(curves[later], targets)

    errors = []
    for steps in histories:
        past = past_actions(actions, rows["t"], steps)
        errors.append(_errors(np.hstack([present, last_changes, past])[later], targets))
    gains = without - np.min(errors, axis=0)
    left = without - gains

    needed = (left < _MUCH * np.minimum(without, curved)) & (gains > _NOTICEABLE)
    if not needed.any():
        return 0
    enough = [(without - each)[needed] >= 0.95 * gains[needed] for each in errors]
    return next((n for n, each in zip(histories, enough, strict=True) if each.all()), histories[-1])


def _random_features(inputs: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(inputs.shape[1], _CURVES)) / np.sqrt(inputs.shape[1])
    return np.maximum(inputs @ weights + rng.uniform(-2, 2, _CURVES), 0)


def _exogenous(rows: SampleBatch, columns: list[int]) -> list[int]:

    if not columns:
        return []
    terms = quadratic_terms(_standardized(rows["obs"][:, columns]), MOST_SQUARED)
    (error,) = _errors(terms, _standardized(rows["train_rewards"][:, None]))
    return columns if error < _MUCH and np.ptp(rows["train_rewards"]) else []


def _potential(rows: SampleBatch, unmoved: list[int]) -> Potential | None:
    """If it removes much of the rewards' variance, beyond what the unmoved signals explain."""
    obs = rows["obs"]
    rewards = rows["train_rewards"].astype(float)
    moved = [n for n in range(obs.shape[1]) if n not in unmoved and np.ptp(obs[:, n])]
    if not moved or obs.shape[1] > MOST_SQUARED:
        return None
    steps = Transitions(obs, rows["new_obs"], np.zeros(rows.count, bool))
    potential = fit_potential(steps, rewards, moved, unmoved)
    both = np.column_stack([rewards, rewards + shaping(potential, 1, steps)])
    terms = quadratic_terms(_standardized(obs[:, unmoved]), MOST_SQUARED)
    plain, shaped = _errors(terms, both - both.mean(axis=0))
    return potential if shaped < _MUCH * plain and np.ptp(rewards) else None


def _errors(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's mean squared error, on rows that its fit has not seen."""
    folds = np.arange(len(terms)) // 20 % _FOLDS
    errors = np.empty_like(targets)
    for fold in range(_FOLDS):
        seen = folds != fold
        errors[~seen] = targets[~seen] - terms[~seen] @ ridge(terms[seen], targets[seen], _RIDGE)
    return (errors**2).mean(axis=0)


def _standardized(values: np.ndarray) -> np.ndarray:
    """A column that varies only by rounding becomes 0."""
    values = values.astype(float)
    deviations = values.std(axis=0)
    varies = deviations > 1e-5 * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, deviations, np.inf)
