"""Every setting of a run, as the sections of its TOML file."""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_serializer,
)

GraphName = Literal["w2w", "w2r", "r2r"]
Control = Literal["none", "shuffled", "moved", "question", "names", "choices"]
Pooling = bool | Literal["only"]
Fraction = Annotated[float, Field(ge=0, lt=1)]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SIGLIP = "google/siglip-base-patch16-224"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSettings(Section):
    subset: Literal["all", "color", "there", "combined"] = "all"
    region_text: Literal["names", "captions"] = "names"  # what Visual Genome's regions are
    answer_boxes: bool = False  # take Visual7W's boxes, which were drawn from its answers
    features: str = ""  # bottom-up-attention features to use in place of an encoder
    columns: dict[str, str] = {}  # lookwhere's column name = the table's
    resplit: bool = False  # ignore the data's own splits
    max_photos: NonNegativeInt = 0  # train on the first so many training photos; 0 is all
    max_words: PositiveInt = 64
    max_regions: PositiveInt = 60
    drop_crowded: bool = False  # drop photos with more regions, where the default trims them
    min_answer_count: PositiveInt = 1  # drop the questions of rarer answers


class LinkSettings(Section):
    threshold: float = Field(default=0.7, gt=0, le=1)
    vectors: str = MINILM  # or "en_core_web_md"
    wordnet: bool = True
    conceptnet: str = ""  # its assertions.csv or .csv.gz
    map: str = ""  # a table of words and the region names that they mean
    literal: bool = False  # the paper's word-by-word rules, without the defaults' refinements


class VisionSettings(Section):
    encoder: str = SIGLIP  # or any timm model
    pooling: Literal["boxes", "crops"] = "boxes"
    size: NonNegativeInt = 0  # pixels a side; 0 is the encoder's own
    colours: bool = True
    # "auto" takes a photo's own boxes, and the detector's when it has none.
    regions: Literal["auto", "given", "detected", "grid"] = "auto"
    grid: PositiveInt = 7  # cells a side
    detector: str = "google/owlvit-base-patch32"
    vocabulary: tuple[str, ...] = ()  # names to detect in place of the general ones


class DetectionSettings(Section):
    prompt: str = "a photo of a {}"
    kinds: bool = True  # seek a phrase in the singular, and as each kind of it in the vocabulary
    phrase_floor: Fraction = 0.01  # the least score of a box for a thing that the question names
    vocabulary_floor: Fraction = 0.05
    of_rival: Fraction = 0.25  # of the vocabulary's best score there: a dog is not a doubtful cat
    of_best: Fraction = 0.5  # of the score of that name's best box
    same_name_overlap: Fraction = 0.3  # intersection over union, past which two boxes are one thing
    overlap: Fraction = 0.5  # the same, for boxes of different names
    most: PositiveInt = 20  # regions for a question
    tiles: bool = True  # search the tiles of a large or long photo in which nothing was found
    # A box's log-odds of being right: the weights of its log score, of the log of its share of
    # that name's best score, and a constant.
    odds: tuple[float, float, float] = (1.0, 1.25, 2.3)


class TeachingSettings(Section):
    photos: NonNegativeInt = 300  # the most that teach the detector, a tile as one; 0 is none
    min_share: float = Field(default=0.05, ge=0)  # of training's questions, to ask about a thing
    names: tuple[str, ...] = ()  # of boxes to teach even if no question asks about them
    steps: int = Field(default=900, ge=20)  # for each of its three networks


class ModelSettings(Section):
    width: PositiveInt = 512
    layers: PositiveInt = 6
    heads: PositiveInt = 8
    dropout: Fraction = 0.1
    # Of the encoder's features, sparing the colours. None suits it to the data's size.
    feature_dropout: Fraction | None = None
    words: str = MINILM  # where word vectors start: a model's name, or a GloVe text file
    weights: str = ""  # lxmert: an LXMERT or BERT checkpoint to start from
    standardise: bool = True  # give each feature zero mean and unit variance
    small_start: bool = True  # layers begin by changing their input little


class TripletSettings(Section):
    pos_weights: bool = True
    ngrams: tuple[PositiveInt, ...] = (1, 2, 3)
    attention: Literal["none", "question", "answer", "both"] = "both"
    unit_cells: bool = True  # L2-normalise each cell's features, as the poster's authors do
    affinity_scale: float = Field(
        default=1.0, gt=0
    )  # of the logits of attention; the poster's is 1
    texts: bool = True  # also read each choice's frozen text vector, which the poster does not


