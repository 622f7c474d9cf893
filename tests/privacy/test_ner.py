import pickle

import pytest

from coquina_privacy import Masker
from coquina_privacy.ner import TransformerNames

pytest.importorskip("ctranslate2")


@pytest.fixture(scope="module")
def detector():
    return TransformerNames()


def test_it_finds_whole_names_anywhere_in_a_long_text(detector):
    text = "The export is slow. " * 120 + "Ask Hunter Bell's team, or Niamh O'Rourke."
    assert [text[start:end] for start, end, _ in detector(text)] == [
        "Hunter Bell",
        "Niamh O'Rourke",
    ]


def test_it_is_united_with_the_default(detector):
    masker = pickle.loads(pickle.dumps(Masker(detectors=[detector])))
    session, text = masker.session(), "Ask Hunter Bell at hb@example.com \ud800 你好"
    masked = session.mask(text)
    assert masked.startswith("Ask [PERSON_1] at [EMAIL_1]")
    assert session.restore(masked) == text
    assert masker.find("") == []


def test_an_incomplete_folder_names_what_it_lacks(tmp_path):
    with pytest.raises(ValueError, match=r"model\.safetensors"):
        TransformerNames(tmp_path)
