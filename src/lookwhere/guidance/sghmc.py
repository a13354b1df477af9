"""Stochastic gradient Hamiltonian Monte Carlo (Chen, Fox and Guestrin, 2014)."""

from collections.abc import Callable

import torch
from torch import Tensor


def sghmc(
    position: Tensor,
    velocity: Tensor,
    gradient: Callable[[Tensor], Tensor],
    *,
    steps: int,
    rate: float | Tensor,
    friction: float,
) -> Tensor:
    """Move `position` and `velocity` in place, and return every position visited.

    `gradient` is that of the negative log-posterior. The position moves by the new velocity, as
    in the authors' code: moved by the old one, it diverges at low friction.
    """
    path = torch.randn(steps, *position.shape, device=position.device)
    path *= (2 * friction * rate) ** 0.5
    for noise in path:
        velocity.mul_(1 - friction).sub_(rate * gradient(position)).add_(noise)
        noise.copy_(position.add_(velocity))
    return path
