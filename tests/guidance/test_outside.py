"""Guiding models that are not ours."""

import re
import runpy
from copy import deepcopy
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import transformers
from batches import SIZES, random_batch
from peft import LoraConfig, get_peft_model
from plain import padded
from torch import nn
from torch.testing import assert_close

from lookwhere.attention.sites import Site
from lookwhere.core.batch import Graphs
from lookwhere.core.errors import LookwhereError
from lookwhere.core.settings import Settings
from lookwhere.guidance.direct import Direct
from lookwhere.guidance.mask import Mask
from lookwhere.guidance.outside import JOINT, LXMERT, guide_model, over_patches

GRAPHS = random_batch(words=(5, 3, 4), regions=(4, 6, 2)).graphs
WORDS, REGIONS = GRAPHS.words, GRAPHS.regions
LINKS = {
    ("words", "words"): GRAPHS.w2w,
    ("words", "regions"): GRAPHS.w2r,
    ("regions", "words"): GRAPHS.w2r.mT,
    ("regions", "regions"): GRAPHS.r2r,
}
TINY = {
    "vocab_size": 30,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
}


def torch_transformer():
    model = nn.Transformer(16, 2, 2, 2, 32, dropout=0.0, batch_first=True)
    words, regions = torch.randn(3, 5, 16), torch.randn(3, 6, 16)
    masks = {
        "src_key_padding_mask": ~WORDS,
        "memory_key_padding_mask": ~WORDS,
        "tgt_key_padding_mask": ~REGIONS,
    }
    sites = {
        "encoder.layers.*.self_attn": ("words", "words", "before"),
        "decoder.layers.*.self_attn": ("regions", "regions"),
        "decoder.layers.*.multihead_attn": ("regions", "words"),
    }
    return model, sites, {}, lambda: model(words, regions, **masks)[REGIONS]


def lxmert():
    config = transformers.LxmertConfig(
        l_layers=1, r_layers=1, x_layers=2, visual_feat_dim=7, **TINY
    )
    model = transformers.LxmertModel(config)
    longer = F.pad(WORDS, (0, 2))  # padded past the graphs' end
    inputs = torch.randint(30, (3, 7)), torch.randn(3, 6, 7), torch.rand(3, 6, 4), longer, REGIONS
    return model, LXMERT, {"words": longer}, lambda: model(*inputs).pooled_output


def joint_sequence():
    """Padding on the left, a first token, the regions, a separator, the words and a last token."""
    kinds = torch.zeros(3, 12, dtype=torch.long)
    for row, (words, regions) in enumerate(zip(WORDS.sum(1), REGIONS.sum(1), strict=True)):
        tokens = [1, *[2] * regions, 1, *[3] * words, 1]
        kinds[row, -len(tokens) :] = torch.tensor(tokens)
    return torch.randint(30, (3, 12)), kinds > 0, {"regions": kinds == 2, "words": kinds == 3}


def llama(kernel="sdpa"):
    config = transformers.LlamaConfig(num_hidden_layers=2, num_key_value_heads=2, **TINY)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=kernel)
    ids, real, places = joint_sequence()
    return model, {"self_attn": JOINT}, places, lambda: model(ids, real).logits[real]


def bert():
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **TINY))
    ids, real, places = joint_sequence()
    return model, {"attention.self": JOINT}, places, lambda: model(ids, real)[0][real]


def made(make, *arguments):
    torch.manual_seed(0)
    model, sites, places, run = make(*arguments)
    guided = guide_model(model.eval(), sites)
    return SimpleNamespace(model=model, guided=guided, places=places, run=run)


@pytest.fixture(
    params=[(torch_transformer,), (lxmert,), (llama, "sdpa"), (llama, "eager"), (bert,)],
    ids=["torch", "lxmert", "llama", "llama eager", "bert"],
)
def case(request):
    return made(*request.param)


def between(weights, site, places, row):
    """One question's (heads, queries, keys) weights between a site's spans, and its links."""
    spans = {"words": WORDS, "regions": REGIONS} | places
    part = weights[row][:, spans[site.queries][row]][:, :, spans[site.keys][row]]
    return part, LINKS[site.queries, site.keys][row, : part.shape[1], : part.shape[2]]


