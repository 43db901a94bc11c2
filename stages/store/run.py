"""A run as the stages see it: its config, the work that it can assign, and its files."""

import json
import logging
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..config.model import Config
from ..config.resolve import STAGES, overridden, readers, refuse_unsafe_changes, resolve
from ..config.rules import JUDGES, marked
from ..config.settings import flatten
from ..errors import DamagedRunError, InputError
from ..spaces.definitions import Spaces
from .cache import SampleCache
from .entries import Configured, Entry, File, Train
from .files import Store, open_store
from .log import Log
from .repairs import remedy, rerun_command
from .round_order import shards_of
from .state import State
from .steps import Outcome, Step

Settled = tuple[Outcome, Entry | None]
"""How a step ends, and the entry to commit for it."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assignment:
    """A step, with the config and the input hashes that it works from."""

    step: Step
    config: Config
    digest: str
    inputs: list[str]


class Run:
    def __init__(self, store: Store) -> None:
        self.store, self.url = store, store.url
        self.log = Log(store)
        self.cache = SampleCache(store)
        self.from_file: list[str] | None = None
        """The keys of the config file that it is about to be configured from."""

    @classmethod
    def for_writing(cls, address: str | Path) -> "Run":
        """A run that may not exist yet, at an address that is shown to be able to hold one."""
        store = open_store(address)
        store.check()
        return cls(store)

    @classmethod
    def existing(cls, address: str | Path) -> "Run":
        run = cls(open_store(address))
        if not run.state.current:
            raise InputError(f"there is no run at {run.url}.")
        return run

    @property
    def state(self) -> State:
        return self.log.state

    def config(self, digest: str | None = None) -> Config:
        """The stored config with this digest, or else the one that the next round will get."""
        assert self.state.current
        stored = self.state.configs[digest] if digest else self.state.current.config
        try:
            return resolve([], stored)
        except InputError as error:
            raise InputError(
                f"{self.url} has a config that needs a newer tqcflow: {error}"
            ) from error

    def configure(self, config: Config) -> None:
        """Make this the config of the rounds to come. The first call creates the run."""
        known = self.state.current.from_file if self.state.current else []
        keys = known if self.from_file is None else self.from_file
        entry = Configured(digest=config.digest(), config=config.as_json(), from_file=keys)

        def decide(state: State) -> Configured | None:
            if state.rounds:
                refuse_unsafe_changes(self.config(), config)
            # A stored config that only lacks newer keys is the same config.
            stored = state.current and self.config()
            same = stored and (stored.as_json(), stored.digest()) == (entry.config, entry.digest)
            return None if same and keys == known else entry

        self.log.commit(decide)
        newest = self.state.round(len(self.state.rounds))
        if newest and not newest.train and self.config(newest.config).digest() != entry.digest:
            stage = "train" if newest.collected else "rollout"
            logger.warning(
                "round %d has begun, and keeps its own config. To change that too: %s --set …",
                newest.number,
                self.rerun_command(stage, newest.number),
            )

    def rerun_command(self, stage: str, round: int) -> str:
        return rerun_command(self.url, stage, round)

    def playback_command(self, step: Step, episode: str) -> str:
        flags = [f"--set={key}={json.dumps(value)}" for key, value in step.overrides.items()]
        return shlex.join(["tqcflow", "replay", self.url, episode, *flags])

    def assign(self, step: Step) -> Assignment:
        """Check that the step can run now, and fix what it works from."""
        state = self.log.refresh()
        inputs = state.inputs(step.stage, step.round)
        if inputs is None or not state.current:
            raise InputError(
                f"{step} cannot run yet: what it needs is not committed. "
                f"{self.url} has {state.last_trained} trained rounds."
            )
        if step.stage == "train":
            self.require_samples(step.round, "be trained again")
        if step.stage == "confirm" and step.rerun and not state.rounds[step.round - 1].confirmation:
            raise InputError(
                f"round {step.round} has no confirmation to run again. To confirm it: "
                f"tqcflow certify {shlex.quote(self.url)} --round {step.round}"
            )
        digest = state.digest_for(step)
        config = self.config(digest)
        if step.overrides:
            settings = [*flatten(step.overrides)]
            for setting in settings:
                if not _may_override(step, setting.key):
                    raise InputError(f"{setting.key} cannot change a rerun of {step.stage}.")
            stored = config
            config = overridden(config, settings)
            refuse_unsafe_changes(stored, config)
            digest = digest if config.digest() == stored.digest() else config.digest()
        shards = shards_of(config, step.stage, step.round)
        if step.stage == "confirm" and not step.rerun:  # an attempt keeps those that it began with
            shards = state.attempt.shards if state.attempt else step.shard + 1
        if not 0 <= step.shard < shards:
            raise InputError(f"{step} does not exist: the shards are 0 to {shards - 1}.")
        return Assignment(step, config, digest, inputs)

    def require_trained(self, round: int) -> Train:
        if not (train := self.state.trained(round)):
            last = self.state.last_trained
            raise InputError(f"{self.url} has no trained round {round or 1}; it has {last}.")
        return train

    def require_samples(self, round: int, purpose: str) -> None:
        if round < (first := self.state.first_whole_round):
            raise InputError(
                f"round {round} cannot {purpose}, because gc --samples has deleted samples of its "
                f"replay. The rounds from {first} on have all of theirs."
            )

    def check_spaces(self, spaces: Mapping[str, Spaces], only_to_play: bool = False) -> None:
        """Refuse spaces other than the run's. In other bounds a policy can play, but not learn."""
        if self.state.spaces and self.state.spaces.keys() != spaces.keys():
            raise InputError(
                f"the policies of env.policy_mapping cannot change in a run that has started: "
                f"they are {', '.join(self.state.spaces)}, not {', '.join(spaces)}."
            )
        for policy_id, found in spaces.items():
            stored = self.state.spaces.get(policy_id, found)
            if only_to_play and stored.fits(found):
                continue
            for name, old, new in (
                ("observation", stored.observation, found.observation),
                ("action", stored.action, found.action),
            ):
                if old != new:
                    raise InputError(
                        f"the {name} space of env.id cannot change in a run that has started: "
                        f"it is {old}, not {new}. Start a new run for that."
                    )

    def load(self, file: File) -> bytes:
        """A file's contents, checked against its hash."""
        if cached := self.cache.get(file):
            return cached
        data = self.store.read(file.path)
        if data is None or not file.matches(data):
            advice = remedy(self.state, self.url, file).text
            raise DamagedRunError(f"{self.url}/{file.path} is {file.fault(data)}. {advice}")
        self.cache.put(file, data)
        return data

    def save(self, file: File, data: bytes) -> None:
        self.log.require_in_place()
        self.store.write(file.path, data)

    def commit(self, work: Assignment, settle: Callable[[State], Settled]) -> Settled:
        """Commit the entry that `settle` makes of the state, if any. Returns its last answer.

        It is asked again whenever another writer gets in first.
        """
        if work.digest not in self.state.configs:  # a rerun's, which the entry may name
            config = Configured(digest=work.digest, config=work.config.as_json(), current=False)
            self.log.commit(lambda state: None if work.digest in state.configs else config)
        answers: list[Settled] = []
        self.log.commit(lambda state: answers.append(settle(state)) or answers[-1][1])
        return answers[-1]


def _may_override(step: Step, key: str) -> bool:
    """A rerun takes its own stage's settings, and those of the stages that then follow it."""
    stages = () if key == "rollout.lag" else readers(key)  # a round's place in the schedule stays
    judges = any(f"{key}.".startswith(f"{x}.") for x in marked(Config, JUDGES))
    if step.stage == "confirm" and judges:
        return False  # it is always under the rules that it began with
    later = bool(stages) and STAGES.index(step.place) < STAGES.index(stages[0])
    return step.place in stages or later
