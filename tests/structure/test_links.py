import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookwhere.core.errors import LookwhereError
from lookwhere.core.settings import LinkSettings
from lookwhere.structure import linker
from lookwhere.structure.linker import Linker
from lookwhere.structure.pipeline import NAME, pipeline

LINES = Path(__file__).with_name("link_cases.txt").read_text().splitlines()[1:]
CASES = [
    (question.strip(), *(tuple(filter(None, some.strip().split(", "))) for some in names))
    for question, *names in (line.split("|") for line in LINES)
]
QUESTIONS = [question for question, _, _ in CASES]
NAMES = [unlinked + linked for _, linked, unlinked in CASES]
PAPER = LinkSettings(literal=True, vectors=NAME, wordnet=False)


def link(question, *names, saved=None, **settings):
    return Linker(LinkSettings(**settings), saved).link([question], [names])[0]


def found(structure):
    return [(link.region, link.score, link.measure) for link in structure.links]


def assertions(path, *edges):
    lines = [
        f"/a/[]\t/r/{relation}\t/c/{start}\t/c/{end}\t{json.dumps({'weight': weight})}\n"
        for relation, start, end, weight in edges
    ]
    data = "".join(lines).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return str(path)


@pytest.fixture(scope="module")
def structures():
    return Linker(LinkSettings()).link(QUESTIONS, NAMES)


def test_every_case_links_its_regions_and_no_others(structures):
    wrong = {
        question: got
        for (question, linked, _), names, structure in zip(CASES, NAMES, structures, strict=True)
        if (got := {names[region - 1] for region in structure.linked}) != set(linked)
    }
    assert not wrong


@given(st.lists(st.integers(0, len(CASES) - 1), max_size=6))
def test_a_link_does_not_depend_on_the_other_questions(structures, picks):
    some = Linker(LinkSettings()).link([QUESTIONS[p] for p in picks], [NAMES[p] for p in picks])
    assert some == [structures[pick] for pick in picks]


def test_forgetting_scored_pairs_changes_nothing(structures, monkeypatch):
    monkeypatch.setattr(linker, "CHUNK", 50)
    monkeypatch.setattr(linker, "REMEMBERED", 0)
    assert Linker(LinkSettings()).link(QUESTIONS, NAMES) == structures


def test_a_link_names_the_measure_that_made_it():
    assert found(link("Where are the cats?", "dog", "Cat")) == [(2, 1.0, "string")]
    assert found(link("Where is the couch?", "sofa")) == [(1, 0.95, "knowledge")]
    assert [measure for *_, measure in found(link("Whose skiis are these?", "skis"))] == ["vectors"]


def test_a_higher_threshold_keeps_only_closer_links():
    assert link("Where is the man?", "man", "person").linked == [1, 2]
    assert link("Where is the man?", "man", "person", threshold=0.9).linked == [1]


@pytest.mark.parametrize("names", [(), ("", ""), ("bench",)])
def test_a_question_that_links_nothing_links_its_keywords_to_the_whole_photo(names):
    structure = link("Where is the red kite?", *names)
    assert [(link.keyword, link.region, link.measure) for link in structure.links] == [
        (0, 0, "fallback"),
        (1, 0, "fallback"),
    ]
    assert structure.related == ((0, 0),)


def test_r2r_joins_linked_regions_to_their_kin_and_nothing_else():
    structure = link("What is the puppy doing?", "puppy", "tree", "trees", "Puppies")
    assert structure.related == ((1, 1), (1, 4), (4, 1), (4, 4))
    structure = link("What is the man doing?", "person", "woman", "bench")
    assert (structure.linked, structure.related) == ([1], ((1, 1), (1, 2)))


def test_an_answer_leads_to_its_best_regions_only():
    names = ("person", "man", "dog", "man", "hot dog", "")
    answers = ["A man.", "puppy", "on the hot dog", "yes", "2", ""]
    regions = Linker(LinkSettings()).answer_regions(answers, [names] * len(answers))
    assert regions == [(2, 4), (3,), (5,), (), (), ()]


@pytest.mark.parametrize("name", ["assertions.csv", "assertions.csv.gz"])
def test_conceptnet_scores_as_equation_17(tmp_path, name):
    path = assertions(
        tmp_path / name,
        ("RelatedTo", "en/kite/n", "en/wind_sock", 1.04),
        ("RelatedTo", "en/string", "en/kite", 2.6),
        ("RelatedTo", "en/kite", "en/beach", 0.5),
        ("RelatedTo", "en/kite", "fr/pain", 3.0),
        ("Antonym", "en/kite", "en/anchor", 3.0),
    )
    names = ("wind sock", "string", "beach", "pain", "anchor")
    structure = link("Where are the kites?", *names, conceptnet=path)
    assert found(structure) == [(1, pytest.approx(1.04 / 1.3), "knowledge"), (2, 1.0, "knowledge")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.csv", None, "no such file"),
        ("table.csv", b"a,b\n", "line 1"),
        ("empty.csv", b"", "no English"),
        ("plain.csv.gz", b"not zipped", "not an assertion"),
    ],
)
def test_a_wrong_conceptnet_file_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(LookwhereError, match=f"{name}.*{message}"):
        Linker(LinkSettings(conceptnet=str(tmp_path / name)))


def test_a_saved_linker_links_alike_with_its_files_gone(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "map.csv").write_text("computer,CPU\n")
    edges = assertions(source / "assertions.csv", ("RelatedTo", "en/desk", "en/office", 2.0))
    settings = {"map": str(source / "map.csv"), "conceptnet": edges}
    asked = ("Are the computers on the desk?", "CPU", "office", "tree")
    before = link(*asked, **settings)
    Linker(LinkSettings(**settings)).save(tmp_path / "model")
    shutil.rmtree(source)
    assert found(before) == [(1, 1.0, "map"), (2, 1.0, "knowledge")]
    assert link(*asked, saved=tmp_path / "model", **settings) == before
    with pytest.raises(LookwhereError, match="missing or damaged"):
        link(*asked, saved=tmp_path, **settings)


def test_literal_links_are_equations_15_to_18():
    def affinity(one, other):
        a, b = (pipeline().vocab[word].vector for word in (one, other))
        return 1.0 if one == other else a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    names = ("dog", "red car", "cat", "table", "blue sky", "fence")
    [structure] = Linker(PAPER).link(["What is on the red hot dog?"], [names])
    scores = {
        (place, region): max(affinity(a, b) for a in keyword.text.split() for b in name.split())
        for place, keyword in enumerate(structure.parse.keywords)
        for region, name in enumerate(names, 1)
    }
    expected = {pair: score for pair, score in scores.items() if score >= 0.7}
    assert {1, 2} <= set(structure.linked)
    got = {(link.keyword, link.region): link.score for link in structure.links}
    assert got == pytest.approx(expected, abs=1e-3)
