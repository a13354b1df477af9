"""OWL-ViT and OWLv2. A photo's boxes do not depend on the phrase, so one pass serves them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from lookwhere.core import hub, runtime
from lookwhere.core.errors import LookwhereError
from lookwhere.vision.layers import Linear, Patches, Weights, attend, configuration, stack
from lookwhere.vision.pixels import Preprocessor

# What a checkpoint means when its configuration is silent.
DEFAULTS = {"num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
VISION_DEFAULTS = DEFAULTS | {"num_attention_heads": 12, "image_size": 768}
TEXT_DEFAULTS = DEFAULTS | {"num_attention_heads": 8}
WORD_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
START, END = "<|startoftext|>", "<|endoftext|>"


@dataclass(frozen=True)
class Proposals:
    """A box for each patch of a photo, and how to score a phrase against it."""

    boxes: np.ndarray  # (patches, 4): x, y, width and height as shares of the photo
    weights: Tensor  # (patches, size)
    biases: Tensor  # (patches,)
    # (patches, size), row by row: each patch's middle and last states, which teaching reads.
    vectors: Tensor = field(default_factory=Tensor)

    def best_of(self, phrases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each patch's best score, from 0 to 1, and the place of the phrase that has it."""
        logits = F.linear(self.weights.new_tensor(phrases), self.weights, self.biases)
        scores, places = logits.sigmoid().max(0)
        return scores.cpu().numpy(), places.cpu().numpy()


class Owl:
    """Each tower is loaded when it is first used."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        self.folder, self.dtype = hub.fetch(name), dtype
        self.config = configuration(self.folder)
        self.family = self.config.get("model_type", "")
        if self.family not in ("owlvit", "owlv2"):
            raise LookwhereError(
                f"vision.detector: {name!r} is not an OWL-ViT or OWLv2 model. Name one, such as "
                "'google/owlvit-base-patch32' or 'google/owlv2-base-patch16-ensemble'."
            )
        self.vision_config = VISION_DEFAULTS | self.config["vision_config"]
        # CLIP's statistics, which both families inherit.
        mean, std = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
        self.preprocessor = Preprocessor(self.vision_config["image_size"], mean, std)

    def square(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """The model's input, and the share of its width and height that the photo covers."""
        if self.family == "owlvit":
            return self.preprocessor.square(image), np.ones(2)
        covered = np.array(image.size) / max(image.size)  # OWLv2 pads where OWL-ViT stretches
        width, height = np.ceil(covered * self.preprocessor.size).astype(int).tolist()
        padded = image.resize((width, height)).crop(
            (0, 0, self.preprocessor.size, self.preprocessor.size)
        )
        return np.asarray(padded), covered

    def propose(self, inputs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Proposals]:
        boxes, *scoring = self._vision(self.preprocessor.tensor([square for square, _ in inputs]))
        proposals = []
        for (_, covered), centred, *by_patch in zip(inputs, boxes.cpu(), *scoring, strict=True):
            centres, sides = np.hsplit(centred.numpy(), 2)
            low, high = (((centres + way * sides / 2) / covered).clip(0, 1) for way in (-1, 1))
            proposals.append(Proposals(np.hstack([low, high - low]), *by_patch))
        return proposals

    def embed(self, phrases: Sequence[str]) -> list[np.ndarray]:
        return self._text(phrases)

    @cached_property
    def _vision(self) -> VisionTower:
        return VisionTower(Weights.open(self.folder, self.dtype), self.family, self.vision_config)

    @cached_property
    def _text(self) -> TextTower:
        words = models.BPE.from_file(
            str(self.folder / "vocab.json"),
            str(self.folder / "merges.txt"),
            end_of_word_suffix="</w>",
            unk_token=END,
        )
        # In fp32, so that a phrase's vector does not depend on the others in its batch.
        weights = Weights.open(self.folder, torch.float32) / self.family
        return TextTower(weights, TEXT_DEFAULTS | self.config["text_config"], Tokenizer(words))


