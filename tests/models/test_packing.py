"""Packed sequences, dropout and the attention layer."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from lookwhere.attention.dropout import POOL, Dropout
from lookwhere.attention.layer import Attention, Packed, pool
from lookwhere.attention.sites import Guide, Guides, Recorder, Site
from lookwhere.core.batch import Graphs, Span
from lookwhere.guidance.mask import Mask

LENGTHS = st.lists(st.integers(1, 6), min_size=1, max_size=5)


def packed(lengths, width, name="words"):
    torch.manual_seed(sum(lengths))
    return Span.of(name, lengths), torch.randn(sum(lengths), width)


@given(LENGTHS, st.integers(1, 3), st.integers(1, 3))
def test_heads_are_split_as_padding_then_reshaping_would_and_merge_back(lengths, heads, size):
    span, values = packed(lengths, heads * size)
    grid = pad_sequence(values.split(lengths), batch_first=True)
    split = span.split_heads(values, heads)
    assert torch.equal(span.pad(values), grid)
    assert torch.equal(split, grid.unflatten(2, (heads, size)).transpose(1, 2))
    assert torch.equal(span.merge_heads(split), values)


@given(LENGTHS)
def test_unpadding_drops_whatever_padding_holds(lengths):
    span, values = packed(lengths, 3)
    grid = span.pad(values).masked_fill(~span.real[..., None], torch.nan)
    assert torch.equal(span.unpad(grid), values)


@given(LENGTHS)
def test_a_mean_counts_real_tokens_alone(lengths):
    span, values = packed(lengths, 3)
    assert_close(span.mean(values), torch.stack([rows.mean(0) for rows in values.split(lengths)]))


@pytest.mark.parametrize("lengths", [(3, 1, 2), (2, 2), (1,)])
@pytest.mark.parametrize("heads", [1, 2])
def test_padding_and_unpadding_have_the_true_gradients(lengths, heads):
    span, values = packed(lengths, 4)
    grid = torch.randn_like(span.split_heads(values, heads)).double().requires_grad_()
    values = values.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda rows: span.split_heads(rows, heads), values)
    assert torch.autograd.gradcheck(span.merge_heads, grid)


@pytest.mark.parametrize(("rate", "count"), [(0.1, 200_000), (0.5, 200_000), (0.1, POOL)])
def test_dropout_drops_at_its_rate_and_keeps_the_mean(rate, count):
    torch.manual_seed(0)
    kept = Dropout(rate)(torch.ones(count))
    assert float((kept == 0).float().mean()) == pytest.approx(rate, abs=0.005)
    assert float(kept.mean()) == pytest.approx(1, abs=0.01)


def test_dropout_is_independent_between_neighbours_and_between_calls():
    torch.manual_seed(0)
    masks = [Dropout(0.1)(torch.ones(100_001)) for _ in range(8)]
    correlations = torch.stack([masks[0][1:], *(mask[:-1] for mask in masks)]).corrcoef()
    assert (correlations - torch.eye(9)).abs().max() < 0.015


def test_dropout_follows_the_seed_and_rests_when_answering():
    dropout, values = Dropout(0.1), torch.randn(500)
    draws = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        draws.append(dropout(values))
    assert torch.equal(draws[0], draws[1])
    assert not torch.equal(draws[0], draws[2])
    assert torch.equal(dropout.eval()(values), values)


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=4))
def test_the_fused_and_explicit_paths_both_give_torchs_attention(pairs):
    query_lengths, key_lengths = map(list, zip(*pairs, strict=True))
    (asking, queries), (asked, keys) = packed(query_lengths, 8), packed(key_lengths, 8, "regions")
    inputs = queries.requires_grad_(), keys.requires_grad_()
    ours, peer = Attention(8, 2, 0.0, 0), nn.MultiheadAttention(8, 2)
    peer.out_proj = ours.output
    peer.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    peer.in_proj_bias.data = torch.cat([ours.query.bias, ours.key.bias, ours.value.bias])
    each = zip(queries.split(query_lengths), keys.split(key_lengths), strict=True)
    expected = torch.cat([peer(query, key, key)[0] for query, key in each])
    gradients = torch.autograd.grad(expected.square().sum(), inputs)

    for guide in (Guide(), Recorder()):
        attended = ours(Packed(queries, asking, guide), Packed(keys, asked, guide))
        assert_close(attended, expected)
        assert_close(torch.autograd.grad(attended.square().sum(), inputs), gradients)


@given(LENGTHS, st.integers(1, 3))
def test_pooling_is_each_sequences_own_softmax(lengths, glimpses):
    span, values = packed(lengths, 4)
    logits = torch.randn(len(values), glimpses)
    each = zip(logits.split(lengths), values.split(lengths), strict=True)
    expected = torch.stack([(scores.softmax(0).T @ rows).flatten() for scores, rows in each])
    assert_close(pool(Packed(values, span, Guide()), logits), expected)


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=4),
    st.sampled_from([0, 0.1, 0.5, 1]),
)
def test_a_masks_shortcut_gives_what_masking_all_the_logits_does(pairs, density):
    query_lengths, key_lengths = map(list, zip(*pairs, strict=True))
    (asking, queries), (asked, keys) = packed(query_lengths, 8), packed(key_lengths, 8, "regions")
    real = asking.real[:, :, None] & asked.real[:, None]
    mask = Mask(Graphs(asking.real, asked.real, w2r=real & (torch.rand(real.shape) < density)))
    layer, watched = Attention(8, 2, 0.0, 0), Guides([mask, Recorder()])
    site = Site(0, "words", "regions")
    assert mask.shortcut(site) and not watched.shortcut(site)

    def attend(guide):
        inputs = queries.requires_grad_(), keys.requires_grad_()
        attended = layer(Packed(queries, asking, guide), Packed(keys, asked, guide))
        return attended, torch.autograd.grad(attended.square().sum(), inputs)

    assert_close(attend(mask), attend(watched))
