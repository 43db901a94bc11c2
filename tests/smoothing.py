"""Connectors that keep state."""

from tqcflow.stages import ActionConnector


class Smooth(ActionConnector):
    level = 0.0

    def transform(self, actions, states, fetches):
        self.level = 0.8 * self.level + 0.2 * actions
        return self.level, states, fetches

    def onnx(self, op, actions):
        return op("Mul", actions, 0.2)  # which is right only in an episode's first step


class SmoothForEver(ActionConnector):
    history = []

    def transform(self, actions, states, fetches):
        self.history.append(actions)
        return sum(self.history) / len(self.history), states, fetches
