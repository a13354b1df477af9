import re
import shutil
from dataclasses import replace
from html import unescape
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lookwhere
from lookwhere import LookwhereError
from lookwhere.answering.answer import Answer, Candidate
from lookwhere.app.figures import draw_attention
from lookwhere.core.records import Query, Regions
from lookwhere.core.structure import Keyword, Link, Parse, Structure
from lookwhere.data.photos import open_photo
from lookwhere.explain.attention import Panel, select
from lookwhere.explain.display import display_of
from lookwhere.explain.explanation import explain
from lookwhere.explain.shading import shaded, tags
from lookwhere.scenes.scene import Scene
from lookwhere.vision.regions import grid

QUESTION = "Is <b>the</b> cup $5 or $6?"
NAME = "<i>$x^$ &amp;"
FILE = "<u>$a_$.png"
BOXES = [("cup", (10, 10, 90, 90)), (NAME, (120, 120, 90, 90))]
WHITE = Image.new("RGB", (100, 100), "white")


@pytest.fixture(scope="module")
def photo(data, tmp_path_factory):
    return shutil.copy(data / "images/0.png", tmp_path_factory.mktemp("photo") / FILE)


@pytest.fixture(scope="module")
def answer(trained, photo):
    return lookwhere.load(trained()).ask(photo, QUESTION, regions=BOXES)


def made_up(weights, boxes=(), text="cup", words=("cup",), links=(), used=True, cells=0):
    regions = Regions(("cup",) * len(boxes), np.array(boxes, np.float32).reshape(-1, 4))
    photo = open_photo(WHITE, regions)
    photo = grid(photo, cells) if cells else photo
    keywords = tuple(Keyword(word, (place,)) for place, word in enumerate(words))
    structure = Structure(Parse(words, (2,) * len(words), keywords, (), None), links, ())
    scene = Scene(Query(photo, text), photo, range(len(weights)), photo.regions.names, structure)
    return Answer((Candidate("red", 0.4),), False, scene, np.array(weights), links if used else ())


def text_of(html):
    return unescape(re.sub(r"<[^>]*>", "", html))


def svg_text(path):
    return "\n".join(node.text or "" for node in ElementTree.parse(path).findall(".//{*}text"))


def test_brightness_rises_in_proportion_to_weight():
    answer = made_up([0, 0.25, 0.75], [(0, 0, 50, 50), (60, 60, 30, 30)])
    red = np.asarray(shaded(WHITE, answer), float)[..., 0]
    none, third, full = red[5, 95], red[25, 25], red[75, 75]
    assert full == 255
    assert (third - none) / (full - none) == pytest.approx(1 / 3, abs=0.01)


def test_the_whole_photos_weight_is_spread_over_all_of_it():
    small, faint = (display_of(made_up([1 - w, w], [(0, 0, 20, 50)])) for w in (0.2, 0.01))
    assert [mark.light for mark in small.regions] == pytest.approx([0.8 * 0.1 / 0.2, 1])
    assert faint.regions[0].light == 1


def test_a_grid_is_a_heat_map_hottest_at_its_heaviest_cell():
    answer = made_up([0.5, 0.05, 0.35, 0.05, 0.05], cells=2)
    heat = np.asarray(shaded(WHITE, answer).convert("L"))
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert row < 50 < column
    assert not display_of(answer).outlined


def test_a_tenth_and_a_quarter_of_a_grids_cells_are_taken_away():
    answer = made_up([1 / 17] * 17, cells=4)
    model = SimpleNamespace(answer=lambda queries: [answer] * len(queries))
    labels = [removal.label for removal in explain(model, answer).removals]
    assert labels == ["the top 2 cells", "the top 4 cells", "the photo"]


def test_tags_of_sixty_boxes_in_one_place_do_not_cover_each_other():
    display = display_of(made_up([0] + [1 / 60] * 60, [(10, 10, 50, 50)] * 60))
    placed = tags(display, WHITE.size)
    assert len({text for _, text, _, _ in placed}) == len({y for *_, y in placed}) == 5


@given(st.text(min_size=1), st.lists(st.text(min_size=1), min_size=1, max_size=4))
def test_a_question_is_shown_as_typed_whatever_its_parse(text, words):
    display = display_of(made_up([1.0], text=text, words=tuple(words)))
    assert "".join(piece.text for piece in display.question) == text


@pytest.mark.parametrize(
    ("link", "used", "shown"),
    [
        (Link(0, 1, 1.0, "string"), True, 1),
        (Link(0, 1, 1.0, "string"), False, 0),
        (Link(0, 0, 0.0, "fallback"), True, 0),
    ],
)
def test_only_links_that_were_used_are_shown(link, used, shown):
    display = display_of(made_up([0.5, 0.5], [(0, 0, 9, 9)], "A Cup?", links=(link,), used=used))
    assert len(display.links) == shown
    assert [piece.text for piece in display.question if piece.colour] == ["Cup"] * shown
    assert bool(display.no_links) != shown