@torch.no_grad()  # which opens torch's fast path
def test_masked_pairs_get_zero_weight_and_every_row_sums_to_one(case):
    with case.guided.using(record=True) as free:
        case.run()
    with case.guided.using(Mask(GRAPHS), record=True, **case.places) as weights:
        assert case.run().isfinite().all()
    assert (
        {site.queries for site in weights}
        == {site.keys for site in weights}
        == {"words", "regions"}
    )

    masked = 0
    for site, row in product(weights, range(3)):
        assert_close(weights[site].sum(-1), torch.ones_like(weights[site][..., 0]))
        part, links = between(weights[site], site, case.places, row)
        visible = between(free[site], site, case.places, row)[0] > 0
        unlinked = visible & ~links & (links & visible).any(-1, keepdim=True)
        assert not part[unlinked | ~visible].any()
        assert part[links & visible].all()
        masked += unlinked.sum()
    assert masked > 50


def test_direct_supervision_lowers_its_loss(case):
    optimiser, losses = torch.optim.Adam(case.model.parameters(), 0.03), []
    for _ in range(15):
        direct = Direct(GRAPHS)
        with case.guided.using(direct, Mask(GRAPHS), **case.places):
            output = case.run()
        optimiser.zero_grad()
        (direct.loss() + 1e-4 * output.square().mean()).backward()
        optimiser.step()
        losses.append(direct.loss().item())
    assert losses[-1] < 0.8 * losses[0]


