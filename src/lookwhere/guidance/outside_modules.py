"""The kinds of outside attention module. Each adapter hands a module's softmax to `weigh`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lookwhere.core.errors import LookwhereError

Weigh = Callable[[Tensor, Tensor], Tensor]  # fp32 logits and the pairs allowed, to weights
Adapter = Callable[[Any, Weigh], AbstractContextManager[None]]

HIDDEN = -1e3  # added to a logit, this much masks it; models use from −10,000 to −inf


def adapter_for(name: str, module: nn.Module) -> Adapter:
    forward = inspect.unwrap(type(module).forward)
    if forward is nn.MultiheadAttention.forward:
        if module.bias_k is not None or module.add_zero_attn:
            raise LookwhereError(
                f"{name} adds keys that no graph has. Build it without `add_bias_kv` and "
                "`add_zero_attn`, or leave it out of `sites`."
            )
        return _multihead
    if forward.__qualname__ == "LxmertAttention.forward":
        return _lxmert
    if "ALL_ATTENTION_FUNCTIONS" in forward.__code__.co_names:
        return _interface
    raise LookwhereError(
        f"{name} is a {type(module).__name__}, which cannot be guided. Name a "
        "torch.nn.MultiheadAttention, an LxmertAttention, or a Hugging Face attention module that "
        "uses the attention interface."
    )


def _attend(
    logits: Tensor, values: Tensor, masks: list[Tensor | None], dropout: float, weigh: Weigh
) -> tuple[Tensor, Tensor]:
    """(batch, queries, heads, size) and the weights. A mask is added, or is true where allowed."""
    logits, allowed = logits.float(), logits.new_ones((), dtype=torch.bool)
    for mask in masks:
        if mask is not None and mask.is_floating_point():
            logits, mask = logits + mask.masked_fill(mask <= HIDDEN, 0), mask > HIDDEN
        if mask is not None:
            allowed = allowed & mask
    weights = F.dropout(weigh(logits, allowed).to(values.dtype), dropout)
    return (weights @ values).transpose(1, 2).contiguous(), weights


def _heads(states: Tensor, count: int) -> Tensor:
    return states.unflatten(-1, (count, -1)).transpose(1, 2)


@contextmanager
def _replaced(module: nn.Module, name: str, value: object) -> Iterator[None]:
    own = vars(module)
    original = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own.update(original)


@contextmanager
def _multihead(module: nn.MultiheadAttention, weigh: Weigh) -> Iterator[None]:
    def forward(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,  # only a hint about `attn_mask`
    ) -> tuple[Tensor, Tensor | None]:
        if is_causal and attn_mask is None:
            raise LookwhereError("`is_causal` needs the causal mask too, as `attn_mask`.")
        batched, axis = query.dim() == 3, int(not module.batch_first)
        inputs = [each.movedim(axis, 0) if batched else each[None] for each in (query, key, value)]
        apart = module.q_proj_weight, module.k_proj_weight, module.v_proj_weight
        matrices = apart if module.in_proj_weight is None else module.in_proj_weight.chunk(3)
        biases = [None] * 3 if module.in_proj_bias is None else module.in_proj_bias.chunk(3)
        q, k, v = (
            _heads(F.linear(*parts), module.num_heads)
            for parts in zip(inputs, matrices, biases, strict=True)
        )

        if attn_mask is not None and attn_mask.dim() == 3:
            attn_mask = attn_mask.unflatten(0, (len(q), -1))
        if key_padding_mask is not None:
            key_padding_mask = key_padding_mask.reshape(len(q), 1, 1, -1)
        masks = [
            ~mask if mask is not None and mask.dtype == torch.bool else mask
            for mask in (attn_mask, key_padding_mask)
        ]
        logits = q @ k.mT * module.head_dim**-0.5
        attended, weights = _attend(logits, v, masks, module.dropout * module.training, weigh)

        output = module.out_proj(attended.flatten(2))
        weights = weights.mean(1) if average_attn_weights else weights
        output, weights = (output.movedim(0, axis), weights) if batched else (output[0], weights[0])
        return output, weights if need_weights else None

    # torch's encoder layers otherwise run a kernel that never calls their attention module.
    fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with _replaced(module, "forward", forward):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast)


def _lxmert(module: Any, weigh: Weigh) -> AbstractContextManager[None]:
    def forward(
        hidden_states: Tensor,
        context: Tensor,
        attention_mask: Tensor | None = None,
        output_attentions: bool = False,
    ) -> tuple[Tensor, ...]:
        parts = module.query(hidden_states), module.key(context), module.value(context)
        q, k, v = (_heads(part, module.num_attention_heads) for part in parts)
        logits, dropout = q @ k.mT * q.shape[-1] ** -0.5, module.dropout.p * module.training
        attended, weights = _attend(logits, v, [attention_mask], dropout, weigh)
        return (attended.flatten(2), weights) if output_attentions else (attended.flatten(2),)

    return _replaced(module, "forward", forward)


def _interface(module: Any, weigh: Weigh) -> AbstractContextManager[None]:
    """The module alone gets another config, so the model goes on making its usual masks."""
    from transformers import AttentionInterface

    kernel = module.config._attn_implementation
    if kernel not in ("sdpa", "eager", None):
        raise LookwhereError(
            f"The masks of {kernel!r} attention cannot be read. Load the model with "
            '`attn_implementation="sdpa"` or "eager".'
        )
    AttentionInterface.register("lookwhere", _interface_attention)
    config = copy(module.config)
    vars(config).update(_attn_implementation_internal="lookwhere", lookwhere=(weigh, kernel))
    return _replaced(module, "config", config)


def _interface_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **others: Any,
) -> tuple[Tensor, Tensor]:
    if others.get("s_aux") is not None:
        raise LookwhereError(
            f"{type(module).__name__} has attention sinks, which cannot be guided. Leave it out of "
            "`sites`."
        )
    weigh, kernel = module.config.lookwhere
    key, value = (
        each.repeat_interleave(query.shape[1] // key.shape[1], 1) for each in (key, value)
    )
    logits = query @ key.mT * (scaling or query.shape[-1] ** -0.5)
    if cap := others.get("softcap"):
        logits = (logits / cap).tanh() * cap
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    # For torch's kernel, transformers leaves out a mask that is merely causal.
    if attention_mask is None and kernel == "sdpa" and causal and query.shape[2] > 1:
        attention_mask = logits.new_ones(logits.shape[2:], dtype=torch.bool).tril()
    return _attend(logits, value, [attention_mask, others.get("position_bias")], dropout, weigh)