def test_abstaining_and_a_lack_of_calibration_are_said():
    display = display_of(replace(made_up([1.0]), min_confidence=0.5))
    assert display.verdict == "No answer"
    assert "abstains below 50%" in display.confidence
    assert "not calibrated" in display.confidence


def test_a_network_is_asked_without_the_thing_its_heaviest_boxes_and_the_photo(trained, photo):
    model = lookwhere.load(trained())
    answer = model.ask(photo, "What color is the cup?", regions=BOXES)
    answer = replace(answer, weights=np.array([0.7, 0.1, 0.2]))
    before = answer.to_json()
    removals = {removal.label: removal for removal in explain(model.answerer, answer).removals}
    hidden = {NAME: {2}, f"{NAME}, cup": {1, 2}, "the cup": {1}, "the photo": {0, 1, 2}}
    assert removals.keys() == hidden.keys()
    for label, numbers in hidden.items():
        [expected] = model.answerer.answer([replace(answer.scene.query, hidden=frozenset(numbers))])
        assert removals[label].answer.confidence == pytest.approx(expected.confidence, abs=0.01)
        assert removals[label].answer.scene.kept == expected.scene.kept
    assert answer.to_json() == before


def test_unseen_regions_do_not_replace_those_taken_away(trained, photo):
    model = lookwhere.load(trained())
    crowd = [("cup", (n, n, 20 + n, 20)) for n in range(70)]
    answer = model.ask(photo, "What color is the cup?", regions=crowd)
    for removal in explain(model.answerer, answer).removals:
        assert set(removal.answer.scene.kept) < set(answer.scene.kept)


def test_html_stands_alone_and_keeps_text_as_typed(answer, tmp_path):
    answer.explain(tmp_path / "why.html")
    for html in ((tmp_path / "why.html").read_text(), answer._repr_html_()):
        assert all(typed in text_of(html) for typed in (QUESTION, NAME, FILE))
        assert not re.search(r"<[biu]>|<script|https?://|(src|href)=\"(?!data:)", html)


def test_a_picture_keeps_text_as_typed(answer, tmp_path):
    replace(answer, weights=np.array([0.1, 0.3, 0.6])).explain(tmp_path / "why.svg")
    assert all(typed in svg_text(tmp_path / "why.svg") for typed in (QUESTION, NAME, FILE))


@pytest.mark.parametrize(("name", "start"), [("why.PNG", b"\x89PNG"), ("why.pdf", b"%PDF")])
def test_the_extension_chooses_the_format(answer, tmp_path, name, start):
    answer.explain(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_an_unknown_format_is_refused(answer, tmp_path):
    with pytest.raises(LookwhereError, match=r"\.html, \.png"):
        answer.explain(tmp_path / "why.docx")


def test_a_photo_without_boxes_is_explained(trained, photo):
    assert "with no boxes" in lookwhere.load(trained()).ask(photo, QUESTION)._repr_html_()


def test_a_layer_and_head_pick_those_raw_weights(answer):
    panel = Panel("tiny", answer, answer.model.attention(answer.scene.query))
    kind = "regions", "words"
    (raw,) = [w for site, w in panel.maps.weights.items() if (site.queries, site.keys) == kind]
    assert np.array_equal(select(panel, 0, 1)[kind], raw[1])
    assert np.allclose(select(panel, -1, None)[kind], (raw[0] + raw[1]) / 2)
    for layer, head, message in ((1, None, "no layer 1"), (0, 2, "no head 2")):
        with pytest.raises(LookwhereError, match=message):
            select(panel, layer, head)


def test_backbones_with_different_sites_stand_side_by_side(trained, photo, tmp_path):
    models = [lookwhere.load(trained()), lookwhere.load(trained("mfb"))]
    draw_attention(tmp_path / "sites.svg", photo, QUESTION, models, (), BOXES)
    text = svg_text(tmp_path / "sites.svg")
    assert all(part in text for part in (QUESTION, NAME, "mcan", "mfb", "no such site"))


def test_each_choice_gets_a_heat_map(trained, photo, tmp_path):
    model, choices = lookwhere.load(trained("triplet", choices=True)), ["red", "blue", NAME]
    draw_attention(tmp_path / "choices.svg", photo, QUESTION, [model], choices, BOXES)
    assert len(ElementTree.parse(tmp_path / "choices.svg").findall(".//{*}image")) == 3
    assert all(choice in svg_text(tmp_path / "choices.svg") for choice in choices)
