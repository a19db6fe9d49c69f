"""The typed sections of a config that are not plugins. The defaults are mostly the paper's."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, cast

from mage_pl.core.errors import ConfigError, require_positive, require_range
from mage_pl.core.loss import Loss
from mage_pl.core.prompt_settings import PromptSettings
from mage_pl.core.teacher import Teacher

# A constant, or [step, value] points joined by straight lines.
Schedule = float | list[tuple[int, float]]
ReplyFormat = Literal["tagged", "boxed", "plain", "bare", "choice"]
MAX_EPISODES = 10_000
MAX_STALENESS = 64
MAX_VOCABULARY = 100_000
MAX_META_EPISODES = 1_000_000  # played at once


def value_at(schedule: Schedule, step: int) -> float:
    for (start, first), (end, last) in pairwise(points := _points(schedule)):
        if step < end:
            return first + (last - first) * max(step - start, 0) / (end - start)
    return points[-1][1]


def ever_positive(schedule: Schedule) -> bool:
    return any(value > 0 for _, value in _points(schedule))


def _points(schedule: Schedule) -> list[tuple[int, float]]:
    return schedule if isinstance(schedule, list) else [(0, schedule)]


def _require_schedules(owner: object, *fields: str) -> None:
    for name in fields:
        schedule = getattr(owner, name)
        points = _points(schedule)
        if not points or any(a >= b for (a, _), (b, _) in pairwise(points)):
            raise ConfigError(f"{name} needs [step, value] points with rising steps")
        if not all(0 <= value < math.inf for _, value in points):
            raise ConfigError(f"{name} must be finite and not negative, got {schedule}")


@dataclass(frozen=True, kw_only=True)
class LoraSettings:
    """Low-rank adapters over frozen weights.

    Args:
        rank: The rank of each adapter.
        alpha: An adapter's output is scaled by alpha / rank.
        targets: Names of the layers to adapt; null for every linear layer but the output.
    """

    rank: int = 16
    alpha: float = 32.0
    targets: list[str] | None = None

    def __post_init__(self) -> None:
        require_positive(self, "rank", "alpha")


@dataclass(frozen=True, kw_only=True)
class ScratchSettings:
    """The random Llama that the model name `scratch` stands for.

    Args:
        layers: Transformer layers.
        width: The hidden size.
        heads: Attention heads.
        words: Texts that get a token of their own; all else is read byte by byte.
        seed: Fixes the initial weights.
        vocabulary: The most tokens to learn from the environment's text. None spans two lines.
    """

    layers: int = 2
    width: int = 64
    heads: int = 4
    words: list[str] = field(default_factory=list)
    seed: int = 0
    vocabulary: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "layers", "width", "heads")
        require_range(self, "vocabulary", high=MAX_VOCABULARY)
        if self.width % (2 * self.heads):
            raise ConfigError(f"width must be a multiple of twice the heads, got {self.width}")


@dataclass(frozen=True, kw_only=True)
class PolicySettings:
    """The language model.

    Args:
        name: A Hugging Face causal model, by name or folder; or `scratch`.
        lora: Adapter settings; null for full fine-tuning.
        adapter: A PEFT folder to start from. KL is measured from that start.
        scratch: The shape of the `scratch` model.
        chat_options: Passed to the chat template, such as `enable_thinking`. `date` is the day
            that it takes for today.
        token_tree: Compute shared prefixes once, if the model allows. False forces padded rows.
        activation_checkpointing: Save memory by computing each layer again in the backward pass.
        trust_remote_code: Run Python code that comes with the model.
    """

    name: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    lora: LoraSettings | None = field(default_factory=LoraSettings)
    scratch: ScratchSettings = field(default_factory=ScratchSettings)
    chat_options: dict[str, Any] = field(default_factory=dict)
    token_tree: bool = True
    activation_checkpointing: bool = False
    trust_remote_code: bool = False
    adapter: str | None = None


@dataclass(frozen=True, kw_only=True)
class ReplySettings:
    """How the model answers one kind of turn.

    Args:
        format: `tagged` is free reasoning and then a tag, and `boxed` the same with LaTeX's box;
            `plain` is free text that is all answer, and `bare` the same with no instruction in
            the prompt; `choice` is decoding constrained to the legal answers.
        max_tokens: A free reply is cut here.
    """

    format: ReplyFormat = "tagged"
    max_tokens: int = 512

    def __post_init__(self) -> None:
        require_positive(self, "max_tokens")


@dataclass(frozen=True, kw_only=True)
class RolloutSettings:
    """How a meta-episode is played.

    Args:
        episodes: Episodes in a meta-episode.
        start: Whether a later episode repeats the initial state, draws a fresh one, or is the
            next task of a pack.
        stop_on_success: End a training meta-episode at its first win. Evaluation plays on.
        total_turns: In training, restart until this many actions are used, however many episodes
            that makes; `auto` is `episodes` times the turn limit. Evaluation plays `episodes`.
        action: The reply that moves.
        reflection: The reply between episodes.
        list_actions: End each prompt with the legal answers.
        temperature: Of sampling in training, and of the log-probabilities that are trained.
        max_prompt_tokens: A longer prompt loses its oldest memory.
        invalid_penalty: Taken from a turn that is unreadable or illegal.
        length_penalty: Taken from a free reply at its limit; it rises from 0 at half the limit.
        misreport_penalty: Taken from a reflection that does not restate how the episode ended.
        prompts: A system message, and other wording for each part of a prompt.
        max_staleness: Steps by which the weights that play may lag. Above 0, later steps are
            played during an update.
    """

    episodes: int = 3
    start: Literal["same", "fresh", "pack"] = "same"
    stop_on_success: bool = False
    total_turns: int | Literal["auto"] | None = None
    action: ReplySettings = field(default_factory=ReplySettings)
    reflection: ReplySettings = field(default_factory=ReplySettings)
    list_actions: bool = True
    temperature: float = 1.0
    max_prompt_tokens: int = 4096
    invalid_penalty: float = 0.5
    length_penalty: float = 0.0
    misreport_penalty: float = 0.0
    prompts: PromptSettings = field(default_factory=PromptSettings)
    max_staleness: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "episodes", "temperature", "max_prompt_tokens")
        require_range(self, "episodes", low=1, high=MAX_EPISODES)
        require_range(self, "invalid_penalty", "length_penalty", "misreport_penalty")
        require_range(self, "max_staleness", high=MAX_STALENESS)
        if self.total_turns != "auto":
            require_positive(self, "total_turns")


@dataclass(frozen=True, kw_only=True)
class LossSettings:
    """The loss.

    Args:
        policy: The plugin that gives each sampled token its loss.
        clip: PPO's bound on how far the probability ratio counts.
        dual_clip: The largest ratio that counts for a negative advantage in `ppo`; null for
            no bound.
        entropy: The weight of the entropy bonus.
        uniform_kl: The weight of KL(uniform || policy) over the legal tokens of a constrained
            reply. Unlike entropy, it still pulls once a choice is nearly certain.
        explore: The turns that get those two terms.
        kl: The weight of the k3 estimate of KL to the untrained model.
        importance_cap: The most that a token counts for being likelier to the trainer than it
            was to the sampler.
        mismatch: Whether that ratio is a token's or its whole reply's, and whether one above the
            cap is cut down to it or counts for nothing.
    """

    policy: Loss = cast(Any, "ppo")
    clip: float = 0.2
    dual_clip: float | None = 3.0
    entropy: Schedule = 0.001
    uniform_kl: Schedule = 0.0
    explore: Literal["all", "actions"] = "all"
    kl: Schedule = 0.0
    importance_cap: float = 2.0
    mismatch: Literal["token_truncate", "token_mask", "sequence_truncate", "sequence_mask"] = (
        "token_truncate"
    )

    def __post_init__(self) -> None:
        require_range(self, "clip")
        require_range(self, "dual_clip", "importance_cap", low=1)
        _require_schedules(self, "entropy", "uniform_kl", "kl")


@dataclass(frozen=True, kw_only=True)
class OptimizerSettings:
    """AdamW, and how a step's turns are fed to it.

    Args:
        lr: The learning rate.
        betas: AdamW's decay rates.
        eps: AdamW's floor under the denominator.
        weight_decay: AdamW's weight decay.
        max_grad_norm: Gradients are clipped to this norm; null for no clipping.
        epochs: Passes over a step's turns.
        minibatch_turns: Turns in one update; null for all of the step's.
        micro_batch_tokens: Tokens in one forward pass; null for 1024, or twice the longest turn
            if that is more. It sets memory use, not the gradient.
        reuse_gb: On a CPU, memory for results of sampling that spare the update most of its
            forward pass. It too sets memory use and speed, not the gradient.
    """

    lr: Schedule = 1e-5
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.01
    max_grad_norm: float | None = 1.0
    epochs: int = 1
    minibatch_turns: int | None = None
    micro_batch_tokens: int | None = None
    reuse_gb: float = 1.25

    def __post_init__(self) -> None:
        _require_schedules(self, "lr")
        require_range(self, "weight_decay", "reuse_gb")
        require_positive(self, "eps", "max_grad_norm", "epochs")
        require_positive(self, "minibatch_turns", "micro_batch_tokens")
        if not all(0 <= beta < 1 for beta in self.betas):
            raise ConfigError(f"betas must be at least 0 and below 1, got {self.betas}")


@dataclass(frozen=True, kw_only=True)
class WarmStartSettings:
    """Supervised updates before the first step.

    Args:
        steps: The number of updates; 0 for no warm start.
        tasks: Chats or meta-episodes in each.
        lr: The learning rate. A schedule counts these updates.
        demonstrations: A file of chats, a run's folder or rollouts, or `expert` for the
            environment's. With null, reflections alone are taught: to state what was seen.
        min_reward: Of stored rollouts, imitate the episodes with this reward or more; null for
            those that were won.
        teacher: A plugin that plays the demonstrations, in place of `demonstrations`.
    """

    steps: int = 0
    tasks: int = 16
    lr: Schedule = 1e-3
    demonstrations: str | None = None
    min_reward: float | None = None
    teacher: Teacher | None = None

    def __post_init__(self) -> None:
        require_range(self, "steps")
        require_positive(self, "tasks")
        _require_schedules(self, "lr")
        if not ever_positive(self.lr):
            raise ConfigError(f"lr must be above 0, got {self.lr}")
        require_range(self, "tasks", low=1, high=MAX_META_EPISODES)
        require_range(self, "min_reward", low=-math.inf)
        if self.min_reward is not None and self.demonstrations in (None, "expert"):
            raise ConfigError("min_reward filters stored rollouts: name them in `demonstrations`")
        if self.teacher and self.demonstrations:
            raise ConfigError("teacher plays the demonstrations: set one of the two to null")


@dataclass(frozen=True, kw_only=True)
class PanelSettings:
    """A fixed set of tasks to evaluate on.

    Args:
        tasks: Tasks to play. Where they are a fixed list, none is taken twice; null takes all.
        samples: Meta-episodes on each task. More than one gives the unbiased pass@k.
        seed: Fixes the tasks and their draws. The run's seed has no part in them.
        temperature: Of sampling; 0 is greedy.
        top_p: Sample from the likeliest tokens that reach this probability.
        top_k: Sample from this many tokens; 0 for all.
        exact: In place of all the above, decode greedily over every start, opponent and seat,
            weighted by their chances.
        move_samples: Free replies at each prompt, to estimate `sampled_exploitability`. Null is 64
            where replies have at most 64 tokens, and else none: long ones would take hours.
    """

    tasks: int | None = 128
    samples: int = 1
    seed: int = 0
    temperature: float = 0.7
    top_p: float = 0.8
    top_k: int = 20
    exact: bool = False
    move_samples: int | None = None

    def __post_init__(self) -> None:
        require_range(self, "tasks", low=2)
        require_range(self, "temperature", "top_k")
        require_positive(self, "top_p", "samples")
        require_range(self, "top_p", high=1)
        require_range(self, "move_samples", high=10_000)
        if (self.tasks or 1) * self.samples > MAX_META_EPISODES:
            raise ConfigError(f"tasks times samples must be at most {MAX_META_EPISODES:,}")

    @property
    def decoding(self) -> tuple[float, float, int]:
        """The temperature, top-p and top-k."""
        return 0 if self.exact else self.temperature, self.top_p, self.top_k
