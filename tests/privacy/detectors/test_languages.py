"""Names in Europe's languages are hidden, and the words that decide a label are left."""

from pathlib import Path

import numpy as np
import pytest

import coquina_privacy.tagger
from coquina_privacy import Masker


def masked(text, masker=None):
    return (masker or Masker()).session().mask(text)


@pytest.mark.parametrize("casing", [str, str.lower])
@pytest.mark.parametrize(
    "text",
    [
        "Drucker defekt",
        "Abo kündigen",
        "Drucker defekt, bitte Toner tauschen.",
        "Colis perdu",
        "Annulez mon abonnement",
        "Mi cuenta fue hackeada, necesito ayuda.",
        "Solicitei estorno da fatura e nada foi feito.",
        "Spegni tutte le luci",
        "Pakket beschadigd aangekomen",
        "Proszę o zwrot pieniędzy za przesyłkę",
        "Fakturan är felaktig",
        "Siparişimi iptal edin",
        "Отмените подписку",
        "Grąžinkite pinigus už užsakymą",
        "Paket nije stigao",
    ],
)
def test_a_short_request_that_names_nobody_passes_untouched(text, casing):
    assert masked(casing(text)) == casing(text)


@pytest.mark.parametrize("casing", [str, str.lower])
@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("Wyślij fakturę do {} jutro", "Agnieszki"),
        ("Rozmawiałam wczoraj z {} o reklamacji", "Tomkiem Zielińskim"),
        ("Передайте {} что заказ отменён", "Наташе"),
        ("Я говорил с {} о возврате", "Дмитрием Соколовым"),
        ("Faturayı {} gönder", "Zeynep'e"),
        ("Perduokite sąskaitą {} rytoj", "Jonui"),
        ("Pošlete fakturu {} ještě dnes", "Petrovi"),
        ("Das ist {} Bestellung", "Sabines"),
        ("Ho parlato con {} del rimborso", "Giulia"),
        ("Le colis de {} est perdu", "Camille Moreau"),
    ],
)
def test_a_name_is_hidden_in_any_grammatical_case(template, name, casing):
    assert masked(casing(template.format(name))) == casing(template).format("[PERSON_1]")


@pytest.mark.parametrize(
    "text",
    [
        "Sehr geehrte Damen und Herren,\n\nich weiß nicht, wann die Ware nun bei mir ist.",
        "Lieber Kundenservice,\n\nmeine Bestellung fehlt, und ich möchte wissen, wann sie kommt.",
        "Уважаемая Поддержка,\n\nя не получил заказ и хочу узнать, когда он придёт ко мне домой.",
    ],
)
def test_a_letters_greeting_names_nobody(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("cc ella", "ella"),
        ("cc eduardo castanho", "castanho"),
        ("Dün Patrick ile konuştum, sonra O'Connor aradı ve siparişi sordu", "Connor"),
    ],
)
def test_a_name_that_reads_as_a_word_or_an_ending_of_some_language_is_hidden(text, name):
    assert name not in masked(text)


def test_an_everyday_word_after_a_title_is_a_name():
    assert "Blanc" not in masked("M. Blanc n'a pas reçu son colis")


def test_a_turkish_ending_is_not_taken_for_a_name_elsewhere():
    text = "Ahmet'in siparişi gelmedi. Sipariş check in ekranında görünmüyor."

    assert masked(text) == text.replace("Ahmet'in", "[PERSON_1]")


def test_each_message_of_a_thread_is_read_in_its_own_language():
    text = (
        "Please see the message below from Dana Whitlock, and tell me what we should do about it.\n"
        "I think that it has been waiting for more than a week now.\n\n"
        "Annullate subito l'ordine e rimborsatemi, perché il pacco non è mai arrivato a Giulia."
    )

    assert masked(text) == text.replace("Dana Whitlock", "[PERSON_1]").replace(
        "Giulia", "[PERSON_2]"
    )


@pytest.mark.parametrize(
    "text",
    [
        "The agent hung up on me twice.",
        "please remove my account lock, I cannot sign in",
        "The invoice is late. Additionally, the total is wrong.",
        "2 hr delay, 3 gate changes and no apology",
        "Flight from Denver to Boston was cancelled, stuck in Dallas.",
        "The train to Bradford ended in Preston.",
        "<strong>PIN:</strong> not accepted at the till",
        "Card payment to Wells Fargo",
        "other by batch",
        "price",
        "loan",
    ],
)
def test_everyday_english_towns_and_firms_stay(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("I spoke to {} about the refund.", "Austin"),
        ("It is in {}'s inbox.", "Preston"),
        ("A letter from {} came today.", "Denver Whitlock"),
        ("Please ask {} to call me.", "Hung"),
    ],
)
def test_a_person_who_is_called_like_a_town_or_a_verb_is_hidden(template, name):
    assert masked(template.format(name)) == template.format("[PERSON_1]")


def test_a_tagger_file_of_the_first_format_still_finds_names(tmp_path):
    with np.load(Path(coquina_privacy.tagger.__file__).parent / "data" / "weights.npz") as file:
        arrays = {name: file[name] for name in file if not name.startswith("foreign_")}
    # That format had one network, and no rows for the 32 languages and six facts about usage.
    arrays |= {"format": np.array(1), "table": arrays["table"][: -(32 + 6 * 16)]}
    np.savez(tmp_path / "own.npz", **arrays)
    masker = Masker(tagger=tmp_path / "own.npz")

    assert masked("Please call Dana Whitlock.", masker) == "Please call [PERSON_1]."
    assert "Kowalska" not in masked("Nazywam się Anna Kowalska i mam problem.", masker)
