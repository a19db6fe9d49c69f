"""The kernels as torch operations, with their gradients. Ask `build.available` first."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, FunctionCtx

from mage_pl.model.cpu.build import call


class _Operation(Function):
    @classmethod
    def run(cls, *inputs: Any) -> Any:
        """As `apply`, whose bookkeeping would take longer than a kernel does in decoding."""
        recorded = torch.is_grad_enabled()
        return cls.apply(*inputs) if recorded else cls.forward(FunctionCtx(), *inputs)


class Norm(_Operation):
    """RMS normalization over the last dimension, times a frozen weight."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        x, weight, width = x.contiguous(), weight.to(x.dtype), len(weight)
        out, ctx.rest = torch.empty_like(x), (x.numel() // width, width, float(eps))
        call("norm", x.dtype, out, x, weight, *ctx.rest)
        ctx.save_for_backward(x, weight)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        x, weight = ctx.saved_tensors
        out = torch.empty_like(x)
        call("norm_backward", x.dtype, out, grad.contiguous(), x, weight, *ctx.rest)
        return out, None, None


class Rotate(_Operation):
    """Rotary positions, by position, head and width. The halves of a head pair up."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        ctx.angles = cosines.to(x.dtype).contiguous(), sines.to(x.dtype).contiguous()
        return _rotated(x, ctx.angles, 1.0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _rotated(grad, ctx.angles, -1.0), None, None


def _rotated(x: Tensor, angles: tuple[Tensor, Tensor], direction: float) -> Tensor:
    out = x.new_empty(x.shape)
    call("rotate", x.dtype, out, x.contiguous(), *angles, *x.shape, direction)
    return out


class Gate(_Operation):
    """`silu(gates) * values`."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, values: Tensor) -> Tensor:
        gates, values = gates.contiguous(), values.to(gates.dtype).contiguous()
        out = torch.empty_like(gates)
        call("gate", out.dtype, out, gates, values, out.numel())
        ctx.save_for_backward(gates, values)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        out = grad.new_empty(grad.shape), grad.new_empty(grad.shape)
        call("gate_backward", grad.dtype, *out, grad.contiguous(), *ctx.saved_tensors, grad.numel())
        return out


class LogProbs(Function):
    """As `logits.LogProbs`."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, rows: Tensor, columns: Tensor, temperature: float
    ) -> tuple[Tensor, Tensor]:
        logits, ctx.scale = logits.contiguous(), 1 / temperature
        summary = logits.new_empty(len(logits), 3, dtype=torch.float32)
        call("summarize", logits.dtype, summary, logits, *logits.shape, ctx.scale)
        ctx.save_for_backward(logits, summary, rows.contiguous(), columns.contiguous())
        top, log_total, entropy = summary.T
        picked = logits[rows, columns].float() * ctx.scale - top[rows] - log_total[rows]
        return picked, entropy.clone()

    @staticmethod
    def backward(
        ctx: Any, of_picked: Tensor, of_entropy: Tensor
    ) -> tuple[Tensor, None, None, None]:
        logits, summary, rows, columns = ctx.saved_tensors
        out = torch.empty_like(logits)
        bounds = torch.searchsorted(rows, torch.arange(len(logits) + 1))
        given = summary, of_entropy.contiguous(), of_picked.contiguous(), bounds, columns
        call("summarize_backward", out.dtype, out, logits, *given, *logits.shape, ctx.scale)
        return out, None, None, None
