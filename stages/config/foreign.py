"""Our settings, by the keys of Stable-Baselines3 and RLlib. docs/migrating.md has the same."""

_RATES = "train.actor_lr, train.critic_lr and train.alpha_lr"
_LAYERS = "policy.hidden and train.critic_hidden"
_BY_OURS = {
    _RATES: ("learning_rate", "lr"),
    "train.replay_capacity": ("buffer_size", "replay_buffer_config", "capacity"),
    "train.minibatch_size": (
        *("batch_size", "train_batch_size", "train_batch_size_per_learner", "sgd_minibatch_size"),
    ),
    "rollout.random_steps": ("learning_starts", "num_steps_sampled_before_learning_starts"),
    "rollout.steps": ("train_freq", "rollout_fragment_length"),
    "train.updates or train.updates_per_step": ("gradient_steps", "training_intensity"),
    "train.n_step": ("n_steps",),
    "train.initial_alpha, which train.alpha_lr: 0 holds fixed": ("ent_coef",),
    "train.grad_clip": ("max_grad_norm",),
    _LAYERS: ("net_arch", "policy_kwargs", "fcnet_hiddens", "model_config"),
    "policy.activation": ("activation_fn", "fcnet_activation"),
    "policy.encoder": ("features_extractor_class", "conv_filters", "custom_model"),
    "policy.recurrent": ("use_lstm",),
    "policy.normalize_obs": ("norm_obs", "normalize", "observation_filter"),
    "train.normalize_returns": ("norm_reward",),
    "rollout.noise_repeat": ("use_sde", "sde_sample_freq", "action_noise"),
    "rollout.hindsight": ("n_sampled_goal", "replay_buffer_class"),
    "train.prioritized": ("prioritized_replay",),
    "rollout.num_envs": ("n_envs", "num_envs_per_env_runner", "num_envs_per_worker"),
    "rollout.shards": ("num_env_runners", "num_workers", "num_rollout_workers"),
    "env.kwargs": ("env_config",),
    "env.wrappers": ("env_wrapper", "wrapper_class"),
    "env.policy_mapping": ("policy_mapping_fn",),
    "train.policies": ("policies_to_train",),
    "evaluate.episodes": ("n_eval_episodes", "evaluation_duration"),
    "evaluate.every": ("eval_freq", "evaluation_interval"),
    "evaluate.stop_at": ("reward_threshold",),
    "run_on.train.gpus": ("num_gpus", "num_gpus_per_learner"),
    "train.data_parallel": ("num_learners",),
    "track.tensorboard": ("tensorboard_log",),
    "rounds, or the flag --steps": ("total_timesteps", "n_timesteps"),
}
OURS_FOR = {theirs: ours for ours, names in _BY_OURS.items() for theirs in names}
