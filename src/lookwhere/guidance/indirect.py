"""The indirect strategy: a head that tells answer-led regions from their final states."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.guidance.sghmc import sghmc

FIRST_BURN_IN = 200  # steps
BURN_IN = 20  # steps of later rounds, which go on from where the last one ended
FRICTION = 0.1


class RegionHead(nn.Module):
    """Plain multitask learning (Eq. 2): the head trains with the backbone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, states: Tensor) -> Tensor:
        """(regions, heads) logits."""
        return self.score(states)

    def errors(self, states: Tensor, targets: Tensor) -> Tensor:
        """Each region's binary cross-entropy (Eq. 8), averaged over the heads (Eq. 9)."""
        logits = self(states).float()
        wanted = targets[:, None].expand_as(logits)
        return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(1)


class SampledRegionHead(RegionHead):
    """SGHMC-EM: K heads drawn from the posterior, which the optimiser never moves."""

    position: Tensor
    velocity: Tensor
    heads: Tensor

    def __init__(self, width: int, samples: int) -> None:
        nn.Module.__init__(self)
        self.register_buffer("position", torch.zeros(width + 1))  # weights, then the bias
        self.register_buffer("velocity", torch.zeros(width + 1))
        self.register_buffer("heads", torch.zeros(samples, width + 1))

    def forward(self, states: Tensor) -> Tensor:
        return F.linear(states, self.heads[:, :-1], self.heads[:, -1])

    @torch.no_grad()
    def sample(self, states: Tensor, targets: Tensor, population: int, first: bool) -> None:
        """Draw new heads under a unit Gaussian prior, given a frozen backbone's region states.

        They are a random part of the `population` regions that are kept apart for this.
        """
        inputs = F.pad(states.float(), (0, 1), value=1.0)
        scale = population / len(inputs)

        def gradient(head: Tensor) -> Tensor:
            return torch.addmv(
                head, inputs.T, (inputs @ head).sigmoid_().sub_(targets), alpha=scale
            )

        # The inverse of a bound on the curvature, so the chain is stable for any backbone.
        rate = 1 / (scale * inputs.square().sum() / 4 + 1)
        steps = (FIRST_BURN_IN if first else BURN_IN) + len(self.heads)
        path = sghmc(
            self.position, self.velocity, gradient, steps=steps, rate=rate, friction=FRICTION
        )
        self.heads.copy_(path[-len(self.heads) :])
