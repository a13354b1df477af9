"""`survey`, with pandas and openpyxl as the people who read and edit its sheets."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.worksheet.table import Table
from PIL import Image
from surveyed import BUS, COUNT, PLACE, SIGN, draw_photo, draw_photos, labels

import lookwhere
from lookwhere import LookwhereError
from lookwhere.data.problems import Problems
from lookwhere.data.read import read
from lookwhere.data.sheets import GUESSES, Sheet
from lookwhere.survey import run as survey_run
from lookwhere.survey.sheet_file import SheetFile

AS_TEXT = {"dtype": {SIGN: str}}
FORMATS = {
    ".csv": (lambda p: pandas.read_csv(p, **AS_TEXT), lambda f, p: f.to_csv(p, index=False)),
    ".xlsx": (lambda p: pandas.read_excel(p, **AS_TEXT), lambda f, p: f.to_excel(p, index=False)),
    ".parquet": (pandas.read_parquet, lambda f, p: f.to_parquet(p)),
    ".jsonl": (
        lambda p: pandas.read_json(p, lines=True, **AS_TEXT),
        lambda f, p: f.to_json(p, orient="records", lines=True),
    ),
}


@pytest.fixture(params=FORMATS)
def sheet(request, tmp_path):
    return tmp_path / f"survey{request.param}"


def load(sheet):
    return FORMATS[sheet.suffix][0](sheet).set_index("image")


def store(frame, sheet):
    FORMATS[sheet.suffix][1](frame.reset_index(), sheet)


def test_a_row_for_each_photo_page_and_broken_file(model, stand_in, photos, sheet):
    draw_photo(photos / "más/7.png", 7)
    (photos / "broken.jpg").write_text("no photo")
    pages = [Image.new("RGB", (80, 60), (red, 0, 0)) for red in (0, 250)]
    pages[0].save(photos / "scan.pdf", save_all=True, append_images=pages[1:])
    rows = model.survey(photos, [BUS, PLACE, COUNT, SIGN], sheet)

    frame = load(sheet)
    assert list(frame.columns[:5]) == [BUS, PLACE, COUNT, SIGN, "checked"]
    assert not any("?" in heading for heading in frame.columns[4:])
    assert list(frame.index[4:]) == ["broken.jpg", "más/7.png", "scan.pdf", "scan.pdf#page=2"]
    assert list(frame.loc["más/7.png"][:4]) == ["yes", "street", 7, "0123"]
    assert frame.loc["scan.pdf#page=2", COUNT] > 200
    assert "not a JPEG" in frame.loc["broken.jpg", "problem"]
    assert frame.loc["1.png", "confidence: Is there a bus"] == 0.65
    assert pandas.DataFrame(rows).set_index("image")[COUNT].dropna().tolist() == list(
        frame[COUNT].dropna()
    )
    assert labels(sheet) == {}
    assert sorted(path.name for path in sheet.parent.iterdir()) == ["photos", sheet.name]
    photos_by_call = [{name for name, _ in call} for call in stand_in.calls]
    assert sum(map(len, photos_by_call)) == 7  # no photo's questions were parted


def test_a_second_run_keeps_a_persons_work_and_asks_only_what_is_new(
    model, stand_in, photos, sheet
):
    model.survey(photos, [BUS, COUNT], sheet)
    frame = load(sheet).astype({"checked": object})
    frame[BUS] = frame[BUS].str.title()
    frame.loc["1.png", BUS], frame.loc["2.png", "checked"] = "no", "x"
    frame.loc["3.png", COUNT] = None
    frame.insert(0, "Paid?", ["no", None, None, "yes"])
    store(frame.iloc[::-1, ::-1], sheet)
    before, stand_in.calls = labels(sheet), []
    draw_photo(photos / "5.png", 5)
    model.survey(photos, [PLACE, "is there a BUS"], sheet)

    place = PLACE.partition(" [")[0]
    new = [("5.png", COUNT), ("5.png", BUS), *((f"{n}.png", place) for n in (0, 1, 2, 3, 5))]
    assert sorted(stand_in.asked) == sorted(new)
    assert labels(sheet) == before and len(before) == 5
    after = load(sheet)
    assert list(after.index) == ["3.png", "2.png", "1.png", "0.png", "5.png"]
    assert list(after[BUS]) == ["Yes", "Yes", "no", "Yes", "yes"]
    assert list(after[PLACE]) == ["street"] * 5 and pandas.isna(after.loc["3.png", COUNT])

    content, stand_in.calls = sheet.read_bytes(), []
    model.survey(photos, out=sheet)
    assert (sheet.read_bytes(), stand_in.calls) == (content, [])


def test_refreshing_replaces_guesses_and_no_labels(model, stand_in, photos, sheet):
    model.survey(photos, SIGN, sheet)
    frame = load(sheet).astype({"checked": object})
    frame.loc["0.png", SIGN], frame.loc["1.png", "checked"] = "slow", "x"
    store(frame, sheet)
    stand_in.sign = "go"
    assert [row[SIGN] for row in model.survey(photos, (), sheet, refresh=True)] == [
        *("slow", "0123", "go", "go")
    ]
    assert labels(sheet) == {("0.png", SIGN): "slow", ("1.png", SIGN): "0123"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda frame: frame.drop(columns=GUESSES),
        lambda frame: frame.drop(columns=BUS),
        lambda frame: frame.rename(columns={PLACE: PLACE.replace("|", "|park|", 1)}),
        lambda frame: frame.drop(index="2.png", columns=["checked", "problem"]),
    ],
)
def test_no_guess_becomes_a_label_after_a_tidying_and_another_run(model, photos, tmp_path, edit):
    model.survey(photos, [BUS, PLACE], sheet := tmp_path / "survey.csv")
    store(edit(load(sheet)), sheet)
    draw_photo(photos / "5.png", 5)
    assert [row[BUS] for row in model.survey(photos, BUS, sheet)] == ["yes"] * 5
    assert labels(sheet) == {}


@pytest.mark.parametrize("large", [False, True])
def test_a_workbook_colours_doubt_and_links_photos(model, photos, tmp_path, monkeypatch, large):
    if large:
        monkeypatch.setattr(survey_run, "LARGE_WORKBOOK", 2)
    model.survey(photos, [COUNT, SIGN], sheet := tmp_path / "out/survey.xlsx")
    draw_photo(photos / "a #5.png", 5)
    model.survey(photos, BUS, sheet)
    header, *rows = openpyxl.load_workbook(sheet).active.iter_rows()
    columns = {cell.value: [row[cell.column - 1] for row in rows] for cell in header}
    assert [cell.value for cell in columns[COUNT]] == [0, 1, 2, 3, 5]
    for question in (COUNT, SIGN, BUS):
        assert [cell.fill.fill_type for cell in columns[question]] == ["solid"] * 3 + [None] * 2
    links = [c.value for c in columns["link"]] if large else [r[0].hyperlink.target for r in rows]
    assert "../photos/0.png" in links[0] and "../photos/a%20%235.png" in links[4]


def test_a_workbook_keeps_formulas_styles_other_sheets_and_its_table(model, photos, tmp_path):
    model.survey(photos, COUNT, sheet := tmp_path / "survey.xlsx")
    page = (book := openpyxl.load_workbook(sheet)).active
    page["G1"], page["G2"], page["B3"].font = "twice", "=2*B2", openpyxl.styles.Font(bold=True)
    page.add_table(Table(displayName="cars", ref="A1:G5"))
    (chart := BarChart()).add_data(Reference(page, 2, 2, 2, 5))
    book.create_sheet("notes", 0).add_chart(chart)
    book["notes"]["A1"] = "Taken in March"
    book.save(sheet)
    original = sheet.read_bytes()
    draw_photo(photos / "5.png", 5)
    model.survey(photos, BUS, sheet)

    page = (book := openpyxl.load_workbook(sheet))["survey"]
    assert (page["G2"].value, page["H6"].value, page["B3"].font.b) == ("=2*B2", "yes", True)
    assert book["notes"]["A1"].value == "Taken in March" and page["A2"].hyperlink
    assert page.tables["cars"].ref == "A1:I6" and page.tables["cars"].column_names[7] == BUS
    assert [path.read_bytes() for path in tmp_path.glob("*original*")] == [original]


def test_a_csv_keeps_its_separator_title_and_formulas(model, photos, tmp_path):
    model.survey(photos, PLACE, sheet := tmp_path / "survey.csv")
    table = load(sheet).assign(note="=A1").to_csv(sep=";")
    sheet.write_text(f"Straßen;;\n\n{table}", encoding="utf-8-sig")
    model.survey(photos, BUS, sheet)
    with sheet.open(encoding="utf-8", newline="") as file:
        title, gap, header, first, *_ = csv.reader(file, delimiter=";")
    assert (title[0], gap) == ("\ufeffStraßen", [])
    row = dict(zip(header, first, strict=True))
    assert (row["note"], row[PLACE], row[BUS]) == ("=A1", "street", "yes")


def test_names_and_answers_stay_text(model, stand_in, tmp_path, sheet):
    names = ['=1+1,"a".png', " space.png", "new\nline\x01.png"]
    for name in names:
        draw_photo(tmp_path / "photos" / name, 1)
    stand_in.sign = "=SUM(A1:A2)"
    for _ in range(2):
        rows = model.survey(tmp_path / "photos", SIGN, sheet)
    assert [row[SIGN] for row in rows] == [stand_in.sign] * 3 and len(stand_in.asked) == 3
    assert labels(sheet) == {}
    if sheet.suffix == ".xlsx":
        cells = [cell for row in openpyxl.load_workbook(sheet).active for cell in row]
        assert "f" not in {cell.data_type for cell in cells}
    if sheet.suffix == ".csv":
        assert set(load(sheet)[SIGN]) == {"'=SUM(A1:A2)"}


def test_a_control_character_in_a_question_becomes_a_space(model, photos, tmp_path):
    model.survey(photos, BUS, sheet := tmp_path / "survey.xlsx")
    rows = model.survey(photos, "Which\x01one? [a|b]", sheet)
    assert [row["Which one? [a|b]"] for row in rows] == ["a"] * 4


def test_a_mended_photo_is_asked_and_a_replaced_one_is_reported(model, photos, sheet, caplog):
    (photos / "0.png").write_bytes(b"")
    assert "empty" in model.survey(photos, COUNT, sheet)[0]["problem"]
    draw_photo(photos / "0.png", 0)
    Image.new("RGB", (300, 300), "red").save(photos / "1.png")
    (photos / "2.png").unlink()
    rows = model.survey(photos, COUNT, sheet)
    assert [(row[COUNT], row["problem"]) for row in rows] == [(n, "") for n in range(4)]
    assert "differ from those" in caplog.text and "not in the folder: 1" in caplog.text


def test_a_parquet_column_widens_for_a_count_that_is_no_number(model, photos, tmp_path):
    model.survey(photos, COUNT, sheet := tmp_path / "survey.parquet")
    draw_photo(photos / "5.png", 5)
    stand_in = model.answerer.model
    answer = stand_in._answer
    stand_in._answer = lambda query: answer(type(query)(query.photo, COUNT, ("many", "few")))
    model.survey(photos, COUNT, sheet)
    assert list(load(sheet)[COUNT]) == ["0", "1", "2", "3", "many"]


def test_a_killed_run_goes_on_where_it_was(model, stand_in, photos, sheet, monkeypatch):
    def kill():
        if len(stand_in.calls) == 2:
            patches.setattr(SheetFile, "save", lambda _: None)  # a killed process tidies nothing
            raise KeyboardInterrupt

    stand_in.before_call = kill
    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        model.survey(photos, COUNT, sheet)
    Sheet(sheet, problems := Problems())
    assert len(load(sheet)) == 1 and "not saved yet" in str(problems.found()[0])
    stand_in.before_call = lambda: None
    assert [row[COUNT] for row in model.survey(photos, COUNT, sheet)] == [0, 1, 2, 3]
    assert len(stand_in.asked) == 4


def test_a_sheet_opened_and_edited_during_a_run_loses_nothing(model, stand_in, photos, tmp_path):
    sheet, mark = tmp_path / "survey.xlsx", tmp_path / "~$survey.xlsx"
    stand_in.before_call = lambda: sheet.exists() and mark.touch()
    with pytest.raises(LookwhereError, match=r"open in a spreadsheet.*answers are kept"):
        model.survey(photos, BUS, sheet)
    store(load(sheet).assign(**{BUS: "no"}), sheet)
    mark.unlink()
    assert [row[BUS] for row in model.survey(photos, BUS, sheet)] == ["no", "yes", "yes", "yes"]
    assert len(stand_in.asked) == 4


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ([BUS, " is there a  bus? "], "given twice"),
        (["What is it? [cat]"], "fewer than two choices"),
        (["What is it? [cat|cat|]"], "fewer than two choices"),
        (["Checked"], "cannot head a column"),
        ([" "], "is empty"),
        ([], "no question to ask"),
        ([f"Is it {number}?" for number in range(201)], "takes 200 questions"),
    ],
)
def test_bad_questions_are_refused_before_any_work(run, photos, tmp_path, questions, message):
    asks = [part for question in questions for part in ("--ask", question)]
    code, _, error = run("survey", photos, *asks, "--out", tmp_path / "survey.csv")
    assert code == 2 and message in error and not (tmp_path / "survey.csv").exists()


def test_other_work_and_a_read_only_sheet_are_left_alone(model, photos, tmp_path):
    (other := tmp_path / "labels.csv").write_text("image,question,answer\n0.png,Why?,so\n")
    model.survey(photos, BUS, sheet := tmp_path / "survey.csv")
    sheet.chmod(0o444)
    refusals = {other: "holds labels", sheet: "read-only", tmp_path / "survey.txt": "must end in"}
    for out, message in refusals.items():
        with pytest.raises(LookwhereError, match=message):
            model.survey(photos, COUNT, out)


def test_the_command_reads_a_file_of_questions(run, model, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(lookwhere, "load", lambda *_, **__: model, raising=False)
    (file := tmp_path / "questions.txt").write_text(f"\ufeff# March\r\n{PLACE}\r\n\r\n{COUNT}")
    arguments = ["survey", photos, "--questions", file, "--out", tmp_path / "survey.tsv"]
    code, _, said = run(*arguments, "--ask", BUS, "--doubt", 0.6)
    assert code == 0 and "12 answers about 4 of 4 photos" in said and "3 are doubtful" in said
    assert "every answer already" in run(*arguments)[2]


def test_rows_make_a_data_frame_that_train_and_predict_take(model, tiny, tmp_path):
    photos = draw_photos(tmp_path / "photos", 6)
    frame = pandas.DataFrame(model.survey(photos, [BUS, COUNT]))
    frame.loc[:1, BUS], frame.loc[:3, "checked"] = "no", "x"
    settings = tiny({"vision": {"regions": "grid"}})
    trained = lookwhere.train(
        frame, tmp_path / "model", photos=photos, backbone="mcan", settings=settings
    )
    rows = trained.predict(frame, photos=photos)
    assert [(row["image"], row["question"]) for row in rows] == [
        (image, question) for image in frame["image"] for question in (BUS, COUNT)
    ]
    # The unchecked rows' counts, 4 and 5, were never learned.
    assert {row["answer"] for row in rows} <= {"yes", "no", "0", "1", "2", "3"}
    assert list(trained.survey(photos / "5.png")[0])[:3] == ["image", BUS, COUNT]


def test_a_table_names_pages_of_a_pdf(tmp_path):
    pages = [Image.new("RGB", (80, 60), colour) for colour in ("red", "blue")]
    (tmp_path / "data").mkdir()
    pages[0].save(tmp_path / "data/scan.pdf", save_all=True, append_images=pages[1:])
    rows = [f"{name},Why?,so" for name in ("scan.pdf#page=1", "Scan.pdf#page=2", "scan.pdf#page=3")]
    (tmp_path / "data/questions.csv").write_text("\n".join(["image,question,answer", *rows]))
    lookwhere.convert(tmp_path / "data", tmp_path / "converted")
    assert "last page is page 2" in str(read(tmp_path / "data").problems[0])
    for folder in ("data", "converted"):
        found = read(tmp_path / folder).photos
        assert {name: found[name].page for name in found} == {"scan.pdf": 1, "scan.pdf#page=2": 2}


SHARED = """
import json, os, sys
from surveyed import COUNT, colour_model
model, stand_in = colour_model()
model.survey(sys.argv[1], COUNT, sys.argv[2], shared=True)
with open(f"{sys.argv[2]}.{os.environ['RANK']}", "w") as file:
    json.dump(stand_in.asked, file)
"""


def test_under_torchrun_the_processes_share_the_photos(photos, tmp_path):
    (script := tmp_path / "shared.py").write_text(SHARED)
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launcher, "--local-addr=127.0.0.1", script, photos, sheet := tmp_path / "s.csv"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True, timeout=600)
    shares = [json.loads(Path(f"{sheet}.{rank}").read_text()) for rank in (0, 1)]
    assert [len(share) for share in shares] == [2, 2] and list(load(sheet)[COUNT]) == [0, 1, 2, 3]
