"""One server that we start, on the loopback address."""

import logging
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic

from mage_pl import RunError
from mage_pl.core.ranks import wait_until
from mage_pl.files.printing import printable

log = logging.getLogger(__name__)
_START_SECONDS, _PROGRESS_SECONDS, _STOP_SECONDS = 3600, 15, 15
_ERROR = re.compile(r"\b(\w*(?:Error|Exception): .*|error: .*|.*(?= \[type=))")
_PREFIX = re.compile(r"^(\(\w+ pid=\d+\) )?([A-Z]+ [\d\- :]+\[\S+\] )?")


class Process:
    """`folder` holds its temporary files, and is removed if the trainer is killed."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], folder: Path, log_file: Path
    ) -> None:
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        self.url, self.log_file = f"http://127.0.0.1:{port}/v1", log_file
        keeper = [sys.executable, "-I", str(Path(__file__).with_name("keeper.py"))]
        keeper += [str(os.getpid()), str(folder)]
        try:
            log_file.parent.mkdir(parents=True, exist_ok=True)
            with log_file.open("ab") as output:
                self._start = output.tell()
                self._keeper = subprocess.Popen(
                    [*keeper, *command, "--host", "127.0.0.1", "--port", str(port)],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=variables,
                    start_new_session=True,  # Ctrl-C is for the trainer, which saves first
                )
        except OSError as error:
            raise RunError(f"cannot start vLLM: {error}") from error

    @property
    def runs(self) -> bool:
        return self._keeper.poll() is None

    def wait(self, answers: Callable[[str], bool], *, quiet: bool) -> None:
        """Until it is ready, telling now and then how far it is."""
        start = told = monotonic()

        def is_ready() -> bool:
            nonlocal told
            if not self.runs or monotonic() - start > _START_SECONDS:
                raise RunError(f"vLLM did not start ({self._cause()}); see {self.log_file}")
            if not quiet and monotonic() - told > _PROGRESS_SECONDS:
                told = monotonic()
                log.warning("Waiting for vLLM, %.0f s: %s", told - start, self._lines()[-1])
            return answers(self.url)

        if not quiet:
            log.warning("Starting vLLM. Its log is %s", self.log_file)
        wait_until(is_ready, 0.5)

    def stop(self) -> None:
        self._keeper.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(_STOP_SECONDS)
        with suppress(ProcessLookupError):  # the keeper itself may have been killed
            os.killpg(self._keeper.pid, signal.SIGKILL)
        self._keeper.wait()

    def _lines(self) -> list[str]:
        with self.log_file.open("rb") as file:
            file.seek(self._start)
            lines = file.read().decode(errors="replace").splitlines()
        said = [printable(_PREFIX.sub("", line).strip()[:300]) for line in lines]
        return list(filter(None, said)) or ["it has said nothing yet"]

    def _cause(self) -> str:
        """The first error is the worker's. Those after it only say that the worker failed."""
        lines = self._lines()
        return next((found[1] for line in lines if (found := _ERROR.match(line))), lines[-1])
