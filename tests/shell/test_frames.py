from typing import Annotated

import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

from coquina import BatchAgent, Classifier
from coquina.tables import TableError
from coquina.testing import ScriptedModel
from coquina_privacy import Private
from support import LABELS, Verdict

DATA = {"id": ["007", "008", "009"], "Text": ["billing x", None, "sales x"], "label": [1, 2, 3]}
each_library = pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"]
)


def classifier():
    return Classifier(LABELS, ScriptedModel.for_items(lambda item: item.split()[0]), retries=0)


@each_library
def test_a_frame_comes_back_with_the_result_columns(make):
    frame = make(DATA)
    labelled = classifier().run_frame(frame)
    assert (type(labelled), list(frame.columns)) == (type(frame), list(DATA))
    assert list(labelled.columns)[:5] == [*DATA, "coquina_label", "status"]
    assert list(labelled["status"]) == ["ok", "review", "failed"]
    assert (labelled["coquina_label"][0], list(labelled["id"])) == ("billing", DATA["id"])


def test_an_index_does_not_move_a_label():
    frame = pd.DataFrame({"subject": ["other", "billing"], "body": ["x", "y"]}, index=[5, 5])
    labelled = classifier().run_frame(frame, ["subject", "body"])
    assert (list(labelled["label"]), list(labelled.index)) == (["other", "billing"], [5, 5])
    with pytest.raises(TableError, match="subject"):
        classifier().run_frame(frame)
    with pytest.raises(TypeError, match="run_frame"):
        classifier().run_sync(frame)


class Ticket(BaseModel):
    plan: Annotated[str, Private("PLAN")]
    body: str


class Triage(BatchAgent[Ticket, Verdict]):
    fallback_prompt = "Sort."

    def on_failure(self, item):
        return Verdict(label="other", reason="")


@each_library
def test_whole_rows_become_typed_items(make):
    model = ScriptedModel.for_items(lambda row: {"label": "billing", "reason": row["plan"]})
    labelled = Triage(model).run_frame(make({"plan": ["gold"], "body": ["refund"]}))
    assert labelled["value"][0] == {"label": "billing", "reason": "gold"}
    assert "gold" not in model.requests[0].messages[-1].text
