"""A GRU layer (Cho et al., 2014) whose backward pass is written out.

With the reset gate r, the update gate z and the candidate n:

    r, z = sigmoid(W x + b + U h + c)
    n = tanh(W x + b + r * (U h + c))
    h = z * h + (1 - z) * n

torch has a fused CPU kernel for the LSTM, but differentiates a GRU gate by gate. Here all that does
not depend on the previous step is done for all steps at once.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn


class _Recurrence(torch.autograd.Function):
    """From W x + b, (steps, batch, 3 * width), to the states, starting from zeros."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        steps, batch, width = *inputs.shape[:2], weight.shape[1]
        gates = bias.expand_as(inputs).clone()  # will hold r, z and U h + c
        gates[..., : 2 * width] += inputs[..., : 2 * width]
        candidates = inputs[..., 2 * width :].clone()
        states = inputs.new_zeros(steps + 1, batch, width)
        transposed, h = weight.T.contiguous(), states[0]
        parts = gates, gates[..., : 2 * width], *gates.chunk(3, dim=2), candidates, states[1:]
        for gate, r_and_z, r, z, recalled, n, state in zip(*parts):
            gate.addmm_(h, transposed)
            r_and_z.sigmoid_()
            h = torch.lerp(n.addcmul_(r, recalled).tanh_(), h, z, out=state)
        ctx.save_for_backward(gates, candidates, states, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, n, states, weight = ctx.saved_tensors
        (r, z, recalled), before = gates.chunk(3, dim=2), states[:-1]
        # How a state moves with the argument of its tanh, and with each third of U h + c.
        by_n = (1 - z) * (1 - n * n)
        by_recalled = by_n * r
        slopes = [by_recalled * recalled * (1 - r), (before - n) * z * (1 - z), by_recalled]
        inner = torch.stack(slopes, dim=2)
        total = torch.cat([torch.zeros_like(outer[:1]), outer])  # each state's whole gradient
        parts = inner, inner.flatten(2), z, total[1:], total[1:, :, None], total[:-1]
        for slope, flat, kept, own, spread, earlier in reversed(list(zip(*parts))):
            slope.mul_(spread)
            earlier.addcmul_(own, kept).addmm_(flat, weight)
        rows = inner.flatten(2).flatten(0, 1)
        of_weight, of_bias = rows.T @ before.flatten(0, 1), rows.sum(dim=0)
        torch.mul(by_n, total[1:], out=inner[:, :, 2])
        return inner.flatten(2), of_weight, of_bias


class GRU(nn.GRU):
    """One layer. Like torch's, it returns all the states and the last."""

    def forward(self, x: Tensor, hx: None = None) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        if x.is_cuda:
            return super().forward(x)
        input_weight, weight, input_bias, bias = self.all_weights[0]
        inputs = nn.functional.linear(x, input_weight, input_bias).to(weight.dtype)
        with torch.autocast("cpu", enabled=False):
            states = _Recurrence.apply(inputs, weight, bias)
        return states, states[-1:]
