"""An HTTP session that signs its requests and tries again after a passing fault."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """Servers also send fractions of a second. What cannot be read leaves the back-off."""
        if re.fullmatch(r"\d{1,4}\.\d+", retry_after.strip()):
            return float(retry_after)
        with suppress(InvalidHeader):
            return super().parse_retry_after(retry_after)
        return 0


def connect(
    *, key: Callable[[], str], size: int, retries: int, backoff: float, passing: Collection[int]
) -> requests.Session:
    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if secret := key():
            request.headers["Authorization"] = f"Bearer {secret}"
        return request

    retry = _Retry(
        total=retries,
        backoff_factor=backoff,
        backoff_jitter=backoff,
        status_forcelist=passing,
        allowed_methods=None,
        raise_on_status=False,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=size, max_retries=retry))
    session.auth = sign
    return session
