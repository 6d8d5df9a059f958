"""The LSTM-Informer as one would first write it in PyTorch: every position, stock layers.

It borrows the weights of bridgefill's build, so the two can be compared in output and in speed.
"""

import math

import torch
from torch import nn


def circular_conv(linear, inputs):
    conv = nn.Conv1d(inputs, linear.out_features, 3, padding=1, padding_mode="circular")
    conv.weight.data = linear.weight.data[:, : 3 * inputs].unflatten(1, (3, -1)).mT.contiguous()
    conv.bias.data = torch.zeros_like(conv.bias) if linear.bias is None else linear.bias.data
    return conv


def attend(layer, queries, keys, causal=False):
    """Algorithm 1 of the Informer paper: score a sample of keys, attend with the top queries."""
    q, k, v = (
        projection(x).unflatten(2, (layer.heads, -1)).transpose(1, 2)
        for projection, x in ((layer.query, queries), (layer.key, keys), (layer.value, keys))
    )
    length = k.shape[2]
    count = layer.factor * math.ceil(math.log(length)) if layer.factor else length
    if count >= length:
        top = torch.arange(q.shape[2]).expand(q.shape[:3])
        context = torch.zeros_like(q)
    else:
        sampled = q @ k[:, :, torch.arange(count) * length // count].mT
        top = (sampled.amax(-1) - sampled.mean(-1)).topk(count).indices
        running_mean = v.cumsum(2) / torch.arange(1, length + 1)[:, None] if causal else None
        context = running_mean if causal else v.mean(2, keepdim=True).expand_as(q)
    rows = top[..., None].expand(-1, -1, -1, q.shape[-1])
    scores = q.gather(2, rows) @ k.mT / math.sqrt(q.shape[-1])
    if causal:
        scores = scores.masked_fill(torch.arange(length) > top[..., None], -math.inf)
    context = context.scatter(2, rows, scores.softmax(-1) @ v)
    return layer.out(context.transpose(1, 2).flatten(2))


class PlainLstmInformer(nn.Module):
    def __init__(self, net, features, dropout):
        super().__init__()
        self.net, self.features = net, features
        informer = net.branches[1]
        embeddings = (informer.embed_history, informer.embed_target)
        self.tokens = nn.ModuleList(circular_conv(e.project, features) for e in embeddings)
        self.distil = circular_conv(informer.encoder[1].convolve, informer.width)
        self.drop = nn.Dropout(dropout)

    def embed(self, embedding, token, values, marks):
        time = marks @ embedding.project.weight[:, 3 * self.features :].T
        return self.drop(token(values.mT).mT + embedding.position + time)

    def layer(self, layer, x, memory=None):
        x = layer.norms[0](x + self.drop(attend(layer.own, x, x, causal=memory is not None)))
        if memory is not None:
            x = layer.norms[1](x + self.drop(attend(layer.cross, x, memory)))
        hidden = self.drop(nn.functional.gelu(layer.feed[0](x)))
        return layer.norms[-1](x + self.drop(layer.feed[3](hidden)))

    def forward(self, values, marks):
        lstm, informer = self.net.branches
        values = values[:, 0]
        x = values.transpose(0, 1)
        for layer in lstm.layers:
            x = layer(x)[0]
        first, distil, second, norm = informer.encoder
        history_marks = marks[:, : values.shape[1]]
        y = self.layer(
            first, self.embed(informer.embed_history, self.tokens[0], values, history_marks)
        )
        y = nn.functional.elu(distil.norm(self.distil(y.mT)[:, :, None])[:, :, 0])
        memory = norm(self.layer(second, nn.functional.max_pool1d(y, 3, 2, 1).mT))
        blanks = values.new_zeros(len(values), informer.horizon, self.features)
        start = torch.cat([values[:, -informer.label_len :], blanks], dim=1)
        z = self.embed(informer.embed_target, self.tokens[1], start, marks[:, -start.shape[1] :])
        for layer in informer.decoder:
            z = self.layer(layer, z, memory)
        return self.net.fuse(torch.cat([x[-1], informer.norm(z)[:, -1]], dim=1))[:, None]
