"""`coquina.mail` on invented mail."""

import csv
import random
import subprocess
import sys
from pathlib import Path

import pytest

from coquina.mail import newest_message, read_thread

NEW = "Please cancel my subscription."
OLD = "The invoice for March is wrong."
ANN = "Ann Lee <ann@example.com>"
ATTRIBUTION = f"On Mon, 3 Mar 2025 at 10:15, {ANN} wrote:"
OUTLOOK = f"From: {ANN}\nSent: Monday, March 3, 2025 10:15 AM\nTo: Support\nSubject: Invoice"
DISCLAIMER = (
    "This e-mail and any attachments are confidential. If you are not the intended\n"
    "recipient, please tell the sender and delete it."
)
PIXELS = "iVBORw0KGgoAAAANSUhEUgAAADAAAAAwCAAAAAByaaZb" * 5

ATTRIBUTIONS = [
    ATTRIBUTION,
    f"On Mar 3, 2025, at 10:15\u202fAM, {ANN} wrote:",
    "On 03/03/2025 10:15, Ann Lee wrote:",
    f"Am Mo., 3. März 2025 um 10:15 Uhr schrieb {ANN}:",
    "Am 03.03.25 um 10:15 schrieb Ann Lee:",
    f"{ANN} schrieb am Mo., 3. März 2025, 10:15:",
    f"Le lun. 3 mars 2025 à 10:15, {ANN} a écrit\xa0:",
    "El lun, 3 mar 2025 a las 10:15, Ann Lee (<ann@example.com>) escribió:",
    f"Il giorno lun 3 mar 2025 alle ore 10:15 {ANN} ha scritto:",
    f"Op ma 3 mrt 2025 om 10:15 schreef {ANN}:",
    f"Op 3 mrt 2025 om 10:15 heeft {ANN} het volgende geschreven:",
    f"pon., 3 mar 2025 o 10:15 {ANN} napisał(a):",
    "W dniu 3.03.2025 o 10:15, Ann Lee pisze:",
    f"Em seg., 3 de mar. de 2025 às 10:15, {ANN} escreveu:",
    f"Den mån 3 mars 2025 kl 10:15 skrev {ANN}:",
    f"Den man. 3. mar. 2025 kl. 10.15 skrev {ANN}:",
    f"man. 3. mars 2025 kl. 10:15 skrev {ANN}:",
    f"ma 3.3.2025 klo 10.15 {ANN} kirjoitti:",
    f"po 3. 3. 2025 v 10:15 odesílatel {ANN} napsal:",
    f"{ANN}, 3 Mar 2025 Pzt, 10:15 tarihinde şunu yazdı:",
    f"пн, 3 мар. 2025 г. в 10:15, {ANN}:",
    f"2025-03-03 10:15 GMT+01:00 {ANN}:",
]
HEADERS = [
    "From Sent To Subject",
    "From Date To Subject",
    "Von Gesendet An Betreff",
    "De\xa0 Envoyé\xa0 À\xa0 Objet\xa0",
    "De Enviado Para Asunto",
    "Da Inviato A Oggetto",
    "Van Verzonden Aan Onderwerp",
    "Od Wysłano Do Temat",
    "De Enviada Para Assunto",
    "Från Skickat Till Ämne",
    "Fra Sendt Til Emne",
    "Lähettäjä Lähetetty Vastaanottaja Aihe",
    "Od Odesláno Komu Předmět",
    "Kimden Gönderildi Kime Konu",
    "От Отправлено Кому Тема",
]
MARKERS = [
    "-----Original Message-----",
    "-----Ursprüngliche Nachricht-----",
    "--------------- Original Message ---------------",
    "##- Please type your reply above this line -##",
    "##- Bitte geben Sie Ihre Antwort über dieser Zeile ein. -##",
    "-- Please reply above this line --",
]
LAYOUTS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "flat": lambda text: " ".join(text.split("\n")),
    "escaped": lambda text: text.replace("\n", "\\n"),
    "html": lambda text: "".join(
        f"<div>{line.replace('<', '&lt;') or '<br>'}</div>" for line in text.split("\n")
    ),
}


@pytest.fixture(params=LAYOUTS)
def layout(request):
    return LAYOUTS[request.param]


