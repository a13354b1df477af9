"""The one attention layer, over packed sequences."""

from dataclasses import dataclass
from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.attention.dropout import Dropout
from lookwhere.attention.sites import SUMMARY, Guide, Site, Stage
from lookwhere.core.batch import Span


@dataclass(frozen=True)
class Packed:
    """Tokens on their way through a backbone, with what attention needs to know of them."""

    values: Tensor  # (tokens, width)
    span: Span
    guide: Guide

    def holding(self, values: Tensor) -> "Packed":
        return Packed(values, self.span, self.guide)


def weigh(site: Site, logits: Tensor, real_keys: Tensor, guide: Guide) -> Tensor:
    """Attention weights from (batch, heads, queries, keys) logits: guided, and zero at padding."""
    if guide.touches(site):
        logits = guide(site, logits)
    padding = torch.where(real_keys, 0, -inf).to(logits.dtype)
    return (logits + padding[:, None, None]).softmax(-1)


def pool(tokens: Packed, logits: Tensor) -> Tensor:
    """Each sequence's weighted sums, (batch, glimpses × width), from (tokens, glimpses) logits."""
    span = tokens.span
    site = Site(0, SUMMARY, span.name, "pooling")
    weights = weigh(site, span.pad(logits).mT.unsqueeze(2), span.real, tokens.guide)
    return (weights.squeeze(2) @ span.pad(tokens.values)).flatten(1)


class Attention(nn.Module):
    """Multi-head scaled dot-product attention (Eq. 11)."""

    def __init__(
        self, width: int, heads: int, dropout: float, layer: int, stage: Stage = "fusion"
    ) -> None:
        super().__init__()
        self.heads, self.layer, self.stage = heads, layer, stage
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.dropout = Dropout(dropout)

    def forward(
        self, queries: Packed, keys: Packed | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """Without `keys` the queries attend to each other. `bias` is added to the logits."""
        keys = keys or queries
        site = Site(self.layer, queries.span.name, keys.span.name, self.stage)
        q = queries.span.split_heads(self.query(queries.values), self.heads)
        k = keys.span.split_heads(self.key(keys.values), self.heads)
        v = keys.span.split_heads(self.value(keys.values), self.heads)

        # The processor's fused kernel has no dropout.
        fusable = bias is None and (q.is_cuda or not self.dropout.active)
        if fusable and not queries.guide.touches(site):
            rate = self.dropout.rate if self.dropout.active else 0.0
            attended = F.scaled_dot_product_attention(q, k, v, keys.span.real[:, None, None], rate)
        else:
            logits = q @ k.mT * q.shape[-1] ** -0.5
            logits = logits if bias is None else logits + bias
            attended = self.dropout(weigh(site, logits, keys.span.real, queries.guide)) @ v
        return self.output(queries.span.merge_heads(attended))
