"""Settings that are each valid and cannot work together, and tasks that do not fit the model."""

import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol, get_args, runtime_checkable

from mage_pl.config.sections import DataConfig, ModelConfig
from mage_pl.core.chance import Chance, derive
from mage_pl.core.contracts import started
from mage_pl.core.environment import Environment, Split, Task
from mage_pl.core.errors import ConfigError, answering_for
from mage_pl.rollout import tasks
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.recorder import Recorder

_HINTS_TRIED = 32
_SEAMS = 2  # a text may take more tokens in its prompt than it takes alone
_LOOKING_BACK = 64  # tokens for the end of an episode, and the request to reflect on it


@runtime_checkable
class PosesTexts(Protocol):
    """An environment whose tasks are a fixed list of texts, each the first observation."""

    def keep_fitting(self, fits: Callable[[str], bool]) -> None:
        """From now on, pose only the texts that fit. The others keep their splits and order."""


def check(env: Environment, model: ModelConfig, *, training: bool) -> None:
    rollout, sampler = model.rollout, model.sampler
    reflects = model.memory.reflects and rollout.episodes > 1
    chooses_notes = reflects and rollout.reflection.format == "choice"
    if chooses_notes and not env.notes:
        raise ConfigError(
            "model.rollout.reflection.format is `choice`, and the environment has no `notes`"
        )
    start = model.warm_start
    teaches_notes = start.steps and not (start.demonstrations or start.teacher)
    if training and teaches_notes and not reflects:
        raise ConfigError(
            "a warm start teaches reflections, and this memory or a single episode has none; "
            "set model.warm_start.steps to 0"
        )
    if sampler.text_only and training:
        raise ConfigError("model.sampler gives text only: it serves `test` and `play`, not `fit`")
    if sampler.text_only and (chooses_notes or rollout.action.format == "choice"):
        raise ConfigError(
            "model.sampler gives text only, and cannot constrain a reply: set the `format` of "
            "model.rollout.action and model.rollout.reflection to tagged or plain"
        )


def check_counterpart(data: DataConfig, model: ModelConfig) -> None:
    """Else the loss would find no second prompt, and quietly be another."""
    kind = model.loss.policy.counterpart
    if kind == "with_memory" and model.rollout.episodes < 2:
        raise ConfigError("model.loss.policy learns from memory: set model.rollout.episodes to 2")
    if kind in ("with_hint", "without_hint") and not _marks_hints(data):
        raise ConfigError(
            "model.loss.policy needs hints that are read, and this environment shows none; "
            "one that does names them in Observation.hint"
        )


@answering_for("the environment")
def _marks_hints(data: DataConfig) -> bool:
    chance = Chance(derive("hints"))
    for _ in range(_HINTS_TRIED):
        task = replace(tasks.draw(data.env, data.opponents("train"), "train", chance), hint=0.9)
        with closing(started(task, chance, chance)) as game:
            if getattr(next(game, None), "hint", ""):
                return True
    return False


def leave_out_long_tasks(
    env: Environment, model: ModelConfig, config: Any, tokenizer: Any, stage: str
) -> None:
    """Else a run would end when it draws one. `config` and `tokenizer` are Hugging Face's."""
    context = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
    if context <= 0 or not isinstance(env, PosesTexts):
        return
    splits = [split for split in get_args(Split) if env.size(split) != 0]

    def length(text: str) -> int:
        return len(tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids)

    recorder, rollout = Recorder(Task(env, 0, splits[0])), model.rollout
    with closing(Match(recorder.task, 0, rollout, model.memory).play()) as playing:
        prompt = next(playing).prompt._replace(opening=())  # a text includes its own opening
    chat = Chat(tokenizer, model.policy.chat_options, (0,), sys.maxsize)
    frame = len(chat.prompt(prompt).ids) - length(recorder.seen[0][0].text) + _SEAMS
    room = context - frame - rollout.action.max_tokens
    # A reflection follows the reply. If the two cannot both be whole, no task is to blame.
    if model.memory.reflects and rollout.episodes > 1:
        less = room - rollout.reflection.max_tokens - _LOOKING_BACK
        room = less if less > room / 2 else room
    # No token is shorter than a byte, so most texts need no tokenizing.
    env.keep_fitting(lambda text: len(text.encode()) < room or length(text) <= room)
    for split in splits:
        if env.size(split) == 0 and (split == "test") == (stage == "test"):
            raise ConfigError(f"no {split} task fits the model's context of {context} tokens")
