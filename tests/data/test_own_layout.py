import csv
import io
import json
import shutil
import unicodedata
from collections import Counter

import pytest
from data_folders import QUESTIONS, REGIONS, own, regions_of, reported, write
from openpyxl import Workbook

from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Question
from lookwhere.core.settings import DataSettings
from lookwhere.data.check import check
from lookwhere.data.questions import question_type
from lookwhere.data.read import read

EXPECTED = [
    Question("1", "a.png", "What color is the cup?", "red", type="what-color", split="train"),
    Question("2", "b.png", "What is on the table, left?", "NA", type="what-there", split="test"),
]


def parted(text, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(csv.reader(text.splitlines()))
    return out.getvalue()


SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "semicolons": lambda text: parted(text, ";").replace("10.5", "10,5"),
    "tabs": lambda text: parted(text, "\t"),
    "headings": lambda text: text.replace("image,", " IMAGE ,"),
    "title": lambda text: "Image, set of 2024\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,,\n\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    data = read(own(tmp_path, SAVED[way](QUESTIONS), SAVED[way](REGIONS)))
    assert (data.questions, data.problems) == (EXPECTED, [])
    assert regions_of(data.photos["a.png"]) == [("cup", [10.5, 4, 8, 12])]


def test_json_lines_read_as_the_table_does(tmp_path):
    rows = [row | {"id": int(row["id"])} for row in csv.DictReader(QUESTIONS.splitlines())]
    lines = [*map(json.dumps, rows), "", "{broken", "[" * 10_000]
    data = read(write(own(tmp_path, None), {"questions.jsonl": "\n".join(lines)}))
    assert (data.questions, reported(data, "cannot be read").count) == (EXPECTED, 2)


def test_a_workbook_reads_as_its_author_sees_it(tmp_path):
    book = Workbook()
    for row in (["Title"], [], ["ID", "Image", "Question", "Answer"]):
        book.active.append(row)
    book.active.append([123, "a.png", "How many?", 2.0])
    book.active.append([123, "b.png", "What is it?", "None"])
    book.active["A4"].number_format = "0000"
    book.save(own(tmp_path, None) / "questions.xlsx")
    pairs = [(question.id, question.answer) for question in read(tmp_path).questions]
    assert pairs == [("0123", "2"), ("123", "None")]


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        (QUESTIONS.replace("question", "qestion"), "no column 'question'.*Did you mean 'qestion'"),
        (QUESTIONS.replace("answer", "label"), "no column 'answer'"),
        (QUESTIONS.replace("split", "answer"), "two columns named 'answer'"),
        (QUESTIONS.replace("red", "doré").encode("cp1252"), "CSV UTF-8"),
        (QUESTIONS.encode("utf-16"), "CSV UTF-8"),
        (QUESTIONS.replace("red", '"red'), "line 2"),
        (QUESTIONS.replace(".png", ".gif"), "no usable photo"),
        (QUESTIONS.splitlines()[0], "no usable question"),
        (None, "no questions.csv"),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(tmp_path, questions, message):
    with pytest.raises(LookwhereError, match=message):
        read(own(tmp_path, questions))


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ("3,a.png,What is it?,,train", "Rows without"),
        ("3,a.png,What, is it?,red,train", "cannot be read"),
        ("3,a.png,What is it?,red,holdout", "unknown split"),
        ("1,a.png,What is it?,red,train", "Repeated ids"),
        (f"3,a.png,{'a' * 2001},red,train", "past the limits"),
    ],
)
def test_an_unusable_row_is_named_and_the_rest_go_on(tmp_path, row, kind):
    data = read(own(tmp_path, QUESTIONS + row))
    assert data.questions == EXPECTED
    assert reported(data, kind).examples[0].startswith("questions.csv, row 4")


def test_foreign_and_long_questions_are_kept_and_reported(tmp_path):
    rows = f"3,a.png,¿De qué tamaño es?,x,\n4,a.png,Is it {'very ' * 70}big?,no,"
    data = read(own(tmp_path, QUESTIONS + rows))
    assert len(data.questions) == 4
    assert reported(data, "English").count == reported(data, "length limit").count == 1


def test_a_missing_photo_is_named_and_its_questions_stay(tmp_path):
    data = read(own(tmp_path, QUESTIONS + "3,aa.png,What is it?,x,test"))
    assert (len(data.questions), len(data.usable())) == (3, 2)
    assert "'aa.png'. Did you mean 'a.png'?" in reported(data, "Missing").examples[0]


def test_photos_are_found_however_the_table_spells_them(tmp_path):
    stored = unicodedata.normalize("NFD", "trip/Café 1.JPG")
    spellings = ["trip\\café 1.jpg", "Café 1", "images/trip/Café 1.JPG", "0123", "123"]
    lost = ["twice.png", "elsewhere/Café 1.JPG"]
    rows = "".join(f"{name},What is it?,x\n" for name in spellings + lost)
    photos = [stored, "0123.png", "123.png", "x/twice.png", "y/twice.png"]
    data = read(own(tmp_path, "image,question,answer\n" + rows, None, photos))
    assert [question.photo for question in data.usable()] == [stored] * 3 + ["0123.png", "123.png"]


def test_columns_can_be_mapped(tmp_path):
    text = "File,Ask,Truth,answer\na.png,What is it?,cup,a model's guess"
    settings = DataSettings(columns={"image": "file", "question": "Ask", "answer": "Truth"})
    assert read(own(tmp_path, text, None), settings).questions[0].answer == "cup"


