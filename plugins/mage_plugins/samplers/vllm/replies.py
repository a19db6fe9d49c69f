"""vLLM's completions: what is asked, and how the answer is read."""

from typing import Any

from mage_pl import Completion, Request
from mage_pl.support import Tokens, derive, uniform
from mage_plugins.samplers.faults import Passing

MAX_LOGPROBS = 20  # that a server gives for one token, by default
Odds = tuple[float, ...]  # the log-probability of each allowed token, at temperature 1


def body(request: Request, so_far: Tokens, most: int) -> dict[str, Any]:
    """Every sampling field is given, or the server would take it from the model's own defaults."""
    return {
        "prompt": request.prompt + so_far,
        "max_tokens": most,
        "seed": derive(request.seed, len(so_far)),
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        "min_p": 0.0,
        "repetition_penalty": 1.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "ignore_eos": True,  # a request names its own stops
        "logprobs": 0,
        "return_token_ids": True,
    }


def body_for_odds(prompt: Tokens, allowed: Tokens) -> dict[str, Any]:
    more = {"allowed_token_ids": allowed, "logprobs": len(allowed)}
    return body(Request(0, prompt, 0, 1), (), 1) | more | {"return_tokens_as_token_ids": True}


def read(key: int, answer: Any) -> Completion:
    choice = _finished(answer)
    pairs = zip(choice["token_ids"], choice["logprobs"]["token_logprobs"], strict=True)
    ids, logprobs = zip(*((int(token), float(logprob)) for token, logprob in pairs), strict=True)
    return Completion(key, ids, logprobs, choice["finish_reason"])


def read_odds(allowed: Tokens, answer: Any) -> Odds | None:
    """`None` if some are left out, as by a server that ranks tokens before it constrains them."""
    (top,) = _finished(answer)["logprobs"].get("top_logprobs") or [{}]
    names = [f"token_id:{token}" for token in allowed]
    return tuple(float(top[name]) for name in names) if top.keys() >= set(names) else None


def draw(odds: Odds, request: Request, position: int) -> tuple[int, float]:
    """A place among the allowed tokens, and its log-probability, as the `local` sampler draws."""
    import torch

    from mage_pl.model import logits

    luck = torch.tensor([uniform(request.seed, position)], dtype=torch.float64)
    rule = request.temperature, request.top_p, request.top_k
    (place,), (logprob,) = logits.draw(torch.tensor([odds]), torch.tensor([0]), luck, *rule)
    return place, logprob


def _finished(answer: Any) -> Any:
    choice = answer["choices"][0]
    if (finish := choice["finish_reason"]) not in ("stop", "length"):
        raise Passing(f"the reply was broken off ({finish!s:.50})")
    return choice
