"""A job tells a model that has stopped from an item that breaks it, and waits out an outage."""

import asyncio
import logging
import os
import random
import signal
from collections import Counter

import pytest

from coquina import Classifier, Interrupted, Journal
from coquina.batch.stoppages import Stoppages
from coquina.models import FallbackModel, OpenAIModel
from coquina_privacy import Vault
from simulator import Provider, completion, error
from support import LABELS, Writer, kinds, model_at, tickets, true_labels, values


class Outage:
    """Begins after some calls, and lasts some seconds. `paid` counts the items that got through."""

    def __init__(self, provider, clock, *, after, seconds, fault=lambda: error(503)):
        self.paid, began = Counter(), []

        def intercept(call):
            if call in provider.calls[:after]:
                self.paid.update(call.pack.values())
                return None
            if not began:
                began.append(clock.now())
            if clock.now() - began[0] < seconds:
                return fault()
            self.paid.update(call.pack.values())
            return None

        provider.intercept = intercept
        provider.seconds_for = lambda usage: 3


FAULTS = {
    "503": lambda: error(503),
    "500": lambda: error(500),
    "hang": lambda: asyncio.sleep(10_000),
    "429": lambda: error(429, code="rate_limit_exceeded"),
    "a long retry-after": lambda: error(503, headers={"retry-after": "200"}),
}


@pytest.mark.parametrize(
    ("fault", "seconds"), [*((name, 300) for name in FAULTS), ("503", 4.4), ("503", 15)]
)
@pytest.mark.parametrize(("rows", "pack_size", "after"), [(900, 20, 8), (60, 1, 8), (3, 1, 2)])
def test_an_outage_fails_no_row_and_none_is_paid_twice(
    provider, clock, fault, seconds, rows, pack_size, after
):
    outage = Outage(provider, clock, after=after, seconds=seconds, fault=FAULTS[fault])
    texts = tickets(rows)
    outcomes = Classifier(LABELS, model_at(provider), pack_size=pack_size).run_sync(texts)
    assert values(outcomes) == true_labels(texts)
    # If it ends while a call hangs, only an item that is asked again can show that.
    assert (outage.paid - Counter(texts)).total() <= (fault == "hang")


def test_a_job_says_that_it_waits_and_gives_up_after_ten_minutes(provider, clock, caplog):
    Outage(provider, clock, after=4, seconds=10_000)
    began = clock.now()
    with caplog.at_level(logging.WARNING):
        outcomes = Classifier(LABELS, model_at(provider)).run_sync(tickets(900))
    assert Counter(kinds(outcomes)) == {None: 200, "unavailable": 700}
    assert 600 <= clock.now() - began < 640
    assert "sim is not answering. The job waits up to 10 minutes" in caplog.text
    assert len(provider.calls) < 200


def test_the_wait_can_be_shortened(provider, clock):
    Outage(provider, clock, after=4, seconds=60)
    outcomes = Classifier(LABELS, model_at(provider), max_outage=20).run_sync(tickets(900))
    assert Counter(kinds(outcomes)) == {None: 200, "unavailable": 700}


def test_a_job_that_has_had_no_answer_stops_soon_even_if_an_earlier_one_had(provider, clock):
    classifier = Classifier(LABELS, model_at(provider))
    Outage(provider, clock, after=1, seconds=10_000)
    assert all(classifier.run_sync(tickets(2)))
    began = clock.now()
    assert not any(classifier.run_sync(tickets(900)))
    assert clock.now() - began < 30


def test_a_part_that_begins_in_an_outage_waits_as_the_others_do(provider, clock):
    classifier, stoppages = Classifier(LABELS, model_at(provider)), Stoppages()
    Outage(provider, clock, after=1, seconds=60)
    for client in ("acme", "globex"):
        assert all(classifier.run_sync(tickets(20), client=client, stoppages=stoppages))


def test_a_chain_moves_on_at_once_and_waits_only_when_all_are_down(provider, clock):
    with Provider() as second:
        Outage(provider, clock, after=2, seconds=10_000)
        Outage(second, clock, after=3, seconds=60)
        chain = FallbackModel(model_at(provider), OpenAIModel("b", base_url=second.url))
        began = clock.now()
        assert all(Classifier(LABELS, chain).run_sync(tickets(900)))
        assert clock.now() - began < 150


