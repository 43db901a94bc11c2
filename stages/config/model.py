"""Every setting, with its default, range and meaning. docs/config.md is generated from here."""

import hashlib
import json
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    PrivateAttr,
    model_validator,
)

from .conflicts import refuse_conflicts
from .corners import narrowed
from .rules import FIXED, JUDGES, NO_EFFECT, SIMULATOR, ReadBy, locate, marked
from .values import (
    NUMBER,
    Arguments,
    Blocks,
    Copies,
    Count,
    Device,
    Encoder,
    EpisodeLength,
    Fleet,
    Interval,
    Metric,
    Mount,
    NotNegative,
    PolicyId,
    Positive,
    Rate,
    RateSchedule,
    Real,
    Reference,
    Seconds,
    Share,
    Size,
    Text,
    Variable,
    Whole,
    Widths,
    is_schedule,
    is_signal,
    is_step_metric,
    value_at,
)

OFFLINE_UPDATES = 5000
BASELINE_STEPS = 10_000
USUAL_DISCOUNT = 0.99
WHICH_STEPS = (
    "Say which steps it is on: `of: max` or `of: min` for every step, `of: sum` or `of: mean` for "
    "all of them together, or `of: last` for the end of an episode"
)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, ser_json_inf_nan="constants"
    )


class Plugin(Section):
    """A class or function of the user's, and the keyword arguments to call it with."""

    id: Reference
    kwargs: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value


def _name_if_plain(plugin: Any) -> str | dict[str, Any]:
    if not isinstance(plugin, Plugin):  # it was assigned, and is not validated yet
        return plugin
    return plugin.model_dump() if plugin.kwargs else plugin.id


Baseline = Annotated[Plugin, PlainSerializer(_name_if_plain)]


class Connector(Section):
    """A registered action connector's name, and its constructor's arguments."""

    name: str
    parameters: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class EnvConfig(Section):
    """The simulator."""

    id: Annotated[str, SIMULATOR, JUDGES] = ""
    """A registered Gymnasium id, or `module:name`, where name is a class or function that makes a
    Gymnasium or PettingZoo environment, or else an id that the module registers."""
    kwargs: Annotated[dict[str, JsonValue], SIMULATOR, JUDGES] = {}
    """Arguments for the simulator. `${NAME}` in a text is read from the environment inside the
    stage, and is never stored."""
    randomize: Annotated[dict[Text, Interval], SIMULATOR, JUDGES] = {}
    """[Arguments that each episode draws anew](simulators.md#uncertain-parameters), from its seed:
    `{ua: [0.8, 1.2]}`. Two whole numbers, for an argument whose default is one, draw whole numbers.
    A scenario or a case that sets one fixes it."""
    cases: Annotated[str | list[dict[Text, JsonValue]], SIMULATOR, JUDGES] = []
    """[Weeks of data, patients or a fleet](simulators.md#cases): a CSV file or a list, whose rows
    hold arguments for the simulator. The column `use` says `train`, `select` or `test`. Without it
    the rows are split in that order, into 50%, 20% and 30%."""
    wrappers: Annotated[list[Plugin], SIMULATOR, JUDGES] = []
    """Wrappers, innermost first: each `module:name`, or `{id: module:name, kwargs: {…}}`."""
    max_episode_steps: Annotated[EpisodeLength | None, JUDGES] = None
    """Truncate episodes at this length. Unset, the simulator's own limit applies."""
    period: Annotated[Positive | None, NO_EFFECT] = None
    """Seconds in a step. A log with a clock is [brought to it](importing.md#times-and-rewards) or
    refused, and charts show time."""
    action_bounds: Annotated[tuple[Real | list[Real], Real | list[Real]] | None, FIXED] = None
    """`[low, high]`, each one number or a list, in place of the action space's bounds. An
    unbounded space needs it."""
    policy_mapping: Annotated[dict[Text, Text] | Reference | None, JUDGES] = None
    """Which policy plays each agent: a table from agent ids or patterns such as `red_*` to policy
    ids, in which `{agent}` stands for the agent's id, or `module:function` of (agent, episode).
    Unset, all share the policy `default`."""
    policies: dict[PolicyId, Text] = {}
    """Policies that a mapping function picks only sometimes, each with an agent whose spaces it
    has."""
    vector: Annotated[bool, JUDGES] = False
    """The simulator is a Gymnasium `VectorEnv`: `id` is made by `make_vec`, or called with
    `num_envs`. Every round resets all of its instances, and each plays at least one episode."""
    isolate: bool = False
    """Give each simulator instance a process of its own. They then also step in parallel."""
    step_timeout: Seconds | None = 600.0
    """Seconds that making, resetting or stepping the simulator may take before it counts as hung.
    `null` waits for ever."""
    max_failed_episodes: Whole = 0
    """Episodes that each shard of a stage may skip because the simulator failed in them."""
    version: Annotated[Text | None, JUDGES] = None
    """Your label for the simulator's version. It is stored with the samples."""
    files: list[str] = []
    """The simulator's data files or folders. Rollout and evaluate hash them where they run."""
    on_change: Literal["fade_replay", "keep_replay", "drop_replay", "fail"] = "fade_replay"
    """[What a round does](simulators.md#when-it-changes) when `id`, `kwargs`, `randomize`,
    `cases`, `wrappers`, `version` or the contents of `files` differ from the round before."""

    _fixed: frozenset[str] = PrivateAttr(frozenset())
    _lists: dict[str, Any] = PrivateAttr({})

    @property
    def varies(self) -> bool:
        """Whether each episode has arguments of its own."""
        return bool(self.randomize or self.cases)

    @property
    def fixed_arguments(self) -> frozenset[str]:
        """Those of `kwargs` that no case may replace."""
        return self._fixed

    @property
    def scheduled_lists(self) -> dict[str, Any]:
        """The lists that some of `kwargs` were read from. The simulator may want them whole."""
        return self._lists

    def with_arguments(self, arguments: Mapping[str, Any]) -> Self:
        drawn = {key: ends for key, ends in self.randomize.items() if key not in arguments}
        changed = self.model_copy(
            update={"kwargs": {**self.kwargs, **arguments}, "randomize": drawn}
        )
        changed._fixed = self._fixed.union(arguments)
        changed._lists = {key: x for key, x in self._lists.items() if key not in arguments}
        return changed


