import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from genai_prices import Usage as Tokens
from genai_prices import calc_price

from coquina import Classifier, FailureKind, Meter, Usage
from coquina.cost import read_charges
from coquina.models import FallbackModel, ModelError, OpenAIModel, Reply, Text
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from support import LABELS, Writer, model_at, tickets

SONNET = "claude-sonnet-4-5"


def priced(*replies, name=SONNET, provider="anthropic"):
    model = ScriptedModel(*replies)
    model.name, model.provider = name, provider
    return model


def billed(*counts):
    return Reply((Text("Done."),), usage=Usage(*counts))


def cost_of(model, calls=1):
    meter = Meter()
    for _ in range(calls):
        Writer(model, meter=meter).run_sync("x")
    return meter.cost


def test_shares_of_a_call_add_up_in_every_field():
    usage = Usage(101, 53, 17, 29)
    assert sum(usage.split(7)) == usage


def test_a_job_costs_what_the_provider_billed(provider):
    model, meter = OpenAIModel("gpt-4o", base_url=provider.url), Meter()
    Classifier(LABELS, model, meter=meter).run_sync(tickets(120), client=" Acme")
    sent, written = provider.billed.values()
    (charge,) = meter.charges
    assert (charge.client, charge.model, charge.calls) == ("acme", "gpt-4o", len(provider.calls))
    assert charge.usage == Usage(sent, written)
    bill = calc_price(Tokens(input_tokens=sent, output_tokens=written), "gpt-4o").total_price
    assert meter.cost == pytest.approx(float(bill))


def test_an_unknown_model_has_tokens_and_no_price(provider):
    meter = Meter()
    Classifier(LABELS, model_at(provider)).run_sync(tickets(3), meter=meter)
    assert meter.usage.input_tokens == provider.billed["prompt_tokens"]
    assert meter.cost is None


def test_a_reply_without_token_counts_is_not_free():
    assert cost_of(priced(billed())) is None


def test_size_tiers_apply_to_each_call_and_not_to_their_sum():
    one = cost_of(priced(billed(150_000, 0)))
    assert cost_of(priced(billed(150_000, 0)), calls=2) == pytest.approx(2 * one)
    assert cost_of(priced(billed(300_000, 0))) > 3 * one


def test_cache_reads_are_cheaper_and_writes_dearer():
    plain = cost_of(priced(billed(1000, 0)))
    assert cost_of(priced(billed(1000, 0, 1000))) == pytest.approx(plain * 0.1)
    assert cost_of(priced(billed(1000, 0, 0, 1000))) == pytest.approx(plain * 1.25)
    assert cost_of(priced(billed(1000, 0, 5000, 5000))) == pytest.approx(plain * 0.1)


def test_a_chain_is_billed_to_whoever_answered():
    rejected = priced(ModelError(FailureKind.AUTH, "No."), name="gpt-4o", provider="openai")
    meter = Meter()
    Writer(FallbackModel(rejected, priced(billed(1000, 10))), meter=meter).run_sync("x")
    assert [charge.model for charge in meter.charges] == [SONNET]
    assert meter.cost == cost_of(priced(billed(1000, 10)))


def test_saved_charges_are_filtered_and_erased(database_url):
    with Vault(database_url, key=Vault.new_key()) as vault:
        with Meter(vault) as meter:
            for client in ("acme", "acme", "zeta", None):
                Writer(priced(billed(10, 1)), meter=meter).run_sync("x", client=client)
        assert set(read_charges(vault)) == set(meter.charges)
        assert [charge.calls for charge in read_charges(vault, client="ACME")] == [2]
        assert read_charges(vault, since=datetime.now(UTC) + timedelta(hours=1)) == []
        vault.erase(client="acme")
        assert [charge.client for charge in read_charges(vault)] == [None, "zeta"]


def test_a_plain_call_loads_no_prices():
    script = (
        "import sys; from coquina import Classifier; from coquina.testing import ScriptedModel;"
        "(outcome,) = Classifier(['a', 'b'], ScriptedModel.for_items(str)).run_sync(['a']);"
        "print('genai_prices' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
