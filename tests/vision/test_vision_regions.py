import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Regions
from lookwhere.core.settings import Settings, VisionSettings
from lookwhere.data.photos import open_photo
from lookwhere.structure import wordnet
from lookwhere.vision import detector
from lookwhere.vision.owl import END, START, Owl, Proposals
from lookwhere.vision.pixels import Preprocessor
from lookwhere.vision.regions import RegionFinder

TINY = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
BARE = open_photo(np.random.default_rng(0).integers(0, 256, (100, 200, 3), np.uint8))
DRAWN = replace(BARE, regions=Regions(("cup",), np.float32([[1, 2, 3, 4]])))
IMPORTED = replace(BARE, features=np.ones((1, 4), np.float16))

# What a stand-in for the model sees: a box, and each name's score for it.
SCENE = [
    ((0.0, 0.0, 0.2, 0.2), {"dog": 0.4, "puppy": 0.3}),
    ((0.5, 0.5, 0.4, 0.4), {"dog": 0.6, "puppy": 0.5, "cat": 0.1}),
    ((0.52, 0.5, 0.4, 0.4), {"dog": 0.5, "puppy": 0.4}),  # the same dog again
    ((0.3, 0.0, 0.1, 0.1), {"dog": 0.1, "animal": 0.001}),  # far less sure than the others
    ((0.0, 0.5, 0.3, 0.3), {"table": 0.2}),
    ((0.8, 0.0, 0.1, 0.1), {"collar": 0.04, "table": 0.04, "kite": 0.01}),
    *(((place / 30, 0.95, 0.03, 0.03), {"bead": 0.9}) for place in range(30)),
]
NAMES = sorted({name for _, scores in SCENE for name in scores})


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOKWHERE_CACHE", str(tmp_path))


@pytest.fixture
def passes(monkeypatch):
    seen = []

    class Scene(Owl):
        def __init__(self, *_):
            self.family, self.preprocessor = "owlvit", Preprocessor(8, (0,) * 3, (1,) * 3)

        def embed(self, phrases):
            return [np.float32([one.endswith(name) for name in NAMES]) for one in phrases]

        def propose(self, inputs):
            seen.extend(inputs)
            scores = torch.tensor([[some.get(name, 1e-4) for name in NAMES] for _, some in SCENE])
            boxes = np.array([box for box, _ in SCENE])
            return [Proposals(boxes, scores.logit(), torch.zeros(len(SCENE)))] * len(inputs)

    monkeypatch.setattr(detector, "Owl", Scene)
    return seen


def finder(**settings):
    return RegionFinder(Settings(vision=VisionSettings(vocabulary=("dog", "table"), **settings)))


def names(*things):
    return finder().find([BARE], [things])[0].regions.names


def test_a_photos_own_boxes_and_features_win(passes):
    assert finder().find([DRAWN, IMPORTED], [("dog",)] * 2) == [DRAWN, IMPORTED]
    assert finder(regions="given").find([BARE], [("dog",)]) == [BARE]
    assert not passes
    assert "cup" not in finder(regions="detected").find([DRAWN], [()])[0].regions.names


def test_a_grid_covers_the_photo_row_by_row():
    first, second = finder(regions="grid", grid=2).find([DRAWN, DRAWN], [(), ("dog",)])
    assert first is second
    assert first.regions.names == ("",) * 4
    assert first.regions.boxes.tolist() == [[x, y, 100, 50] for y in (0, 50) for x in (0, 100)]


def test_impossible_regions_are_refused(tmp_path):
    with pytest.raises(LookwhereError, match="imported features"):
        finder(regions="grid").find([IMPORTED], [()])
    with pytest.raises(LookwhereError, match=r"vision\.grid"):
        finder(regions="grid", grid=1000)
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(LookwhereError, match="not an OWL-ViT"):
        finder(detector=str(tmp_path)).find([BARE], [()])


def test_each_thing_gets_one_box_with_the_surest_first(passes):
    regions = finder().find([BARE], [()])[0].regions
    assert regions.names == ("dog", "dog", "table")
    assert regions.boxes.tolist() == [[100, 50, 80, 40], [0, 0, 40, 20], [0, 50, 60, 30]]


