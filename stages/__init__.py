"""The three stages, and training and serving from plain Python. Only these names are public."""

from typing import TYPE_CHECKING

from .lazy import exporter

if TYPE_CHECKING:
    from .batches.minibatches import minibatches as minibatches
    from .batches.minibatches import standardized as standardized
    from .batches.sample_batch import SampleBatch as SampleBatch
    from .config.builder import TQCConfig as TQCConfig
    from .engine.algorithm import TQC as TQC
    from .envs.episode import Episode as Episode
    from .envs.hooks import Callbacks as Callbacks
    from .envs.hooks import PostProcessor as PostProcessor
    from .policy.categorical import CategoricalPolicy as CategoricalPolicy
    from .policy.connectors import ActionConnector as ActionConnector
    from .policy.connectors import (
        register_lambda_action_connector as register_lambda_action_connector,
    )
    from .policy.loading import load_policy as load_policy
    from .train.sgd import do_minibatch_sgd as do_minibatch_sgd

_MODULES = {
    "ActionConnector": ".policy.connectors",
    "Callbacks": ".envs.hooks",
    "CategoricalPolicy": ".policy.categorical",
    "Episode": ".envs.episode",
    "PostProcessor": ".envs.hooks",
    "SampleBatch": ".batches.sample_batch",
    "TQC": ".engine.algorithm",
    "TQCConfig": ".config.builder",
    "do_minibatch_sgd": ".train.sgd",
    "load_policy": ".policy.loading",
    "minibatches": ".batches.minibatches",
    "register_lambda_action_connector": ".policy.connectors",
    "standardized": ".batches.minibatches",
}
__all__ = list(_MODULES)  # pyright: ignore[reportUnsupportedDunderAll]
__getattr__ = exporter(__name__, _MODULES)