class ChoiceSettings(Section):
    wrong: NonNegativeInt = 0  # wrong choices sampled for each right one; 0 is all
    batch_norm: Literal["none", "data", "question", "joint", "both"] = "joint"
    margin_weight: NonNegativeFloat = 0.2  # the poster's λ₂
    margin: NonNegativeFloat = 0.2
    margin_on: Literal["logits", "probabilities"] = "logits"


class VlmSettings(Section):
    model: str = "HuggingFaceTB/SmolVLM-500M-Instruct"
    engine: Literal["auto", "transformers", "endpoint"] = "auto"
    endpoint: str = ""  # a server's address; it is never saved, nor read from a model folder
    zoom: bool = True
    probe: NonNegativeInt = 15_000  # the most training questions that fit the probe; 0 is no probe
    trial: NonNegativeInt = 40  # photos that test it against a classifier; 0 is no classifier
    cross_validate: bool = True  # where val is small
    lora: NonNegativeInt = 0  # LoRA's rank; 0 leaves the model frozen

    @field_serializer("endpoint", when_used="json")
    def _never_saved(self, endpoint: str) -> str:
        return ""


class LookingSettings(Section):
    zoom_on: Literal["links", "subject"] = "links"  # any linked thing, or only a property's owner
    together: bool = False  # show the close-up beside the whole photo, as well as by itself
    margin: NonNegativeFloat = 0.15  # of the box's side, all round
    narrowest: float = Field(default=1.0, gt=0, le=1)  # a close-up's short side over its long one
    largest: float = Field(default=0.5, gt=0, le=1)  # of the photo's area, for a close-up
    keep_shape: bool = True  # pad close-ups, and cut long photos into parts
    small: NonNegativeInt = 384  # a close-up of at most so many pixels a side gets fewer tokens
    sure: float = Field(default=0.995, gt=0, le=1)  # a first look this sure gets no second
    text: bool = True  # read the photo's text
    counts: bool = True  # count boxes
    colours: bool = True  # weigh the colours of a linked box's pixels
    matcher: str = SIGLIP  # a SigLIP model that compares choices with the views; "" is none
    absence: bool = True  # say "not present"
    sentences: bool = True  # answer requests to describe or to read at length
    brief: str = "Give a very brief answer."
    # Told only to be brief, a model answers "Is this a hotel?" with "Hotel".
    yes_or_no: str = "Answer yes or no."


class GuidanceSettings(Section):
    early: bool = False  # also guide the layers before fusion
    # lookwhere's two additions to the paper's method.
    pooling: Pooling = True  # also guide the final pooling of regions, or nothing else
    cls_links: bool = True  # LXMERT's [CLS] has every keyword's links
    direct_loss: Literal["mse", "kl"] = "mse"
    beta: NonNegativeFloat = 5.0  # Eq. 20's scale
    alpha: NonNegativeFloat = 20.0  # Eq. 19's scale
    bayesian: bool = True  # SGHMC-EM; false is plain multitask learning
    samples: PositiveInt = 30  # K
    sample_every: PositiveInt = 20  # L


class TrainingSettings(Section):
    epochs: NonNegativeInt = 0  # 0 suits this and the batch to the data's size
    batch_size: NonNegativeInt = 0
    learning_rate: float = Field(default=2e-4, gt=0)
    schedule: Literal["cosine", "steps", "halving", "linear", "constant"] = "cosine"
    loss: Literal["softmax", "bce"] = "softmax"
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    weight_decay: NonNegativeFloat = 0.0
    clip: NonNegativeFloat = 0.0  # the largest gradient norm; 0 is no limit


class Settings(Section):
    backbone: str = "vlm"  # a method of the registry, or package.module:Class
    guides: tuple[str, ...] = ("mask",)
    graphs: tuple[GraphName, ...] = ("w2w", "w2r", "r2r")
    control: Control = "none"
    seed: int = Field(default=0, ge=0, lt=2**62)
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    data: DataSettings = DataSettings()
    links: LinkSettings = LinkSettings()
    vision: VisionSettings = VisionSettings()
    detection: DetectionSettings = DetectionSettings()
    teaching: TeachingSettings = TeachingSettings()
    model: ModelSettings = ModelSettings()
    triplet: TripletSettings = TripletSettings()
    choices: ChoiceSettings = ChoiceSettings()
    vlm: VlmSettings = VlmSettings()
    looking: LookingSettings = LookingSettings()
    guidance: GuidanceSettings = GuidanceSettings()
    training: TrainingSettings = TrainingSettings()
