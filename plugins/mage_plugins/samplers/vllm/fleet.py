"""A rank's servers: those that a config names, or those that we start."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from mage_pl import RunError, Site
from mage_plugins.samplers.vllm.launch import Launch
from mage_plugins.samplers.vllm.process import Process


class Link(Protocol):
    """The sampler's HTTP client. A path that starts with a slash is outside /v1."""

    def call(self, url: str, path: str, body: dict[str, Any], *, once: bool = False) -> None: ...

    def answers(self, url: str) -> bool: ...


class Fleet:
    """Servers that someone else runs. Every rank must make the same calls.

    Attributes:
        urls: The servers from which this rank samples.
        owned: Those that it sends weights to. Each has one owner.
        folder: Where weights are put for them, by the one rank that `writes`.
    """

    def __init__(self, site: Site, parent: Path | None, urls: list[str], team: int = 0) -> None:
        self.site, ranks = site, site.ranks
        self._first = ranks.gather(team).index(team)
        self.writes = ranks.rank == self._first
        self.urls, self.owned = urls, urls if self.writes else []
        self.folder = Path(ranks.together(lambda: self._new_folder(parent))[self._first])

    def write(self, name: str, save: Callable[[Path | None], None]) -> Path:
        def write() -> None:
            try:
                save(self.folder / name if self.writes else None)
            except Exception as error:  # a full disk is no OSError to safetensors
                raise RunError(
                    f"cannot write the weights for vLLM in {self.folder} ({error}); "
                    "model.sampler.adapter_dir chooses the place"
                ) from error

        self.site.ranks.together(write)
        return self.folder / name

    def remove(self, name: str) -> None:
        if self.writes:
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def wake(self, policy: Any, link: Link) -> None:
        """Have every server ready to take weights."""

    def rest(self, link: Link) -> None:
        """This rank has no more to sample for now."""

    def close(self) -> None:
        self.remove("")

    def _new_folder(self, parent: Path | None) -> str:
        try:
            return tempfile.mkdtemp(prefix="mage-", dir=parent) if self.writes else ""
        except OSError as error:
            raise RunError(f"cannot make a folder for vLLM's weights: {error}") from error


class OwnFleet(Fleet):
    """Each node has its own: one for each rank on a shared device, or else some for all ranks."""

    def __init__(self, site: Site, parent: Path | None, launch: Launch) -> None:
        super().__init__(site, parent, [], site.ranks.node)
        self._launch, self._places = launch, launch.places(site, first_of_node=self.writes)
        self._processes: dict[int, Process] = {}
        self._asleep = False

    def wake(self, policy: Any, link: Link) -> None:
        import torch

        ranks = self.site.ranks
        torch.cuda.empty_cache()  # what the update has freed is still this process's
        running = self._processes.items()
        for number in [n for n, one in running if not (one.runs and link.answers(one.url))]:
            self._processes.pop(number).stop()
            self._asleep = False
        if any(ranks.gather(len(self._processes) < len(self._places))):
            if not any(ranks.gather(self.writes and (self.folder / "base").exists())):
                self.write("base", lambda folder: _save_base(policy, folder))
            ranks.together(lambda: self._start(policy, link))
        self.owned = [self._processes[number].url for number in range(len(self._places))]
        theirs = ranks.together(lambda: self._woken(link))
        self.urls = self.owned or theirs[self._first]

    def rest(self, link: Link) -> None:
        if self._launch.sleeps(self.site) and self._processes and not self._asleep:
            self._asleep = True
            with suppress(RunError):  # one that has died is started again when it is needed
                link.call(self._processes[0].url, "/sleep?level=1", {})

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].stop()
        super().close()

    def _start(self, policy: Any, link: Link) -> None:
        site, launch, base = self.site, self._launch, self.folder / "base"
        new = [number for number in range(len(self._places)) if number not in self._processes]
        for number in new:
            devices = self._places[number]
            self._processes[number] = Process(
                launch.command(site, policy, base, devices),
                launch.variables(site, base, devices),
                self.folder,
                (site.folder or _logs()) / f"vllm/rank{site.ranks.rank}-{number}.log",
            )
        for number in new:
            self._processes[number].wait(link.answers, quiet=site.ranks.rank > 0)

    def _woken(self, link: Link) -> list[str]:
        if self._asleep:
            link.call(self.owned[0], "/wake_up", {})
            self._asleep = False
        return self.owned


def _save_base(policy: Any, folder: Path | None) -> None:
    """A server starts from the trainer's own weights, and so never meets another revision."""
    policy.save_weights(folder)
    if folder:
        shutil.copy(Path(__file__).with_name("worker.py"), folder / "mage_worker.py")


def _logs() -> Path:
    """With no run, a log that outlasts a failure."""
    return Path(tempfile.mkdtemp(prefix="mage-log-"))