def test_the_questions_words_name_what_they_find(passes):
    assert names("puppy", "collar") == ("puppy", "collar", "puppy", "table")


@pytest.mark.parametrize("phrase", ["dogs", "animal", "animals"])
def test_a_plural_or_a_wider_word_finds_the_same_things(phrase, passes):
    found, dogs = (finder().detector.instances(BARE, words).regions for words in (phrase, "dog"))
    assert found.names == (phrase,) * 3 and found.scores == dogs.scores


def test_a_word_with_a_condition_is_not_widened(passes):
    assert "stuffed animal" not in names("stuffed animal")


@pytest.mark.parametrize(
    ("phrase", "one"),
    [
        ("young people", "young person"),
        ("wine glasses", "wine glass"),
        ("glasses", "glasses"),
        ("t-shirts", "t-shirt"),
        ("sharp knives", "sharp knife"),
        ("bus", "bus"),
        ("platelets", "platelet"),
    ],
)
def test_the_singular_of_a_phrase(phrase, one):
    assert wordnet.singular(phrase) == one


def test_people_are_not_sought_as_animals():
    assert wordnet.is_usually_a("woman", "person") and not wordnet.is_usually_a("woman", "animal")


def test_absent_things_get_no_box(passes):
    assert names("kite", "cat") == names()


def test_a_crowd_leaves_room_for_every_phrase(passes):
    assert sorted(names("bead", "collar")) == ["bead"] * 19 + ["collar"]


def test_regions_do_not_depend_on_other_questions(passes):
    found = finder().find([BARE] * 4, [("puppy",), ("collar",), ("kite",), ()])
    assert found[1].regions.names == ("collar", "dog", "dog", "table")
    assert found[2] is found[3]


def test_a_photo_is_encoded_once_for_all_phrases(passes, monkeypatch):
    one = finder()
    one.find([BARE, BARE], [("puppy",), ("kite",)])
    later = one.find([BARE], [("collar",)])[0]
    assert len(passes) == 1
    monkeypatch.delattr(detector, "Owl")
    cached = finder().find([BARE], [("collar",)])[0]
    np.testing.assert_array_equal(cached.regions.boxes, later.regions.boxes)


@pytest.mark.parametrize("family", ["OwlViT", "Owlv2"])
@torch.no_grad()
def test_boxes_and_scores_are_those_of_transformers(tmp_path, family):
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "do", "dog</w>", START, END]
    vocabulary = {token: place for place, token in enumerate(tokens)}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    (tmp_path / "merges.txt").write_text("#version: 0.2\nd o\ndo g</w>\n")
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        text_config=TINY | {"vocab_size": len(tokens)},
        vision_config=TINY | {"image_size": 64, "patch_size": 16},
        projection_dim=32,
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config).eval()
    for weight in model.parameters():
        weight.normal_(mean=float(weight.ndim == 1 and weight.mean() == 1), std=0.15)
    model.save_pretrained(tmp_path)

    phrases, image = (
        ["Dog", "a dog's  café", "42 hats", "very long " * 9],
        BARE.source.resize((64, 32)),
    )
    tokenizer = transformers.CLIPTokenizer.from_pretrained(tmp_path, pad_token="!")
    text = tokenizer(phrases, padding=True, truncation=True, max_length=16, return_tensors="pt")
    processor = getattr(transformers, f"{family}ImageProcessor")(size={"height": 64, "width": 64})
    expected = model(**text, **processor(image, return_tensors="pt"))
    centres, sides = expected.pred_boxes[0].chunk(2, 1)
    covered = torch.tensor([1, 0.5 if family == "Owlv2" else 1])
    low, high = (((centres + way * sides) / covered).clamp(0, 1) for way in (-0.5, 0.5))

    owl = Owl(str(tmp_path), torch.float32)
    (proposals,) = owl.propose([owl.square(image)])
    np.testing.assert_allclose(proposals.boxes, torch.cat([low, high - low], 1), atol=3e-3)
    scores = [proposals.best_of(vector[None])[0] for vector in owl.embed(phrases)]
    np.testing.assert_allclose(scores, expected.logits[0].sigmoid().T, atol=3e-3)
