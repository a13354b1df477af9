"""Frozen vectors tell things apart once what they all have in common is taken away."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.core.batch import Span
from lookwhere.models.backbone import Sizes


class Centre(nn.Module):
    """Text vectors less the mean of training's, at unit length. Zero stays zero."""

    mean: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))

    def fit(self, vectors: Tensor) -> None:
        self.mean.copy_(vectors.mean(0))

    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors - self.mean, dim=-1) * vectors.any(-1, keepdim=True)


class CentreFeatures(nn.Module):
    """Features, the encoder's at unit length, less the mean of their kind. Zero stays zero."""

    means: Tensor  # (2, size): of whole photos, and of other regions

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.encoded = sizes.feature - sizes.colours
        self.register_buffer("means", torch.zeros(2, sizes.feature))

    def fit(self, features: Tensor, span: Span) -> None:
        rows = self(features, span)
        for mean, kind in zip(self.means, (span.position == 0, span.position > 0), strict=True):
            mean += (rows[kind] if kind.any() else rows).mean(0)

    def forward(self, features: Tensor, span: Span) -> Tensor:
        encoded, colours = features.tensor_split([self.encoded], 1)
        lengths = encoded.norm(dim=1, keepdim=True)
        unit = torch.cat([encoded / lengths.clamp(min=1e-6), colours], 1)
        return unit.sub_(self.means[span.position.clamp(max=1)]).mul_(lengths > 0)
