"""Which encoder reads a job, and what the multilingual one makes of it."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from coquina import Classifier, Journal
from coquina.models.embedded import LocalModel, LocalModelUnavailable
from coquina.models.embedded.files import MULTILINGUAL_REPOSITORY, default_files, multilingual_files
from coquina.models.embedded.languages import Language, language_of
from coquina.models.embedded.learner import guesses_after
from coquina.teams import Router
from coquina.tools import ready
from coquina_privacy import Vault
from support import values
from teams.members import agent
from tools.ready.support import call

LABELS = {
    "billing": "Charges, payments and invoices",
    "delivery": "A parcel that is late or lost",
    "login": "Cannot sign in, or forgot the password",
}
ENGLISH = {
    f"{opening} {text}": label
    for opening in ("Hi.", "Help!", "Sorry,", "So")
    for text, label in (
        ("I was charged twice on my last invoice", "billing"),
        ("my parcel is a week late", "delivery"),
        ("I forgot my password", "login"),
    )
}
OTHERS = {
    "Die Rechnung wurde doppelt abgebucht": "billing",
    "Me han cobrado dos veces la factura": "billing",
    "Ma livraison est en retard": "delivery",
    "Moja paczka jeszcze nie dotarła": "delivery",
    "Passwort vergessen": "login",
    "Я забыл пароль": "login",
}
GERMAN_LABELS = {"Rechnung": "", "Paketlieferung": "", "Passwort": ""}
IN_GERMAN = dict(zip(LABELS, GERMAN_LABELS, strict=True))


@pytest.fixture
def english_only(tmp_path: Path) -> LocalModel:
    for file in default_files():
        (tmp_path / file.name).symlink_to(file)
    return LocalModel(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        *OTHERS,
        "Drucker defekt",
        "Colis perdu",
        "Abo kündigen",
        "Wie ist das Wetter in Yellowstone?",
        "Mein Account ist gesperrt",
        "Lieferverzögerung",
        "Rechnungskorrektur",
        "Paket fehlt",
        "PASSWORT VERGESSEN",
        "Rechnung Müller",
        "tulostin on rikki",
        "订单12还没到",
    ],
)
def test_a_lone_text_in_another_language_never_gets_the_english_encoder(english_only, text):
    with pytest.raises(LocalModelUnavailable, match=r"not in English.*FOLDER/multilingual"):
        english_only.learn(LABELS).label([text])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "48213",
        "\ud800",
        "login",
        "Okta SSO",
        "Zscaler outage",
        "refund pls",
        "recieved wrng itme",
        "pasword resett",
        "cancelation subscribtion",
        "wher is my pakage",
        "José García",
        "jürgen müller",
        "Иван Петров",
        "Grzegorz Brzęczyszczykiewicz",
        "SKU ABX-DE-KL",
        "NullPointerException",
        "kubectl crashloopbackoff",
        "rrioodtgtj uuthdekproiq vijoggrucygn",
        "Send it to 王小明 at the café",
        "kunde@rechnung.example https://beispiel.example/lieferung",
        "x" * 5000,
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_jargon_slips_and_names_need_no_other_encoder(english_only, text):
    assert len(english_only.learn(LABELS).label([text])) == 1


@pytest.mark.parametrize(
    "names",
    [
        "de fr en",
        "acct_mgmt pwd_rst",
        "passwordreset billingissue",
        "sso vpn okta",
        "Q1 Q2",
        "pasword_resett delivry",
    ],
)
def test_codes_as_labels_need_no_other_encoder(english_only, names):
    [guess] = english_only.learn(dict.fromkeys(names.split(), "")).label(["I cannot sign in"])
    assert guess.label in names.split()


def test_a_stray_row_is_doubted_however_often_it_repeats(english_only):
    texts = [*ENGLISH, *["Passwort vergessen"] * 50]
    outcomes = Classifier(LABELS, english_only).run_sync(texts)

    assert [o.value for o in outcomes[: len(ENGLISH)] if o.ok] == list(ENGLISH.values())
    assert all(
        o.needs_review and "another language" in o.review_reason for o in outcomes[len(ENGLISH) :]
    )


def test_without_the_encoder_a_job_fails_and_is_not_labelled(english_only):
    outcomes = Classifier(LABELS, english_only).run_sync([*ENGLISH, *OTHERS])

    assert {(o.value, o.failure.kind) for o in outcomes} == {(None, "unavailable")}


def test_the_choice_ignores_order_and_repeats():
    chance = random.Random(0)
    kinds = set()
    for _ in range(200):
        texts = chance.sample([*ENGLISH, *OTHERS], chance.randint(1, 18))
        again = texts + chance.choices(texts[:2], k=20)
        chance.shuffle(again)
        assert language_of(again) is language_of(texts)
        kinds.add(language_of(texts))
    assert kinds == set(Language)


def labels_of(labels, texts, examples=()):
    return [guess.label for guess in LocalModel().learn(labels, examples).label(list(texts))]


@pytest.mark.slow
def test_other_languages_are_read_together_and_alone():
    assert labels_of(LABELS, OTHERS) == list(OTHERS.values())
    assert [labels_of(LABELS, [text])[0] for text in OTHERS] == list(OTHERS.values())


@pytest.mark.slow
@pytest.mark.parametrize("rows", [ENGLISH, OTHERS], ids=["English", "others"])
def test_labels_and_examples_may_be_in_another_language(rows):
    assert labels_of(GERMAN_LABELS, rows) == [IN_GERMAN[label] for label in rows.values()]

    codes = dict(zip(LABELS, "ABC", strict=True))
    examples = [(text, codes[label]) for text, label in OTHERS.items()]
    found = labels_of(dict.fromkeys("ABC", ""), rows, examples)
    assert found == [codes[label] for label in rows.values()]


@pytest.mark.slow
def test_english_rows_of_a_mixed_job_are_read_as_in_an_english_one():
    labeller, texts = LocalModel().learn(LABELS), [*ENGLISH, *OTHERS]
    guesses = labeller.label(texts)

    assert guesses[: len(ENGLISH)] == labeller.label(list(ENGLISH))
    assert [guess.label for guess in guesses[len(ENGLISH) :]] == list(OTHERS.values())
    assert labeller.label(texts[::-1]) == guesses[::-1]


@pytest.mark.slow
def test_a_catch_all_may_be_named_in_another_language():
    rows = ["Jupiter hat Dutzende Monde", "Passwort vergessen"]

    assert labels_of(GERMAN_LABELS | {"Sonstiges": ""}, rows) == ["Sonstiges", "Passwort"]


@pytest.mark.slow
def test_each_clause_of_a_german_text_gives_a_label():
    text = "Die Rechnung wurde doppelt abgebucht und ich habe mein Passwort vergessen"

    outcomes = Classifier(LABELS, "local", multi=True).run_sync([text])
    assert values(outcomes) == [["billing", "login"]]


@pytest.mark.slow
def test_a_decision_teaches_across_languages():
    labeller, texts = LocalModel().learn(LABELS), ["Ich möchte meine Bankverbindung ändern"]
    for label in LABELS:
        decided = {"I would like to change my bank details": label}
        [guess] = guesses_after(labeller, texts, decided, lambda done: None)
        assert guess.label == label


@pytest.mark.slow
def test_deciding_some_foreign_rows_does_not_make_strays_of_the_rest():
    *decided, (text, label) = OTHERS.items()
    labeller = LocalModel().learn(LABELS)

    guess, *_ = guesses_after(labeller, [text, *ENGLISH], dict(decided), lambda done: None)
    assert (guess.label, guess.sure) == (label, True)


@pytest.mark.slow
def test_answers_that_the_english_encoder_saved_for_another_language_are_not_used(monkeypatch):
    with Vault("sqlite://", key=Vault.new_key()) as vault:

        def run():
            return Classifier(LABELS, "local", journal=Journal(vault)).run_sync(list(OTHERS))

        with monkeypatch.context() as earlier:
            for module in ("languages", "readers"):
                name = f"coquina.models.embedded.{module}.language_of"
                earlier.setattr(name, lambda *texts: Language.ENGLISH)
            assert values(run()) != list(OTHERS.values())
        assert values(run()) == list(OTHERS.values())


@pytest.mark.slow
def test_a_router_reads_other_languages():
    router = Router(*(agent(name, name, description=about) for name, about in LABELS.items()))

    assert [router.run_sync(text).value for text in OTHERS] == list(OTHERS.values())


@pytest.mark.slow
def test_documents_are_searched_across_languages(tmp_path):
    (tmp_path / "post.txt").write_text("Parcels ship on Mondays.")
    (tmp_path / "garden.txt").write_text("The office has a garden with roses.")
    tool = ready.search_documents(tmp_path)

    def best(query):
        return call(tool, query=query).result["passages"][0]["file"]

    assert [best("flowers"), best("Wann wird mein Paket verschickt?")] == ["garden.txt", "post.txt"]
    (tmp_path / "geld.txt").write_text("Wir erstatten den Kaufpreis innerhalb von zehn Tagen.")
    (tmp_path / "hund.txt").write_text("Hunde müssen draußen bleiben.")
    assert [best("Are dogs allowed?"), best("flowers")] == ["hund.txt", "garden.txt"]


def published(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MULTILINGUAL_REPOSITORY, name))


@pytest.mark.slow
def test_the_converted_network_agrees_with_the_published_weights():
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    weights = load_file(published("model.safetensors"))
    tokenizer = Tokenizer.from_file(published("tokenizer.json")).compile()

    def linear(x, at):
        return x @ weights[f"{at}.weight"].T + weights[f"{at}.bias"]

    def normalised(x, at):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{at}.LayerNorm.weight"] + weights[f"{at}.LayerNorm.bias"]

    def vector(ids):
        rows = {"word": ids, "position": slice(len(ids)), "token_type": 0}
        x = sum(weights[f"embeddings.{kind}_embeddings.weight"][at] for kind, at in rows.items())
        x = normalised(x, "embeddings")
        for at in (f"encoder.layer.{number}" for number in range(12)):
            query, key, value = (
                linear(x, f"{at}.attention.self.{part}").reshape(-1, 12, 32).swapaxes(0, 1)
                for part in ("query", "key", "value")
            )
            odds = np.exp(query.astype(float) @ key.swapaxes(1, 2) / 32**0.5)
            heard = (odds / odds.sum(axis=2, keepdims=True) @ value).swapaxes(0, 1).reshape(x.shape)
            x = x + linear(heard, f"{at}.attention.output.dense")
            x = normalised(x, f"{at}.attention.output")
            wide = linear(x, f"{at}.intermediate.dense")
            wide *= (1 + np.tanh(0.79788456 * (wide + 0.044715 * wide**3))) / 2
            x = normalised(x + linear(wide, f"{at}.output.dense"), f"{at}.output")
        return x.mean(axis=0) / np.linalg.norm(x.mean(axis=0))

    encoder = LocalModel().encoder(multilingual=True)
    for text in [*OTHERS, " ".join(OTHERS)]:
        assert encoder.encode(text) @ vector(list(tokenizer.encode(text).ids)) > 0.995


@pytest.mark.slow
def test_a_folder_may_hold_the_prepared_encoder(english_only):
    (english_only.folder / "multilingual").symlink_to(multilingual_files(None).network.parent)

    texts = list(OTHERS)
    assert english_only.learn(LABELS).label(texts) == LocalModel().learn(LABELS).label(texts)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_two_processes_prepare_it_at_once_offline_in_little_memory(english_only, monkeypatch):
    folder = english_only.folder
    (folder / "multilingual").mkdir()
    for name in ("tokenizer.json", "model.safetensors"):
        (folder / "multilingual" / name).symlink_to(published(name))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(folder / "assets"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = (
        "import re, sys; from coquina.models import LocalModel\n"
        f"[guess] = LocalModel(sys.argv[1]).learn({LABELS}).label(['Passwort vergessen'])\n"
        "print(guess.label, re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    command = [sys.executable, "-c", script, folder]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]

    for label, kilobytes in [process.communicate()[0].split() for process in both]:
        assert label == "login"
        assert int(kilobytes) < 1_400_000
    assert len(list(folder.glob("assets/**/model.onnx"))) == 1
    shutil.rmtree(folder / "assets")
