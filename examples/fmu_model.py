"""Stands in for your modelling tool. `pythonfmu build -f fmu_model.py` makes reactor.fmu of it."""

import math
from typing import Any

from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real


class reactor(Fmi2Slave):  # the file is named after it
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.left, self.temperature, self.coolant = 0.88, 322.0, 300.0
        self.heat_transfer = self.activity = 1.0
        self.register_variable(Real("coolant", causality=Fmi2Causality.input))
        for name in "left", "temperature":
            self.register_variable(Real(name, causality=Fmi2Causality.output))
        for name in "heat_transfer", "activity":
            fixed = {"causality": Fmi2Causality.parameter, "variability": Fmi2Variability.fixed}
            self.register_variable(Real(name, **fixed))

    def do_step(self, current_time: float, step_size: float) -> bool:
        dt = step_size / 10
        for _ in range(10):
            rate = 7.2e10 * self.activity * math.exp(-8750 / self.temperature)
            converted = -self.left * math.expm1(-rate * dt)
            self.left += dt * (1 - self.left) - converted
            cooling = 2.09 * self.heat_transfer * (self.coolant - self.temperature)
            self.temperature += dt * (350 - self.temperature + cooling) + 209 * converted
        return True
