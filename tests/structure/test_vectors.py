import numpy as np
import pytest

from lookwhere.core import hub
from lookwhere.core.errors import LookwhereError
from lookwhere.core.settings import MINILM
from lookwhere.structure.pipeline import NAME
from lookwhere.structure.vectors import embed, read_glove


def test_vectors_are_the_encoders_mean_over_real_tokens():
    from transformers import AutoModel, AutoTokenizer

    texts = ["cat", "What is the man on the left holding?", "", "cat", "dog"]
    folder = hub.fetch(MINILM)
    batch = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    states = AutoModel.from_pretrained(folder)(**batch).last_hidden_state
    sums = (states * batch["attention_mask"][..., None]).sum(1).detach()
    vectors = embed(texts, MINILM)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, sums / sums.norm(dim=1, keepdim=True), atol=1e-5)
    assert embed([], MINILM).shape == (0, 384)


def test_an_encoder_other_than_bert_works_from_a_folder(tmp_path):
    import torch
    from transformers import AutoTokenizer, DistilBertConfig, DistilBertModel

    tokenizer = AutoTokenizer.from_pretrained(hub.fetch(MINILM))
    model = DistilBertModel(DistilBertConfig(dim=8, n_heads=2, n_layers=1, hidden_dim=8)).eval()
    model.save_pretrained(tmp_path)
    with pytest.raises(LookwhereError, match="no tokenizer"):
        embed(["red bus"], str(tmp_path))
    tokenizer.save_pretrained(tmp_path)
    mean = model(torch.tensor([tokenizer.encode("red bus")])).last_hidden_state.mean(1).detach()
    np.testing.assert_allclose(embed(["red bus"], str(tmp_path)), mean / mean.norm(), atol=1e-5)


def test_spacy_gives_unit_vectors_and_zeros_for_unknown_words():
    lengths = np.linalg.norm(embed(["cat", "red bus", "zzxqzzxq"], NAME), axis=1)
    np.testing.assert_allclose(lengths, [1, 1, 0], atol=1e-6)


def test_glove_rows_follow_the_words_asked_for(tmp_path):
    (path := tmp_path / "glove.txt").write_text(
        "the 1 2\nat name@x 3 4\ncafé 5 6\nat 7 8\n", "utf-8"
    )
    rows = read_glove(path, ["at", "absent", "café", "the"])
    assert rows.tolist() == [[7, 8], [0, 0], [5, 6], [1, 2]]


@pytest.mark.parametrize("content", [None, "", "the 1 2\ncat 3\n", "the 1 2\ncat nan 1\n", "a b c"])
def test_a_wrong_glove_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "glove.txt").write_text(content)
    with pytest.raises(LookwhereError, match=r"glove\.txt.*GloVe"):
        read_glove(tmp_path / "glove.txt", ["cat"])