def test_a_sheet_may_have_a_column_for_each_question(tmp_path):
    text = "image;Is it bent, or not?;Notes;What colour?\na.png;yes;blurred;red\nb.png;;;blue"
    data = read(own(tmp_path, text))
    assert [(question.id, question.text, question.answer) for question in data.questions] == [
        ("1-1", "Is it bent, or not?", "yes"),
        ("1-2", "What colour?", "red"),
        ("2-2", "What colour?", "blue"),
    ]
    assert "Notes" in reported(data, "not read as questions").examples[0]


def test_choices_and_several_answers_are_read_and_checked(tmp_path):
    text = """image,question,answer,choices,answers
a.png,Which?,Red.,blue | red,
a.png,Which?,,,blue|Red|red
a.png,Which?,green,blue|red,
a.png,Which?,red,red,"""
    data = read(own(tmp_path, text))
    assert [(q.answer, q.choices, q.answers) for q in data.questions] == [
        ("red", ("blue", "red"), ()),
        ("Red", (), ("blue", "Red", "red")),
    ]
    assert "row 4" in reported(data, "not among").examples[0]
    assert "row 5" in reported(data, "fewer than two").examples[0]


def test_predicting_needs_no_answers_and_scoring_no_photos(tmp_path):
    asked = read(own(tmp_path / "a", "image,question\na.png,What is it?"), answers=False)
    assert [question.answer for question in asked.usable()] == [None]
    scored = read(own(tmp_path / "b", photos=()), photos=False)
    assert (scored.questions, scored.photos, scored.problems) == (EXPECTED, {}, [])


def splits(folder, numbers, group=lambda number: "", **options):
    rows = "".join(f"{number}.png,What is it?,x,{group(number)}\n" for number in numbers)
    own(folder, "image,question,answer,group\n" + rows, None, ())
    return {question.photo: question.split for question in read(folder, **options).questions}


def test_splits_are_three_to_one_to_one_and_stay_as_photos_are_added(tmp_path):
    few, many = (splits(tmp_path, range(count), photos=False) for count in (100, 3000))
    assert few.items() <= many.items()
    assert Counter(many.values()) == pytest.approx({"train": 1800, "val": 600, "test": 600}, abs=80)


def test_a_group_stays_in_one_split(tmp_path):
    found = splits(tmp_path, range(200), lambda number: number % 20, photos=False)
    assert len({(number % 20, found[f"{number}.png"]) for number in range(200)}) == 20


def test_copies_stay_in_one_split_with_or_without_decoding(tmp_path):
    own(tmp_path, photos=["0.png"])
    for number in range(1, 20):
        shutil.copy(tmp_path / "images/0.png", tmp_path / f"images/{number}.png")
    found = splits(tmp_path, range(20))
    assert set(found.values()) == {"train"}
    assert found == splits(tmp_path, range(20), photos=False)


def test_a_photo_in_two_splits_is_refused_or_split_again(tmp_path):
    shutil.copy(own(tmp_path) / "images/a.png", tmp_path / "images/b.png")
    with pytest.raises(LookwhereError, match=r"b\.png is in test, but a\.png"):
        read(tmp_path)
    assert len({q.split for q in read(tmp_path, DataSettings(resplit=True)).questions}) == 1


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("what colour are the shoes", "what-color"),
        ("What is the color of the bus?", "what-color"),
        ("What's behind the boy?", "what-there"),
        ("What is interesting here?", "what"),
        ("How many dogs?", "how-many"),
        ("Is it red?", "yes-no"),
        ("Island or coast?", "other"),
    ],
)
def test_types_follow_the_opening_words(text, kind):
    assert question_type(text) == kind


@pytest.mark.parametrize(("subset", "ids"), [("color", "1"), ("there", "2"), ("combined", "12")])
def test_subsets_keep_their_questions(tmp_path, subset, ids):
    data = read(own(tmp_path, QUESTIONS + "3,a.png,Why?,x,train"), DataSettings(subset=subset))
    assert [question.id for question in data.questions] == list(ids)


def test_only_training_answers_count_towards_the_minimum(tmp_path):
    rows = "3,a.png,Why?,Red.,train\n4,a.png,Why?,NA,train\n5,b.png,Why?,red,test"
    data = read(own(tmp_path, QUESTIONS + rows), DataSettings(min_answer_count=2))
    assert [question.id for question in data.questions] == ["1", "3", "5"]


def test_crowded_photos_are_dropped_only_on_request(tmp_path):
    own(tmp_path, regions=REGIONS + "a.png,cup,1,1,5,5")
    assert len(read(tmp_path, DataSettings(max_regions=1)).photos["a.png"].regions) == 2
    data = read(tmp_path, DataSettings(max_regions=1, drop_crowded=True))
    assert (list(data.photos), data.questions) == (["b.png"], EXPECTED[1:])


def test_check_counts_what_is_usable(tmp_path):
    report = check(own(tmp_path, QUESTIONS + "3,lost.png,Why?,x,val"))
    assert (report["photos"], report["questions"], report["regions"]) == (2, 2, 2)
    assert report["splits"]["test"] == {"photos": 1, "questions": 1, "regions": 1}
    assert [problem.kind for problem in report["problems"]] == [
        "Missing photos",
        "Splits without a usable question",
        "Answers that no training question has",
    ]
