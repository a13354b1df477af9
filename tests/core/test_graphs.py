from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from lookwhere.core.graphs import graphs_of
from lookwhere.core.structure import Keyword, Link, Parse, Structure


@st.composite
def questions(draw):
    words, regions = draw(st.integers(1, 6)), draw(st.integers(1, 5))
    places = sorted(draw(st.sets(st.integers(0, words - 1))))
    keywords = tuple(Keyword("thing", (place,)) for place in places)
    pairs = [pair for pair in product(range(len(places)), range(regions)) if draw(st.booleans())]
    related = draw(st.sets(st.tuples(*[st.integers(0, regions - 1)] * 2)))
    parsed = Parse(("thing",) * words, (2,) * words, keywords, (), None)
    links = tuple(Link(*pair, 1.0, "string") for pair in pairs)
    return Structure(parsed, links, tuple(related)), regions


@given(st.lists(questions(), min_size=1, max_size=4))
def test_graphs_hold_each_link_and_nothing_else(batch):
    graphs = graphs_of(*zip(*batch, strict=True))
    for row, (structure, _) in enumerate(batch):
        places = [keyword.words[0] for keyword in structure.parse.keywords]
        w2w, w2r, r2r = (
            set(map(tuple, graph[row].nonzero().tolist()))
            for graph in (graphs.w2w, graphs.w2r, graphs.r2r)
        )
        assert w2w == set(product(places, places))
        assert w2r == {(places[link.keyword], link.region) for link in structure.links}
        assert r2r == {*structure.related, *((b, a) for a, b in structure.related)}


def test_links_spread_over_a_words_pieces_and_reach_the_summary_token():
    parsed = Parse(("the", "hydrant"), (6, 2), (Keyword("hydrant", (1,)),), (), None)
    structure = Structure(parsed, (Link(0, 2, 1.0, "string"),), ())
    graphs = graphs_of([structure], [3], [[-1, 0, 1, 1, -1]], ["w2r"])
    assert graphs.w2r[0].nonzero().tolist() == [[0, 0], [0, 2], [2, 2], [3, 2]]
    assert graphs.w2w is None and graphs.r2r is None
