"""The sequence network behind the product's MHA-BiLSTM, the published one, and the networks compared with it.

An encoder turns a sequence into a sequence, a summary reduces that to one vector, and a head of two layers
gives the outputs. The attention is the multi-head attention of Vaswani et al. (2017).
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from models.training.loop import zero_initialised_layer


@dataclass(frozen=True)
class Architecture:
    """The sizes and kinds of a `SequenceNetwork`'s layers."""

    hidden: int  # units of the encoder, in each direction
    heads: int  # of the attention, or 0 for none
    encoder: Literal["bilstm", "lstm", "gru", "transformer"] = "bilstm"
    layers: int = 1
    # With "latest", the last step is the only query, and the head reads that step and the attention's output.
    # With "mean", all steps are queries, and the head reads their mean after a residual sum and a layer norm.
    summary: Literal["latest", "mean"] = "latest"
    dropout: float = 0.0  # between the encoder's layers
    head_dropout: float = 0.0
    zero_initialised: bool = True  # the last layer, so that an untrained correction changes nothing

    @property
    def width(self) -> int:
        return self.hidden * (2 if self.encoder == "bilstm" else 1)


class SequenceNetwork(nn.Module):
    """Maps (batch, steps, features) to (batch, outputs)."""

    def __init__(self, architecture: Architecture, steps: int, features: int, outputs: int) -> None:
        super().__init__()
        width = architecture.width
        if architecture.encoder == "transformer":
            self.encoder: nn.Module = _Transformer(architecture, steps, features)
            self.summary: nn.Module = _Mean()
        else:
            self.encoder = _Recurrent(architecture, features)
            if not architecture.heads:
                self.summary = _Last()
            elif architecture.summary == "mean":
                self.summary = _SelfAttention(architecture)
            else:
                self.summary, width = _LatestAttention(architecture, steps), 2 * width
        last = zero_initialised_layer if architecture.zero_initialised else nn.Linear
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Dropout(architecture.head_dropout), last(width, outputs)
        )

    def forward(self, steps: Tensor) -> Tensor:
        output: Tensor = self.head(self.summary(self.encoder(steps)))
        return output


class _Recurrent(nn.Module):
    def __init__(self, architecture: Architecture, features: int) -> None:
        super().__init__()
        self.cells = (nn.GRU if architecture.encoder == "gru" else nn.LSTM)(
            features,
            architecture.hidden,
            architecture.layers,
            batch_first=True,
            dropout=architecture.dropout,
            bidirectional=architecture.encoder == "bilstm",
        )

    def forward(self, steps: Tensor) -> Tensor:
        sequence: Tensor = self.cells(steps)[0]
        return sequence


class _Transformer(nn.Module):
    """A transformer encoder with sinusoidal position encoding."""

    def __init__(self, architecture: Architecture, steps: int, features: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(features, architecture.width)
        frequencies = 1e4 ** -(torch.arange(0, architecture.width, 2) / architecture.width)
        angle = torch.outer(torch.arange(steps), frequencies)
        self.position = nn.Buffer(torch.stack([angle.sin(), angle.cos()], dim=2).flatten(1))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    architecture.width,
                    architecture.heads,
                    4 * architecture.width,
                    architecture.dropout,
                    batch_first=True,
                )
                for _ in range(architecture.layers)
            )
        )

    def forward(self, steps: Tensor) -> Tensor:
        sequence: Tensor = self.layers(self.embedding(steps) + self.position)
        return sequence


class _Last(nn.Module):
    def forward(self, sequence: Tensor) -> Tensor:
        return sequence[:, -1]


class _Mean(nn.Module):
    def forward(self, sequence: Tensor) -> Tensor:
        return sequence.mean(dim=1)


class _LatestAttention(nn.Module):
    """Attention from the last step to all steps, with a learned position encoding."""

    def __init__(self, architecture: Architecture, steps: int) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.zeros(steps, architecture.width))
        self.attention = nn.MultiheadAttention(architecture.width, architecture.heads, batch_first=True)

    def forward(self, sequence: Tensor) -> Tensor:
        """With one query q, softmax(qᵀ K X) Xᵀ Vᵀ is cheapest when no step is projected by K or by V.

        The keys' bias adds the same to every score, and so drops out of the softmax.
        """
        attention, sequence = self.attention, sequence + self.position
        heads, size = attention.num_heads, attention.head_dim
        to_query, to_key, to_value = attention.in_proj_weight.reshape(3, heads, size, -1)
        query_bias, _, value_bias = attention.in_proj_bias.reshape(3, heads, 1, size)
        query = (sequence[:, -1] @ to_query.transpose(1, 2) + query_bias) / size**0.5  # (heads, batch, size)
        scores = (query @ to_key).transpose(0, 1) @ sequence.transpose(1, 2)  # (batch, heads, steps)
        values = (scores.softmax(dim=2) @ sequence).transpose(0, 1) @ to_value.transpose(1, 2) + value_bias
        return torch.cat([sequence[:, -1], attention.out_proj(values.transpose(0, 1).flatten(1))], dim=1)


class _SelfAttention(nn.Module):
    """Attention from every step to all steps, averaged over the steps."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(architecture.width, architecture.heads, batch_first=True)
        self.norm = nn.LayerNorm(architecture.width)

    def forward(self, sequence: Tensor) -> Tensor:
        attended = self.attention(sequence, sequence, sequence, need_weights=False)[0]
        normalised: Tensor = self.norm(sequence + attended)
        return normalised.mean(dim=1)
