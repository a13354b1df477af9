import pytest
import torch
import torch.nn.functional as F

from lookwhere.guidance.direct import annealed
from lookwhere.guidance.indirect import SampledRegionHead
from lookwhere.guidance.sghmc import sghmc


def test_the_sampler_recovers_a_gaussian_posterior():
    """A N(0, 1) prior and 20 observations of unit variance: N(their sum / 21, 1 / 21)."""
    torch.manual_seed(0)
    observed = torch.randn(20) + 2
    chains = torch.zeros(200)
    path = sghmc(
        chains,
        torch.zeros(200),
        lambda mean: mean + (mean[:, None] - observed).sum(1),
        steps=2000,
        rate=0.002,
        friction=0.1,
    )[200:]
    assert path.mean().item() == pytest.approx(observed.sum().item() / 21, abs=0.01)
    assert path.var().item() == pytest.approx(1 / 21, rel=0.05)


def test_sampled_heads_differ_and_fit_the_regions_kept_apart():
    torch.manual_seed(0)
    states = torch.randn(400, 8)
    targets = (states[:, 0] > 0.5).float()
    head = SampledRegionHead(8, samples=30)
    head.sample(states, targets, population=400, first=True)
    assert head.heads.std(0).min() > 0
    assert ((head(states).mean(1) > 0) == targets).float().mean() > 0.95
    # Eq. 9 averages each head's loss, not the heads.
    each = [
        F.binary_cross_entropy_with_logits(states @ h[:-1] + h[-1], targets) for h in head.heads
    ]
    assert head.errors(states, targets).mean().item() == pytest.approx(
        float(sum(each)) / 30, rel=1e-4
    )


def test_added_losses_are_weighted_as_the_paper_prints():
    assert annealed(20, 0, 13) == 40
    assert annealed(1e5, 13, 13) == pytest.approx(154030.2)