class RolloutConfig(Section):
    """Collecting episodes."""

    steps: Whole = 1000
    """Environment steps in a round, at least: episodes are always played to their end. With 0,
    rounds learn from the replay alone."""
    baseline_steps: Count | None = BASELINE_STEPS
    """The steps that the baseline plays for `start_from: baseline`. With `null`, as many as
    `steps`."""
    random_steps: Whole | Literal["auto"] = "auto"
    """A round acts at random if the run has fewer rows than this before it. `auto` is 1,000, and
    up to 20,000 [while no reward has been found](concepts.md#the-plan)."""
    shards: Fleet = 1
    """Parts that a round is collected in, in parallel. Each writes its own file."""
    num_envs: Fleet = 1
    """Simulators that each shard steps side by side, with batched inference."""
    lag: Annotated[int, Field(ge=0, le=1), NUMBER] = 0
    """With 1, a round is collected while the one before it trains, by the policy of the round
    before that."""
    env_kwargs: dict[str, JsonValue] = {}
    """Arguments over `env.kwargs`, for collecting only. For a curriculum, a number may be a
    schedule such as `[[0, 0.1], [50000, 1]]`, which is read at the start of each round. Such
    a list is a schedule if the argument is a number in `env.kwargs`, or else by default."""
    noise_repeat: Count | Literal["auto"] = "auto"
    """Hold the policy's noise, and a random action, for this many steps. `auto` is 1, and more
    where [the horizon](concepts.md#the-plan) is long."""
    hindsight: Copies = 0
    """Relabelled copies of each step of a goal environment. `true` is 4."""
    postprocessors: list[Plugin] = []
    """Functions or classes that shape each trajectory's `train_rewards`, or add columns. They are
    written like `env.wrappers`."""
    callbacks: list[Plugin] = []
    """Classes whose methods are called as episodes are played, written like `env.wrappers`."""
    info_columns: list[str] = []
    """Keys of each step's info to store, as the columns `info_KEY`."""

    @property
    def held_steps(self) -> int:
        return 1 if self.noise_repeat == "auto" else self.noise_repeat

    @property
    def slot_steps(self) -> int:
        """Each slot plays whole episodes until it has this many steps."""
        return math.ceil(self.steps / (self.shards * self.num_envs))


