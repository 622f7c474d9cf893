"""Values in markup, over line breaks, spelled out or after labels. «Marks» show what is hidden."""

import random
import re

import pytest

from coquina_privacy import Masker

pytestmark = pytest.mark.usefixtures("without_tagger")

MASKER = Masker()

MARKED_UP = [
    "<tr><td>Password</td><td>«kestrel7!moor»</td></tr><tr><td>Issue</td><td>login fails</td>",
    "<tr><td>Password</td><td>«kestrelmoor»</td></tr>\n<tr><td>Issue</td><td>login</td></tr>",
    "<tr><td>Password</td><td>not accepted</td></tr><tr><td>Issue</td><td>login</td></tr>",
    '<tr>\n  <th scope="row">Passwort:</th>\n  <td class="v"><p>«Sommer#2031»</p></td>\n</tr>',
    "<tr><th>User</th><th>Hasło</th><th>Status</th></tr><tr><td>7</td><td>«zima»</td><td>ok</td></tr>",
    "<tr><th>Surname</th><th>Abteilung</th></tr><tr><td>«Brandt»</td><td>Einkauf</td></tr>",
    "<tr><td>Nachname</td><td>«Brandt»</td></tr><tr><td>Problem</td><td>Login</td></tr>",
    "<tr><td>Order</td><td>55120934</td><td>Kundennummer</td><td>«774122»</td></tr>",
    "<tr><th>Order</th><th>Account number</th></tr><tr><td>55120934</td><td>«44817263»</td></tr>",
    "<tr><td>1001</td><td>2002</td><td>3003</td><td>4004</td></tr>",
    "<tr><td>Full name</td><td>«Ilse Brandt»</td></tr><tr><td>Surname</td><td>not given</td></tr>",
    "<td>Date of birth</td><td>«3 May 1990»</td>",
    "<td>Telefon</td><td>«5550123»</td>",
    "<strong>PIN:</strong> «4821»<br>The card is refused at the till.",
    "<strong>PIN:</strong> not accepted at the till",
    "<b>Password:</b> «Wr3nfeather9»<br>Login fails.",
    "<b>Mot de passe</b>&nbsp;:&nbsp;<i>«Tr0mpette!»</i><br/>Merci",
    "<B>Contrase&ntilde;a:</B>«gato_77x»<BR />Gracias",
    "&lt;b&gt;Wachtwoord:&lt;/b&gt; «fiets2031!»&lt;br&gt;Dank",
    "Password: <b>not accepted</b>",
    "Password:<br>«hunter22»<br>Login fails",
    "Password:<br>reset fails",
    "<dl><dt>Senha</dt><dd>«praia#881»</dd><dt>Problema</dt><dd>acesso</dd></dl>",
    "<dl>\n<dt>Lösenord:</dt>\n<dd>«blåbär99»</dd></dl>",
    "<div>Adgangskode</div><div>«hygge4you»</div>",
    "<span>Şifre</span><span>«deniz1907!»</span>",
    "<label>Пароль</label> <code>«zima2031!»</code>",
    "<p>my account number is <em>«44817263»</em></p>",
    '<a href="mailto:«kim@example.com»">write</a> or <b>«0770</b>0 900123»',
    "<password>«hunter»</password><b>x</b>",
    "**Password:** «Wr3nfeather9»\n**Issue:** login",
    "**PIN**: «4821», __CVV__: «737», *Passwort*: `«geheim»`",
    "**Password:** **not accepted**",
    "- **Codice cliente:** «AB99120»",
    "| Field | Value |\n|---|---|\n| **Password** | «kestrel7!moor» |\n| Issue | login fails |",
    "| PIN | «4821» |\n| Issue | refused |",
    "Kennwort\t«Sommer#2031»\nProblem\tLogin",
    "### Password\n\n«kestrel7!moor»\n\n### What happened\n\nNothing",
    "### Password\n\nForgotten\n\n### Phone\n\n12",
    "Password\n: «kestrel7!moor»",
    "Card **** **** **** «4242» is **not** accepted",
    "Password: «a**b**c9!»",
    '<input type="password" value="«hunter»"><input name="q" value="lost">',
    "<td nowrap>Password</td><td nowrap>«purple horse battery staple»</td>",
    "<p><strong>Password</strong></p><p>«Kestrelmoor»</p>",
    "<b>Password</b>«hunter22»",
    "<b>Password:</b><!-- «kim@example.com» --> «hunter22»",
    "<b>Passwort</b> (neu) &mdash; «hunter22»",
    "<details><summary>Password</summary>«hunter22»</details>",
    "[b]Password:[/b] «hunter22»",
    "Password:\n```\n«hunter22»\n```",
]
CARD_CODES = [
    "my card is «4111111111111111» 09/28 «737» and it fails",
    "«4111 1111 1111 1111», exp 09/2028, «737»",
    "«4111111111111111»|09|28|«737»",
    "«4111 1111 1111 1111»\n09/28\n«737»",
    "«378282246310005» 11/29 «7373»",
    "Karte «5555 5555 5555 4444» gültig bis 09/28 Code «737»",
    "«4111111111111111» «737» 09/28",
    "«4111111111111111» 09/28 250 EUR was charged",
    "«4111111111111111» «737», CVV2: «738»",
    "«737» is the number on the back of the card",
    "card expires 09/28, code «737»",
    "The 3 digits on the back are «737» but the form refuses them",
    "the number on the back of my card is «737»",
    "the three digit number of the card is «737»",
    "Die drei Ziffern auf der Rückseite sind «737»",
    "les 3 chiffres au dos sont «737»",
    "los tres dígitos del reverso son «737»",
    "le tre cifre sul retro sono «737»",
    "de 3 cijfers op de achterkant zijn «737»",
    "trzy cyfry na odwrocie karty to «737»",
    "os 3 dígitos no verso são «737»",
    "de tre siffrorna på baksidan är «737»",
    "de tre cifre på bagsiden er «737»",
    "kartın arkasındaki 3 haneli kod «737»",
    "три цифры на обороте карты: «737»",
    "güvenlik kodu «737», kod bezpieczeństwa to «738», код безопасности «739»",
    "my cvv is «seven three seven», thanks",
    "I want my money back on the card, all 250 of it",
    "the serial number on the back is 4471",
    "el código falló dos veces con 404",
]
WRAPPED = [
    "The parcel is lost, call «07700\n900123» after five",
    "> ring me on «+44 7700\n> 900123» after five",
    ">> Tel. «+49 171\r\n>> 2345678»",
    "joignable au «06 12 34\n56 78» merci",
    "it is «(617) 555-\n0111», thanks",
    "mi móvil es «612 345\n678» gracias",
    "звоните «+7 912 345-\n67-89»",
    "«07700 900123»\n«07700 900456»",
    "call «07700 900123»\n12 parcels are lost",
    "call «+45 20 12 34 56»\n25 are lost",
    "Quantities:\n1200\n3400\n5600\n7800",
    "Order 55120\n93411 was the invoice",
    "I paid 120\n450 were refunded",
    "call me on 12\n2027-01-02 at best",
    "> card «4111 1111\n> 1111 1111» fails",
    "card «41111111111\n11111» fails",
    "card «4111-1111-\n1111-1111» fails",
    "> IBAN «DE89 3704 0044\n> 0532 0130 00» bitte",
    "IBAN «DE89 3704 0044 \r\n   0532 0130 00» bitte",
    "IBAN «GB29 NWBK 6016\n> 1331 9268 18» is mistyped",
    "key «sk-FAKE0000fake1111\nFAKE2222fake» fails",
    "key «sk-FAKE0000fake1111»\nThanks",
    "Still no refund.\n\n> I was charged twice and my account number is\n> «44817263»",
    "> my account\n> number is «44817263»",
    "my account number is «4481\n7263» and it is locked",
    "> die Kundennummer für den\n> Vertrag lautet «77412209»",
    "Customer number: «48213»\n12 items are missing",
    "Customer number: «48213»\nOrder: 55120934",
    "Customer number: «44817263»\n55120934",
    "> my password is\n> «Wr3nfeather9» and it fails",
    "my password\nis «Wr3nfeather9»",
    "I forgot my password.\nWindows10 says so",
    "I was born on «3 May\n1990» in town",
    "it is «078-05-\n1120», thanks",
    "> write to «kim.lund@\n> example.com» today",
    "write to «kim.lund\n@example.com» today",
    "write to «kim.lund@exam\nple.com» today",
    "write to «kim.lund@example.\ncom» today",
    "my email is «kim.\nlund@example.com»",
    "write to «kim.lu=\nnd@example.com» today",
    "write to «kim@example.com»\nthanks",
    "write to «kim@example.com».\nde rien",
    "It is broken.\n«kim@example.com»",
]
SPELLED = [
    "My surname is spelt «Q-U-E-N-N-E-V-I-L-L-E» and the ticket has it wrong",
    "my name is «k o v a c s», not what you wrote",
    "Nachname: «M.Ü.L.L.E.R».",
    "ça s'écrit «L, E, F, E, B, V, R, E» merci",
    "il cognome è «R-O-S-S-I» e non va",
    "фамилия «И-В-А-Н-О-В»",
    "nazwisko «W-Ó-J-C-I-K»",
    "that is «B for Bravo, R for Romeo, Y for Yankee, N for November» thanks",
    "«M wie Martha, A wie Anton, I wie Ida, E wie Emil, R wie Richard»",
    "«D comme Denis, U comme Ursule, C comme Camille»",
    "surname «sierra mike india tango hotel»",
    "spelt «H-A-double L-E-T»",
    "it's «S-M-I-T-H» I said",
    "this is U-R-G-E-N-T, H E L P",
    "sizes S, M, L in the U.S.A., points a, b, c, A-B-C, a.s.a.p., i.e. a bug",
    "il y a à faire, plan A for now, B for later",
    "my name is W-R-O-N-G on the ticket",
]
REFERENCES = [
    *(
        f"{label} {number} fehlt"
        for label in (
            *("Bestellnummer", "Bestell-Nr.:", "Rechnungsnummer lautet", "Sendungsnummer:"),
            *("commande n°", "numéro de commande :", "N° de suivi", "pedido nº", "tracking number"),
            *("número de pedido", "ordine n.", "numero d'ordine", "ordernummer", "factuurnummer"),
            *("numer zamówienia:", "zamówienie nr", "número da encomenda", "ordrenummer"),
            *("sipariş numarası", "заказ №", "номер заказа", "Artikel-Nr.", "ticket #"),
        )
        for number in ("3021234567", "0123 456 789", "302-123-4567", "302-1234567-1234567")
    ),
    "mi pedido 3021234567, l'ordine 3021234568, zamówienie 3021234569, заказ 3021234560",
    "<td>Bestellnummer</td><td>3021234567</td>",
    "Bestellung Nr. 3021234567 und 3021234568, Art.-Nr. 3021234569",
    "Bestellung Nr. 3021234567 und «01712345678»",
    "3021234567 numaralı siparişim gelmedi",
    "Sendungsnummer 0034 0434 1610 9401",
    "Bestellnummer 3021234567, Telefon «0171 2345678»",
    "Bestellnummer 3021234567 «0171 2345678»",
    "Telefon zur Bestellung: «01712345678»",
    "teléfono del pedido «6123456789»",
    "mi número de pedido es «+34 612 345 678»",
    "order number «4111 1111 1111 1111»",
    "Frage zur Bestellung: «0171 2345678»",
]
REMARKS = [
    "I had to wait at 3 different gate areas, and went to 2 other gate changes",
    "there were 3 bad road closures and 2 broken street lights",
    "i live at «12 old street»",
    "Address: changed 2 times\nUsername: locked out\nSurname: not accepted",
    "Surname: «ahmed»",
    "Mot de passe : impossible de se connecter",
    "Hasło: nieprawidłowe. Пароль: неверный. Şifre: çalışmıyor",
]
CASES = [*MARKED_UP, *CARD_CODES, *WRAPPED, *SPELLED, *REFERENCES, *REMARKS]