@pytest.mark.parametrize("quote", ["> ", ""])
def test_history_after_an_attribution_goes(quote, layout):
    texts = [layout(f"{NEW}\n\n{line}\n{quote}{OLD}") for line in ATTRIBUTIONS]
    assert [text for text in texts if newest_message(text) != NEW] == []


def test_a_wrapped_attribution_goes():
    for line in ATTRIBUTIONS:
        head, _, tail = line.rpartition(" ")
        assert newest_message(f"{NEW}\n\n{head}\n{tail}\n\n> {OLD}") == NEW
    wrapped = ATTRIBUTION.replace("<", "<\n")
    assert newest_message(f"{NEW}\n{wrapped}\n> {OLD}") == NEW


def test_history_under_headers_goes(layout):
    for labels in HEADERS:
        values = (ANN, "3.3.2025 10:15", "Support", "Invoice")
        block = "\n".join(map("{}: {}".format, labels.split(" "), values))
        assert newest_message(layout(f"{NEW}\n\n{'_' * 32}\n{block}\n\n{OLD}")) == NEW


def test_history_under_a_marker_goes(layout):
    for marker in MARKERS:
        assert newest_message(layout(f"{NEW}\n\n{marker}\n\n{OLD}")) == NEW


@pytest.mark.parametrize(
    "history",
    [
        f"> {ATTRIBUTION}\n>\n> {OLD}",
        f"Ann Lee wrote:\n> {OLD}",
        f"—-—-—-—\nReply above this line.\n\nAnn Lee commented:\n{OLD}",
        f"Ann Lee\n03/03/2025 10:15 AM\nTo: Support/HQ@Shop\ncc:\nSubject: Invoice\n\n{OLD}",
        f"---- On Mon, 03 Mar 2025 10:15:00 +0100 {ANN} wrote ----\n\n{OLD}",
        f"On Mon, 3 Mar at 10:00 AM\n, {ANN} wrote:\n{OLD}",
        f"From: Ann\nDate: Monday, 3 March 2025 at 10:15\nTo: Support\nSubject: Invoice\n\n{OLD}",
        "ref:_00D1a2B._5001c3D:ref",
    ],
)
def test_other_programs(history):
    assert newest_message(f"{NEW}\n\n{history}") == NEW


@pytest.mark.parametrize(
    "html",
    [
        f'<div dir="ltr">{NEW}</div><div class="gmail_quote"><div>{ATTRIBUTION}<br></div>'
        f'<blockquote class="gmail_quote"><p>{OLD}</p><p>{OLD}</p></blockquote></div>',
        f'{NEW}<div><br><blockquote type="cite">{OLD}</blockquote></div>',
        f"<html><head><style>p {{margin: 0}}</style></head><body><p>{NEW}</p><hr><div "
        f'id="divRplyFwdMsg"><b>From:</b> {ANN}<br><b>Sent:</b> 3 March 2025 10:15<br>'
        f"<b>To:</b> Support<br><b>Subject:</b> Invoice</div><div>{OLD}</div></body></html>",
        f'<div class="moz-cite">{ATTRIBUTION}</div><blockquote>{OLD}</blockquote><p>{NEW}</p>',
        f'<p><span>Ple</span><span>{NEW[3:]}</span></p><img src="data:image/png;base64,{PIXELS}">',
        f"<table><tr><td>{NEW}</td></tr></table>",
        "<div>" * 400 + NEW + "</div>",
    ],
    ids=["gmail", "apple", "outlook", "thunderbird", "image", "table", "deep"],
)
def test_html(html):
    thread = read_thread(html)
    assert thread.newest == NEW
    assert (OLD in thread.whole) == (OLD in html)


def test_html_keeps_what_the_writer_indented():
    html = f'<p>It says</p><blockquote style="border:none">Error 17</blockquote><p>{NEW}</p>'
    assert newest_message(html).split() == f"It says Error 17 {NEW}".split()


@pytest.mark.parametrize("data", [PIXELS, f"{PIXELS}\n{PIXELS}\nQUJDRA=="])
def test_an_image_in_plain_text_goes(data):
    assert newest_message(f"See data:image/png;base64,{data}\nIt is blank") == "See \nIt is blank"
    assert newest_message(f"data:image/png;base64,{data}") == "[image]"