class PolicyConfig(Section):
    """The actor."""

    hidden: Annotated[Widths, FIXED] = [128]
    """Widths of the hidden layers."""
    blocks: Annotated[Blocks, FIXED] = 1
    """Residual blocks with layer normalisation, after the last hidden layer and as wide as it. With
    0, the network is a plain multilayer perceptron."""
    activation: Annotated[Literal["relu", "elu", "tanh"], FIXED] = "relu"
    """Between the layers of the actor and of the critics. The tuned update has only `relu`."""
    encoder: Annotated[Encoder, FIXED] = "auto"
    """`auto` gives convolutions to each image in the observation, and `flat` reads pixels like any
    other numbers. `module:Class` is [a torch module of your own](tasks.md#your-own-encoder)."""
    normalize_obs: Annotated[bool, FIXED] = True
    """Scale Box observations by the mean and deviation of all those collected so far."""
    obs_clip: Annotated[Positive, FIXED] = 10.0
    """Normalised observations are clipped to this many deviations."""
    history: Annotated[Annotated[int, Field(ge=0, le=256), NUMBER] | Literal["auto"], FIXED] = (
        "auto"
    )
    """[How many past actions the policy sees](tasks.md#history), with the observation's last
    change. `auto` is 0 unless the first round's rows show that the past matters."""
    recurrent: Annotated[Literal["gru", "lstm"] | None, FIXED] = None
    """Give the actor and the critics a memory."""
    memory_size: Annotated[int, Field(ge=1, le=4096), NUMBER, FIXED] = 64
    """The width of that memory."""
    max_seq_len: Count = 16
    """The rows in one training sequence of a recurrent policy."""
    burn_in: Annotated[int, Field(ge=0, le=10_000), NUMBER] = 16
    """How many of its episode's preceding rows a sequence's initial state is computed from."""
    residual: Annotated[Rate | None, FIXED] = None
    """[A residual policy](starting.md#a-residual-policy) sees the action of `evaluate.baseline`,
    and adds at most this share of the action's range."""
    max_change: Annotated[Positive | list[Positive] | None, FIXED] = None
    """[The most that an action may move in a step](limits.md#a-hard-rate-limit), in its own units:
    one number, or one for each continuous action."""
    bounds: Annotated[Reference | None, FIXED] = None
    """[Hard bounds on the action](limits.md#hard-bounds): `module:name` of a function from an
    observation to `(low, high)`, in the action's units. It wins over `residual` and
    `max_change`."""
    connectors: Annotated[list[Connector], FIXED] = []
    """Action connectors of your own: each a name, or `{name: …, parameters: {…}}`. They get the
    action in the environment's units, before it is clipped."""

    @property
    def past_steps(self) -> int:
        return 0 if self.history == "auto" else self.history

    @property
    def user_encoder(self) -> str | None:
        return self.encoder if ":" in self.encoder else None

    def saved_connectors(self) -> list[dict[str, Any]]:
        return [connector.model_dump() for connector in self.connectors]


