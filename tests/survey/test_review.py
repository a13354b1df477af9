"""What `review` does to a sheet, and what becomes of it when other programs do the same."""

import asyncio
import errno
import signal
import threading
from contextlib import closing

import openpyxl
import pandas
import pytest
import uvicorn
from hypothesis import given, settings
from hypothesis import strategies as st
from surveyed import BUS, COUNT, PLACE, SIGN, edit, labels

import lookwhere
from lookwhere import LookwhereError
from lookwhere.survey.review import Decision, Review


@pytest.fixture
def sheet(model, photos, tmp_path):
    model.survey(photos, [BUS, PLACE, COUNT, SIGN], path := tmp_path / "survey.xlsx")
    return path


def left(review):
    return [(item.image, item.question.heading) for item in review.items() if item.is_open]


def test_decisions_are_saved_at_once_and_undone(sheet, photos):
    review = Review(sheet, photos)
    assert left(review)[:5] == [*(("0.png", q) for q in (BUS, COUNT, SIGN, PLACE)), ("1.png", BUS)]
    decided = {BUS: ("yes", "yes"), COUNT: ("0", "4"), SIGN: ("0123", "123")}
    review.decide([Decision("0.png", question, *pair) for question, pair in decided.items()])
    assert labels(sheet) == {("0.png", question): pair[1] for question, pair in decided.items()}
    cell = openpyxl.load_workbook(sheet).active["D2"]
    assert (cell.value, cell.fill.fill_type) == (4, None)
    assert left(Review(sheet, photos))[0] == ("0.png", PLACE)

    assert [review.undo().shown for _ in range(3)] == ["0123", "0", "yes"] and not review.undo()
    cell = openpyxl.load_workbook(sheet).active["D2"]
    assert (cell.value, cell.fill.fill_type, labels(sheet)) == (0, "solid", {})
    with pytest.raises(LookwhereError, match="not among the choices"):
        review.decide([Decision("0.png", PLACE, "street", "beach")])


def test_a_change_on_disk_is_kept_and_wins_over_a_decision(sheet, photos):
    review = Review(sheet, photos)
    edit(sheet, C2="railway", B3="no")
    decisions = [Decision("0.png", PLACE, "street", "other"), Decision("0.png", BUS, "yes", "no")]
    review.decide(decisions)
    assert labels(sheet) == {
        ("0.png", PLACE): "railway",
        ("0.png", BUS): "no",
        ("1.png", BUS): "no",
    }
    assert "is now 'railway' in the sheet, so 'other' was not written" in review.notices[0]


@pytest.mark.parametrize("mark", ["~$survey.xlsx", ".~lock.survey.xlsx#"])
def test_decisions_wait_for_an_open_sheet_even_if_review_stops(sheet, photos, mark):
    (sheet.parent / mark).touch()
    review, content = Review(sheet, photos), sheet.read_bytes()
    review.decide([Decision("0.png", BUS, "yes", "no")])
    assert sheet.read_bytes() == content and "open in a spreadsheet" in review.waiting
    review = Review(sheet, photos)
    assert ("0.png", BUS) not in left(review)
    edit(sheet, D5=8)
    (sheet.parent / mark).unlink()
    review.sync()
    assert labels(sheet) == {("0.png", BUS): "no", ("3.png", COUNT): "8"} and not review.waiting


def test_decisions_come_back_when_an_older_copy_is_saved_over_them(sheet, photos):
    review, older = Review(sheet, photos), pandas.read_excel(sheet, dtype=str)
    review.decide([Decision("0.png", BUS, "yes", "no"), Decision("1.png", BUS, "yes", "no")])
    review.undo()
    older.loc[3, COUNT] = "8"
    older.iloc[::-1].to_excel(sheet, index=False)
    review.sync()
    assert labels(sheet) == {("0.png", BUS): "no", ("3.png", COUNT): "8"}


def test_a_survey_may_add_to_the_sheet_under_review(model, photos, tmp_path):
    model.survey(photos, BUS, sheet := tmp_path / "survey.parquet")
    review = Review(sheet, photos)
    model.answerer.model.before_call = lambda: review.decide([Decision("3.png", BUS, "yes", "no")])
    model.survey(photos, COUNT, sheet)
    review.sync()
    assert labels(sheet) == {("3.png", BUS): "no"} and len(left(review)) == 7


@settings(max_examples=12)
@given(st.text(min_size=1).map(str.strip).filter(lambda text: text.isprintable() and text))
def test_any_correction_reads_back(model, photos, tmp_path, answer):
    (sheet := tmp_path / "survey.csv").unlink(missing_ok=True)
    model.survey(photos / "0.png", SIGN, sheet)
    Review(sheet, photos).decide([Decision("0.png", SIGN, "0123", answer)])
    assert labels(sheet) == {("0.png", SIGN): answer}


def test_a_sheet_that_cannot_be_reviewed_gets_a_message(run, sheet, photos, tmp_path):
    (other := tmp_path / "labels.csv").write_text("image,question,answer\n0.png,Why?,so\n")
    assert "no survey's sheet" in run("review", other, "--photos", photos)[2]
    for path in list(photos.iterdir()):
        path.rename(path.with_stem(f"other {path.stem}"))
    assert "None of the photos" in run("review", sheet, "--photos", photos)[2]
    sheet.chmod(0o444)
    assert "is read-only" in run("review", sheet, "--photos", photos)[2]


def test_an_edit_in_the_sheet_stays_even_if_it_repeats_an_undone_decision(sheet, photos):
    review = Review(sheet, photos)
    review.decide([Decision("0.png", BUS, "yes", "no")])
    review.undo()
    review.decide([Decision("0.png", BUS, "yes", "yes")])
    edit(sheet, B2="no")
    review.sync()
    assert labels(sheet) == {("0.png", BUS): "no"}


def test_decisions_wait_for_room_on_the_disk(sheet, photos, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    review = Review(sheet, photos)
    with monkeypatch.context() as patches:
        patches.setattr(openpyxl.Workbook, "save", fail)
        review.decide([Decision("0.png", BUS, "yes", "no")])
    assert "No space left" in review.waiting and review.can_undo
    review.sync()
    assert labels(sheet) == {("0.png", BUS): "no"} and not review.waiting


def test_review_serves_in_a_notebook_until_it_is_interrupted(sheet, photos, monkeypatch):
    servers, main_loop = [], uvicorn.Server.main_loop

    async def interrupted(server):
        servers.append(server)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await main_loop(server)

    async def cell():
        lookwhere.review(sheet, photos, port=0)

    monkeypatch.setattr(uvicorn.Server, "main_loop", interrupted)
    # A run in the background starts with interrupts ignored, and would serve for ever.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(cell())
    finally:
        signal.signal(signal.SIGINT, before)
    assert [(server.started, server.should_exit) for server in servers] == [(True, True)]