def test_answers_between_and_under_quotations_stay():
    text = f"{ATTRIBUTION}\n> Which card?\nThe blue one.\n\n> Since when?\n\nSince Friday."
    thread = read_thread(text)
    assert [text[start:end] for start, end in thread.spans] == ["The blue one.", "Since Friday."]
    assert thread.newest == "The blue one.\n\nSince Friday."
    assert NEW in newest_message(f"{ATTRIBUTION} > {OLD} {NEW}")
    assert NEW in newest_message(f"Hi Ann, {ATTRIBUTION} > {OLD} {NEW}")


@pytest.mark.parametrize(
    "ending",
    [
        "Sent from my iPhone",
        "Von meinem iPhone gesendet",
        "Envoyé de mon iPad",
        "Get Outlook for Android",
        "Best regards,\nBo Berg\nHead of Sales | Berg AB\n+46 8 123 456 78",
        "Mit freundlichen Grüßen\nBo Berg\nBerg GmbH\nTel. +49 30 1234567",
        "Pozdrawiam\nBo Berg\nbo@example.com",
        "-- \nBo Berg\nwww.example.com",
        DISCLAIMER,
        f"Kind regards,\nBo Berg\n\nCONFIDENTIALITY NOTICE: {DISCLAIMER}",
        "Diese E-Mail ist vertraulich. Wenn Sie nicht der Adressat sind, löschen Sie sie bitte.",
        "Ce message est confidentiel. Si vous n'êtes pas son destinataire, supprimez-le.",
    ],
)
def test_signatures_footers_and_disclaimers_go(ending, layout):
    assert newest_message(layout(f"{NEW}\n\n{ending}\n\n{OUTLOOK}\n\n{OLD}")) == NEW
    assert newest_message(f"{NEW}\n\n{ending}") == NEW


@pytest.mark.parametrize(
    "banner",
    [
        "CAUTION: This email originated from outside the company. Do not click links or open\n"
        "attachments unless you know the sender.",
        "ACHTUNG: Diese E-Mail stammt von einem externen Absender. Klicken Sie nicht auf Links.",
        "[EXTERNAL]",
    ],
)
def test_a_banner_goes(banner, layout):
    assert newest_message(layout(f"{banner}\n{NEW}\n\n{OUTLOOK}\n\n{OLD}")) == NEW


@pytest.mark.parametrize(
    "words",
    [
        "P.S. Send the refund to the old card",
        "Order 55-1234",
        "Also the app crashes at login",
        "Card blocked too",
        "Und die Rechnung fehlt",
    ],
)
def test_words_after_a_signature_stay(words):
    text = f"{NEW}\n\nRegards,\nBo Berg\n{words}\n\n{ATTRIBUTION}\n> {OLD}"
    assert newest_message(text) == f"{NEW}\n\n{words}"


@pytest.mark.parametrize(
    "note",
    [
        "",
        "FYI",
        "See below.",
        "Any news?",
        "Hi Ann,\n\nAny update on this?\n\nThanks,\nBo",
        "Yes please",
        "That didn't help.",
        "Gibt es Neuigkeiten?",
        "Des nouvelles ?",
        "¿Alguna novedad?",
        "Ci sono novità?",
        "Is er al nieuws?",
        "Есть новости?",
        "Re: Invoice\n\nAny news?",
        "Fwd: Invoice",
        "Sent from my iPhone",
        "This is what came back:",
        "This is what came back:\n\nRegards,\nBo",
    ],
)
def test_a_message_that_cannot_stand_alone_keeps_the_one_before(note, layout):
    for history in (
        f"{ATTRIBUTION}\n> {OLD}\n>\n> {ATTRIBUTION}\n>> Welcome aboard.",
        f"----- Forwarded message -----\n{OUTLOOK}\n\n{OLD}\n\n{OUTLOOK}\n\nWelcome aboard.",
    ):
        newest = newest_message(layout(f"{note}\n\n{history}"))
        assert OLD in newest
        # Flattened under nothing, a quotation may end in the answer, so all of it is read.
        assert "Welcome" not in newest or (layout is LAYOUTS["flat"] and not note)


