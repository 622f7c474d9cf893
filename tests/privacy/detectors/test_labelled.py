"""Values found by their shape or by the words beside them. «Marks» show what must be hidden."""

import re

import pytest

from coquina_privacy import Masker

pytestmark = pytest.mark.usefixtures("without_tagger")

MASKER = Masker()
FAKE = "FAKE0000fake1111FAKE2222"

CASES = {
    "ADDRESS": [
        "Deliver to «7 Quarry Bank Lane, Little Orsett, Essex CM16 4QT» and ring twice",
        "i moved to «221 north alder st apt 4b, tacoma, wa 98403» last week",
        "«Flat 3, 18 Tern Road\nWhitby\nYO21 3EN»\nThe parcel never came",
        "It went to «1450 W 23rd Street, Suite 210, Eugene, OR 97405-1122». Why?",
        "Write to «PO Box 4410, Darwin NT 0801» instead",
        "Neue Anschrift: «Lindenstraße 14a, 04109 Leipzig». Bitte ändern",
        "Ich wohne jetzt «Am Alten Markt 3, 39104 Magdeburg» und warte",
        "an «Kieler Str. 88, 24768 Rendsburg» geschickt",
        "J'habite au «12 bis rue des Tanneurs, 37000 Tours» depuis mai",
        "Vivo en «Calle de la Luna 27, 28004 Madrid» desde enero",
        "Spedire in «Via Garibaldi 9, 10122 Torino» per favore",
        "Graag naar «Prinsengracht 263, 1016 GV Amsterdam» sturen",
        "Jeg bor på «Søndergade 41, 8000 Aarhus C» nu",
        "Skicka till «Storgatan 5, 114 55 Stockholm» tack",
        "i live at «5 the green, little orsett, norfolk»",
        "Osoite on «Kauppakatu 12»",
        "my postcode is «ls6 2ab», my zip code is «30301», PLZ «50667»",
        "the depot at «EH8 9YL» or «K1A 0B1»",
        "we are in «80331 München» now",
        "Wyślij na «00-950 Warszawa»",
        "My address is «Keskus 7, Tartu».",
        "请寄到«杭州市西湖区文三路90号3栋502室»，谢谢",
        "地址是«台北市大安區忠孝東路四段181巷7號2樓»",
        "住所は«〒530-0001 大阪府大阪市北区梅田3丁目1-3»です",
        "«横浜市中区山下町27-5»に送ってください",
        "주소는 «부산시 해운대구 센텀로 45, 102동 803호»입니다",
        "https://maps.example.com/?q=«418+Alder+Court,+Springfield,+OR+97477»&z=3",
    ],
    "ACCOUNT": [
        "account number «31926819», sort code «60-16-13»",
        "routing number is «021000021» and acct # «4455667»",
        "My customer number is «C-48213» and the policy no. «HX/220/9915»",
        "Kundennummer: «7741 2209», BLZ «370 400 44»",
        "numéro de client «AB99120»",
        "Agent: your account number, please\nCustomer: sure, it's «55120934»",
        'plan,acct,seats\n"Pro, yearly",«55120934»,123456\nBasic,"«55120935»",3\nand 1, 551209',
        "sc «204577» acc «33451298»",
        "my account «88120457» was charged 50 EUR",
        "the savings account ending in «7731»",
    ],
    "NATIONAL_ID": [
        "it says «078-05-1120» is taken",
        "my ssn is «078051120»",
        "NI number «QQ 12 34 56 C» or «QQ123456C»",
        "mit cpr er «010190-1234»",
        "BSN «111222333», DNI «12345678Z», NIE «X1234567L»",
        "codice «RSSMRA85T10A562S»",
        "Steuer-ID «86 095 742 719»",
        "PESEL «02070803628», or just «44051401359»",
        "personnummer «19811218-9876»",
        "my passport, which expires soon, is «K4471902»",
        "Driver's license no: «D123-4567-8901»",
        "我的身份证号是«11010519491231002X»",
    ],
    "BIRTH_DATE": [
        "DOB: «03/02/1990», ordered 04/05/2026",
        "I was born on the «3rd of February 1990»",
        "date of birth is «Feb 3, 1990»",
        "d.o.b. «3.2.90»",
        "[10:42] Bot: What is your date of birth?\n\n[10:43] Me: «11/04/1989»",
        "| Ordered | DOB |\n|---|---|\n| 02/03/2026 | «04/11/1989» |\n| 03/03/2026 | |",
        "\tdob\tpaid\r\n1\t«04/11/89»\t02/03/26\r\n",
        "born on the «3rd of may nineteen eighty two»",
        "my date of birth is wrong, it should be «1990-02-03»",
        "Ich bin am «3. März 1985» geboren",
        "née le «1er août 1979»",
        "fecha de nacimiento: «14 de julio de 1982»",
        "nato a Roma il «5 maggio 1970»",
        "生日是«1990年2月3日»",
    ],
    "SECRET": [
        f"«ghp_{FAKE}» and «xoxb-{FAKE}» and «sk_live_{FAKE}»",
        "«AKIAFAKEFAKEFAKE0000» is refused",
        "got «eyJmYWtlIjoxfQ.eyJmYWtlIjoyfQ.ZmFrZQ».",
        "it printed «fAkE7qZx2LmN9pRt4VbW8yKc3HdJ6sGu» once",
        "Authorization: Bearer «fake-token»\nAccept: text/html",
        "with Basic «ZmFrZTpmYWtl» it fails",
        "«-----BEGIN RSA PRIVATE KEY-----\nFAKE\nFAKE\n-----END RSA PRIVATE KEY-----» is rejected",
        "«-----BEGIN PRIVATE KEY-----\nFAKEFAKEFAKEFAKEFAKE»\nwhy is it cut off?",
        "Cookie: «sid=fake1; theme=dark»\nHost: x",
        "DB_PASSWORD=«fakeword» DEBUG=1",
        '{"clientSecret": "«fake word»", "retries": 3}',
        r'{"password":"«fa\"ke»"}',
        "<password>«fakeword»</password>",
        "my password is «Fake!2027», but it says wrong",
        "my password is «fakeword» and it fails",
        "I changed my password to «fakeword».",
        "The password for the admin account is «fake-w0rd»",
        "logged in with password '«fakeword»' today",
        "passphrase: «fake pelican marble teapot»",
        "I used «Fakeword99» as my password",
        "the temporary password you sent, «Fa7!ke2», does not work",
        "Your code is «123456». Do not share it",
        "key «fa4e0000fa4e1111fa4e2222fa4e3333» or «sk-fakefakefakefakefake»",
        "mongodb://bot:«f%40ke%2Fword»@db.example.net/x",
        "my recovery codes are «7f3k-9d2m, 8h2l-1p0q\n1234 5678» but none works",
        "My password? It's «Tr0ub4dor». The old p/w «Zebra78» and psw «Zebra80» fail too",
        "password:\n\n  «fake2word»\n\nthanks",
        "Agent: and your password?\nCustomer: «bluebell99»",
        "Mein Passwort lautet «Falsch123»",
        "PIN «0000», CVV: «123», the verification code is «123 456»",
        "my pin for the new card is «1111»",
        "redis://:«f@ke»@cache.example.com:6379/0",
        f"https://example.com/cb?access_token=«{FAKE}»&lang=en",
        "curl -u bot:«fakeword» --token «fake123» example.com",
        "my api key is «fa4e0000fa4e1111fa4e2222fa4e3333»",
    ],
    "EMAIL": [
        "write to «kim at example dot com» please",
        "«kim dot lau AT mail dot example dot org»",
        "«kim{at}example{dot}com» or «kim @ example.com»",
        "my email is «k.lau at example.com»",
        "?to=«kim+shop@example.com» or «kim@example[.]com» or «j=C3=BCrgen@example.de»",
    ],
    "CARD": [
        "my Visa ending in «4242» was charged 1200 USD",
        "the last four digits are «0005»",
        "paid with **** **** **** «1881» and xxxx-«4444»",
        "Karte endet auf «9031»",
        "pay=«4111+1111+1111+1111»&q=reset+my+password",
    ],
    "PERSON": [
        '{"first_name": "«will»", "product_name": "Widget"}',
        "?lastName=«young»&page=2",
        "Customer name: «hope green»\nIssue: late",
    ],
    "PHONE": ["phone=«5550143»&page=2", "Phone:\n«434 14 557»", "to=«%2B44+7700+900123»"],
}


