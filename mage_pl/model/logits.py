"""From logits to drawn tokens, and to log-probabilities. A few rows are in float32 at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mage_pl.core.errors import RunError
from mage_pl.core.messages import Tokens

_BLOCK = 256  # a draw finds its block of tokens first, and then its token
_LEAST_LOGPROB = -1e4  # in place of minus infinity, which times a chance of 0 is NaN
_AT_ONCE_ON_CPU, _AT_ONCE = 2**19, 2**26  # logits; on a CPU they should stay in its cache


def constrained(
    logits: Tensor, rows: Sequence[int], allowed: Sequence[Tokens]
) -> tuple[Tensor, Tensor]:
    """The logits of the allowed tokens in each of `rows`, and which columns are only padding."""
    device, width = logits.device, max(map(len, allowed))
    # Padded with an allowed token, so that no other token's logit is ever read.
    padded = torch.tensor([ids + ids[:1] * (width - len(ids)) for ids in allowed], device=device)
    count = torch.tensor(list(map(len, allowed)), device=device)
    padding = torch.arange(width, device=device) >= count[:, None]
    chosen = logits[torch.tensor(rows, device=device)[:, None], padded]
    return chosen.float().masked_fill(padding, -torch.inf), padding


def draw(
    logits: Tensor, rows: Tensor, draws: Tensor, temperature: float, top_p: float, top_k: int
) -> tuple[list[int], list[float]]:
    """For each uniform draw, a column of its row and the log-probability. `rows` never fall."""
    columns, logprobs = [], []
    for part, own in _parts(logits, rows):
        chances, at = _scaled(logits[part], temperature or 1.0).softmax(-1), rows[own] - part.start
        if chances[:, 0].isnan().any():
            raise RunError("the model's logits are not finite")
        if temperature == 0:
            picks = chances.argmax(-1).cpu()[at]
        else:
            picks = _inverted(_truncated(chances, top_p, top_k), at, draws[own])
        columns += picks.tolist()
        logprobs += chances[at, picks].log().tolist()
    return columns, logprobs


def _truncated(chances: Tensor, top_p: float, top_k: int) -> Tensor:
    if top_p == 1 and not top_k:
        return chances
    values, columns = chances.topk(min(top_k or chances.shape[1], chances.shape[1]))
    if top_p < 1:
        values *= values.cumsum(-1) - values < top_p * values.sum(-1, keepdim=True)
    return torch.zeros_like(chances).scatter_(1, columns, values)


def _inverted(weights: Tensor, rows: Tensor, draws: Tensor) -> Tensor:
    """The column at which each row's running sum passes its draw."""
    if weights.shape[1] <= _BLOCK:
        return _passed(weights[rows], draws)[0]
    if spare := -weights.shape[1] % _BLOCK:
        weights = functional.pad(weights, (0, spare))
    blocks = weights.unflatten(1, (-1, _BLOCK))
    block, left = _passed(blocks.sum(-1)[rows], draws)
    return block * _BLOCK + _passed(blocks[rows, block], left)[0]


def _passed(weights: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """Also how far into that column the draw falls, which is uniform again."""
    weights = weights.cpu().double()
    bounds = weights.cumsum(-1)
    target = draws.clamp(0, 1 - 1e-12)[:, None] * bounds[:, -1:]
    column = torch.searchsorted(bounds, target, right=True)
    return column[:, 0], (1 - (bounds.gather(1, column) - target) / weights.gather(1, column))[:, 0]


class LogProbs(torch.autograd.Function):
    """The log-probability of each (row, column), and each row's entropy. `rows` never fall.

    Autograd would keep several copies of all logits in float32. This keeps none.
    """

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, rows: Tensor, columns: Tensor, temperature: float
    ) -> tuple[Tensor, Tensor]:
        picked, entropies = [], []
        for part, own in _parts(logits, rows):
            logprobs = _scaled(logits[part], temperature).log_softmax(-1)
            picked.append(logprobs[rows[own] - part.start, columns[own]])
            entropies.append(-logprobs.exp().mul_(logprobs.clamp_(min=_LEAST_LOGPROB)).sum(-1))
        entropy = torch.cat(entropies)
        ctx.save_for_backward(logits, rows, columns, entropy)
        ctx.temperature = temperature
        ctx.set_materialize_grads(False)
        return torch.cat(picked), entropy

    @staticmethod
    def backward(
        ctx: Any, of_picked: Tensor | None, of_entropy: Tensor | None
    ) -> tuple[Tensor, None, None, None]:
        logits, rows, columns, entropy = ctx.saved_tensors
        temperature, gradient = ctx.temperature, torch.empty_like(logits)
        of_picked = entropy.new_zeros(len(rows)) if of_picked is None else of_picked / temperature
        of_row = torch.zeros_like(entropy).index_add_(0, rows, -of_picked)[:, None]
        for part, own in _parts(logits, rows):
            scaled = _scaled(logits[part], temperature)
            if of_entropy is None:
                values = scaled.softmax(-1).mul_(of_row[part])
            else:
                logprobs = scaled.log_softmax(-1).clamp_(min=_LEAST_LOGPROB)
                values, slope = logprobs.exp(), of_entropy[part, None] / -temperature
                values *= logprobs.add_(entropy[part, None]).mul_(slope).add_(of_row[part])
            places = rows[own] - part.start, columns[own]
            gradient[part] = values.index_put_(places, of_picked[own], accumulate=True)
        return gradient, None, None, None


def _scaled(logits: Tensor, temperature: float) -> Tensor:
    return logits.float() if temperature == 1 else logits.float() / temperature


def _parts(logits: Tensor, rows: Tensor) -> Iterator[tuple[slice, slice]]:
    """Some rows of the logits, and the entries of `rows` that name them."""
    size = max((_AT_ONCE_ON_CPU if logits.is_cpu else _AT_ONCE) // logits.shape[1], 1)
    starts = torch.arange(0, len(logits) + size, size)
    bounds = torch.searchsorted(rows.cpu(), starts).tolist()
    for number, start in enumerate(starts[:-1].tolist()):
        yield slice(start, start + size), slice(bounds[number], bounds[number + 1])
