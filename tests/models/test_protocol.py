"""What the shell reads from a model, whether it is declared or only has plain attributes."""

import pytest

from coquina import Classifier, ConfigurationError
from coquina.models import FallbackModel, ModelInfo, OpenAIModel
from coquina.models.protocol import identities_of, info_of
from coquina.testing import ScriptedModel

LABELS = ["billing", "delivery"]


class Own:
    name = "own"

    def __init__(self, **attributes):
        vars(self).update(attributes)
        self.scripted = ScriptedModel.for_items(lambda item: "billing")

    async def complete(self, request):
        return await self.scripted.complete(request)


class Forwarding:
    name = "forwarding"

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    async def complete(self, request):
        return await self.inner.complete(request)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Own(), [("Own", "own")]),
        (Own(endpoint="here"), [("here", "own")]),
        (Own(endpoint=None), [(None, "own")]),
        (Own(info={"about": "something else"}, endpoint="here"), [("here", "own")]),
        (Own(info=ModelInfo(endpoint="declared"), endpoint="here"), [("declared", "own")]),
        (Forwarding(Own(endpoint="here")), [("here", "forwarding")]),
        (
            FallbackModel(Own(), Own(endpoint="b"), Own(endpoint="c")),
            [("Own", "own"), ("b", "own,own"), ("b,c", "own,own,own")],
        ),
    ],
)
def test_a_model_keeps_the_identity_that_its_answers_are_saved_under(model, expected):
    assert identities_of(model) == expected


def test_a_wrapper_that_forwards_the_rest_keeps_its_own_endpoint_and_window():
    wrapper = Forwarding(OpenAIModel("m", api_key="k", base_url="http://localhost:1/v1"))
    wrapper.endpoint, wrapper.context_window = "mine", 700

    assert (identities_of(wrapper), info_of(wrapper).window()) == ([("mine", "forwarding")], 700)


def test_a_check_applies_to_the_one_object_that_has_it():
    def refuse():
        raise ConfigurationError("Not today.")

    assert all(Classifier(LABELS, Own()).run_sync(["one"]))
    with pytest.raises(ConfigurationError, match="Not today"):
        Classifier(LABELS, Own(check=refuse)).run_sync(["one"])


def test_a_window_that_changes_later_is_seen():
    info = info_of(model := Own())
    assert info.window() is None
    model.context_window = 700
    assert info.window() == 700


def test_a_plain_pack_size_applies():
    model = Own(pack_size=2)

    assert all(Classifier(LABELS, model).run_sync(["one", "two", "three", "four"]))
    assert [len(request.items) for request in model.scripted.requests] == [2, 2]


@pytest.mark.parametrize(
    "stated", [{"unsupported": ["temperature"]}, {"info": ModelInfo(unsupported=["temperature"])}]
)
def test_an_unsupported_setting_is_refused_whichever_way_it_is_stated(stated):
    with pytest.raises(ConfigurationError, match="cannot apply `temperature`"):
        Classifier(LABELS, Own(**stated), temperature=0.5).run_sync(["one"])


def test_the_record_shows_no_secret():
    model = OpenAIModel("m", api_key="sk-secret", base_url="http://anna:hunter2@localhost:1/v1")

    assert "secret" not in repr(model.info)
    assert "hunter2" not in repr(model.info)
