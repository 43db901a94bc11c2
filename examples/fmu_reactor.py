"""A reactor that is an FMI 2.0 co-simulation FMU, with the signals of reactor.py. It needs FMPy."""

import tempfile
from typing import Any

import fmpy
import gymnasium
import numpy as np
from reactor import MINUTES, STEPS, Reactor


class FmuReactor(gymnasium.Env):
    observation_space, action_space = Reactor.observation_space, Reactor.action_space

    def __init__(self, path: str = "reactor.fmu", **parameters: float) -> None:
        description = fmpy.read_model_description(path)
        self.references = {x.name: x.valueReference for x in description.modelVariables}
        # Under env.randomize each episode makes a new one, so close must remove this.
        self.folder = tempfile.TemporaryDirectory()
        fmpy.extract(path, self.folder.name)
        self.fmu: Any = fmpy.instantiate_fmu(self.folder.name, description, "CoSimulation")
        self.parameters = parameters

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        draw, self.steps = self.np_random.uniform, 0
        self.fmu.reset()
        self.fmu.setupExperiment(startTime=0.0)
        self.fmu.enterInitializationMode()
        start = (options or {}).get("obs") or {
            "left": draw(0.87, 0.9),
            "temperature": draw(320, 323),
        }
        self.write(**{name: float(x) for name, x in start.items()}, **self.parameters)
        self.fmu.exitInitializationMode()
        return self.measure(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self.write(coolant=float(action[0]))
        self.fmu.doStep(self.steps * MINUTES, MINUTES)
        self.steps += 1
        obs = self.measure()
        info = {"temperature": float(obs["temperature"])}
        return obs, 1 - float(obs["left"]), False, self.steps == STEPS, info

    def write(self, **values: float) -> None:
        self.fmu.setReal([self.references[name] for name in values], list(values.values()))

    def measure(self) -> dict:
        names = ["left", "temperature"]
        values = self.fmu.getReal([self.references[name] for name in names])
        return {name: np.array(x, "float32") for name, x in zip(names, values, strict=True)}

    def close(self) -> None:
        self.fmu.freeInstance()
        self.folder.cleanup()
