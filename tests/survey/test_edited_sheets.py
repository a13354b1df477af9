"""What people do to a sheet between two runs, and that none of it costs them work."""

import datetime
import re
import zipfile

import openpyxl
import pandas
import pytest
from surveyed import BUS, COUNT, PLACE, draw_photo, edit, labels

from lookwhere import LookwhereError
from lookwhere.data.problems import Problems
from lookwhere.data.read import read
from lookwhere.data.sheets import GUESSES

WORKSHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def sheet(model, photos, tmp_path):
    """Its columns A to H: image, bus, count, checked, two confidences, problem and guesses."""
    model.survey(photos, [BUS, COUNT], path := tmp_path / "survey.xlsx")
    return path


def insert_xml(sheet, before, xml):
    """What Excel writes and openpyxl cannot."""
    with zipfile.ZipFile(sheet) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts[WORKSHEET] = parts[WORKSHEET].replace(before.encode(), (xml + before).encode())
    with zipfile.ZipFile(sheet, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_no_formula_is_taken_for_an_empty_cell(model, stand_in, photos, sheet):
    formulas = {"I2": '=IF(B2="yes","pay","")', "C3": "=2+3"}
    edit(sheet, I1="Fare due?", **formulas)
    stand_in.calls = []
    model.survey(photos, out=sheet, refresh=True)
    page = openpyxl.load_workbook(sheet).active
    assert {place: page[place].value for place in formulas} == formulas
    assert {question for _, question in stand_in.asked} == {BUS, COUNT}


def test_labels_in_formulas_that_have_no_result_are_reported(sheet):
    edit(sheet, D2='=IF(E2>0.5,"x","")', I1="twice", I2="=2*C2")
    labels(sheet, problems := Problems())
    [problem] = problems.found()
    assert problem.examples == ("survey.xlsx: 'checked'",) and "save it" in problem.remedy


def test_new_columns_join_the_table_and_its_filter_and_not_a_summary(model, photos, sheet):
    assert openpyxl.load_workbook(sheet).active.auto_filter.ref == "A1:H5"
    edit(sheet, M1="All cars", M2="=SUM(C:C)")
    draw_photo(photos / "5.png", 5)
    model.survey(photos, PLACE, sheet)
    page = openpyxl.load_workbook(sheet).active
    assert (page["I1"].value, page["I6"].value, page["M2"].value) == (PLACE, "street", "=SUM(C:C)")
    assert page.auto_filter.ref == "A1:J6"


def test_column_widths_never_overlap(model, photos, sheet):
    """Excel calls a workbook in which they do damaged."""
    insert_xml(sheet, "</cols>", '<col min="9" max="16384" width="11" customWidth="1"/>')
    model.survey(photos, PLACE, sheet)
    dimensions = openpyxl.load_workbook(sheet).active.column_dimensions.values()
    columns = [column for span in dimensions for column in range(span.min, span.max + 1)]
    assert sorted(columns) == list(range(1, 16385))


def test_a_workbook_with_a_feature_that_saving_drops_is_copied_first(model, photos, sheet):
    sparklines = '<extLst><ext uri="{05C60535-1F16-4FD2-B633-F4F36F0B64E0}"/></extLst>'
    insert_xml(sheet, "</worksheet>", sparklines)
    original = sheet.read_bytes()
    model.survey(photos, PLACE, sheet)
    assert [path.read_bytes() for path in sheet.parent.glob("*original*")] == [original]


def test_a_summary_in_front_is_not_taken_for_the_survey(sheet):
    edit(sheet, B2="no")
    book = openpyxl.load_workbook(sheet)
    summary = book.create_sheet("summary", 0)
    summary.append([BUS, COUNT])
    summary.append([3, 6])
    book.save(sheet)
    assert labels(sheet) == {("0.png", BUS): "no"}


def test_a_sheet_tidied_of_checked_and_guesses_gives_no_guess_as_a_label(photos, sheet):
    frame = pandas.read_excel(sheet).drop(columns=["checked", GUESSES])
    with pytest.raises(LookwhereError, match=re.escape("only the model's guesses")):
        read(frame, photos_folder=photos)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_question_may_hold_any_separator(model, photos, tmp_path, separator):
    questions = ["Look left; what is it? [a|b]", 'Is "stop", or "go", shown? [stop|go]']
    model.survey(photos, questions[0], sheet := tmp_path / "survey.csv")
    pandas.read_csv(sheet).assign(checked="x").to_csv(sheet, sep=separator, index=False)
    model.survey(photos, questions, sheet)
    assert labels(sheet) == {(f"{number}.png", questions[0]): "a" for number in range(4)}


def test_confidences_with_a_decimal_comma_are_numbers(model, photos, sheet):
    saved = sheet.with_suffix(".csv")
    pandas.read_excel(sheet).to_csv(saved, sep=";", decimal=",", index=False)
    assert model.survey(photos, out=saved)[0]["confidence: Is there a bus"] == 0.55


def test_a_persons_column_is_not_taken_for_a_question_that_they_deleted(model, photos, sheet):
    frame = pandas.read_excel(sheet).drop(columns=[BUS, "confidence: Is there a bus"])
    frame.assign(**{"Paid?": ["yes", "no", "yes", "no"]}).to_excel(sheet, index=False)
    model.survey(photos, out=sheet, refresh=True)
    assert list(labels(sheet).values()) == ["yes", "no", "yes", "no"]


def test_rows_are_added_beside_a_column_that_is_headed_by_a_date(model, photos, sheet):
    edit(sheet, I1=datetime.date(2026, 3, 1), I2="visited")
    draw_photo(photos / "5.png", 5)
    model.survey(photos, out=sheet)
    page = openpyxl.load_workbook(sheet).active
    assert [page[place].value for place in ("A6", "C6", "I2")] == ["5.png", 5, "visited"]


def test_new_columns_go_past_a_merged_heading(model, photos, sheet):
    page = (book := openpyxl.load_workbook(sheet)).active
    page["I1"] = "Notes"
    page.merge_cells("I1:J1")
    book.save(sheet)
    model.survey(photos, PLACE, sheet)
    page = openpyxl.load_workbook(sheet).active
    assert [page[place].value for place in ("I1", "K1", "K2")] == ["Notes", PLACE, "street"]


def test_a_parquet_column_of_whole_numbers_widens_for_a_confidence(model, photos, tmp_path):
    model.survey(photos, BUS, sheet := tmp_path / "survey.parquet")
    heading = "confidence: Is there a bus"
    pandas.read_parquet(sheet).assign(**{heading: 1}).to_parquet(sheet)
    draw_photo(photos / "new.png", 1)
    model.survey(photos, out=sheet)
    assert list(pandas.read_parquet(sheet)[heading]) == [1, 1, 1, 1, 0.65]


def test_a_parquet_column_of_ticks_stays_one_when_rows_are_added(model, photos, tmp_path):
    model.survey(photos, BUS, sheet := tmp_path / "survey.parquet")
    pandas.read_parquet(sheet).assign(checked=True).to_parquet(sheet)
    draw_photo(photos / "new.png", 1)
    model.survey(photos, out=sheet)
    assert list(pandas.read_parquet(sheet)["checked"]) == [True, True, True, True, None]
