"""A GRU layer (Cho et al., 2014) whose steps are compiled, forwards and backwards.

With the reset gate r, the update gate z and the candidate n:

    r, z = sigmoid(W x + b + U h + c)
    n = tanh(W x + b + r * (U h + c))
    h = z * h + (1 - z) * n

torch has a fused CPU kernel for the LSTM, but runs a GRU gate by gate. Here it is left only what
does not depend on the previous step, and does that for all steps at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bridgefill.compiled import kernel
from bridgefill.forecast.networks.arithmetic import LANES, ONE, Singles, multiply, sigmoid


@kernel
def _forward(gates: Singles, weight: Singles, bias: Singles, states: Singles) -> None:
    """`gates` is (4, steps, batch, width). Given W x + b in three, it gets r, z, n and U h + c."""
    _, steps, batch, width = gates.shape
    recalled = np.empty((3, batch, width), np.float32)
    from_state, c = recalled.reshape(3, -1), bias.reshape(3, -1)
    g, h = gates.reshape(4, steps, -1), states.reshape(steps + 1, -1)
    # Each loop touches few arrays, which makes it easier for LLVM to vectorise.
    for t in range(steps):
        multiply(np.broadcast_to(states[t], recalled.shape), weight, recalled)
        for k in range(2):
            gate = g[k, t]
            for i in range(len(gate)):
                gate[i] = sigmoid(gate[i] + from_state[k, i] + c[k, i])
        r, z, n, kept, before, after = g[0, t], g[1, t], g[2, t], g[3, t], h[t], h[t + 1]
        for i in range(len(n)):
            kept[i] = from_state[2, i] + c[2, i]
        for i in range(len(n)):
            argument = n[i] + r[i] * kept[i]
            share = sigmoid(argument + argument)
            n[i] = share + share - ONE  # tanh
        for i in range(len(n)):
            after[i] = n[i] + z[i] * (before[i] - n[i])


@kernel
def _backward(
    gates: Singles, weight: Singles, states: Singles, outer: Singles, slopes: Singles
) -> None:
    """`slopes` gets the gradients of the arguments of n, r and z, and of n's U h + c."""
    _, steps, batch, width = gates.shape
    passed = np.zeros((3, batch, width), np.float32)
    back, total = passed.reshape(3, -1), np.zeros(batch * width, np.float32)
    g, s = gates.reshape(4, steps, -1), slopes.reshape(4, steps, -1)
    for t in range(steps - 1, -1, -1):
        r, z, n, kept = g[0, t], g[1, t], g[2, t], g[3, t]
        of_n, of_r, of_z, of_kept = s[0, t], s[1, t], s[2, t], s[3, t]
        before, own = states[t].reshape(-1), outer[t].reshape(-1)
        for i in range(len(n)):
            total[i] += own[i] + back[0, i] + back[1, i] + back[2, i]
        for i in range(len(n)):
            of_n[i] = total[i] * (ONE - z[i]) * (ONE - n[i] * n[i])
        for i in range(len(n)):
            of_z[i] = total[i] * (before[i] - n[i]) * z[i] * (ONE - z[i])
            total[i] *= z[i]
        for i in range(len(n)):
            of_kept[i] = through = of_n[i] * r[i]
            of_r[i] = through * kept[i] * (ONE - r[i])
        multiply(slopes[1:, t], weight, passed)


class _Recurrence(torch.autograd.Function):
    """From W x + b, (steps, batch, 3, width), to the states, starting from zeros."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        steps, batch, _, width = inputs.shape
        weight, bias = weight.detach().float(), bias.float().unsqueeze(1).repeat(1, batch, 1)
        gates = weight.new_empty(4, steps, batch, width)
        gates[:3] = inputs.permute(2, 0, 1, 3)
        states = weight.new_zeros(steps + 1, batch, width)
        _forward(gates.numpy(), weight.mT.contiguous().numpy(), bias.numpy(), states.numpy())
        ctx.save_for_backward(gates, weight, states)
        return states[1:].to(inputs.dtype)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, weight, states = ctx.saved_tensors
        slopes = torch.empty_like(gates)
        given = gates, weight, states, outer.float().contiguous(), slopes
        _backward(*(each.numpy() for each in given))
        of_bias, slopes = slopes[1:].sum(dim=(1, 2)), slopes.to(outer.dtype)
        of_weight = slopes[1:].flatten(1, 2).mT @ states[:-1].flatten(0, 1).to(outer.dtype)
        return torch.stack([slopes[1], slopes[2], slopes[0]], dim=2), of_weight, of_bias


class GRU(nn.GRU):
    """One layer. On a GPU, or with a width that does not fill whole vectors, it is torch's."""

    def forward(self, x: Tensor, hx: None = None) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        if x.is_cuda or self.hidden_size % LANES:
            return super().forward(x)
        input_weight, weight, input_bias, bias = self.all_weights[0]
        inputs = nn.functional.linear(x, input_weight, input_bias).unflatten(2, (3, -1))
        states = _Recurrence.apply(inputs, weight.unflatten(0, (3, -1)), bias.view(3, -1))
        return states, states[-1:]
