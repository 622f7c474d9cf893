"""Texts about one person, and about strangers who are like her, in every store that holds text.

privacy/vault/format-1-people.db is what `store_all` wrote under release 0.1, with KEY.
"""

from coquina import Classifier, Conversations, Credentials, Decisions, Journal
from coquina.cost import Meter
from coquina.teams import Gate, Runs, Sequential, Step
from coquina.testing import ScriptedModel
from support import LABELS, Writer

KEY = bytes(range(32))
ID = "001A0000006Vm9r"
GIVEN = ["Dana Whitlock", "dana@example.com", "020 7946 0958", "Jose Garcia", "Jürgen Müller"]
HERS = [
    "Call me on +44 20 7946 0958 please",
    "My phone is 0044 (0)20 7946 0958",
    "Customer: Whitlock, Dana wants a refund",
    "From: Whitlock, Dana\nWhere is my parcel?",
    "I am Dana M. Whitlock and I want to cancel",
    "Please refund my colleague Dana\nWhitlock who paid twice",
    "As told by Dana\r\n> Whitlock yesterday",
    "Write to dana@example.com.Thanks",
    "I am José García and I cannot log in",
    "Ich bin Juergen Mueller und warte noch",
]
STRANGERS = [
    "I am Tom Whitlock and my bill is wrong",
    "I am Dana Smith and the app is slow",
    "Tom Whitlock, Dana Smith and I were all charged",
    "Send it to dana@example.com.au instead",
    "Or use anna.dana@example.com for that",
    "Ring +44 20 7946 0959 at noon",
    "I am Josefa García and I moved house",
]
TEXTS = HERS + STRANGERS
ROWS = {
    "her row": {"ticket": "7", "customer": "1042", "amount": "5.00"},
    "a stranger's ticket": {"ticket": "1042", "customer": "8", "amount": "6.00"},
    "a stranger's amount": {"ticket": "9", "customer": "10", "amount": "10.42"},
    "customer number 1042 is mine": {},
    "in two columns": {"first name": "Dana", "last name": "Whitlock"},
}


def classifier(vault, **options):
    model = ScriptedModel.for_items(lambda text: "other")
    return Classifier(LABELS, model, journal=Journal(vault), **options)


def team(vault):
    return Sequential(Step(Writer(ScriptedModel("Ok.")), name="draft"), Gate("g"), runs=Runs(vault))


def store_all(vault):
    classifier(vault).run_sync(TEXTS, client="acme")
    Decisions(vault, key="texts", client="acme").record((text, "other") for text in TEXTS)
    talker = Writer(ScriptedModel("Noted."), conversations=Conversations(vault))
    for text in TEXTS:
        talker.run_sync(text, client="acme", conversation=text)
        team(vault).run_sync(text, client="acme")
    Decisions(vault, key="tokenised", client="keeper").record(
        (f"{number} {text.encode().hex()}", "other")
        for number, text in enumerate(vault.tokenise_texts(TEXTS, client="acme"))
    )
    rows = Decisions(vault, key="rows", client="acme")
    rows.record([(text, "other") for text in ROWS], about=ROWS.values())
    with Meter(vault) as meter:
        classifier(vault, meter=meter).run_sync(["refund"], client=ID)
    Credentials(vault).set("openai", client=ID, api_key="test-key")
    talker.run_sync("Hi.", client=ID, conversation="c")
    team(vault).run_sync("Hi.", client=ID)


def tokenised_texts(vault):
    """They are kept in hex under another client, out of an erasure's way."""
    kept = (
        each.text.split() for each in Decisions(vault, key="tokenised", client="keeper").export()
    )
    return {TEXTS[int(number)]: bytes.fromhex(text).decode() for number, text in kept}
