"""A simulator that is made anew for each episode, with the arguments that `env.randomize` draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..config.model import Config
from ..errors import InputError, TqcflowError
from ..seeds import drawn_arguments
from .time_step import Simulator, SingleAgentSimulator, Stepped, TimeStep

Make = Callable[[Config], Simulator]


def randomized(config: Config, make: Make) -> Simulator:
    """Its spaces are those of `env.kwargs`, and of the middle of each range that those lack."""
    ranges, given = config.env.randomize, config.env.kwargs
    usual = {key: given.get(key, sum(ends) / 2) for key, ends in ranges.items()}
    first = _made(make, config, usual)
    return (_Single if isinstance(first, SingleAgentSimulator) else _Any)(config, make, first)


def _made(make: Make, config: Config, arguments: dict[str, Any]) -> Simulator:
    try:
        return make(config.with_arguments(arguments))
    except TqcflowError as error:
        raise error.reworded(lambda cause: f"env.randomize gave {arguments}: {cause}") from error


class _Any:
    def __init__(self, config: Config, make: Make, first: Simulator) -> None:
        self._config, self._make, self.description = config, make, first.description
        self._inner: Any = first

    def reset(self, seed: int) -> TimeStep:
        self.close()  # first, since it may hold the only licence
        arguments = drawn_arguments(self._config.env.randomize, seed)
        self._inner = _made(self._make, self._config, arguments)
        usual, found = self.description.spaces, self._inner.description.spaces
        if found.keys() != usual.keys() or not all(found[x].fits(usual[x]) for x in usual):
            raise InputError(f"env.randomize gave {arguments}, and the simulator other spaces.")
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
