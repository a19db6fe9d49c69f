"""The ways in which new weights reach the servers. Every rank must make the same calls."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mage_pl import ConfigError, RunError, SamplerLost
from mage_plugins.samplers.vllm.fleet import Fleet, Link


class Transfer:
    """Each version has a new name: a server would reuse what it cached under an old one.

    Attributes:
        name: Of the newest version.
        model: What a request must ask for to get it.
        in_use: For each `model`, this rank's requests in flight.
        needs: What a server that we did not start must have.
    """

    needs = ""

    def __init__(self, fleet: Fleet, link: Link, model: str) -> None:
        self._fleet, self._link, self._count = fleet, link, 0
        self.name, self.model = "", model
        self.in_use: Counter[str] = Counter()

    def send(self, policy: Any) -> None:
        self._count += 1
        self._send(policy, name := f"{self._fleet.folder.name}-{self._count}")
        self.name = name

    def close(self) -> None:
        """Leave nothing behind on a server that goes on."""

    def _send(self, policy: Any, name: str) -> None:
        raise NotImplementedError

    def _tell(self, path: str, body: dict[str, Any]) -> None:
        def tell() -> None:
            try:
                with ThreadPoolExecutor() as threads:
                    call = partial(self._link.call, path=path, body=body)
                    list(threads.map(call, self._fleet.owned))
            except SamplerLost:
                raise
            except (ConfigError, RunError) as error:
                kind = ConfigError if isinstance(error, ConfigError) else RunError
                raise kind(f"{error}. The server needs {self.needs}") from error

        self._fleet.site.ranks.together(tell)


class Adapters(Transfer):
    needs = (
        "--enable-lora, a large enough --max-lora-rank, VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, "
        "--api-server-count 1, and to be able to read adapter_dir"
    )

    def __init__(self, fleet: Fleet, link: Link, *, of_part: bool) -> None:
        """`of_part`: the servers run a larger model, of which the policy is the language part."""
        super().__init__(fleet, link, "")
        self._of_part = of_part
        self._loaded: list[str] = []

    def _send(self, policy: Any, name: str) -> None:
        used = self._fleet.site.ranks.gather([n for n, count in self.in_use.items() if count])
        self._forget([old for old in self._loaded if not any(old in names for names in used)])
        self._loaded.append(name)
        folder = self._fleet.write(name, partial(self._save, policy))
        self._tell("load_lora_adapter", {"lora_name": name, "lora_path": str(folder)})
        self.model = name

    def close(self) -> None:
        self._forget(list(self._loaded))

    def _save(self, policy: Any, folder: Path | None) -> None:
        from safetensors.torch import load, save_file

        policy.save_adapter(folder)
        if folder and self._of_part:  # vLLM would skip every layer, and sample the base model
            file = folder / "adapter_model.safetensors"
            part, whole = "base_model.model.model.", "base_model.model.model.language_model."
            save_file({k.replace(part, whole): v for k, v in load(file.read_bytes()).items()}, file)

    def _forget(self, names: list[str]) -> None:
        for name in names:
            for url in self._fleet.owned:
                with suppress(ConfigError, RunError):  # a new server has never had it
                    self._link.call(url, "unload_lora_adapter", {"lora_name": name}, once=True)
            self._loaded.remove(name)
            self._fleet.remove(name)


class Files(Transfer):
    """All weights. A reply in flight goes on under the new ones."""

    needs = (
        "VLLM_SERVER_DEV_MODE=1, --worker-extension-cls mage_plugins.samplers.vllm.worker.Worker, "
        "and to be able to read adapter_dir"
    )

    def _send(self, policy: Any, name: str) -> None:
        try:
            folder = self._fleet.write(name, policy.save_weights)
            self._tell("/collective_rpc", {"method": "load_folder", "args": [str(folder)]})
        finally:
            self._fleet.remove(name)


class Direct(Transfer):
    """All weights, by vLLM's own engines: CUDA handles on a shared GPU, and else NCCL."""

    needs = "the same vLLM as the trainer has"

    def __init__(self, fleet: Fleet, link: Link, model: str, gpus: int | None) -> None:
        """`gpus` counts those of each server, unless they are shared."""
        super().__init__(fleet, link, model)
        self._gpus = gpus
        self._met: list[list[str]] = []
        self._engines: list[Any] = []

    def _send(self, policy: Any, name: str) -> None:
        if (owners := self._fleet.site.ranks.gather(self._fleet.owned)) != self._met:
            self.close()
            # Each engine gathers the shards once, so a rank with no server needs as many.
            urls = self._fleet.owned or [""] * max(map(len, owners))
            self._engines, self._met = [self._engine(policy, url) for url in urls], owners
        self._tell("/pause?mode=keep&clear_cache=false", {})
        for engine in self._engines:
            engine.send_weights()
        self._tell("/resume", {})

    def close(self) -> None:
        while self._engines:
            with suppress(Exception):  # its server may be gone
                self._engines.pop().shutdown()

    def _engine(self, policy: Any, url: str) -> Any:
        from vllm.distributed import weight_transfer as theirs
        from vllm.distributed.weight_transfer.ipc_engine import IPCTrainerInitInfo
        from vllm.distributed.weight_transfer.nccl_engine import NCCLTrainerInitInfo
        from vllm.utils.network_utils import get_open_port

        rank = 0 if url else 1  # the first of a group sends
        if self._gpus is None:
            info = IPCTrainerInitInfo(packed=True, rank=rank)
        else:
            info = NCCLTrainerInitInfo("127.0.0.1", get_open_port(), 1 + self._gpus, rank=rank)
        client = theirs.HTTPVLLMWeightSyncClient(url.removesuffix("/v1"))
        source = theirs.ModuleSource(policy.base)
        return theirs.WeightTransferTrainerFactory.trainer_init(info, client=client, source=source)
