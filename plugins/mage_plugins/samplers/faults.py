"""What a server's error means: a fault that may pass, or a mistake to explain."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import time

from mage_pl import ConfigError, RunError

_TOO_LONG = re.compile(r"(?i)context.(length|window|size)|max_model_len|model length|too long")
_NO_MODEL = re.compile(
    r"(?i)model_not_found|(unknown|invalid|no such) model|pinned to"
    r"|model\b.{0,200}\b(not (exist|found|available|loaded|served)|not a valid)"
)
_FILTER = re.compile(r"(?i)content.?(filter|policy|management)|usage polic|moderation")
_NUMBER = re.compile(r"\d{1,20}(\.\d+)?")


@dataclass
class Passing(Exception):
    """A fault that another try may not meet.

    `pause` is the wait that the server asks for. A server that is `busy` needs longer pauses.
    """

    fault: str
    pause: float | None = None
    busy: bool = False


class Withheld(Passing):
    """A filter or a refusal stands in place of the reply."""


class Rejected(ConfigError):
    """The server objects to the request. `said` is its own message."""

    said = ""


def of_status(
    url: str, status: int, headers: Mapping[str, str], text: str, *, key: bool, model: str | None
) -> Exception:
    said = f"HTTP {status}: {text[:500]!r}"
    if status in (400, 403, 422) and _FILTER.search(text[:5000]):
        return Withheld(f"a filter stopped the prompt ({said})", 0)
    if status in (401, 403):
        fault = "refused the key in api_key_env" if key else "wants a key: set api_key_env"
        return ConfigError(f"{url} {fault} (HTTP {status})")
    if status == 402 or "insufficient_quota" in said:
        return RunError(f"{url}: the account's quota is used up ({said})")
    if status in (408, 409, 429) or status >= 500:
        return Passing(said, _asked_pause(headers), busy=status in (429, 529))
    if status < 400:
        return ConfigError(f"{url} redirects, which is not followed: give the last url ({said})")
    if status == 413 or _TOO_LONG.search(said):
        return ConfigError(
            f"a prompt is too long for the model at {url}; lower "
            f"model.rollout.max_prompt_tokens or the reply's max_tokens ({said})"
        )
    if model and _NO_MODEL.search(said):
        return ConfigError(f"{url} does not serve the model '{model}' as asked ({said})")
    hint = "; check the model's name and the url, which usually ends in /v1" * (status == 404)
    error = Rejected(f"{url} refused the request ({said}){hint}")
    error.said = text[:5000]
    return error


def _asked_pause(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if _NUMBER.fullmatch(value := headers.get(name, "").strip()):
            return float(value) * unit
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time(), 0)
    return None
