"""Views, text, counts and absence, with a scripted model and detector and the real text reader."""

from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from lookwhere.app.demo import SAMPLE
from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Query, Regions
from lookwhere.core.settings import SIGLIP
from lookwhere.data.photos import open_photo
from lookwhere.engines.view import PAINT, View
from lookwhere.looking.reading import without_unit
from lookwhere.looking.things import count_probabilities
from lookwhere.looking.views import by_region
from lookwhere.vision.detector import Instances

BLANK = Image.new("RGB", (400, 300), "white")
WHOLE = (0, 0, 400, 300)
CUP, DOG = ((0.1, 0.2, 0.1, 0.1), "cup", 0.5), ((0.3, 0.3, 0.1, 0.2), "dog", 0.6)
WALL = ((0, 0, 1, 0.9), "wall", 0.4)
RED = {"red": 0.6, "blue": 0.3}


def written(*lines, size=(480, 360), start=(30, 20), height=26):
    image = Image.new("RGB", size, "white")
    for row, line in enumerate(lines):
        for column, text in enumerate(line.split("\t")):
            place = start[0] + 260 * column, start[1] + 1.5 * height * row
            ImageDraw.Draw(image).text(place, text, "black", ImageFont.load_default(height))
    return image


@pytest.mark.parametrize(
    ("question", "close_up"),
    [
        ("What color is the cup?", [(34, 49, 52, 52)]),
        ("What is inside that cup?", [(34, 49, 52, 52)]),
        ("Is the cup left of the dog?", [(22, 27, 156, 156)]),
        ("What color is the wall?", []),
        ("How many cups are there?", []),
        ("What is the weather like?", []),
    ],
)
def test_whatever_is_linked_gets_a_square_close_up(scripted, question, close_up):
    model, _ = scripted(RED | {"yes": 0.05, "no": 0.05}, [CUP, DOG, WALL])
    views = model.ask(BLANK, question).views
    assert np.array(views) == pytest.approx(np.array([WHOLE, *close_up]), abs=2)


def test_the_close_up_can_change_the_answer_and_is_spared_when_it_cannot(scripted):
    def replies(request):
        return {"green": 0.95} if request.views[0].small else {"red": 0.4, "green": 0.3}

    assert scripted(replies, [CUP])[0].ask(BLANK, "What color is the cup?").answer == "green"
    assert scripted({"red": 0.999}, [CUP])[0].ask(BLANK, "What color is the cup?").views == (WHOLE,)
    model, _ = scripted(replies, [CUP], vlm={"zoom": False})
    assert model.ask(BLANK, "What color is the cup?").answer == "red"


@pytest.mark.parametrize("share", [0.4, 0.999])
def test_a_further_question_takes_its_looks_together_and_gets_the_same_answer(scripted, share):
    def replies(request):
        if request.views[0].small:
            return {"glass": 0.95}
        return {"wood": share} if "made of" in request.text else RED

    further = "What is the cup made of?"
    alone = scripted(replies, [CUP])[0].ask(BLANK, further)
    model, engine = scripted(replies, [CUP])
    model.ask(BLANK, "What color is the cup?")
    engine.generate = Mock(wraps=engine.generate)
    answer = model.ask(BLANK, further)
    assert (answer.top, answer.views) == (alone.top, alone.views)
    assert [len(call.args[0]) for call in engine.generate.call_args_list] == [2]


def test_of_scored_boxes_the_surest_is_zoomed_and_of_drawn_ones_all(scripted):
    model, _ = scripted(RED)
    boxes = [(20, 20, 40, 40), (100, 100, 40, 40)]
    scored = [{"name": "cup", "box": b, "score": s} for b, s in zip(boxes, (0.2, 0.6), strict=True)]
    assert model.ask(BLANK, "What color is the cup?", regions=scored).views[1] == (94, 94, 52, 52)
    drawn = [("cup", box) for box in boxes]
    assert model.ask(BLANK, "What color is the cup?", regions=drawn).views[1] == (2, 2, 156, 156)