class VisionTower:
    def __init__(self, weights: Weights, family: str, config: dict) -> None:
        tower, eps = weights / family / "vision_model", config["layer_norm_eps"]
        self.embed = Patches(tower / "embeddings.patch_embedding")
        self.first = tower["embeddings.class_embedding"]
        self.places = tower["embeddings.position_embedding.weight"]
        self.before = tower.norm("pre_layernorm", eps)
        self.layers = stack(tower, config)
        self.after = tower.norm("post_layernorm", eps)
        self.merged = weights.norm("layer_norm", eps)

        heads = Weights(weights.tensors, torch.float32)  # bf16 would move a box by several pixels
        self.box_head = [heads.linear(f"box_head.dense{depth}") for depth in range(3)]
        self.class_head = (heads / "class_head").linear("dense0", "logit_shift", "logit_scale")
        # Each box is predicted as a change to its own patch.
        side = config["image_size"] // self.embed.side
        steps = torch.arange(1, side + 1, device=runtime.device()) / side
        centres = torch.cartesian_prod(steps, steps).flip(1)
        patches = torch.cat([centres, torch.full_like(centres, 1 / side)], 1)
        self.box_bias = (patches + 1e-4).log() - (1e-4 - patches).log1p()

    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each patch's box (centre and size), its weights and bias for a phrase, and its vector."""
        first = self.first.expand(len(pixels), 1, -1)
        states = self.before(torch.cat([first, self.embed(pixels)], 1) + self.places)
        for depth, layer in enumerate(self.layers):
            if depth == len(self.layers) // 2:
                halfway = states[:, 1:]
            states = layer(states)
        states = self.after(states)
        states = self.merged(states[:, 1:] * states[:, :1])

        hidden = self.box_head[1](self.box_head[0](states, "gelu"), "gelu")
        boxes = (self.box_head[2](hidden) + self.box_bias).sigmoid()
        classes = self.class_head(states)
        shift, scale = classes[..., -2], F.elu(classes[..., -1]) + 1
        weights = F.normalize(classes[..., :-2], dim=-1) * scale[..., None]
        return boxes, weights, shift * scale, torch.cat([halfway, states], -1)


class TextTower:
    def __init__(self, weights: Weights, config: dict, tokenizer: Tokenizer) -> None:
        tower = weights / "text_model"
        self.words = tower["embeddings.token_embedding.weight"]
        self.places = tower["embeddings.position_embedding.weight"]
        self.layers = stack(tower, config)
        self.norm = tower.norm("final_layer_norm", config["layer_norm_eps"])
        self.head = Linear(weights["text_projection.weight"], None, weights.dtype)

        tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
        split = pre_tokenizers.Split(Regex(WORD_PATTERN), "removed", invert=True)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [split, pre_tokenizers.ByteLevel(add_prefix_space=False)]
        )
        tokenizer.post_processor = processors.TemplateProcessing(
            f"{START} $A {END}",
            special_tokens=[(mark, tokenizer.token_to_id(mark)) for mark in (START, END)],
        )
        tokenizer.enable_truncation(len(self.places))
        self.tokenizer = tokenizer

    def __call__(self, phrases: Sequence[str]) -> list[np.ndarray]:
        """Unit vectors. Attention looks only backwards, so padding can be left out exactly."""
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch(list(phrases))]
        vectors: dict[int, np.ndarray] = {}
        for length in set(map(len, tokens)):
            rows = [row for row, ids in enumerate(tokens) if len(ids) == length]
            states = self.words[torch.tensor([tokens[row] for row in rows])] + self.places[:length]
            future = states.new_full((length, length), -torch.inf).triu(1)
            for layer in self.layers[:-1]:
                states = layer(states, partial(attend, bias=future))
            states = self.norm(self.layers[-1](states, last=True)[:, 0])
            vectors.update(zip(rows, F.normalize(self.head(states)).cpu().numpy(), strict=True))
        return [vectors[row] for row in range(len(tokens))]
