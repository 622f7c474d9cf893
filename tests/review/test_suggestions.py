import time

from coquina.models.embedded import LocalModel

ROWS = [
    ("my parcel never arrived", "", "failed", ""),
    ("I was charged twice", "billing", "ok", "0.9"),
    ("the invoice is wrong", "billing", "ok", "0.9"),
    ("where is my package", "delivery", "ok", "0.9"),
]
LABELS = ["login", "billing", "delivery"]


def test_without_the_model_the_commonest_come_first(labelled, review, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    page = review(labelled(ROWS, labels=LABELS).path)
    assert page.call("view")["item"]["suggested"] == ["billing", "delivery", "login"]
    assert page.stop() == 0
    assert "Traceback" not in page.output


def test_the_model_ranks_by_meaning(labelled, review):
    # The command runs offline, so the model must be in the cache.
    LocalModel().encoder()
    page, deadline = review(labelled(ROWS, labels=LABELS).path), time.monotonic() + 60
    while page.call("view")["item"]["suggested"][0] != "delivery":
        assert time.monotonic() < deadline
        time.sleep(0.1)