@given(st.integers(1, 3000), st.integers(1, 300))
def test_a_view_is_never_squashed_and_its_cells_cover_its_picture(width, height):
    view = View(
        open_photo(Image.new("RGB", (width, height), "red")), (0, 0, width, height), max_aspect=2
    )
    picture = view.picture(64)
    assert max(picture.size) <= 2 * min(picture.size)
    assert (np.asarray(picture) == (255, 0, 0)).all(2).sum() == width * height
    assert tuple(view.cells(2, 2)[-1, 2:] - view.cells(2, 2)[0, :2]) == picture.size


def test_a_wide_photo_is_shown_in_parts_and_searched_in_tiles(scripted):
    photo = Image.new("RGB", (1800, 300), "white")
    ImageDraw.Draw(photo).rectangle((1700, 100, 1760, 160), "red")

    def things(square):  # it is found only where it is wide enough
        rows, columns = np.nonzero(square[..., 1] < 100)
        box = (
            np.array([columns.min(), rows.min(), np.ptp(columns), np.ptp(rows)]) / 64
            if len(rows)
            else [0] * 4
        )
        return [(box, "car", 0.5)] * int(box[2] > 0.06)

    answer = scripted(RED, things)[0].ask(photo, "What color is the car?")
    assert [view[2] for view in answer.views[:3]] == pytest.approx([600] * 3, abs=1)
    assert answer.regions[1].box == pytest.approx((1700, 100, 60, 60), abs=12)


@pytest.mark.parametrize(
    ("changes", "colours"),
    [
        ({"hidden": frozenset({1})}, [PAINT, (255, 255, 255)]),
        ({"hidden": frozenset({0})}, [(255, 255, 255), PAINT]),
        ({"erased": ((30, 50, 60, 50),)}, [PAINT, (255, 255, 255)]),
    ],
)
def test_what_is_taken_away_is_painted_out(scripted, changes, colours):
    model, engine = scripted(RED, [CUP])
    model.answerer.answer([Query(open_photo(BLANK), "What color is the cup?", **changes)])
    picture = engine.requests[0].views[0].picture(300)
    assert [picture.getpixel(point) for point in [(60, 75), (300, 200)]] == colours


def test_a_cells_weight_goes_to_the_smallest_box_that_covers_it():
    boxes = np.array([[0, 0, 240, 160], [20, 30, 40, 40], [150, 90, 50, 40], [0, 0, 240, 150]])
    cells = View(open_photo(BLANK), (20, 30, 100, 70)).cells(2, 2)
    assert by_region(np.array([3.0, 1, 3, 1]), cells, boxes) == pytest.approx([0, 0.75, 0, 0.25])


@given(st.lists(st.floats(0, 1), max_size=6))
def test_the_count_distribution_is_that_of_independent_boxes(chances):
    expected = np.zeros(len(chances) + 1)
    for outcome in product([0, 1], repeat=len(chances)):
        expected[sum(outcome)] += np.prod(np.where(outcome, chances, 1 - np.array(chances)))
    assert count_probabilities(Instances(Regions(), np.array(chances))) == pytest.approx(expected)


@pytest.mark.parametrize("count", [3, 26])
def test_a_count_agrees_with_its_boxes(scripted, count):
    beads = [((place / 30, 0.5, 0.03, 0.03), "bead", 0.8) for place in range(count)]
    model, _ = scripted({"2": 0.4, "26": 0.05, "3": 0.25}, [*beads, CUP])
    answer = model.ask(BLANK, "How many beads are there?")
    boxes = [region.box for region in answer.regions if region.name == "beads"]
    assert answer.answer == str(count) == str(len(boxes))
    assert list(answer.evidence[0].boxes) == boxes == [r.box for r in model.find(BLANK, "beads")]


def test_drawn_boxes_are_counted_unless_the_question_sets_a_condition(scripted):
    model, _ = scripted({"2": 0.6, "4": 0.1})
    cups = [("cup", (40 * place, 10, 30, 30)) for place in range(4)]
    assert model.ask(BLANK, "How many cups can you see?", regions=cups).answer == "4"
    assert model.ask(BLANK, "How many cups are broken?", regions=cups).answer == "2"


