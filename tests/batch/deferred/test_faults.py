"""Killed processes and a provider that misbehaves."""

from subprocess import PIPE, Popen

import pytest
from aiohttp import web

from forking import warm_python
from simulator import error
from support import kinds, tickets, true_labels, values

TEXTS = tickets(6)
PROGRAM = """
import sys
from coquina import Classifier
from coquina.models import OpenAIModel
from coquina.models.batch_api import BatchApiModel
from coquina_privacy import Vault

url, database, key, *texts = sys.argv[1:]
model = OpenAIModel("sim", base_url=url, api_key="test-key")
vault = Vault(database, key=bytes.fromhex(key))
model = BatchApiModel(model, vault, wait=True, poll_seconds=0.02, gather_seconds=0.2)
Classifier(["billing", "technical", "other"], model, pack_size=3).run_sync(texts)
"""


def assert_finishes_paying_once(job, provider):
    assert values(job.run_to_the_end(TEXTS)) == true_labels(TEXTS)
    provider.finish()
    assert sorted(provider.items_asked) == sorted(TEXTS)
    assert not provider.files


def broken(request):
    return error(500, "Something broke.")


@pytest.mark.parametrize(
    ("when", "step"),
    [
        ("after", "upload"),
        ("before", "create"),
        ("after", "create"),
        ("after", "download"),
        ("after", "delete"),
    ],
)
def test_a_killed_process_costs_nothing(job, provider, when, step):
    provider.prompt, hooks = True, getattr(provider, when)
    hooks[step] = provider.hang
    arguments = [provider.url, job.url, job.key.hex(), *TEXTS]
    with Popen([*warm_python(), "-c", PROGRAM, *arguments], stdout=PIPE) as process:
        reached = provider.hung.wait(120)
        process.kill()
        process.communicate()
    assert reached
    hooks.clear()
    assert_finishes_paying_once(job, provider)


@pytest.mark.parametrize("step", ["upload", "create", "retrieve", "download", "delete"])
@pytest.mark.parametrize("page", [False, True])
def test_a_lost_response_costs_nothing(job, provider, step, page):
    def once(request):
        del provider.after[step]
        return web.Response(text="<html>", content_type="text/html") if page else broken(request)

    provider.after[step] = once
    assert_finishes_paying_once(job, provider)
    assert not provider.after


@pytest.mark.parametrize("step", ["retrieve", "download"])
def test_results_that_cannot_be_fetched_yet_stay_pending(job, provider, step):
    job.run(TEXTS)
    provider.finish()
    provider.before[step] = broken
    assert kinds(job.run(TEXTS)) == ["not_sent"] * 6
    assert (job.pending, len(provider.files)) == (2, 2)
    provider.before.clear()
    assert_finishes_paying_once(job, provider)


def test_files_that_could_not_be_deleted_go_with_a_later_job(job, provider, caplog):
    provider.before["delete"] = broken
    assert all(job.run_to_the_end(TEXTS))
    assert len(provider.files) == 2 and "not deleted" in caplog.text
    provider.before.clear()
    job.run_to_the_end(["other matters"])
    assert not provider.files


@pytest.mark.parametrize(
    ("steps", "status", "code", "kind"),
    [
        (["upload", "list_files"], 401, "invalid_api_key", "auth"),
        (["upload", "list_files"], 404, "", "bad_request"),
        (["upload", "list_files"], 503, "", "provider_error"),
        (["create"], 400, "billing_hard_limit_reached", "quota"),
        (["create"], 429, "rate_limit_exceeded", "rate_limited"),
        (["create", "list_batches"], 503, "", "provider_error"),
    ],
)
def test_a_refused_submission_is_a_failure_not_a_wait(job, provider, steps, status, code, kind):
    provider.before = dict.fromkeys(steps, lambda request: error(status, code=code))
    assert kinds(job.run(TEXTS)) == [kind] * 6
    assert job.pending == 0
    provider.before.clear()
    assert_finishes_paying_once(job, provider)


def test_a_batch_that_the_key_cannot_see_is_not_submitted_again(job, provider):
    job.run(TEXTS)
    provider.before["retrieve"] = lambda request: error(404, "No such batch")
    assert "cannot see" in job.run(TEXTS)[0].failure.message
    provider.before.clear()
    assert_finishes_paying_once(job, provider)


def test_results_that_expired_are_asked_again(job, provider):
    job.run(TEXTS)
    provider.finish()
    provider.files.clear()
    assert values(job.run_to_the_end(TEXTS)) == true_labels(TEXTS)
    assert len(provider.batches) == 2
