"""The train stage: load the learners and the replays, run minibatch SGD, commit a checkpoint."""

import logging
from collections.abc import Mapping

from ..config.model import Config, TrainConfig
from ..errors import InputError
from ..learner.backends.selection import WarmBackend, choose_backend
from ..plan.surveyed import surveyed
from ..policy.loading import policies_after
from ..policy.policy_file import LearnerFile, PolicyFile
from ..policy.tensor_file import tensor_digest
from ..store.entries import Checkpoint, File, Train
from ..store.publishing import publish
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome, Stopwatch
from .memory_budget import check_memory
from .replay import Replay
from .round import Agent, RoundTrainer
from .settings import initial_learner

logger = logging.getLogger("tqcflow.stage")


def train(run: Run, work: Assignment, replays: dict[str, Replay], warm: WarmBackend) -> Outcome:
    """The caller keeps `replays`, by policy id, and `warm` from round to round, to save time."""
    number, watch = work.step.round, Stopwatch()
    config = surveyed(work.config, run.state.survey_for(number))
    backend = warm.reuse(choose_backend(config, run.state.spaces.values()))
    check_memory(run.state.spaces, config, backend)
    policies = policies_after(run, number - 1, config, run.state.spaces)
    before = {
        name: Agent(x, _earlier_learner(run, number, config, name, x))
        for name, x in policies.items()
    }
    agents, plans, metrics = dict(before), {}, {}  # a frozen policy keeps its tensors
    for name in sorted(set(config.train.policies or agents) & set(agents)):
        if name not in replays or not replays[name].suits(config.train, config.learnt_limits):
            replays[name] = Replay(name, policies[name], config.train, config.learnt_limits)
        this_round = RoundTrainer(run, number, work.config, name, replays[name], backend)
        agents[name] = Agent(this_round.take_in(policies[name]), before[name].learner)
        watch.lap("load")
        if replays[name].size:
            with backend.in_use():
                agents[name], plans[name], metrics[name] = this_round.train(agents[name])
            listed = ", ".join(f"{key} {value:.4g}" for key, value in metrics[name].items())
            logger.info("Trained %s with the %s: %s.", name, backend, listed)
        watch.lap("update")

    contents, checkpoints, digest = _checkpoints(number, agents)
    manifest = Train(
        round=number,
        config=work.digest,
        inputs=work.inputs,
        checkpoint=checkpoints,
        digest=digest,
        updates=sum(agents[name].updates - before[name].updates for name in agents),
        metrics=metrics,
        learner=str(backend),
        plans=plans,
        pruned=_surplus_learners(run.state, number, config.train),
        seconds=watch.seconds(),
    )
    outcome = publish(run, work, manifest, contents)
    if outcome in (Outcome.COMMITTED, Outcome.SUPERSEDED):
        for old in filter(None, map(run.state.trained, manifest.pruned)):
            for checkpoint in old.checkpoint.values():
                run.store.delete(checkpoint.learner.path)
    return outcome


def _earlier_learner(
    run: Run, round: int, config: Config, name: str, policy: PolicyFile
) -> LearnerFile:
    before = run.state.trained(round - 1)
    start = run.state.start
    if before is None and start and name in start.learners:
        return LearnerFile.from_bytes(run.load(start.learners[name]), policy)
    if before is None:
        return initial_learner(config, name, policy)
    if round - 1 not in run.state.learners:
        raise InputError(
            f"round {round} trains from the learner of round {round - 1}, which was pruned. A "
            "higher train.keep_learners keeps more of them."
        )
    return LearnerFile.from_bytes(run.load(before.checkpoint[name].learner), policy)


def _checkpoints(
    round: int, agents: Mapping[str, Agent]
) -> tuple[dict[File, bytes], dict[str, Checkpoint], str]:
    """The files' contents, each policy's files, and the digest of all their tensors."""
    contents, checkpoints, tensors = {}, {}, {}
    for name, agent in agents.items():
        policy, learner, files = agent.policy, agent.learner, {}
        parts = {"policy": policy.to_bytes(), "learner": learner.to_bytes()}
        for part, data in parts.items():
            stem = f"checkpoints/{round:06d}-train-{name}-{part}"
            files[part] = File.of(data, stem, ".safetensors")
            contents[files[part]] = data
        checkpoints[name] = Checkpoint(**files)
        tensors |= {f"{name}/{key}": x for key, x in (policy.tensors() | learner.tensors).items()}
    return contents, checkpoints, tensor_digest(tensors)


def _surplus_learners(state: State, round: int, settings: TrainConfig) -> list[int]:
    if settings.keep_learners == "all":
        return []
    promoted = state.promotions.before(round)
    old = (number for number in state.learners if number <= round - settings.keep_learners)
    return [number for number in old if number != promoted]
