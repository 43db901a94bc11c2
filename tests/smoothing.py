"""Connectors that keep state."""

from tqcflow.stages import ActionConnector


class Smooth(ActionConnector):
    level = 0.0

    def transform(self, actions, states, fetches):
        self.level = 0.8 * self.level + 0.2 * actions
        return self.level, states, fetches


class SmoothForEver(ActionConnector):
    history = []

    def transform(self, actions, states, fetches):
        self.history.append(actions)
        return sum(self.history) / len(self.history), states, fetches