class TrainConfig(Section):
    """The TQC learner."""

    recipe: Annotated[Literal["classic", "modern"], FIXED] = "modern"
    """`modern` is the defaults on this page. `classic` is [the published TQC](#presets): it
    replaces the defaults of the keys that you do not set."""
    n_quantiles: Annotated[int, Field(ge=1, le=1024), NUMBER, FIXED] = 25
    """M: the quantiles that each critic predicts."""
    n_critics: Annotated[int, Field(ge=1, le=64), NUMBER, FIXED] = 2
    """N: the number of critics."""
    top_quantiles_to_drop_per_net: Whole | Literal["auto"] = "auto"
    """d: the target leaves out the highest N·d atoms. Raise it if values are overestimated. `auto`
    is a fifth of `n_quantiles` [where episodes can fail](concepts.md#the-plan), and
    otherwise 0."""
    critic_hidden: Annotated[Widths | Literal["auto"], FIXED] = "auto"
    """Widths of each critic's hidden layers. `auto` is `[128]`, or `[256]` for a large task: one
    with over 128 observed numbers and actions."""
    critic_blocks: Annotated[Blocks, FIXED] = 1
    """Each critic's residual blocks, as in `policy.blocks`."""
    normalize_returns: Annotated[bool, FIXED] = True
    """Let the critics learn values of about unit size, whatever the rewards' scale and offset. The
    temperature and `huber_threshold` are then in those units."""
    outlier_factor: Annotated[Real, Field(gt=1)] | None = 1000.0
    """A reward or observation that lies this many times the range of the others outside that range
    is kept out of the normalising statistics. A reward is still learnt whole, unless it is this
    factor squared times the size of the others, or a hundred times that at a termination."""
    huber_threshold: Positive = 0.03
    """The critics' loss is quadratic for errors below this, and linear above."""
    actor_delay: Annotated[int, Field(ge=1, le=100), NUMBER, FIXED] = 2
    """The actor and the temperature change in every nth update."""
    actor_value: Literal["auto", "mean", "min"] = "auto"
    """Whether the actor follows the critics' mean value of an action, or the lowest critic's.
    `auto` is `min` where episodes can fail."""
    boltzmann_weight: NotNegative = 1.0
    """For discrete actions, the weight of a cross-entropy that pulls the actor to softmax(Q / α).
    Without it, an action whose probability has fallen to almost 0 never recovers."""
    imitation: NotNegative = 0.07
    """With `start_from`, the weight of behaviour cloning on the replay's actions. It is divided by
    the error that cloning left, so a deterministic controller is followed more closely than a noisy
    one."""
    imitation_half_life: Count = 5000
    """The behaviour-cloning weight halves after this many environment steps."""
    keep_limits: bool = True
    """[Learn to keep](limits.md) the limits on `info_KEY`, `obs_NAME`, `action_change` and
    `saturation`. If false, they only judge."""
    terms: list[Plugin] = []
    """[Terms of your own](../CONTRIBUTING.md#adding-a-loss-term) in the actor's loss, written like
    `env.wrappers`."""
    gamma: Share | Literal["auto"] = "auto"
    """The discount. With a baseline, `auto` [is measured](concepts.md#the-plan). Without one it is
    0.99, or as low as 0.95 where the time limit is short."""
    tau: Rate = 0.02
    """How far the target critics move towards the critics in each update."""
    n_step: Annotated[int, Field(ge=1, le=1000), NUMBER] | Literal["auto"] = "auto"
    """Steps of real reward in a target before it bootstraps. `auto` is 1, and more [where the
    horizon is long or the task is large](concepts.md#the-plan)."""
    actor_lr: Rate | RateSchedule = 5e-4
    """Adam's rate for the actor. Each rate may be a schedule, such as `[[0, 1e-3], [1e6, 1e-4]]`:
    straight lines between environment steps. It is read at the start of each round."""
    critic_lr: Rate | RateSchedule = 5e-4
    """Adam's rate for the critics."""
    alpha_lr: Share | RateSchedule = 2e-3
    """Adam's rate for the temperature. 0 fixes it."""
    initial_alpha: Positive = 0.01
    """The temperature at the start of the run."""
    target_entropy: Real | Literal["auto"] = "auto"
    """The entropy that the temperature steers to; in mixed actions, that of the continuous part.
    `auto` follows from the next two keys."""
    entropy_per_action: Real | Literal["auto"] = "auto"
    """That entropy, for each dimension of continuous actions. `auto` is −0.5, and down to −3
    [where the noise costs too much](concepts.md#the-plan)."""
    entropy_fraction: Annotated[float, Field(ge=0, lt=1), NUMBER] = 0.4
    """The share of ln(actions) that `auto` aims for with discrete actions."""
    grad_clip: Positive | None = None
    """The largest gradient norm, for the actor and for the critics."""
    minibatch_size: Annotated[int, Field(ge=1, le=2**20), NUMBER] = 128
    """Rows in one update."""
    num_sgd_iter: Count = 1
    """Epochs over each round's train batch, which is that many times smaller. 1 is ordinary
    uniform replay."""
    standardize_fields: list[Literal["rewards"]] = []
    """Columns to standardise in each train batch. Shifting rewards changes a task that can
    terminate. For observations there is `policy.normalize_obs`."""
    updates_per_step: Positive = 1.0
    """Updates in a round for each environment step that it collected."""
    updates: Count | None = None
    """A fixed number of updates in a round, instead. Unset, a round that collects nothing makes
    5,000."""
    replay_capacity: Count = 1_000_000
    """Train on this many of the newest rows."""
    frame_capacity: Size = "4g"
    """The most memory that image frames may take in the replay. Older rows are dropped first."""
    prioritized: bool = False
    """Draw rows in proportion to their last loss to the power 0.6, with importance weights to the
    power 0.4."""
    policies: Annotated[Annotated[list[Text], Field(min_length=1)] | None, JUDGES] = None
    """The policies that learn, and whose rewards make the score. Unset, all. Others are frozen."""
    device: Device = "auto"
    """`auto` (a GPU where there is one), `cpu`, `cuda` or `cuda:N`."""
    tf32: bool = False
    """Let a GPU multiply matrices in TensorFloat-32, which is faster and less exact."""
    threads: Annotated[int, Field(ge=1, le=256), NUMBER] | None = None
    """CPU threads for the update. Unset, the usable cores, up to 8."""
    data_parallel: Annotated[int, Field(ge=1, le=64), NUMBER] = 1
    """Processes that share each minibatch through torch.distributed, with one GPU each if any."""
    keep_learners: Annotated[int, Field(ge=2), NUMBER] | Literal["all"] = 20
    """Keep the learner files of this many newest rounds, and of the promoted one."""

    @property
    def dropped_quantiles(self) -> int:
        drop = self.top_quantiles_to_drop_per_net
        return self.n_quantiles // 5 if drop == "auto" else drop

    @property
    def discount(self) -> float:
        return USUAL_DISCOUNT if self.gamma == "auto" else self.gamma

    @property
    def return_steps(self) -> int:
        return 1 if self.n_step == "auto" else self.n_step

    def updates_per_epoch(self, env_steps: int) -> int:
        usual = max(round(self.updates_per_step * env_steps), 1) if env_steps else OFFLINE_UPDATES
        return math.ceil((self.updates or usual) / self.num_sgd_iter)

    @model_validator(mode="after")
    def _some_atoms_remain(self) -> Self:
        if self.dropped_quantiles >= self.n_quantiles:
            raise ValueError(
                f"train.top_quantiles_to_drop_per_net ({self.top_quantiles_to_drop_per_net}) "
                f"must be less than train.n_quantiles ({self.n_quantiles})"
            )
        return self