def test_where_points_at_the_box(scripted):
    answer = scripted({"on the table": 0.5}, [CUP, DOG])[0].ask(BLANK, "Where is the cup?")
    [evidence] = answer.evidence
    assert evidence.boxes == ((40, 60, 40, 30),) and "top left" in evidence.text


def nothing_but_a_cup(request):
    if "yes or no" in request.text:
        return {"yes": 0.98, "no": 0.02} if "cup" in request.text else {"yes": 0.01, "no": 0.99}
    return {"2": 0.6} if "many" in request.text else RED


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What colour is the car?", "not present"),
        ("What is the dog doing?", "not present"),
        ("Where is the dog?", "not present"),
        ("How many dogs are there?", "0"),
        ("What colour is the cup?", "red"),
        ("What is the date?", "red"),
        ("Is there a cup, and if so what colour is it?", "red"),
        ("Is there a car? If so, what colour is it?", "no"),
        ("How many dogs are there and what colour is the cup?", "0, red"),
    ],
)
def test_a_thing_that_is_taken_for_granted_may_be_absent(scripted, question, expected):
    faint = ((0.7, 0.7, 0.1, 0.1), "car", 0.011)
    answer = scripted(nothing_but_a_cup, [CUP, faint])[0].ask(BLANK, question)
    assert answer.answer == expected
    if expected == "not present":
        assert not answer.links and answer.evidence[0].kind == "absence"
        assert [region.name for region in answer.regions] == ["whole photo", "cup"]


def test_a_labelled_line_is_shown_linked_and_corrects_the_model(scripted):
    photo = written("PARCEL SERVICE", "Zone\t14", "Weight\t23.75", "Length\t60.50")
    model, engine = scripted({"23.76": 0.3, "14": 0.3, "23.75": 0.1})
    answer = model.ask(photo, "What is the weight?")
    assert answer.answer == "23.75" and "Weight 23.75" in engine.requests[0].text
    assert [link[:2] for link in answer.links] == [("weight", "Weight")]
    assert answer.evidence[0].text == "Read “Weight 23.75”."
    lines = [region for region in answer.to_json()["regions"] if region["kind"] == "text"]
    assert len(lines) == 7 and all(0.5 < line["score"] <= 1 for line in lines)


def test_an_answer_is_spelled_as_it_is_written_and_its_spellings_count_together(scripted):
    photo = written("Length\t14", "Weight\t80.90")
    model, _ = scripted({"80.9": 0.2, "80.90 lb": 0.2, "14": 0.3})
    answers = [answer for answer, _ in model.ask(photo, "What is the weight?").top]
    assert answers == ["80.90", "14"]


@pytest.mark.parametrize(
    ("answer", "bare"),
    [("$5", "5"), ("EUR5.20", "5.20"), ("50 km/h", "50"), ("A4", "A4"), ("4 Elm Row", "4 Elm Row")],
)
def test_a_unit_is_told_from_the_rest_of_an_answer(answer, bare):
    assert without_unit(answer) == bare


def test_a_date_is_not_run_into_its_time(scripted):
    model, _ = scripted({"14/05/2018": 0.5})
    answer = model.ask(written("Date 14/05/201812:14"), "What is the date?")
    assert answer.evidence[0].text == "Read “Date 14/05/2018 12:14”."


def test_small_print_on_a_linked_thing_is_read_and_offered(scripted):
    photo = written("KX 4821", size=(1400, 900), start=(710, 460), height=18)
    label = ((0.5, 0.5, 0.07, 0.05), "label", 0.5)
    model, _ = scripted(lambda r: {"KX 4821": 0.5} if "KX" in r.text else {"1234": 0.1}, [label])
    assert model.ask(photo, "What does the label say?").answer == "KX 4821"


def test_of_several_boxes_the_one_with_writing_is_read(scripted):
    photo = written("KX 4821", size=(1400, 900), start=(710, 460), height=18)
    blank, label = ((0.1, 0.1, 0.07, 0.05), "label", 0.6), ((0.5, 0.5, 0.07, 0.05), "label", 0.4)
    car = ((0.3, 0.3, 0.4, 0.4), "car", 0.9)
    model, _ = scripted({"1234": 0.1, "KX 4821": 0.05}, [blank, label, car])
    answer = model.ask(photo, "What is the code on the label of the car?")
    assert answer.answer == "KX 4821" and answer.views[1] == pytest.approx(
        (685, 408, 128, 128), abs=2
    )


