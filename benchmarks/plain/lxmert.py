"""transformers' LXMERT. It takes no pairwise mask, so under a guide its softmax is replaced."""

import math
from functools import partial
from itertools import cycle

import torch
from torch import nn
from transformers import LxmertConfig, LxmertForQuestionAnswering

from lookwhere.models.lxmert_weights import our_name
from plain.inputs import named, under
from plain.mcan import split


def lxmert_config(settings, sizes):
    model = settings.model
    others = math.ceil(model.layers * 5 / 9)
    return LxmertConfig(
        vocab_size=sizes.words,
        hidden_size=model.width,
        num_attention_heads=model.heads,
        intermediate_size=4 * model.width,
        l_layers=model.layers,
        r_layers=others,
        x_layers=others,
        visual_feat_dim=sizes.feature,
        num_qa_labels=sizes.answers,
        hidden_dropout_prob=model.dropout,
        attention_probs_dropout_prob=model.dropout,
    )


class Lxmert(nn.Module):
    def __init__(self, settings, sizes):
        super().__init__()
        self.inner = LxmertForQuestionAnswering(lxmert_config(settings, sizes))
        # transformers never trains the first position's vector, which [CLS] alone has.
        self.inner.lxmert.embeddings.position_embeddings.padding_idx = None
        if {"mask", "direct"} & set(settings.guides):
            self.guide_attention("indirect" in settings.guides)

    def guide_attention(self, regions_are_read):
        def guide(module, *calls):
            module.forward = partial(self.attend, module, cycle(calls))

        encoder = self.inner.lxmert.encoder
        for layer in encoder.layer:
            guide(layer.attention.self, ("words", "words", True))
        for layer in encoder.r_layers:
            guide(layer.attention.self, ("regions", "regions", True))
        for layer in encoder.x_layers:
            # Attention that nothing reads is not supervised.
            read = regions_are_read or layer is not encoder.x_layers[-1]
            both_ways = ("words", "regions"), ("regions", "words", False, read)
            guide(layer.visual_attention.att, *both_ways)
            guide(layer.lang_self_att.self, ("words", "words"))
            guide(layer.visn_self_att.self, ("regions", "regions", False, read))

    def attend(self, module, calls, x, y, attention_mask=None, output_attentions=False):
        parts = module.query(x), module.key(y), module.value(y)
        q, k, v = (split(part, module.num_attention_heads) for part in parts)
        scores = torch.matmul(q, k.transpose(2, 3)) / math.sqrt(q.shape[-1])
        weights = module.dropout(self.guidance.softmax(scores, *next(calls)))
        return (torch.matmul(weights, v).transpose(1, 2).reshape(x.shape),)

    def forward(self, inputs, guidance):
        self.guidance = guidance
        return self.inner(
            input_ids=inputs.ids,
            visual_feats=inputs.features,
            visual_pos=inputs.boxes / inputs.photo_sizes.repeat(1, 2)[:, None],
            attention_mask=inputs.real["words"],
            visual_attention_mask=inputs.real["regions"],
        ).question_answering_score

    def weights_of(self, network):
        ours = dict(network.backbone.named_parameters())
        ours |= named(hidden__3=network.head.score)
        segments = self.inner.lxmert.embeddings.token_type_embeddings.weight
        ours["read_words.token_type_embeddings.weight"] = torch.zeros_like(segments)
        return under("inner", {name: ours[our_name(name)] for name in self.inner.state_dict()})
