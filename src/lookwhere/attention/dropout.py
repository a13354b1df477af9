"""Dropout that draws one random number a call."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

POOL = 2**23  # values


@cache
def _masks(rate: float, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        draws = torch.rand(POOL, generator=torch.Generator().manual_seed(0))
        return ((draws >= rate) / (1 - rate)).to(dtype)


class Dropout(nn.Module):
    """On a processor, drawing masks takes a quarter of a step, so each is cut from one long mask
    at a random offset. Within a call, values are still dropped independently.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, values: Tensor) -> Tensor:
        if not self.active:
            return values
        count = values.numel()
        if values.device.type != "cpu" or count > POOL * 7 // 8:
            return F.dropout(values, self.rate)
        start = int(torch.randint(POOL - count, ()))
        return values * _masks(self.rate, values.dtype)[start : start + count].view(values.shape)
