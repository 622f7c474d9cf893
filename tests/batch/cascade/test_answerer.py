import csv
import io
import random
from collections import Counter
from functools import cache
from unittest.mock import patch

import pytest

from coquina import Classifier, ConfigurationError, FailureKind, Journal
from coquina.batch.evaluation import evaluate_sync
from coquina.models.embedded.encoder import Encoder
from coquina_privacy import Masker, Vault
from simulator import error
from support import coquina, kinds, model_at, values

TOPICS = {
    "billing": ["the invoice", "my refund", "a double charge", "the monthly fee"],
    "delivery": ["the parcel", "the courier", "my tracking link", "a late package"],
    "login": ["my password", "the sign-in page", "a locked account", "the reset link"],
}
OPENINGS = ["Help with", "A question on", "Something is wrong with", "Please look at", "About"]
ENDINGS = ["today", "again", "since last week", "as soon as you can", "on the web", "at home"]
LABELS = list(TOPICS)


def job(count, seed=0):
    chance, texts = random.Random(seed), []
    for number in range(count):
        topic = chance.choice(TOPICS[chance.choice(LABELS)])
        texts.append(f"{chance.choice(OPENINGS)} {topic} {chance.choice(ENDINGS)}, E{seed}{number}")
    return texts


def truth(text):
    return next(label for label, topics in TOPICS.items() if any(t in text for t in topics))


@pytest.fixture(autouse=True)
def true_teacher(provider):
    provider.answer = lambda text: {"label": truth(text)}


@pytest.fixture(autouse=True, scope="module")
def each_text_is_encoded_once():
    with patch.object(Encoder, "encode", cache(Encoder.encode)):
        yield


@pytest.fixture
def vault(tmp_path):
    with Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key()) as made:
        yield made


def sources(outcomes):
    return Counter(outcome.source for outcome in outcomes)


def test_most_rows_are_answered_locally_in_any_order(provider):
    texts, reports = job(900), []
    classifier = Classifier(LABELS, model_at(provider), cascade=0.95, on_cascade=reports.append)
    outcomes = classifier.run_sync(texts, client="acme")
    assert [outcome.item for outcome in outcomes] == texts
    assert sum(o.value == truth(o.item) for o in outcomes) >= 900 * 0.95
    assert sources(outcomes)["model"] == len(provider.items_asked) < 450
    assert all(0 < o.confidence <= 1 for o in outcomes if o.source == "local")
    (report,) = reports
    assert (report.client, report.rows, report.local) == ("acme", 900, sources(outcomes)["local"])
    assert sum(own.local for own in report.labels.values()) == report.local
    assert 0.95 < report.agreement < 1

    backwards = list(classifier.iterate_sync(reversed(texts)))[::-1]
    assert [(o.value, o.source) for o in backwards] == [(o.value, o.source) for o in outcomes]


@pytest.mark.slow
def test_a_job_repeats_for_free_and_its_guesses_satisfy_no_other_run(provider, vault):
    def run(texts, **options):
        provider.calls.clear()
        classifier = Classifier(LABELS, model_at(provider), journal=Journal(vault), **options)
        return classifier.run_sync(texts)

    first = run(job(700), cascade=0.95)
    run(job(700, seed=1), cascade=0.95)
    again = run(job(700), cascade=0.95)
    assert not provider.calls
    assert values(again) == values(first)
    assert sources(again) == {"cache": sources(first)["model"], "local": sources(first)["local"]}

    assert sources(run(job(700)))["model"] == sources(first)["local"]
    assert sources(run(job(700), cascade=0.95)) == {"cache": 700}


@pytest.mark.slow
def test_a_german_job_is_learned_apart_from_the_english_encoders_lessons(provider, vault):
    topics = {"billing": "die Rechnung", "delivery": "das Paket", "login": "das Passwort"}
    german = {
        f"Ich habe {when} eine Frage über {topic}, E{number}": label
        for label, topic in topics.items()
        for when in ("heute", "wieder", "noch", "leider")
        for number in range(50)
    }

    def run(texts, vault):
        options = {"journal": Journal(vault), "cascade": 0.95, "masker": Masker.off()}
        return Classifier(LABELS, model_at(provider), **options).run_sync(texts)

    run(job(600), vault)
    provider.answer = lambda text: {"label": german[text]}
    outcomes = run(list(german), vault)
    assert values(outcomes) == list(german.values())
    assert sources(outcomes)["local"] > 200
    with Vault("sqlite://", key=Vault.new_key()) as empty:
        assert [o.confidence for o in run(list(german), empty)] == [o.confidence for o in outcomes]


