"""A simulator that is made anew for each episode, with the arguments of its case and its draws."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...config.model import Config
from ...errors import InputError, TqcflowError
from ...seeds import drawn_arguments
from .cases import load_cases
from .time_step import Simulator, SingleAgentSimulator, Stepped, TimeStep

Make = Callable[[Config], Simulator]


def varied(config: Config, make: Make, whole: frozenset[str]) -> Simulator:
    """`whole` are the arguments that take whole numbers."""
    first = _made(make, config, usual_arguments(config, whole))
    kind = _Single if isinstance(first, SingleAgentSimulator) else _Any
    return kind(config, make, first, whole)


def usual_arguments(config: Config, whole: Collection[str]) -> dict[str, Any]:
    """They define the spaces: the first train case, `env.kwargs`, and the middle of each range."""
    middles = {
        key: (low + high) // 2 if key in whole else (low + high) / 2
        for key, (low, high) in config.env.randomize.items()
        if key not in config.env.kwargs
    }
    cases = load_cases(config.env)
    return middles | (_free(config, cases.train[0], whole) if cases else {})


def episode_arguments(config: Config, whole: Collection[str], seed: int) -> dict[str, Any]:
    cases = load_cases(config.env)
    fixed = _free(config, cases.of_seed(config.seed, seed), whole) if cases else {}
    ranges = {key: ends for key, ends in config.env.randomize.items() if key not in fixed}
    return drawn_arguments(ranges, seed, whole) | fixed


def unvaried(config: Config, arguments: Mapping[str, Any]) -> Config:
    """With these arguments in every episode."""
    env = config.env.with_arguments(arguments).model_copy(update={"randomize": {}, "cases": []})
    return config.model_copy(update={"env": env})


def _free(config: Config, case: Mapping[str, Any], whole: Collection[str]) -> dict[str, Any]:
    """Without the arguments that a scenario fixes. Tables often save 3 as 3.0."""
    return {
        key: int(x) if key in whole and isinstance(x, float) and x.is_integer() else x
        for key, x in case.items()
        if key not in config.env.fixed_arguments
    }


def _made(make: Make, config: Config, arguments: dict[str, Any]) -> Simulator:
    try:
        return make(unvaried(config, arguments))
    except TqcflowError as error:
        raise error.reworded(lambda cause: f"{_gave(config, arguments)}: {cause}") from error


def _gave(config: Config, arguments: dict[str, Any]) -> str:
    return f"{'env.cases' if config.env.cases else 'env.randomize'} gave {arguments}"


class _Any:
    def __init__(self, config: Config, make: Make, first: Simulator, whole: frozenset[str]) -> None:
        self._config = config
        self._make = make
        self._inner: Any = first
        self.description = replace(first.description, whole_arguments=whole)

    def reset(self, seed: int) -> TimeStep:
        self.close()  # first, since it may hold the only licence
        arguments = episode_arguments(self._config, self.description.whole_arguments, seed)
        self._inner = _made(self._make, self._config, arguments)
        usual, found = self.description.spaces, self._inner.description.spaces
        if found.keys() != usual.keys() or not all(found[x].fits(usual[x]) for x in usual):
            raise InputError(f"{_gave(self._config, arguments)}, and the simulator other spaces.")
        return self._inner.reset(seed)

    def start_step(self, actions: Mapping[str, Any]) -> None:
        self._inner.start_step(actions)

    def finish_step(self) -> TimeStep:
        return self._inner.finish_step()

    def close(self) -> None:
        inner, self._inner = self._inner, None
        if inner:
            inner.close()


class _Single(_Any):
    def step(self, action: Any) -> Stepped:
        return self._inner.step(action)

    def judge_goals(self, cases: Sequence[Any]) -> Any:
        return self._inner.judge_goals(cases)

    def render(self) -> Any:
        return self._inner.render()
