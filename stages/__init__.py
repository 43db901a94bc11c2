"""The three stages, and training and serving from plain Python. Only these names are public."""

from typing import TYPE_CHECKING

from .lazy import exporter

if TYPE_CHECKING:
    from .api import TQC as TQC
    from .api import TQCConfig as TQCConfig
    from .batches.minibatches import minibatches as minibatches
    from .batches.minibatches import standardized as standardized
    from .batches.sample_batch import SampleBatch as SampleBatch
    from .envs.playing.episode import Episode as Episode
    from .envs.playing.hooks import Callbacks as Callbacks
    from .envs.playing.hooks import PostProcessor as PostProcessor
    from .learner.columns import Column as Column
    from .learner.sgd import do_minibatch_sgd as do_minibatch_sgd
    from .learner.terms import Term as Term
    from .policy.categorical import CategoricalPolicy as CategoricalPolicy
    from .policy.connectors import ActionConnector as ActionConnector
    from .policy.connectors import (
        register_lambda_action_connector as register_lambda_action_connector,
    )
    from .policy.loading import load_policy as load_policy

_MODULES = {
    "ActionConnector": ".policy.connectors",
    "Callbacks": ".envs.playing.hooks",
    "CategoricalPolicy": ".policy.categorical",
    "Column": ".learner.columns",
    "Term": ".learner.terms",
    "Episode": ".envs.playing.episode",
    "PostProcessor": ".envs.playing.hooks",
    "SampleBatch": ".batches.sample_batch",
    "TQC": ".api",
    "TQCConfig": ".api",
    "do_minibatch_sgd": ".learner.sgd",
    "load_policy": ".policy.loading",
    "minibatches": ".batches.minibatches",
    "register_lambda_action_connector": ".policy.connectors",
    "standardized": ".batches.minibatches",
}
__all__ = list(_MODULES)  # pyright: ignore[reportUnsupportedDunderAll]
__getattr__ = exporter(__name__, _MODULES)