@pytest.mark.parametrize("status", [403, 404, 500, 502])
@pytest.mark.parametrize("places", [[0], [420], [899], [7, 8, 300, 301, 898, 899]])
def test_a_ticket_that_a_firewall_or_a_server_chokes_on_fails_alone(
    provider, clock, status, places
):
    provider.intercept = lambda call: error(status, "Blocked.") if "DROP" in call.text else None
    provider.seconds_for = lambda usage: 3
    texts = [text + " DROP" * (n in places) for n, text in enumerate(tickets(900))]
    began = clock.now()
    outcomes = Classifier(LABELS, model_at(provider)).run_sync(texts)
    assert [n for n, outcome in enumerate(outcomes) if not outcome] == places
    assert clock.now() - began < 300


@pytest.mark.parametrize("status", [401, 403, 404, 307])
@pytest.mark.parametrize("seconds", [0.001, 0.8])
def test_a_passing_rejection_fails_no_row(provider, clock, status, seconds):
    Outage(provider, clock, after=5, seconds=seconds, fault=lambda: error(status))
    assert all(Classifier(LABELS, model_at(provider)).run_sync(tickets(900)))


def test_one_turned_away_call_does_not_lock_out_an_agents_other_users(provider, clock):
    provider.intercept = lambda call: error(403) if "DROP" in call.text else completion("Hello")
    writer = Writer(model_at(provider))
    assert kinds(map(writer.run_sync, ["a", "DROP", "b"])) == [None, "auth", None]


JUNK = {
    "prose": lambda: completion("Lorem ipsum"),
    "empty": lambda: completion(""),
    "no answers": lambda: completion({"answers": []}),
    "wild ids": lambda: completion({"answers": [{"id": 99, "label": "?"}]}),
    "endless": lambda: completion("la " * 100, "length"),
    "refusals": lambda: completion(None, refusal="No."),
}


@pytest.mark.parametrize("junk", JUNK)
@pytest.mark.parametrize(("rows", "pack_size"), [(3000, 50), (200, 50), (60, 1)])
def test_a_model_that_turns_to_junk_is_soon_left(provider, clock, junk, rows, pack_size):
    provider.intercept = lambda call: JUNK[junk]() if call not in provider.calls[:2] else None
    outcomes = Classifier(LABELS, model_at(provider), pack_size=pack_size).run_sync(tickets(rows))
    assert sum(map(bool, outcomes)) == 2 * pack_size
    assert len(provider.calls) <= 5 * rows / pack_size


def test_a_run_of_bad_items_is_not_taken_for_a_broken_model(provider, clock):
    bad = {*range(100, 160), *random.Random(0).sample(range(300), 60)}
    texts = [text + " POISON" * (n in bad) for n, text in enumerate(tickets(400))]
    outcomes = Classifier(LABELS, model_at(provider), concurrency=1).run_sync(texts)
    assert {n for n, outcome in enumerate(outcomes) if not outcome} == bad


def at_the_fourth_call(provider, act):
    def intercept(call):
        if call in provider.calls[3:4]:
            act()

    return intercept


async def test_calls_in_flight_at_a_stop_land_in_the_journal(provider, clock, tmp_path):
    loop, texts = asyncio.get_running_loop(), tickets(900)
    with Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key()) as vault:
        classifier = Classifier(LABELS, model_at(provider), journal=Journal(vault))
        job = asyncio.create_task(classifier.run(texts))
        provider.seconds_for = lambda usage: 3
        provider.intercept = at_the_fourth_call(
            provider, lambda: loop.call_soon_threadsafe(job.cancel)
        )
        await asyncio.gather(job, return_exceptions=True)
        assert len(provider.calls) == 4
        assert values(await classifier.run(texts)) == true_labels(texts)
    assert Counter(provider.items_asked) == Counter(texts)


def test_ctrl_c_keeps_the_answers_that_were_on_their_way(provider):

    provider.intercept = at_the_fourth_call(provider, lambda: os.kill(os.getpid(), signal.SIGINT))
    provider.seconds_for = lambda usage: 1
    with pytest.raises(Interrupted) as stopped:
        Classifier(LABELS, model_at(provider)).run_sync(tickets(900))
    assert Counter(kinds(stopped.value.outcomes)) == {None: 200, "not_sent": 700}
    assert len(provider.calls) == 4


@pytest.mark.parametrize(("rows", "seconds_an_item"), [(50, 3), (50, 10), (300, 4)])
def test_a_server_too_slow_for_a_whole_pack_gets_smaller_ones(
    provider, clock, rows, seconds_an_item
):
    async def slowly(call):
        await asyncio.sleep(seconds_an_item * len(call.pack))

    provider.intercept = slowly
    texts = tickets(rows)
    outcomes = Classifier(LABELS, model_at(provider)).run_sync(texts)
    assert values(outcomes) == true_labels(texts)
    assert sum(len(call.pack) * seconds_an_item > 120 for call in provider.calls) <= 6
