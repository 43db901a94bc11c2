"""Another run's promoted round, or without one its newest."""

from dataclasses import replace

import numpy as np

from ..config.model import Config
from ..config.rules import FIXED, marked
from ..errors import InputError
from ..policy.loading import policies_after
from ..policy.policy_file import LearnerFile, PolicyFile
from ..store.run import Run
from .origin import Origin


class EarlierRun(Origin):
    def __init__(self, address: str) -> None:
        try:
            self._run = run = Run.existing(address)
        except InputError as error:
            advice = " It takes logs, baseline, or the address of a run or of a .zip."
            raise error.reworded(lambda cause: f"start_from: {cause}{advice}") from error
        self._round = run.state.promoted_round or run.state.last_trained
        if not self._round:
            raise InputError(f"start_from {run.url} has no trained round.")
        self.name = run.url
        self.spaces = run.state.spaces
        config = run.config()
        self._policies = policies_after(run, self._round, config, self.spaces)
        settings = {f"policy.{key}": value for key, value in config.as_json()["policy"].items()}
        self.settings = {key: x for key, x in settings.items() if key in marked(Config, FIXED)}
        self.settings["policy.history"] = max(x.spec.history for x in self._policies.values())

    def policy(self, policy_id: str, blank: PolicyFile) -> PolicyFile:
        theirs = self._policies[policy_id]
        return replace(
            blank, weights=theirs.weights, moments=theirs.moments, obs_range=theirs.obs_range
        )

    def sees_last_action(self, policy_id: str) -> bool:
        return self._policies[policy_id].spec.last_action

    def learner(self, policy_id: str, policy: PolicyFile) -> LearnerFile | None:
        train = self._run.state.trained(self._round)
        if not train or self._round not in self._run.state.learners:
            return None
        data = self._run.load(train.checkpoint[policy_id].learner)
        theirs = LearnerFile.from_bytes(data, self._policies[policy_id])
        if theirs.spec != policy.spec or not np.any(theirs.tensors["updates"]):
            return None
        return LearnerFile(policy.spec, theirs.model_tensors())
