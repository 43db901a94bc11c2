"""From a config to what a learner is given."""

from ..config.model import Config, TrainConfig
from ..config.plugins import make_plugin
from ..config.values import value_at
from ..errors import InputError
from ..learner.setup import Hyperparameters, LearnerSetup, Rates, initial_state
from ..learner.terms import Term
from ..learner.terms.boltzmann import Boltzmann
from ..model.heads import ActionHead
from ..policy.policy_file import LearnerFile, PolicyFile
from ..seeds import generator


def initial_learner(config: Config, policy_id: str, policy: PolicyFile) -> LearnerFile:
    rng = generator(config.seed, "critics", policy_id)
    return LearnerFile(
        policy.spec, initial_state(policy.spec, policy.weights, config.train.initial_alpha, rng)
    )


def learner_setup(
    policy: PolicyFile, learner: LearnerFile, settings: Hyperparameters
) -> LearnerSetup:
    tensors = policy.weights | learner.model_tensors()
    return LearnerSetup(learner.spec, tensors, settings, policy.preprocessor())


def hyperparameters(train: TrainConfig, head: ActionHead, progress: int = 0) -> Hyperparameters:
    """`progress` is where the run stands on its schedules."""
    first, *others = target_entropies(train, head)
    boltzmann = (
        [Boltzmann(train.boltzmann_weight)] if head.mask_size and train.boltzmann_weight else []
    )
    rates = train.actor_lr, train.critic_lr, train.alpha_lr
    return Hyperparameters(
        target_entropy=(first, *others) if others else first,
        drop_per_critic=train.dropped_quantiles,
        huber_threshold=train.huber_threshold,
        actor_delay=train.actor_delay,
        lowest_critic=train.actor_value != "mean",
        tau=train.tau,
        rates=Rates(*(value_at(rate, progress) for rate in rates)),
        grad_clip=train.grad_clip,
        tf32=train.tf32,
        terms=(*boltzmann, *user_terms(train)),
    )


def target_entropies(train: TrainConfig, head: ActionHead) -> tuple[float, ...]:
    """One for each temperature. `train.target_entropy` is the first."""
    per_action = -0.5 if train.entropy_per_action == "auto" else train.entropy_per_action
    usual = head.target_entropy(per_action, train.entropy_fraction)
    first, *others = usual if isinstance(usual, tuple) else (usual,)
    return (first if train.target_entropy == "auto" else train.target_entropy, *others)


def user_terms(train: TrainConfig) -> list[Term]:
    terms = [make_plugin(plugin, "train.terms") for plugin in train.terms]
    for plugin, term in zip(train.terms, terms, strict=True):
        if not isinstance(term, Term):
            raise InputError(f"train.terms: {plugin.id} is not a subclass of tqcflow.stages.Term.")
    return terms