def test_one_figure_beats_two_run_together_and_no_figure_is_turned_over(scripted):
    photo = written("Packed 03-04-2021 09:42", "Weight\t89.00")
    model, _ = scripted({"03-04-2021 09:42": 0.6, "03-04-2021": 0.2})
    answer = model.ask(photo, "What is the date?")
    assert answer.answer == "03-04-2021" and "89.00" in [region.name for region in answer.regions]


def test_a_page_that_is_upside_down_is_read(scripted):
    photo = written("Keep this parcel dry", "Handle with care").rotate(180)
    lines = scripted(RED)[0].ask(photo, "Read all the text").answer.splitlines()
    assert sorted(lines) == ["Handle with care", "Keep this parcel dry"]


@pytest.mark.parametrize("colour", ["red", "blue"])
def test_the_pixels_of_the_box_settle_a_doubtful_colour(scripted, colour):
    photo = BLANK.copy()
    photo.paste(colour, (40, 60, 80, 90))
    model, _ = scripted({"red": 0.4, "blue": 0.4}, [CUP], looking={"colours": True})
    assert model.ask(photo, "Tell me the colour of the cup.").answer == colour


def test_a_colour_that_only_surrounds_the_thing_loses(scripted):
    photo = Image.new("RGB", BLANK.size, "blue")
    photo.paste("red", (40, 60, 52, 90))  # so little of the box that its pixels alone say blue
    model, _ = scripted({"red": 0.4, "blue": 0.4}, [CUP], looking={"colours": True})
    assert model.ask(photo, "Tell me the colour of the cup.").answer == "red"


def test_siglip_settles_choices_that_the_model_cannot_tell_apart(scripted):
    model, _ = scripted({"A": 0.4, "B": 0.4, "C": 0.2}, looking={"matcher": SIGLIP})
    assert model.ask(SAMPLE, "What is this? [a bicycle|a cat|coffee]").answer == "coffee"
    model, _ = scripted({"A": 0.3, "C": 0.6}, looking={"matcher": SIGLIP})
    assert model.ask(SAMPLE, "What is this? [coffee|a cup|All of the above]").answer.startswith(
        "All"
    )


def test_text_is_read_only_when_the_question_may_need_it(scripted):
    model, _ = scripted(RED, [CUP])
    model.ask(written("HELLO"), "What color is the cup?")
    assert "_ocr" not in vars(model.answerer.model.observer.text_finder.reader)


def test_all_the_text_comes_as_lines_and_a_description_whole(scripted):
    sentences = "A note lies on a desk. It says two things."
    model, _ = scripted({sentences: 0.01})
    photo = written("Keep dry", "This side\tup")
    assert model.ask(photo, "Read all the text").answer == "Keep dry\nThis side up"
    described = model.ask(photo, "Describe this photo.")
    assert described.answer == sentences and not described.calibrated


@pytest.mark.parametrize(
    ("choices", "listed"),
    [
        (["sofa", "lamp"], "A. lamp\nB. sofa"),
        (["sofa", "lamp", "All of the above"], "A. sofa\nB. lamp\nC. All of the above"),
        (["sofa", "lamp", "Both A and B"], "A. sofa\nB. lamp\nC. Both A and B"),
    ],
)
def test_choices_are_sorted_unless_they_refer_to_each_other(scripted, choices, listed):
    model, engine = scripted({"B": 0.9})
    answer = model.ask(BLANK, "<image>\nWhat is it?", choices=choices)
    assert f"Question: What is it?\nChoices:\n{listed}\n" in engine.requests[0].text
    assert f"B. {answer.answer}" in listed


def test_a_least_confidence_in_percent_is_refused(scripted):
    with pytest.raises(LookwhereError, match="from 0 to 1"):
        scripted(RED)[0].ask(BLANK, "What color is the cup?", min_confidence=80)