@pytest.mark.slow
def test_an_evaluation_at_a_set_pack_size_prefers_saved_answers_to_guesses(provider, vault):
    known = [(text, truth(text)) for text in job(600)]
    options = {"model": model_at(provider), "journal": Journal(vault), "pack_size": 25}
    evaluate_sync(Classifier(LABELS, **options), known)
    assert evaluate_sync(Classifier(LABELS, cascade=0.95, **options), known).from_journal == 600


@pytest.mark.slow
def test_lessons_serve_the_next_job_of_the_same_client_and_prompt_only(provider, vault):
    def asked(seed, client, **options):
        provider.calls.clear()
        options |= {"journal": Journal(vault), "cascade": 0.95}
        texts = [f"{text} from kim{n}@example.com" for n, text in enumerate(job(600, seed))]
        Classifier(LABELS, model_at(provider), **options).run_sync(texts, client=client)
        return provider.items_asked

    first = asked(0, "acme")
    assert 0 < len(asked(1, "acme")) < len(first)
    assert len(asked(1, "globex")) >= len(first)
    assert len(asked(2, "acme", instructions="Be careful.")) >= len(first)

    # One entry is the answer, and the other the lesson.
    number = first[0].split(", E0")[1].split()[0]
    assert vault.forget([f"kim{number}@example.com"], client="acme")["journal"] >= 2


@pytest.mark.slow
def test_a_teacher_that_cannot_be_learned_answers_every_row(provider):
    provider.answer = lambda text: {"label": random.Random(text).choice(LABELS)}
    reports = []
    classifier = Classifier(LABELS, model_at(provider), cascade=0.98, on_cascade=reports.append)
    assert sources(classifier.run_sync(job(600))) == {"model": 600}
    assert reports[0].reason


def test_a_small_job_goes_to_the_large_model(provider):
    outcomes = Classifier(LABELS, model_at(provider), cascade=0.98).run_sync(job(60))
    assert sources(outcomes) == {"model": 60}


@pytest.mark.parametrize("calls_answered", [0, 4])
def test_an_outage_is_not_papered_over_with_guesses(provider, calls_answered):
    def run_out(call):
        if len(provider.calls) > calls_answered:
            return error(429, type="insufficient_quota")
        return None

    provider.intercept = run_out
    outcomes = Classifier(LABELS, model_at(provider), cascade=0.95).run_sync(job(600))
    assert Counter(kinds(outcomes))[FailureKind.QUOTA] == 600 - 50 * calls_answered


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cascade": 98}, "share from 0.5 to 1"),
        ({"cascade": True}, "share from 0.5 to 1"),
        ({"cascade": 0.98, "multi": True}, "one label a row"),
        ({"cascade": 0.98}, "large model"),
    ],
)
def test_what_cannot_cascade_is_refused(options, message):
    with pytest.raises(ConfigurationError, match=message):
        Classifier(LABELS, "local", **options).run_sync(["a"])


@pytest.mark.slow
def test_the_command_reports_the_saving_for_each_client(provider, tmp_path):
    lines = [f'{("acme", "globex")[n % 2]},"{text}"' for n, text in enumerate(job(1200))]
    (path := tmp_path / "in.csv").write_text("\n".join(["client,text", *lines]))
    ran = coquina(
        *("classify", path, "--labels", ",".join(LABELS), "--cascade", "0.95", "-o", "-"),
        *("--client-column", "client", "--model", "openai:sim"),
        env={"OPENAI_BASE_URL": provider.url},
    )
    rows = list(csv.DictReader(io.StringIO(ran.stdout)))
    local = Counter(row["client"] for row in rows if row["source"] == "local")
    for client in ("acme", "globex"):
        assert f"Cascade for {client}: {local[client]} of 600 rows answered locally" in ran.stderr
    assert "estimated agreement" in ran.stderr


@pytest.mark.slow
def test_an_outage_is_not_reported_as_answers(provider, tmp_path):
    provider.intercept = lambda call: error(401, "Wrong key.")
    (source := tmp_path / "in.csv").write_text("text\n" + "".join(f'"{t}"\n' for t in job(900)))
    options = ("--labels", ",".join(LABELS), "--model", "openai:sim", "--cascade", "0.95")
    ran = coquina("classify", source, *options, env={"OPENAI_BASE_URL": provider.url})
    assert ran.returncode == 1
    assert "no row was answered locally. Calls failed" in ran.stderr
