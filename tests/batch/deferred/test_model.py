import asyncio
import json

import pytest
from pydantic import BaseModel

from coquina import BatchAgent, Classifier
from coquina.batch.deferred import transfers
from coquina.batch.deferred.plan import MOST_TRIES, Pack
from coquina.batch.journal import Journal
from coquina.errors import ConfigurationError
from coquina.models import Message, ReplySchema, Request
from coquina.models.batch_api import BatchApiModel
from coquina_privacy import Masker, Vault
from simulator import completion
from support import LABELS, Writer, agent_for, kinds, model_at, tickets, true_labels, values


def paid_once(provider, texts):
    return sorted(provider.items_asked) == sorted(texts)


def test_one_run_submits_and_a_later_one_collects(job, provider):
    texts = tickets(10)
    for _ in range(2):
        outcomes = job.run(texts)
        assert kinds(outcomes) == ["not_sent"] * 10
        assert "waiting" in outcomes[0].failure.message
        assert (job.pending, len(provider.batches)) == (3, 1)
    provider.finish()
    outcomes = job.run(texts)
    assert values(outcomes) == true_labels(texts)
    assert sum(o.usage for o in outcomes).total_tokens == sum(provider.billed.values())
    assert (job.pending, provider.files) == (0, {})
    assert paid_once(provider, texts)


def test_waiting_finishes_in_one_run_and_one_batch(job, provider):
    provider.prompt, texts = True, tickets(300)
    outcomes = job.run(texts, wait=True)
    assert values(outcomes) == true_labels(texts)
    assert (job.pending, len(provider.batches), provider.files) == (0, 1, {})


def test_one_model_object_serves_run_after_run(job, provider):
    model, texts = job.model(), tickets(5)
    classifier = Classifier(LABELS, model)
    classifier.run_sync(texts)
    assert model.pending == 1
    provider.finish()
    assert values(classifier.run_sync(texts)) == true_labels(texts)
    assert model.pending == 0


def test_an_ordinary_run_shares_the_journal(job, provider):
    texts = tickets(6)
    job.run_to_the_end(texts)
    ordinary = Classifier(LABELS, model_at(provider), journal=Journal(job.vault))
    assert {outcome.source for outcome in ordinary.run_sync(texts)} == {"cache"}


@pytest.mark.parametrize("journal", [True, False])
@pytest.mark.parametrize("finished", [True, False])
def test_rows_that_are_packed_differently_are_not_paid_for_again(job, provider, finished, journal):
    texts = tickets(20)
    job.run(texts[::2], journal=journal)
    if finished:
        provider.finish()
    texts.reverse()
    outcomes = job.run_to_the_end(texts, pack_size=7, journal=journal)
    assert values(outcomes) == true_labels(texts)
    assert paid_once(provider, texts)


@pytest.mark.parametrize("status", ["expired", "cancelled"])
def test_only_what_a_broken_off_batch_lacks_is_asked_again(job, provider, status):
    texts = tickets(12)
    job.run(texts)
    provider.finish(status, run=1)
    assert sum(map(bool, job.run(texts))) == 4
    assert job.pending == 2
    assert values(job.run_to_the_end(texts)) == true_labels(texts)
    assert paid_once(provider, texts) and not provider.files


@pytest.mark.parametrize(
    ("code", "kind"), [("invalid_request", "bad_request"), ("token_limit_exceeded", "rate_limited")]
)
def test_a_failed_batch_is_reported_and_the_next_run_asks_again(job, provider, code, kind):
    texts = tickets(6)
    job.run(texts)
    provider.finish("failed", code=code)
    outcomes = job.run(texts)
    assert kinds(outcomes) == [kind] * 6
    assert "SECRET" not in outcomes[0].failure.message
    assert (job.pending, provider.files) == (0, {})
    assert values(job.run_to_the_end(texts)) == true_labels(texts)


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (None, "refused"),
        (completion(None, refusal="No."), "refused"),
        ((500, {"message": "POISON"}), "provider_error"),
    ],
)
def test_an_item_that_breaks_its_pack_fails_alone(job, provider, wait, fault, kind):
    provider.prompt, texts = wait, tickets(16)
    provider.script = lambda call: fault if "POISON" in call.text else None
    texts[5] += " POISON"
    outcomes = job.run_to_the_end(texts, pack_size=8, wait=wait)
    failed = outcomes.pop(5).failure
    del texts[5]
    assert failed.kind == kind and "POISON" not in failed.message
    assert values(outcomes) == true_labels(texts)
    answered = [call for call in provider.calls if "POISON" not in call.text]
    assert sorted(item for call in answered for item in call.pack.values()) == sorted(texts)
    assert not provider.files


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("fault", ["dropped", "invalid", "conflicting", "cut", "shifted", "short"])
def test_good_answers_are_salvaged(job, provider, wait, fault):
    def spoil(call):
        provider.script = lambda call: None
        *good, last = provider.entries(call)
        if fault == "cut":
            return completion(json.dumps({"answers": [*good, last]})[:-8], "length")
        if fault == "shifted":
            return completion({"answers": [e | {"id": e["id"] - 1} for e in [*good, last]]})
        if fault == "dropped":
            return completion({"answers": [*good[1:], last]})
        other = next(label for label in LABELS if label != last["label"])
        bad = {
            "short": [],
            "invalid": [last | {"label": "nonsense"}],
            "conflicting": [last, last | {"label": other}],
        }
        return completion({"answers": good + bad[fault]})

    provider.prompt, provider.script, texts = wait, spoil, tickets(4)
    if not wait:
        # A run that comes too early must find the retry, though it asks without the complaint.
        job.run(texts)
        provider.finish()
        job.run(texts)
    outcomes = job.run_to_the_end(texts, wait=wait)
    assert values(outcomes) == true_labels(texts)
    again = {"dropped": texts[:1], "shifted": texts, "short": texts}.get(fault, texts[3:])
    assert provider.items_asked == texts + again
    if wait:
        assert sum(o.usage for o in outcomes).total_tokens == sum(provider.billed.values())