@pytest.mark.parametrize(
    "note", ["Invoice", "Bo Berg\nHead of Sales\nBerg AB, Stockholm\n+46 8 123 456 78"]
)
def test_a_subject_or_a_signature_alone_is_no_message(note):
    assert OLD in newest_message(f"{note}\n\n{OUTLOOK}\n\n{OLD}")


def test_a_request_above_a_forward_stands_alone():
    assert newest_message(f"{NEW}\n\nBegin forwarded message:\n\n{OUTLOOK}\n\n{OLD}") == NEW


def test_fields_above_the_history_are_the_writers_own():
    own = f"{NEW}\nDate: 1 April\nFrom then on it costs too much"
    assert newest_message(f"{own}\n\n{OUTLOOK}\n\n{OLD}") == own


@pytest.mark.parametrize(
    "ending",
    [
        "Bo Berg\nHead of Sales | Acme\n+44 20 7946 0000",
        "Best regards, Bo Berg\nAcme Ltd\n+44 20 7946 0000",
        "--\nBo Berg\nWe make the best widgets in the world\nwww.example.com",
        "Viele Grüße\n\ni. A. Bo Berg\nSitz der Gesellschaft: Berlin\n\n"
        "Diese E-Mail ist vertraulich.\n\nWenn Sie nicht der Adressat sind, löschen Sie sie.",
    ],
)
def test_long_signatures_go(ending):
    assert newest_message(f"{NEW}\n\n{ending}\n\n{OUTLOOK}\n\n{OLD}") == NEW


def test_words_after_a_disclaimer_stay():
    assert newest_message(f"{NEW}\n\n{DISCLAIMER}\nRefund March.") == f"{NEW}\n\nRefund March."


def test_an_address_that_the_writer_gives_stays():
    own = "Please use the new address.\n\nBo Berg\nLarch Mews 12\n+44 20 7946 0000"
    assert newest_message(f"{own}\n\n{OUTLOOK}\n\n{OLD}") == own


def test_reminders_lead_back_to_the_request():
    text = f"Any news?\n\n{OUTLOOK}\n\nAny update?\n\n{OUTLOOK}\n\n{OLD}\n\n{OUTLOOK}\n\nWelcome."
    assert newest_message(text).split("\n\n") == [*("Any news?", "Invoice", "Any update?", OLD)]
    assert OLD in newest_message(f"Any news?\n\n{OUTLOOK}\n\n" * 50 + OLD)


@pytest.mark.parametrize(
    "request_",
    [
        "Please cancel my subscription",
        "Please update my address",
        "Bitte kündigen",
        "Refund",
        "My card does not work",
        "My balance is below zero",
        "I still have not received my new card",
        "Re: Invoice\n\nClose my account",
    ],
)
def test_a_short_request_stands_alone(request_):
    assert newest_message(f"{request_}\n\n{ATTRIBUTION}\n> {OLD}") == request_


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "a < b > c",
        "  Hello,\r\n\r\nmy card is blocked.\r\n\r\nThanks,\r\nAnn\r\n",
        "# Notes\n\n> A quotation\n\n---\n\nText\n--\nMore",
        "$ node\n> 1 + 1\n2\n>>> print(1)",
        "2025-03-03 10:15:01 worker wrote: 17 rows\n2025-03-03 10:15:02 done",
        "My trip\nFrom: Berlin\nTo: Paris\nDate: 3.3.2025 10:15\nSubject: Delay\nIt was late.",
        "From: Berlin To: Paris Date: 3.3.2025 10:15 The train was late.",
        f"New request\n\nFrom: {ANN}\nSubject: Invoice\n\nMessage:\n{OLD}",
        "On 3 March 2025 your colleague wrote:\nWe will refund it.\nNothing came.",
        "The <div> and <br> tags show up in my invoice, as does </div>",
        "Use this:\n```\n<p>Hello</p>\n```",
        "The payment was sent from my iPhone",
        "This email has confidential data of another customer.\nI am not the intended recipient.",
        "Warning: external disk not found\nWhat now?",
        "Thanks\nBut the card still fails",
        "SELECT 1;\n--\n-- Users\n--\nSELECT 2;",
    ],
)
def test_a_text_that_is_not_mail_is_unchanged(text):
    assert newest_message(text) == text
    assert read_thread(text).spans == ((0, len(text)),)