@pytest.mark.parametrize(("kind", "marked"), [(k, c) for k, cases in CASES.items() for c in cases])
def test_the_marked_values_are_hidden_and_nothing_else(kind: str, marked: str) -> None:
    text = re.sub("[«»]", "", marked)

    spans = MASKER.find(text)

    assert [(text[start:end], found) for start, end, found in spans] == [
        (value, kind) for value in re.findall("«([^»]*)»", marked)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "my password is wrong, my password was rejected and the password is case-sensitive",
        "My PIN is blocked. I typed the PIN 3 times. PIN error 4012",
        "Password: reset link is broken",
        "Agent: did you reset your password?\nCustomer: nope\nAgent: your PIN?\nCustomer: 3 times",
        "Why is my account locked?\nError: 50012345\nIs my passport ok?\nAmount: 1250",
        "Problems: login, password, billing\nTried: reset, clearing cache, another browser",
        "Hello, wrong address\nIt came late, and it was wet",
        "I changed my password. It is useless. The password? It's wrong. Password:\n\nThanks",
        "the password is too short, password must be 12 characters, password reset e-mail",
        "I forgot my password to Netflix. The password is unusable.",
        "Mein Passwort ist abgelaufen. Mon mot de passe est incorrect.",
        "401 invalid_api_key: Incorrect API key provided. token=null max_tokens=4096",
        "the token is expired, password=****, api_key=${API_KEY}, token is invalid_grant",
        "Basic plan, basic authentication and bearer token errors; cookies are disabled",
        "commit 9f3a44d0c1b2e3f4a5968778695a4b3c2d1e0f9a, request id Zx8Kq2Lm9Pw4Rt7Vb3Nc6Hd1",
        "req_9fKq2LmZx8Pw4Rt7Vb3Nc6Hd1 in AbstractSingletonProxyFactoryBean2Impl",
        "error code 500123, status code 404, promo code 2027, postcode lookup fails",
        "my account was charged 1,250.00 on 2027-01-02; account balance 250000",
        "my passport expires in 2029 and the passport upload gives error 500123",
        "the birthday gift I ordered on 3 May 2099 is late",
        "the plan ending in 2027, my card expires 2029, card 1200 EUR, the last 4 weeks cost 1500",
        "a 2 hour drive, 3 times, 1 TB hard drive, the 2 way sync, sent via DHL 3 days ago",
        "PS4 1TB, order 55120 Payment failed, ID 12345, 30000 Euro, test suite 3, unit 4",
        "I shop at example.com and looked at example.org, see http://example.com:8080/a",
        "token gpt-4o-mini-2024 fails, key PROJ-12345, the Business Suite 2019",
        "my backup codes stopped working, and the recovery codes page gives error 50012345",
        "订单已经超过3天，这条路12号公交，注文番号12-3が届きません",
        "카드로 2번 결제, 다시 카드로 300원",
        "the zip is 2048 MB and my address is wrong since 3 weeks",
    ],
)
def test_talk_about_such_values_is_left(text: str) -> None:
    assert MASKER.find(text) == []


