"""`review` in Chromium, by mouse, by keyboard and by touch, judged by what the sheet then holds."""

import pandas
import pytest
from fastapi.testclient import TestClient
from gestures import Finger, Mouse, tab_to
from playwright.sync_api import expect
from surveyed import BUS, COUNT, PLACE, SIGN, colour_model, draw_photo, draw_photos, labels

from lookwhere.app.review_server import create_app


@pytest.fixture
def photos(tmp_path):
    return draw_photos(tmp_path / "photos", 2)


@pytest.fixture
def sheet(photos, tmp_path):
    """Its answers come up in the order bus, count, sign, place: first photo 0's, then photo 1's."""
    colour_model()[0].survey(photos, [BUS, PLACE, COUNT, SIGN], path := tmp_path / "survey.csv")
    return path


def shows(page, image, heading):
    expect(page.locator("#question")).to_have_text(heading.partition(" [")[0])
    expect(page.get_by_alt_text(image, exact=True)).to_be_visible()


def saved(page, sheet, count):
    expect(page.locator("#counts")).to_contain_text(f"{count} checked")
    expect(page.locator("#saved")).to_have_text("Saved")
    return labels(sheet)


@pytest.mark.parametrize("kind", [Mouse, Finger])
def test_a_pointer_accepts_corrects_skips_and_undoes(open_page, sheet, photos, kind):
    page = open_page(create_app(sheet, photos), phone=kind is Finger)

    def press(name):
        kind(page).press(page.get_by_role("button", name=name))

    shows(page, "0.png", BUS)
    expect(page.locator("#evidence")).to_have_text("Read “yes”.")
    expect(page.get_by_alt_text("A close-up")).to_be_visible()
    photo, box = (page.locator(f"#stage {part}").bounding_box() for part in ("img", ".box"))
    assert box["x"] - photo["x"] == pytest.approx(0.1 * photo["width"], abs=1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press("no")
    shows(page, "0.png", COUNT)
    expect(page.locator("#options button")).to_have_text(["1", "944%"])
    page.get_by_label("The right answer").fill("4")
    press("Save")
    shows(page, "0.png", SIGN)
    press("Skip")
    shows(page, "0.png", PLACE)
    press("Accept")
    decided = {("0.png", BUS): "no", ("0.png", COUNT): "4"}
    assert saved(page, sheet, 3) == decided | {("0.png", PLACE): "street"}
    press("Undo")
    shows(page, "0.png", PLACE)
    assert saved(page, sheet, 2) == decided
    press("Back")
    shows(page, "0.png", SIGN)


def test_the_keyboard_alone_will_do(open_page, sheet, photos):
    page = open_page(create_app(sheet, photos))
    steps = [
        ("0.png", BUS, "n"),
        ("0.png", COUNT, "1 2 Enter"),
        ("0.png", SIGN, "= End 4 Enter"),
        ("0.png", PLACE, "2"),
        ("1.png", BUS, "Enter"),
        ("1.png", COUNT, "Control+z"),
        ("1.png", BUS, "Space"),
        ("1.png", COUNT, "ArrowRight"),
        ("1.png", SIGN, "x Escape Enter"),
        ("1.png", PLACE, "o"),
    ]
    for image, heading, keys in steps:
        shows(page, image, heading)
        for key in keys.split():
            page.keyboard.press(key)
    expect(page.get_by_text("Only skipped answers are left.")).to_be_visible()
    tab_to(page, "#unskip")
    page.keyboard.press("Enter")
    shows(page, "1.png", COUNT)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Every answer is checked.")).to_be_visible()
    assert len(saved(page, sheet, 8)) == 8
    assert pandas.read_csv(sheet, dtype=str)[[BUS, PLACE, COUNT, SIGN]].to_numpy().tolist() == [
        ["no", "railway", "12", "01234"],
        ["yes", "other", "1", "0123"],
    ]


def test_editing_an_answer_of_several_lines_keeps_its_words_apart(open_page, photos, tmp_path):
    model, stand_in = colour_model()
    stand_in.sign = "No\nentry"
    model.survey(photos, SIGN, sheet := tmp_path / "survey.csv")
    page = open_page(create_app(sheet, photos))
    shows(page, "0.png", SIGN)
    page.keyboard.press("=")
    expect(page.get_by_label("The right answer")).to_have_value("No entry")


def test_a_held_key_or_a_double_click_accepts_one_answer(open_page, sheet, photos):
    page = open_page(create_app(sheet, photos))
    shows(page, "0.png", BUS)
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    shows(page, "0.png", COUNT)
    page.locator("#accept").dblclick()
    assert len(saved(page, sheet, 2)) == 2
    page.get_by_label("Questions to show").select_option(BUS)
    shows(page, "1.png", BUS)


def test_the_page_tells_of_an_open_sheet_and_of_a_change_that_won(open_page, sheet, photos):
    (mark := sheet.with_name(".~lock.survey.csv#")).touch()
    page = open_page(create_app(sheet, photos))
    shows(page, "0.png", BUS)
    page.keyboard.press("n")
    shows(page, "0.png", COUNT)
    page.keyboard.press("Enter")
    expect(page.locator("#counts")).to_contain_text("2 checked")
    expect(page.locator("#waiting")).to_contain_text("open in a spreadsheet")
    pandas.read_csv(sheet, dtype=str).assign(**{COUNT: ["7", "1"]}).to_csv(sheet, index=False)
    mark.unlink()
    expect(page.locator("#notices")).to_contain_text("is now '7' in the sheet")
    assert saved(page, sheet, 2) == {("0.png", BUS): "no", ("0.png", COUNT): "7"}


def test_names_and_answers_stay_text_and_fit_a_phone(open_page, tmp_path):
    name, (model, stand_in) = '<img src=x onerror="alert(1)"> #&?.png', colour_model()
    draw_photo(tmp_path / "photos" / name, 0)
    stand_in.sign = "<b>" + "long" * 40
    model.survey(tmp_path / "photos", SIGN, sheet := tmp_path / "survey.xlsx")
    page = open_page(create_app(sheet, tmp_path / "photos"), phone=True)
    shows(page, name, SIGN)
    expect(page.locator("#answer")).to_have_text(stand_in.sign)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#accept").tap()
    assert saved(page, sheet, 1) == {(name, SIGN): stand_in.sign}


def test_only_the_sheets_photos_are_served_and_only_to_this_site(sheet, photos):
    draw_photo(photos / "private.png", 3)
    client = TestClient(create_app(sheet, photos), base_url="http://localhost")
    names = ("0.png", "private.png", "../survey.csv")
    replies = [client.get("/api/photo", params={"image": name}) for name in names]
    assert [reply.status_code for reply in replies] == [200, 404, 404]
    elsewhere = {"Origin": "http://localhost:1"}
    assert client.post("/api/undo", json={}, headers=elsewhere).status_code == 403