def _unset(value: Any) -> bool:
    return value is None


class End(NamedTuple):
    """One end of a limit."""

    name: Literal["min", "max"]
    level: float | Literal["baseline"]
    sign: int
    """Of the direction that leads outside."""
    inside: str
    outside: str


class Limit(Section):
    """The range that a metric must stay in."""

    min: Real | Literal["baseline"] | None = None
    max: Real | Literal["baseline"] | None = None
    of: Literal["last", "sum", "mean", "max", "min"] | None = Field(None, exclude_if=_unset)
    rate: Annotated[Real, Field(ge=0, lt=1)] | None = Field(None, exclude_if=_unset)

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, value: Any) -> Any:
        pair = isinstance(value, list) and len(value) == 2
        return {"min": value[0], "max": value[1]} if pair else value

    @model_validator(mode="after")
    def _can_be_kept(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("each of evaluate.limits needs a min or a max")
        if isinstance(self.min, float) and isinstance(self.max, float) and self.min > self.max:
            raise ValueError(f"evaluate.limits has a min of {self.min:g} above its max")
        return self

    @property
    def ends(self) -> list[End]:
        lower = [] if self.min is None else [End("min", self.min, -1, "at least", "below")]
        return lower if self.max is None else [*lower, End("max", self.max, 1, "at most", "above")]

    @property
    def uses_baseline(self) -> bool:
        return "baseline" in (self.min, self.max)

    def over_steps(self, metric: str) -> str:
        """`of`, or what it is for this metric when it is unset."""
        return self.of or ("last" if is_signal(metric) else "mean")

    def on_each_episode(self, metric: str) -> bool:
        """Whether it is on single episodes, as opposed to a metric of them all."""
        return self.rate is not None or not {metric, self.of}.isdisjoint(("max", "min"))

    def is_a_rate(self, metric: str) -> bool:
        """Whether it bounds a share of episodes. `max: 0` on a count does, since it means never."""
        return self.on_each_episode(metric) or (metric.startswith("info_") and self.max == 0)


class EvaluateConfig(Section):
    """Scoring checkpoints."""

    episodes: Annotated[int, Field(ge=1, le=1_000_000), NUMBER, JUDGES] = 10
    """Episodes in a score. They have the same seeds in every round."""
    every: Count = 1
    """Score every nth round. The last round of a flow run is always scored."""
    shards: Fleet = 1
    """Parts that the episodes are played in, in parallel. The score does not depend on it."""
    metric: Annotated[Literal["mean", "iqm", "worst_tenth", "success_rate"], JUDGES] = "mean"
    """What promotion compares: the mean of all returns, of their middle half or of their worst
    tenth, or the rate of `is_success` or `success` in an episode's last info."""
    scenarios: Annotated[dict[Text, Arguments], JUDGES] = {}
    """Other conditions to play the same seeds in: each a name, and arguments over `env.kwargs`."""
    baseline: Annotated[Baseline | None, JUDGES] = None
    """[A controller that a round must beat](evaluating.md#the-baseline): `module:name` of a
    function from observation to action, a class or an instance, or `{id: …, kwargs: {…}}`."""
    limits: Annotated[dict[Metric, Limit], JUDGES] = {}
    """What a round must keep, also in every scenario: each [a metric and its
    range](evaluating.md#limits), as `{min: …, max: …, of: …, rate: …}`."""
    confidence: Annotated[Real, Field(ge=0.5, lt=1), JUDGES] = 0.95
    """The chance that the run never calls a round fit that is not, however many rounds try."""
    max_episodes: Annotated[int, Field(ge=2, le=1_000_000), NUMBER] = 2000
    """The most fresh episodes that one confirmation plays in each scenario."""
    promote: Literal["auto", "manual"] = "auto"
    """With `manual`, only `tqcflow promote` does."""
    stop_at: Annotated[Real | None, NO_EFFECT] = None
    """Stop training once the promoted round keeps the rules, and reaches this value of `metric`
    also on the episodes that did not pick it."""
    video: bool = False
    """Record one episode of each scored round, for the report. It needs the `video` extra, and a
    Gymnasium simulator that takes `render_mode="rgb_array"`."""
    tolerance: NotNegative | None = None
    """A round that scores this much below the promoted one has regressed. Unset, a tenth of the
    promoted score's size."""

    @property
    def has_rules(self) -> bool:
        return bool(self.limits or self.baseline)

    @model_validator(mode="after")
    def _limits_fit_their_metrics(self) -> Self:
        for name, limit in self.limits.items():
            key = f"evaluate.limits.{name}"
            if limit.of and not is_step_metric(name):
                raise ValueError(
                    f"{key} takes no `of`, which is for info_KEY, obs_NAME, action_change and "
                    "saturation"
                )
            if name.startswith("obs_") and not limit.of:
                raise ValueError(f"{key} needs `of`. {WHICH_STEPS}")
            if name == "std" and limit.rate is not None:
                raise ValueError(f"{key} takes no rate, because one episode has no deviation")
            if limit.uses_baseline and not self.baseline:
                raise ValueError(f"{key} says baseline, but evaluate.baseline names no controller")
        return self


class Placement(Section):
    """Where and how one stage runs. It cannot change a result."""

    image: str | None = None
    """The container image. Unset, `tqcflow-STAGE`, or in a work pool that pool's own."""
    volumes: list[Mount] = []
    """Mounts for the container, each `SOURCE:TARGET` or `SOURCE:TARGET:ro`. A source that starts
    with `/`, `.` or `~` is a path, and any other a named volume."""
    env: list[Variable] = []
    """Names of environment variables to pass on to the container. Those that the config uses as
    `${NAME}`, and the `AWS_*` ones of an S3 run, are passed anyway."""
    network: str | None = None
    """The container's network. Unset, the host's if the store is on loopback, else the default."""
    cpus: Positive | None = None
    """The container's CPU limit, or the CPUs that a Ray task reserves. On any runner, it is also
    the most processes that a score is played in."""
    memory: Size | None = None
    """The container's memory limit, or the memory that a Ray task reserves, such as `4g`."""
    work_pool: str | None = None
    """The Prefect work pool, for `--runner pool`."""
    job_variables: dict[str, JsonValue] = {}
    """Values for that pool's job template, such as a node selector. Prefect stores them. With
    `--runner ray`, options of `ray.remote`, such as `resources`."""
    keep_warm: bool = True
    """Keep the stage's container, job or Ray actor for the flow's next round. If false, it ends
    with each round, and gives its GPU back."""
    retries: Annotated[int, Field(ge=0, le=100), NUMBER] = 2
    """Further tries after a fault that may pass. Bad config is never retried."""
    timeout: Seconds | None = None
    """How long one try may take: seconds, or a time such as `2h`."""


class TrainPlacement(Placement):
    gpus: Whole | Literal["auto", "all"] = "auto"
    """GPUs to ask for. `auto` is all that the container engine has, or on Ray one for each
    process if the cluster has any, unless `train.device` is `cpu`. It is an error if the stage
    then sees fewer than you asked for."""


class RunOn(Section):
    """`run_on.rollout`, `run_on.train` and `run_on.evaluate` each take these keys, and only
    `run_on.train` takes `gpus`. They cannot change a result, and apply at once. Confirmation runs
    where evaluate does."""

    rollout: Placement = Placement()
    train: TrainPlacement = TrainPlacement()
    evaluate: Placement = Placement()

    def of(self, stage: str) -> Placement:
        return getattr(self, stage)


class TrackConfig(Section):
    """[Trackers](developing.md#trackers) that hear of each round as it ends."""

    tensorboard: str | None = None
    """A folder for TensorBoard's events. It needs the `tensorboard` extra."""
    mlflow: str | None = None
    """The address of an MLflow tracking server. It needs the `mlflow` extra."""


class Config(Section):
    """The run as a whole."""

    seed: Annotated[Whole, FIXED, JUDGES] = 0
    """All of a run's randomness derives from it."""
    rounds: Annotated[Count, NO_EFFECT] = 100
    """The round to train up to, unless `--rounds`, `--steps` or `--more` is given."""
    preset: Annotated[Literal["auto", "none", "paper", "large"], FIXED] = "auto"
    """`auto` takes our settings for a known environment id, and `paper` those of the TQC paper.
    `large` spends more computing on each step, for a GPU or a slow simulator."""
    start_from: Annotated[Annotated[str, Field(min_length=1)] | None, FIXED] = None
    """[What the first policy comes from](starting.md): `logs` for the imported rows, `baseline` for
    `evaluate.baseline`, or the address of a run or of a Stable-Baselines3 `.zip`."""
    start_statistics: Annotated[str | None, FIXED] = None
    """The file that `VecNormalize.save` wrote, if that `.zip` was trained with one. `none` says
    that it was not."""
    imports: Annotated[list[str], JUDGES, ReadBy(("rollout", "evaluate"))] = []
    """Modules that rollout and evaluate import before they make the simulator."""
    env: Annotated[EnvConfig, ReadBy(("rollout", "evaluate"))] = EnvConfig()
    rollout: Annotated[RolloutConfig, ReadBy(("rollout",))] = RolloutConfig()
    policy: Annotated[PolicyConfig, ReadBy(("train",))] = PolicyConfig()
    train: Annotated[TrainConfig, ReadBy(("train",))] = TrainConfig()
    evaluate: Annotated[EvaluateConfig, ReadBy(("evaluate",))] = EvaluateConfig()
    track: Annotated[TrackConfig, NO_EFFECT] = TrackConfig()
    run_on: Annotated[RunOn, NO_EFFECT, ReadBy(("rollout", "train", "evaluate"))] = RunOn()

    @model_validator(mode="after")
    def _options_combine(self) -> Self:
        refuse_conflicts(self)
        for key, points in self.schedules().items():
            if any(a[0] >= b[0] for a, b in pairwise(points)):
                raise ValueError(f"rollout.env_kwargs.{key} is a schedule, so its steps must rise")
        return self

    @property
    def clones(self) -> bool:
        """Whether the first policy is learnt by imitation."""
        return self.start_from in ("logs", "baseline")

    @property
    def source(self) -> str | None:
        """The address of the run or model that the first policy is copied from."""
        return None if self.clones else self.start_from

    @property
    def learnt_limits(self) -> dict[str, Limit]:
        """Those that steer learning."""
        limits = self.evaluate.limits.items() if self.train.keep_limits else ()
        return {name: limit for name, limit in limits if is_step_metric(name)}

    @property
    def learnt_infos(self) -> list[str]:
        """The keys of the info that those limits are on."""
        return [x.removeprefix("info_") for x in self.learnt_limits if x.startswith("info_")]

    @property
    def gpus_required(self) -> int:
        """How many a train stage must see, if a runner has placed it."""
        gpus, device = self.run_on.train.gpus, self.train.device
        if device == "cpu" or (gpus, device) == ("auto", "auto"):
            return 0
        return gpus if isinstance(gpus, int) else self.train.data_parallel

    def with_arguments(self, arguments: Mapping[str, Any]) -> Self:
        """With these over `env.kwargs`, and neither drawn nor taken from a case."""
        return self.model_copy(update={"env": self.env.with_arguments(arguments)})

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """With these values, unchecked, for keys of its sections such as `train.gamma`."""
        changed = self
        for key, value in settings.items():
            section, name = key.split(".")
            inner = getattr(changed, section).model_copy(update={name: value})
            changed = changed.model_copy(update={section: inner})
        return changed

    @property
    def collects_as_vector(self) -> bool:
        """Otherwise a vector simulator is made as vectors of one, which is slower."""
        rollout, policy = self.rollout, self.policy
        on_single_episodes = (
            *(rollout.hindsight, rollout.postprocessors, rollout.callbacks, rollout.info_columns),
            *(policy.residual, policy.bounds, policy.connectors, self.env.varies),
        )
        return self.env.vector and not any(on_single_episodes)

    def in_scenario(self, name: str | None) -> Self:
        """None is the usual conditions. A corner of `env.randomize` counts as a scenario."""
        if name is None:
            return self
        if name in self.evaluate.scenarios:
            return self.with_arguments(self.evaluate.scenarios[name])
        env = self.env.model_copy(update={"randomize": narrowed(self.env.randomize, name)})
        return self.model_copy(update={"env": env})

    def schedules(self) -> dict[str, list[tuple[int, float]]]:
        """Of `rollout.env_kwargs`. Another list of pairs, such as waypoints, is a plain value."""
        pairs = {key: x for key, x in self.rollout.env_kwargs.items() if is_schedule(x)}
        return {key: x for key, x in pairs.items() if self._is_scheduled(key, x)}

    def _is_scheduled(self, key: str, points: list[tuple[int, float]]) -> bool:
        if key in self.env.kwargs:
            return isinstance(self.env.kwargs[key], int | float)
        steps = [step for step, _ in points]
        rising = all(first < second for first, second in pairwise(steps))
        return rising and all(x >= 0 and x % 1 == 0 for x in steps)

    def collecting_at(self, step: int) -> Self:
        """With `rollout.env_kwargs`, as they are after this many steps, among `env.kwargs`."""
        now = {key: value_at(points, step) for key, points in self.schedules().items()}
        changed = self.with_arguments(self.rollout.env_kwargs | now)
        changed.env._lists = {k: x for k, x in self.schedules().items() if k not in self.env.kwargs}
        return changed

    def as_json(self) -> dict[str, Any]:
        return json.loads(Config.__pydantic_serializer__.to_json(self))

    def effective_settings(self) -> dict[str, Any]:
        """The settings that can change a round's result."""
        settings = self.as_json()
        for key in marked(Config, NO_EFFECT):
            table, name = locate(settings, key)
            del table[name]
        return settings

    def digest(self) -> str:
        return fingerprint(self.effective_settings())


def fingerprint(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
