from typing import Annotated

import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

from coquina import BatchAgent, Classifier
from coquina.tables import TableError
from coquina.testing import ScriptedModel
from coquina_privacy import Private
from support import LABELS, Verdict, agent_for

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


def test_no_level_of_the_names_is_overwritten():
    names = pd.MultiIndex.from_tuples([("label", "old"), ("ticket", "body")])
    frame = pd.DataFrame([["mine", "billing x"]], pd.Index(["open"], name="status"), names)
    labelled = classifier().run_frame(frame, ("ticket", "body")).reset_index()
    assert list(labelled.iloc[0])[:5] == ["open", "mine", "billing x", "billing", "ok"]


def test_columns_may_be_named_by_number_or_taken_from_the_frame():
    frame = pd.DataFrame([["billing x", "other y"]])
    assert classifier().run_frame(frame, 0)["label"][0] == "billing"
    assert classifier().run_frame(frame, frame.columns[1:])["label"][0] == "other"


@each_library
@pytest.mark.parametrize("answers", [[1, 2.5], [2**53 + 1, 2]])
def test_answers_are_kept_exactly_and_a_missing_text_gets_none(make, answers):
    model = ScriptedModel.for_items(lambda item: answers[item == "b"])
    labelled = agent_for(int | float, BatchAgent)(model).run_frame(make({"text": ["a", "b", None]}))
    *answered, missing = labelled["value"].to_list()
    assert (answered, pd.isna(missing)) == (answers, True)
    assert list(labelled["status"]) == ["ok", "ok", "review"]


@each_library
def test_confidence_is_a_number_even_if_no_row_has_one(make):
    assert str(classifier().run_frame(make(DATA))["confidence"].dtype).lower() == "float64"


@each_library
@pytest.mark.parametrize(
    ("cell", "secret"),
    [
        ("Søren Müller".encode(), "\\x"),
        (4915112345678.0, "4915"),
    ],
)
def test_a_cell_that_is_not_text_is_masked_like_text(make, cell, secret):
    model = ScriptedModel.for_items(lambda item: "billing")
    frame = make({"text": ["Please call me back."], "more": [cell]})
    Classifier(LABELS, model).run_frame(frame, ["text", "more"])
    sent = model.requests[0].messages[-1].text
    assert "_1]" in sent
    assert secret not in sent


class Report(BaseModel):
    body: str
    priority: str = "normal"


class Ranker(BatchAgent[Report, str]):
    fallback_prompt = "Rank."

    def on_failure(self, item):
        return ""


@each_library
def test_a_missing_cell_gives_the_default(make):
    ranker = Ranker(ScriptedModel.for_items(lambda row: row["priority"]))
    labelled = ranker.run_frame(make({"body": ["a", "b"], "priority": ["high", None]}))
    assert list(labelled["value"]) == ["high", "normal"]


def test_a_row_is_not_made_of_one_of_two_namesakes():
    with pytest.raises(TableError, match="two columns"):
        Ranker(ScriptedModel("")).run_frame(pd.DataFrame([["a", "b"]], columns=["body", "body"]))