def test_a_password_in_a_url_does_not_pass_as_an_allowed_email() -> None:
    masked = Masker(allow=["EMAIL"]).session().mask("ftp://bot:fakeword@example.com/x")
    assert masked == "ftp://bot:[SECRET_1]@example.com/x"


HOSTILE = [
    *("password=", "password is ", 'pwd:"a', "token a", "pin 1 ", "ssn ", "born 1 ", "zip 1"),
    *("://a:", "a://@", "cookie:a=", "bearer ", "-----BEGIN PRIVATE KEY-----", "eyJaaaaaaaaA"),
    *("sk-", "aB1", "a at a dot ", "1 A Road ", "rue 1 ", "Apt 1 ", "weg 1 ", "address 1 "),
    *("card 1234 ", "a:", "<a>", "A, TX 12345 ", "corner of ", "account no 1-", " -u a:", "é1 "),
    *(
        "a=1+",
        *(
            "<td>",
            "<b a=",
            "** a",
            " *a",
            "> pin\n",
            "07 1\n",
            "a@\n",
            "a-b ",
            "pin|",
            "order no 1 ",
        ),
        "=C3",
        "1[.]",
        "backup codes 1234 ",
        "backup code a-",
        "dob,zip\n",
        'a,pin\n,"',
        "pin?\n",
        "市区路1号",
        "市市1-1",
        "시 로 1",
    ),
]


@pytest.mark.parametrize("unit", HOSTILE)
def test_a_repeated_cue_neither_hangs_nor_hides_a_value(unit: str) -> None:
    session = MASKER.session()
    text = unit * (20_000 // len(unit)) + "\n\nthen my ssn is 078051120"

    masked = session.mask(text)

    assert "078051120" not in masked
    assert session.restore(masked) == text
