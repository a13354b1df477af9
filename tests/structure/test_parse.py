import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookwhere.core.errors import LookwhereError
from lookwhere.core.structure import WORD_GROUPS
from lookwhere.structure import pipeline
from lookwhere.structure.parse import parse

KEYWORDS = {
    "What is on the head of the woman in blue?": ["head", "woman", "blue"],
    "What color is the small hot dog in the picture?": ["small", "hot dog"],
    "What kind of tree is in front of the house?": ["tree", "house"],
    "Is the black and white cat asleep?": ["black", "white", "cat"],
    "How many people are in this photo?": ["people"],
    "What time is it?": [],
}
SUBJECTS = {
    "What color is the man's shirt?": "shirt",
    "what colour are her shoes": "shoes",
    "What is the color of the bus?": "bus",
    "What color is the roof of the house?": "roof",
    "What color shirt is the boy wearing?": "shirt",
    "What color is the horse in the picture?": "horse",
    "What color is the logo?": "logo",
    "What color are the letters?": "letters",
    "What is the bench made of?": "bench",
    "What does the red sign say?": "red sign",
    "What number is on the train?": "train",
    "Which brand is the laptop?": "laptop",
    "Is the bus red?": None,
    "How many dogs are there?": None,
    "What number of birds are in this scene?": None,
    "What color is the car behind the bus?": None,
    "What color is the car on the left?": None,
    "What color is the tallest building?": None,
    "What color are the cup and the plate?": None,
    "What is on the table?": None,
    "What is the man holding?": None,
    "What is the woman doing?": None,
    "Where is the cat?": None,
    "What kind of room is this?": None,
    "What time of day is it?": None,
    "What type of sport is the man playing?": None,
}


def test_keywords_are_nouns_and_their_adjectives():
    got = [[keyword.text for keyword in parsed.keywords] for parsed in parse(list(KEYWORDS))]
    assert got == list(KEYWORDS.values())


def test_a_subject_is_named_only_when_a_close_look_would_do():
    parses = parse(list(SUBJECTS))
    assert {text: parsed.subject for text, parsed in zip(SUBJECTS, parses, strict=True)} == SUBJECTS


def test_things_leave_out_what_no_detector_could_find():
    assert parse(["What sport is the tall man playing?"])[0].things == ("tall man",)


def test_words_fall_in_the_posters_seven_groups():
    [parsed] = parse(["Who knows where the two red cars went?"])
    expected = "wh-pronoun verb wh-adverb other number adjective noun verb"
    assert " ".join(WORD_GROUPS[group] for group in parsed.groups) == expected


def test_case_and_the_question_mark_change_nothing():
    one, *others = parse(
        ["What is the cat eating?", "WHAT IS THE CAT EATING", "what is the cat eating"]
    )
    assert others == [one, one]


def test_equal_texts_share_one_parse():
    first, _, second = parse(["Where is it?", "Why?", "Where is it?"])
    assert first is second


WORDS = "what is the of on 's color orange dog hot man wearing picture does say and , ? - 2".split()  # noqa: SIM905


@given(st.lists(st.text(max_size=30) | st.lists(st.sampled_from(WORDS)).map(" ".join), max_size=20))
def test_any_text_has_a_consistent_parse(texts):
    for parsed in parse([*texts, "", "???", "这是什么颜色", "¿De qué color es?", "\0\ud800"]):
        assert len(parsed.words) == len(parsed.groups) > 0
        assert parsed.subject is None or parsed.subject in parsed.things
        places = [place for keyword in parsed.keywords for place in keyword.words]
        assert places == sorted(set(places))
        for keyword in parsed.keywords:
            assert keyword.text == " ".join(parsed.words[place] for place in keyword.words)


def test_linking_from_a_warm_cache_loads_no_heavy_library():
    parse(["Where is the couch?"])
    program = """
import sys
from lookwhere.core.settings import LinkSettings
from lookwhere.structure.linker import Linker
[structure] = Linker(LinkSettings()).link(["Where is the couch?"], [("lamp", "sofa")])
print(structure.linked, {"spacy", "torch", "transformers"} & set(sys.modules))
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout == "[2] set()\n"


def test_a_failed_download_says_what_to_do_and_leaves_no_pipeline(tmp_path, monkeypatch):
    async def interrupted(folder):
        folder.mkdir()
        raise OSError("the network is down")

    monkeypatch.setattr(pipeline, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(pipeline, "_download", interrupted)
    with pytest.raises(LookwhereError, match=r"network is down.*offline"):
        pipeline.fetch()
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