def test_with_no_guide_outputs_are_unchanged(case):
    expected = case.run()
    with case.guided.using():
        assert torch.equal(case.run(), expected)
    with case.guided.using(Direct(GRAPHS), record=True, **case.places):
        assert_close(case.run(), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_removal_restores_the_model_exactly(case):
    def attributes():
        return [{name: id(v) for name, v in vars(part).items()} for part in case.model.modules()]

    expected, state = case.run(), deepcopy(case.model.state_dict())
    before = attributes()
    for _ in range(2):
        case.guided.attach(Mask(GRAPHS), **case.places)
    assert not torch.allclose(case.run(), expected, atol=1e-3)
    case.guided.remove()
    with pytest.raises(KeyError), case.guided.using(Mask(GRAPHS), **case.places):
        raise KeyError
    assert attributes() == before
    assert torch.backends.mha.get_fastpath_enabled()
    assert torch.equal(case.run(), expected)
    assert_close(case.model.state_dict(), state, atol=0, rtol=0)


def test_a_guided_lxmert_is_the_plain_form_of_both_equations():
    model = {"width": 16, "layers": 2, "heads": 2, "dropout": 0}
    settings = Settings(backbone="lxmert", model=model, guides=("mask", "direct", "indirect"))
    batch = random_batch()
    oracle = padded(settings, SIZES, 0, 0)
    for parameter in oracle.parameters():
        nn.init.normal_(parameter, std=0.4)
    theirs = padded(settings.model_copy(update={"guides": ()}), SIZES, 0, 0)
    theirs.load_state_dict(oracle.state_dict())
    direct = Direct(batch.graphs, early=False)
    with guide_model(theirs, LXMERT).using(direct, Mask(batch.graphs, early=False)):
        scores = theirs(batch)
    assert_close(scores, oracle(batch))
    assert_close(direct.loss(), oracle.direct_loss())


@pytest.mark.parametrize("layout", ["batch first", "batch second", "unbatched"])
@pytest.mark.parametrize("options", [{}, {"kdim": 5, "vdim": 3, "bias": False}])
@pytest.mark.parametrize("added", [False, True])
def test_multihead_attention_keeps_its_arguments_meaning(layout, options, added):
    torch.manual_seed(0)
    module = nn.MultiheadAttention(8, 2, batch_first=layout == "batch first", **options)
    inputs = [torch.randn(3, *shape) for shape in ((4, 8), (5, module.kdim), (5, module.vdim))]
    pairs, padding = torch.rand(6, 4, 5) < 0.3, ~WORDS
    pairs[..., 0] = False
    if added:
        pairs, padding = torch.randn(4, 5), torch.zeros(3, 5).masked_fill(padding, -torch.inf)
    if layout == "batch second":
        inputs = [each.transpose(0, 1) for each in inputs]
    if layout == "unbatched":
        inputs, padding = [each[1] for each in inputs], padding[1]
        pairs = pairs if added else pairs[:2]

    def run():
        return module(*inputs, padding, attn_mask=pairs, average_attn_weights=added)

    with guide_model(module, {"": ("regions", "words")}).using(record=True) as weights:
        found = run()
    assert list(weights) == [Site(0, "regions", "words")]
    assert_close(found, run())


def test_a_causal_model_stays_causal_without_a_mask_of_its_own():
    case, ids = made(llama), torch.randint(30, (3, 12))
    with case.guided.using(record=True):
        recorded = case.model(ids).logits
    assert_close(recorded, case.model(ids).logits, atol=1e-4, rtol=1e-4)
    with case.guided.using(Mask(GRAPHS), record=True, **case.places) as weights:
        case.model(ids)
    assert not any(each.triu(1).any() for each in weights.values())


def test_in_a_joint_sequence_each_span_keeps_its_share_of_attention():
    case, site = made(llama), Site(0, "words", "regions")
    shares = []
    for guides in ([], [Mask(GRAPHS)]):
        with case.guided.using(*guides, record=True, **case.places) as weights:
            case.run()
        shares.append([weights[site] @ at.float()[:, None, :, None] for at in case.places.values()])
    assert_close(*shares)


@pytest.mark.parametrize("cached", [7, 11])
def test_a_cached_prefix_changes_no_guided_logit(cached):
    case, (ids, real, _) = made(llama), joint_sequence()
    with case.guided.using(Mask(GRAPHS), **case.places):
        whole = case.model(ids, real, use_cache=True)
        cache = whole.past_key_values
        cache.crop(cached - 12)
        rest = case.model(ids[:, cached:], real, past_key_values=cache)
        assert case.model.generate(ids, attention_mask=real, max_new_tokens=2).shape == (3, 14)
    assert_close(rest.logits, whole.logits[:, cached:], atol=1e-4, rtol=1e-4)


def test_lora_learns_under_both_guides_in_bf16():
    case = made(llama)
    model = get_peft_model(case.model, LoraConfig(r=2, target_modules=["q_proj", "k_proj"]))
    guided, direct = guide_model(model, {"layers.*.self_attn": JOINT}), Direct(GRAPHS, kind="kl")
    with torch.autocast("cpu", torch.bfloat16), guided.using(direct, Mask(GRAPHS), **case.places):
        loss = case.run().float().square().mean() + direct.loss()
    loss.backward()
    gradients = [each.grad for name, each in model.named_parameters() if "lora_B" in name]
    assert len(gradients) == 4
    assert all(each.isfinite().all() and each.any() for each in gradients)


def test_patches_take_the_links_of_the_regions_that_cover_them():
    def flags(*rows):
        return torch.tensor([rows]).bool()

    covers = flags([1, 1, 1], [1, 1, 0], [0, 0, 1])
    r2r = flags([0, 0, 0], [0, 1, 0], [0, 0, 0])
    graphs = Graphs(flags(1, 1), flags(1, 1, 1), None, flags([0, 1, 0], [1, 0, 0]), r2r)
    patches = over_patches(graphs, covers)
    assert torch.equal(patches.w2r, flags([1, 1, 0], [1, 1, 1]))
    assert torch.equal(patches.r2r, flags([1, 1, 0], [1, 1, 0], [0, 0, 0]))
    assert over_patches(replace(graphs, w2r=None), covers).w2r is None


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        ({"decoder.layers.0.self_atn": ("words", "words")}, "mean 'decoder.layers.0.self_attn'"),
        ({"linear1": ("words", "words")}, "is a Linear"),
        ({"self_attn": ("word", "words")}, "mean 'words'"),
    ],
)
def test_a_wrong_site_gets_a_message(sites, message):
    with pytest.raises(LookwhereError, match=message):
        guide_model(torch_transformer()[0], sites)


@pytest.mark.parametrize(
    ("make", "places", "message"),
    [
        (lxmert, {}, r"is \(3, 5, 5\), but the model's attention is \(3, 7, 7\)"),
        (lxmert, {"words": WORDS}, "3 sequences of 7 tokens"),
        (llama, {}, "say which tokens are the words"),
    ],
)
def test_graphs_that_do_not_fit_the_tokens_get_a_message(make, places, message):
    case = made(make)
    with pytest.raises(LookwhereError, match=message), case.guided.using(Mask(GRAPHS), **places):
        case.run()


def test_the_example_answers_with_a_mask_and_not_without(capsys):
    example = Path(__file__).parents[2] / "examples" / "guide_your_model.py"
    runpy.run_path(str(example), run_name="__main__")
    unguided, masked = map(int, re.findall(r"(\d+)% right", capsys.readouterr().out))
    assert unguided < 60 < 90 < masked