FORMS = {
    "keyed by id": lambda a, b, c: json.dumps({"1": a, "2": b, "3": c}),
    "keyed objects": lambda *labels: json.dumps(
        {n: {"id": n, "label": label} for n, label in enumerate(labels, 1)}
    ),
    "a bare list": lambda *labels: json.dumps(
        [{"ID": f"#{n}", "label": label} for n, label in enumerate(labels, 1)]
    ),
    "after thinking": lambda a, b, c: f"<think>{{1: 'x'}}</think>{{1: '{a}', 2: '{b}', 3: '{c}'}}",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_batchs_reply_is_read_as_an_ordinary_one_is(job, provider, form):
    texts = tickets(3)
    provider.script = lambda call: completion(FORMS[form](*true_labels(call.pack.values())))
    job.run(texts)
    provider.finish()
    # In another order, so that each answer has to find its item under a new id.
    assert values(job.run(texts[::-1])) == true_labels(texts)[::-1]
    assert paid_once(provider, texts)


@pytest.mark.parametrize(
    "reply",
    [
        '{"1": "first", "2": "second"}',
        '{"1": {"id": 2, "answer": "a"}, "2": {"id": 1, "answer": "b"}}',
        '{"answers":[{"id":1,"answer":"a","answer":"b"},{"id":2,"answer":"c","answer":"d"}]}',
    ],
    ids=["an echo", "two ids", "two answers"],
)
def test_what_only_looks_like_an_answer_is_asked_again(job, provider, reply):
    provider.script = lambda call: completion(reply)
    agent = agent_for(str, BatchAgent)(job.model())
    agent.run_sync(["first", "second"])
    provider.finish()
    assert kinds(agent.run_sync(["second", "first"])) == ["not_sent"] * 2
    assert len(provider.batches) == 2


def test_an_answer_that_is_never_valid_ends_the_job_and_a_new_job_tries_again(job, provider):
    provider.answer = lambda item: {"label": "nonsense"}
    assert kinds(job.run_to_the_end(tickets(1))) == ["invalid_reply"]
    assert len(provider.calls) == MOST_TRIES
    provider.answer = lambda item: {"label": "other"}
    assert values(job.run_to_the_end(tickets(1))) == ["other"]


def test_fresh_asks_again_once(job, provider):
    texts = tickets(8)
    job.run_to_the_end(texts)
    provider.calls.clear()
    job.run(texts, fresh=True)
    provider.finish("expired", run=1)
    assert values(job.run_to_the_end(texts, fresh=True)) == true_labels(texts)
    assert paid_once(provider, texts)


def test_simultaneous_runs_share_their_requests(job, provider):
    provider.prompt, texts = True, tickets(6)
    classifier = Classifier(LABELS, job.model(wait=True))

    async def both():
        return await asyncio.gather(classifier.run(texts), classifier.run(texts[::-1]))

    first, second = asyncio.run(both())
    assert values(first) == values(second)[::-1] == true_labels(texts)
    assert paid_once(provider, texts)


def test_batches_keep_within_the_limits(job, provider, monkeypatch):
    monkeypatch.setattr(transfers, "MOST_REQUESTS", 2)
    job.run(tickets(20))
    assert max(len(batch["lines"]) for batch in provider.batches.values()) == 2
    limit = provider.uploads[0]["bytes"] * 3 // 4
    monkeypatch.setattr(transfers, "MOST_BYTES", limit)
    provider.uploads.clear()
    job.run(tickets(20), client="acme")
    assert [file["bytes"] <= limit for file in provider.uploads] == [True] * 5


def test_clients_share_nothing_and_ids_tell_nothing(job, provider):
    texts = ["billing for zoe@example.com about the zeppelin"]
    job.run_to_the_end(texts, client="acme")
    assert kinds(job.run(texts, client="globex")) == ["not_sent"]
    first, second = (batch["lines"][0] for batch in provider.batches.values())
    assert first["body"] == second["body"] and first["custom_id"] != second["custom_id"]
    seen = json.dumps([provider.batches, provider.uploads])
    assert not any(word in seen for word in ("zoe@", "acme", "globex"))
    stored = b"".join(path.read_bytes() for path in job.path.parent.glob("vault.db*"))
    assert not any(word in stored for word in (b"zeppelin", b"billing", b"batch_"))


def test_a_masked_number_in_a_neighbour_does_not_change_an_items_key():
    def key(field):
        schema = ReplySchema("answers", {"properties": {"total": field}}, True)
        request = Request(
            (Message("system", "Add."), Message("user", '{"1":"a"}')), schema, items=('"a"',)
        )
        return Pack(request, "url", "sim").keys

    number = {"type": "integer", "description": "Net"}
    assert key(number) == key({"anyOf": [number, {"type": "string", "pattern": "x"}]})
    assert key(number) != key(number | {"description": "Gross"})


def test_structured_items_and_results_are_restored(job, provider):
    class Contact(BaseModel):
        id: int
        email: str

    provider.prompt = True
    provider.answer = lambda item: {"value": {"id": item["n"], "email": item["to"]}}
    items = [{"n": 7 + n, "to": f"user{n}@example.com"} for n in range(3)]
    outcomes = agent_for(Contact, BatchAgent)(job.model(wait=True)).run_sync(items)
    assert values(outcomes) == [Contact(id=item["n"], email=item["to"]) for item in items]


def test_a_model_on_the_responses_api_is_batched_there(job, provider):
    provider.prompt, texts = True, tickets(3)
    model = BatchApiModel(
        model_at(provider, api="responses"), job.vault, wait=True, poll_seconds=0.02
    )
    assert values(Classifier(LABELS, model).run_sync(texts)) == true_labels(texts)
    [batch] = provider.batches.values()
    assert (batch["endpoint"], batch["lines"][0]["body"]["store"]) == ("/v1/responses", False)


def test_a_clients_own_key_is_used(job, provider):
    keys = set()
    provider.before["create"] = lambda request: keys.add(request.headers["Authorization"])
    model = job.model(client="acme")
    own = model.with_credentials(api_key="acme-key")
    Classifier(LABELS, own).run_sync(tickets(2), client="acme")
    assert (keys, model.pending) == ({"Bearer acme-key"}, 1)


def test_debug_logs_hold_no_text(job, provider, caplog):
    caplog.set_level("DEBUG")
    caplog.set_level("DEBUG", logger="openai")
    assert all(job.run_to_the_end(["billing for the zeppelin"]))
    assert "Submitted the batch" in caplog.text
    assert "zeppelin" not in caplog.text and "test-key" not in caplog.text


def test_mistakes_name_their_fix(job, provider):
    with pytest.raises(ConfigurationError, match="OpenAI model"):
        BatchApiModel("local", job.vault)
    with pytest.raises(ConfigurationError, match="Vault"):
        BatchApiModel(model_at(provider), None)
    with pytest.raises(ConfigurationError, match="positive"):
        job.model(poll_seconds=0)
    assert "BatchAgent" in Writer(job.model()).run_sync("a text").failure.message


def test_a_model_serves_only_its_own_client(provider):
    model = BatchApiModel(model_at(provider), Vault("sqlite://", key=Vault.new_key()), client="a")
    with pytest.raises(ConfigurationError, match="one client"):
        Classifier(LABELS, model).run_sync(["billing x"], client="b")


def test_forget_reaches_an_answer_that_repeats_an_allowed_value(job, provider):
    provider.answer = lambda item: {"answer": item}
    agent = agent_for(str, BatchAgent)(job.model(), masker=Masker(allow=["EMAIL"]))
    agent.run_sync(["write to kim@example.com"])
    provider.finish()
    assert values(agent.run_sync(["write to kim@example.com"])) == ["write to kim@example.com"]
    assert job.vault.forget(["kim@example.com"])["batch-api"] == 1


def test_the_review_share_is_of_the_whole_job(job, provider):
    provider.prompt = True
    classifier = Classifier(LABELS, job.model(wait=True), pack_size=2, review_share=0.01)
    assert sum(outcome.needs_review for outcome in classifier.run_sync(tickets(200))) == 2


def test_rows_that_masking_made_alike_go_to_review(job):
    shops = ["Initech", "Globex", "Umbrella"]
    job.masker = Masker(known={"SHOP": shops})
    outcomes = job.run_to_the_end([*(f"billing was by {shop}" for shop in shops), "billing x"])
    assert values(outcomes) == ["billing"] * 4
    assert [outcome.needs_review for outcome in outcomes] == [True, True, True, False]
