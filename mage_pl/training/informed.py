"""For a loss with a counterpart: scores each reply under the prompt that knows more."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from mage_pl.core.errors import ConfigError
from mage_pl.core.loss import Loss
from mage_pl.core.messages import Tokens
from mage_pl.core.trajectory import Turn
from mage_pl.training.update import Updater


@torch.no_grad()
def informed(
    minibatches: Sequence[list[Turn]],
    loss: Loss,
    updater: Updater,
    temperature: float,
    average: dict[str, Tensor],
) -> list[list[Turn]]:
    """The turns under the prompt that knows less, with `Reply.informed` from the other.

    `average` holds the moving average of the weights, if the loss has one, and is moved on.
    """
    kind = loss.counterpart
    policy, distinct = updater.policy, {id(t): t for turns in minibatches for t in turns}
    pairs: dict[int, tuple[Turn, Turn]] = {}  # to train, and to score

    def pair_up() -> None:
        for key, turn in distinct.items():
            if turn.counterpart is not None:
                other = _under(turn, policy.chat.prompt(turn.counterpart).ids, policy.context)
                pairs[key] = (other, turn) if kind == "without_hint" else (turn, other)

    updater.ranks.together(pair_up)
    logprobs = {id(knowing): [0.0] * len(knowing.reply.ids) for _, knowing in pairs.values()}
    for name, now in policy.snapshot().items() if loss.teacher_rate < 1 else ():
        average[name] = average.get(name, now).cpu().lerp(now, loss.teacher_rate)
    with policy.holding(average) if loss.teacher_rate < 1 else nullcontext():
        for batch, weight in updater.micro_batches([knowing for _, knowing in pairs.values()]):
            scored = batch.score(policy, temperature)
            columns = (column.tolist() for column in (scored.reply, scored.index, scored.logprob))
            for number, index, logprob in zip(*columns, strict=True) if weight else ():
                logprobs[id(batch.turns[int(number)])][int(index)] = logprob
    trained = {
        key: replace(turn, reply=replace(turn.reply, informed=tuple(logprobs[id(knowing)])))
        for key, (turn, knowing) in pairs.items()
    }
    return [[trained.get(id(turn), turn) for turn in turns] for turns in minibatches]


def _under(turn: Turn, prompt: Tokens, context: float) -> Turn:
    if (length := len(prompt) + len(turn.reply.ids)) > context:
        raise ConfigError(
            f"with its hint or memory a turn has {length:,} tokens, and the model takes "
            f"{context:,}; lower model.rollout.max_prompt_tokens"
        )
    return replace(turn, reply=replace(turn.reply, prompt_ids=prompt))
