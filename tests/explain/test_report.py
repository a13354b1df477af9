import re
import shutil
from html import unescape

import pytest

import lookwhere
from lookwhere.data.writing import write_table

QUESTION, ANSWER, FILE = "Is <s>the</s> zebra $5 or $6?", "<i>$x$", "<u>$a$.png"


def cells(html, heading):
    section = html.split(f"<h2>{heading}</h2>")[1].split("</section>")[0]
    rows = [re.findall(r"<td.*?>(.*?)</td>", row, re.S) for row in section.split("<tr>")]
    return [[unescape(re.sub("<.*?>", "", cell)).strip() for cell in row] for row in rows if row]


@pytest.fixture(scope="module")
def report(trained, data, tmp_path_factory):
    """Three questions that no answer of the model's fits, one of them about a lost photo."""
    folder = tmp_path_factory.mktemp("report")
    (folder / "images").mkdir()
    shutil.copy(data / "images/0.png", folder / "images" / FILE)
    box = {"image": FILE, "name": "cup", "x": 5, "y": 5, "width": 50, "height": 50}
    write_table(folder / "regions.csv", [box])
    asked = [(FILE, QUESTION), (FILE, "What color is the cup by the zebra?"), ("lost.png", "Why?")]
    rows = [{"image": i, "question": q, "answer": ANSWER, "type": "<em>"} for i, q in asked]
    write_table(folder / "questions.csv", rows)
    lookwhere.load(trained()).eval(folder, split="all", report=folder / "report.html")
    return (folder / "report.html").read_text()


def test_a_report_stands_alone_and_keeps_text_as_typed(report):
    text = unescape(re.sub("<[^>]*>", "", report))
    assert all(typed in text for typed in (QUESTION, ANSWER, FILE, "<em>"))
    assert not re.search(r"<(s|i|u|em)>|<script|https?://|(src|href)=\"(?!data:)", report)


def test_mistakes_are_counted_and_shown_with_their_photos(report):
    confusions = cells(report, "Commonest confusions")
    assert {right for right, _, _ in confusions} == {ANSWER}
    assert sum(int(times) for *_, times in confusions) == 2
    assert report.count("data:image/jpeg") == 2
    assert "1 of them had no readable photo" in report


def test_keywords_without_a_region_are_listed_commonest_first(report):
    rows = cells(report, "Keywords that found no region")
    assert rows[0] == ["zebra", "2", "2", "0%"]
    assert "cup" not in [word for word, *_ in rows]


def test_a_report_has_the_curves_and_the_figures_that_eval_gives(trained, data, tmp_path):
    summary = lookwhere.load(trained()).eval(data, report=tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    figures = ["all", "24", f"{summary['accuracy']:.1f}%", f"{summary['baseline']:.1f}%"]
    assert cells(html, "Accuracy by question type")[0][:4] == figures
    assert html.count("data:image/svg+xml") == 3
