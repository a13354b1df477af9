import csv
import shutil
import socket
from threading import Thread

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import lookwhere
from lookwhere.app.server import create_app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=60_000)

QUESTION = "What color is the cup?"


@pytest.fixture(scope="module")
def url(trained):
    app = create_app(lookwhere.load(trained()))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, url):
    """Any test fails if the page throws, breaks its policy or asks another host for something."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: url in request.url or faults.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert not faults


def give(page, data, name="0.png"):
    content = (data / "images/0.png").read_bytes()
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": content})
    expect(page.get_by_label("Question")).to_be_focused()


def submit(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator("#asked")).to_have_text(question)


def draw(page, name, start, end):
    page.locator("#photo").evaluate("photo => photo.decode()")
    stage = page.locator("#stage").bounding_box()
    for share, act in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(stage["x"] + share * stage["width"], stage["y"] + share * stage["height"])
        act()
    page.keyboard.type(f"{name}\n")


def test_boxes_can_be_drawn_renamed_downloaded_and_deleted(page, data, trained):
    give(page, data)
    submit(page, QUESTION)
    expect(page.locator("#links")).to_have_text("No keyword found a region.")
    draw(page, "hat", 0.1, 0.4)
    draw(page, "cup", 0.5, 0.75)
    expect(page.locator("#links li")).to_have_text(["cup → cupstring1.00"])
    page.locator("#asked mark", has_text="cup").hover()
    expect(page.locator("#boxes .lit")).to_contain_text("cup")

    with page.expect_download() as download:
        page.get_by_text("Download regions.csv").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    boxes = [(r["name"], [float(r[side]) for side in ("x", "y", "width", "height")]) for r in rows]
    assert boxes[1] == ("cup", pytest.approx([112, 112, 56, 56], abs=1))
    answer = lookwhere.load(trained()).ask(data / "images/0.png", QUESTION, regions=boxes)
    expect(page.locator("#answer")).to_have_text(answer.answer)

    page.get_by_label("Name of box 2").fill("boat")
    page.keyboard.press("Enter")
    expect(page.locator("#links")).to_have_text("No keyword found a region.")
    page.get_by_text("Delete all").click()
    expect(page.locator("#looked li")).to_have_text(["whole photo100%"])


def test_the_keyboard_alone_will_do(page, data):
    def reach(selector, key="Tab"):
        for _ in range(20):
            page.keyboard.press(key)
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"{key} never reaches {selector}")

    with page.expect_file_chooser() as chooser:
        reach("#choose")
        page.keyboard.press("Enter")
    chooser.value.set_files(data / "images/0.png")
    expect(page.get_by_label("Question")).to_be_focused()
    page.keyboard.type(f"{QUESTION}\n")
    expect(page.locator("#result")).to_be_visible()
    reach("#add")
    page.keyboard.type("\ncup\n")
    expect(page.locator("#links")).to_contain_text("cup → cup")
    reach("#asked mark:last-of-type", "Shift+Tab")
    expect(page.locator("#boxes .lit")).to_have_count(1)
    reach(".tag", "Shift+Tab")
    with page.expect_request(lambda sent: "[82.9,78.4,67.2,71.7]" in (sent.post_data or "")):
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Shift+ArrowDown")
    page.keyboard.press("Delete")
    expect(page.locator("#looked li")).to_have_text(["whole photo100%"])


def test_typed_text_stays_text_and_fits_a_phone(page, data):
    page.set_viewport_size({"width": 360, "height": 740})
    name, file = "<img src=x> $x^2$", f"<b>$a${'long' * 20}.png"
    give(page, data, file)
    draw(page, name, 0.1, 0.6)
    submit(page, "Is <i>the</i> cup $5 or $6?")
    expect(page.locator("#boxes")).to_contain_text(name)
    expect(page.locator("#caption")).to_contain_text(file)
    expect(page.locator("#work :is(b, i, img:not(#photo))")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    with page.expect_download() as download:
        page.get_by_text("Download the explanation").click()
    assert "&lt;img src=x&gt; $x^2$" in download.value.path().read_text()


def test_a_dropped_file_that_is_no_photo_is_named(page):
    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["words"], "notes.txt"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }""")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt cannot be read as a photo")
