"""How a policy's passes are computed on any device. `cpu/backend.py` has a CPU's faster ways."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from torch import Tensor

from mage_pl.core.messages import Tokens
from mage_pl.model import attention, flex, logits
from mage_pl.model.pool import Pool
from mage_pl.model.tree import Path, TokenTree, visibility

if TYPE_CHECKING:
    from mage_pl.model.policy import Policy


class Plan(Protocol):
    """What the layers are told of one pass over a token tree."""

    @property
    def mask(self) -> Tensor: ...


class Backend:
    log_probs: Any = logits.LogProbs

    def __init__(self, policy: "Policy") -> None:
        self._policy = policy

    def pack(self) -> None:
        """Copy the present weights into the form from which sampling is fastest."""

    def packed(self) -> AbstractContextManager[None]:
        """Use that copy. A snapshot shares the policy's layers, so this is held pass by pass."""
        return nullcontext()

    def recording(self, gigabytes: float) -> AbstractContextManager[None]:
        """Keep what sampling computes, if the update can use it."""
        return nullcontext()

    def weights_changed(self) -> None:
        """What was recorded no longer holds."""

    def sampling_pass(
        self, tree: TokenTree, paths: Sequence[Path], queries: list[int], first_new: int, pool: Pool
    ) -> Plan:
        """For `queries`: the nodes from `first_new` on, and the end of each path."""
        policy, (keys, visible) = self._policy, visibility(paths, queries)
        blocks = replace(self._blocks(visible), gathered=True)
        pool.point(policy.tensor(queries), len(tree), policy.tensor(keys)[blocks.keys])
        return blocks

    def whole_pass(self, tree: TokenTree, rows: Sequence[Tokens], paths: Sequence[Path]) -> Plan:
        """For all nodes of a tree that is numbered depth first."""
        policy, (_, visible) = self._policy, visibility(paths, range(len(tree)))
        if policy.device.type == "cuda" and policy.attends_by_blocks:
            config = policy.base.config.get_text_config()
            width = config.hidden_size // config.num_attention_heads
            if flex.works(policy.device, policy.dtype, getattr(config, "head_dim", None) or width):
                return flex.FlexBlocks(visible, policy.device)
        return self._blocks(visible)

    def _blocks(self, visible: Any) -> attention.Blocks:
        policy = self._policy
        return attention.plan(visible, policy.dtype, policy.device, split=policy.attends_by_blocks)