def test_the_sample_tickets_are_unchanged():
    with (Path(__file__).parents[1] / "samples" / "tickets.csv").open(encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert list(map(newest_message, cells)) == cells


def test_any_mixture_gives_ordered_spans_and_some_words():
    parts = [
        *ATTRIBUTIONS[:4], *MARKERS, *OUTLOOK.split("\n"), OUTLOOK, DISCLAIMER, NEW, f"> {OLD}",
        f"> {ATTRIBUTION}", "Begin forwarded message:", "FYI", "Regards,", "Bo Berg", "-- ", ">",
        "", "Sent from my iPhone", "[EXTERNAL]", "<div>", "</blockquote>", "<br>", "\ud800", "~",
    ]  # fmt: skip
    chance = random.Random(19)
    for _ in range(1500):
        text = chance.choice(["\n", "\r\n", " "]).join(chance.choices(parts, k=chance.randrange(9)))
        thread = read_thread(text)
        edges = [0, *(edge for span in thread.spans for edge in span), len(thread.whole)]
        assert edges == sorted(edges)
        assert thread.newest == newest_message(text)
        assert any(map(str.isalnum, thread.newest)) == any(map(str.isalnum, thread.whole))


def test_words_written_on_top_are_never_lost():
    words = [
        "on",
        "from",
        "to",
        "sent",
        "wrote",
        "thanks",
        "regards",
        "card",
        "10:15",
        "2025",
        "refund",
        "this",
        "email",
        "best",
    ]
    chance = random.Random(19)
    for _ in range(500):
        lines = (" ".join(chance.choices(words, k=chance.randint(3, 9))) for _ in range(3))
        own = "\n".join(lines)
        history = chance.choice([*ATTRIBUTIONS, *MARKERS, OUTLOOK])
        assert newest_message(f"{own}\n{history}\n> {OLD}").startswith(own)


def test_plain_text_loads_no_html_parser():
    code = "import sys, coquina.mail as m; m.newest_message('a\\nb'); print('lxml' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("mail", "read"),
    [
        (f"{NEW}\n\nThanks,\nBo Berg\n+46 8 123 456 78", NEW),
        (f"{NEW}\n\nDanke\nBo Berg\n\nNeue Adresse:\nWeg 5", f"{NEW}\n\nNeue Adresse:\nWeg 5"),
        (f"{NEW}\n\nSaludos,\nAna Ruiz\n\n10:15:02 FATAL Db", f"{NEW}\n\n10:15:02 FATAL Db"),
        ("Hallo,\n\nDanke.\nBitte Kündigung zum 31.12.2026", None),
        ("Hallo,\n\nvielen Dank.\nDas Paket fehlt noch, Rückruf unter 030 123 4567.", None),
        ("Hoi,\n\nDeze mail is vertrouwelijk maar lekte uit. Als u dit leest, bel ons.", None),
        ("Ta wiadomość dotyczy poufnych danych. Jeśli nie otrzymam odpowiedzi, odejdę.", None),
    ],
)
def test_own_words_that_look_like_wrapping_stay(mail, read):
    assert newest_message(f"{mail}\n\n{ATTRIBUTION}\n> {OLD}") == (read or mail)


@pytest.mark.parametrize(
    "top", ["Contact form submission", "Nuovo messaggio dal sito", "Post vom Kontaktformular."]
)
def test_a_web_forms_message_is_read_under_its_headers(top):
    assert newest_message(f"{top}\n\n{OUTLOOK}\n\n{NEW}") == f"{top}\n\nInvoice\n\n{NEW}"


def test_a_complaint_about_a_form_stands_alone():
    complaint = "I cannot send your contact form."
    assert newest_message(f"{complaint}\n\n{OUTLOOK}\n\n{OLD}") == complaint


@pytest.mark.parametrize("tags", ["<ul><li>", "<section>", "<strong><em>", "<o:p>", "<div></span>"])
def test_text_under_any_deep_nesting_is_read(tags):
    assert NEW in newest_message(f"<div>Hello</div>{tags * 400}{NEW}")