def unmarked(marked: str) -> str:
    return re.sub("[«»]", "", marked)


@pytest.mark.parametrize("marked", CASES)
def test_just_the_value_is_hidden(marked: str) -> None:
    text = unmarked(marked)

    hidden = [text[start:end] for start, end, _ in MASKER.find(text)]

    assert hidden == re.findall("«([^»]*)»", marked)


def test_a_spelled_name_is_hidden_where_it_is_written_whole() -> None:
    masked = MASKER.session().mask("Bryn, so B for Bravo, R, Y for Yankee, N. Bravo for that")
    assert masked == "[PERSON_1], so [PERSON_2]. Bravo for that"


def test_any_mixture_of_layouts_is_restored() -> None:
    chance = random.Random(18)
    joints = ("", " ", "\n", "\n> ", "=\r\n", "<br>", "</td><td>", "**", "|", '<a title="x">')
    for _ in range(150):
        text = ""
        for case in chance.sample(CASES, 4):
            cut = chance.randrange(len(case))
            text += unmarked(case[:cut] + chance.choice(joints) + case[cut:]) + chance.choice(
                joints
            )
        session, spans = MASKER.session(), MASKER.find(text)
        assert all(0 <= start < end <= len(text) for start, end, _ in spans)
        assert session.restore(session.mask(text)) == text
