"""Names and street addresses: what the default masker hides, and what it leaves."""

import pytest

from coquina_privacy import Masker


def masked(text: str) -> str:
    return Masker().session().mask(text)


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("{}", "Dana Whitlock"),
        ("{}", "tobias"),
        ("hi this is {}", "rose baker"),
        ("thanks, {}", "will"),
        ("{} here, my card is broken.", "Will"),
        ("CARDHOLDER: {}. PAYMENT REFUSED.", "IMOGEN STRAKER"),
        ("Please ask Dr. {} about the invoice.", "Okonkwo-Reyes"),
        ("{}'s parcel is late.", "Bhavesh Ramaswamy"),
        ("I spoke to {} yesterday.", "Joost van der Linden"),
        ("I spoke to {} yesterday.", "Niamh O'Rourke"),
        ("Signed by {} on Monday.", "J. R. Pemberton"),
        ("To: {}\nSubject: Late delivery", "Whitlock, Dana"),
        ("It broke again.\n\nBest regards,\n{}\nSent from my iPad", "Chidi Okafor"),
        ("See https://example.com/users/{}/files", "dana.whitlock"),
        ("https://example.com/search?name={}&page=2", "Bhavesh+Ramaswamy"),
        ("Hallo, ich bin {} und warte", "J=C3=BCrgen M=C3=BCller"),
        ("Το δέμα χάθηκε. {} chưa nhận được hàng.", "Nguyễn Văn An"),
        ("cc @{} for the refund", "DanaWhitlock"),
        ("It is in /home/{}/notes.txt", "dwhitlock88"),
        ("Die Rechnung ist falsch. Bitte rufen Sie Frau {} an.", "Özdemir"),
        ("Заказ оформлен на {}, но курьер не приехал.", "Петра Кузнецова"),
        ("Η παραγγελία της {} δεν έφτασε ακόμα.", "Μαρίας Παπαδοπούλου"),
        ("اسمي {} ولم يصل الطلب حتى الآن", "ليلى الحسيني"),
        ("שלום, שמי {} וההזמנה לא הגיעה", "נועה ברקוביץ"),
        ("मेरा नाम {} है और मेरा ऑर्डर नहीं आया", "अंजलि देशपांडे"),
        ("请转告{}，订单已经取消。", "王建国"),
        ("{}と申します。請求書の金額が間違っています。", "山田太郎"),
        ("저는 {}입니다. 주문한 상품이 아직 도착하지 않았어요.", "김민준"),
    ],
)
def test_a_name_becomes_one_placeholder_and_the_rest_stays(template: str, name: str) -> None:
    assert masked(template.format(name)) == template.format("[PERSON_1]")


@pytest.mark.parametrize(
    "address",
    [
        "418 Alder Court, Springfield, OR 97477",
        "14 Elm Grove, Leeds LS6 2AB",
        "Lindenstraße 12a, 50674 Köln",
        "12 rue des Lilas, 75011 Paris",
        "27 weaver road",
    ],
)
def test_an_address_becomes_one_placeholder(address: str) -> None:
    assert masked(f"Please ship it to {address} instead.") == (
        "Please ship it to [ADDRESS_1] instead."
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a",
        "Refund",
        "customer",
        "body",
        "Hello, I lost my card.",
        "billing question about error E12",
        "The Jenkins build is red, Cassandra timed out and Alexa ignores me.",
        "Stripe, Slack and Jira stopped syncing after version 4.2.",
        "Will you refund me? Bill me monthly from June.",
        "NullPointerException in getUserById, code PLS-00201",
        "Ich habe am Montag die Waschmaschine bestellt, aber die Lieferung fehlt.",
        "Верните деньги, заказ не пришёл.",
        "أريد استرداد المبلغ لأن المنتج وصل مكسورا",
        "高级会员的费用周五退还，请马上处理。",
        "お客様番号を忘れました。仕様を教えてください。",
    ],
)
def test_text_without_a_name_passes_untouched(text: str) -> None:
    assert masked(text) == text


def test_tickets_that_differ_only_in_a_name_mask_alike() -> None:
    names = ["Ann Lee", "Oluwatobi Adeyemi", "María José Núñez", "Sven-Erik Lund", "Wei Zhang"]

    texts = {masked(f"Hello, this is {name}. My card was charged twice.") for name in names}

    assert texts == {"Hello, this is [PERSON_1]. My card was charged twice."}


def test_a_sure_name_is_hidden_wherever_its_words_recur() -> None:
    text = masked("My name is Dana Quillfeather. Folder quillfeather, build dquillfeather-2 fails.")

    assert "quillfeather" not in text.lower()
    assert text.endswith("fails.")


def test_a_name_and_the_email_address_after_it_stay_apart() -> None:
    assert masked("Dana Whitlock dana@example.com") == "[PERSON_1] [EMAIL_1]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello Min-jun Park, your order left.", "Hello [PERSON_1], your order left."),
        ("badge scan: soo-ah lim, head of data", "badge scan: [PERSON_1], head of data"),
        ("I spoke to Paul Nurse today.", "I spoke to [PERSON_1] today."),
        ("Please ask Mr Sergeant about it.", "Please ask Mr [PERSON_1] about it."),
        ("they liked 92 larchwood ct a lot", "they liked [ADDRESS_1] a lot"),
        ("Do not park outside 7 Holly Rise.", "Do not park outside [ADDRESS_1]."),
        ("Er war zuletzt wohnhaft Am Weiher 9.", "Er war zuletzt wohnhaft [ADDRESS_1]."),
        ("License no: K2210-55341-90876", "License no: [NATIONAL_ID_1]"),
    ],
)
def test_no_part_of_a_name_or_address_is_left(text: str, expected: str) -> None:
    assert masked(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Ask the Manager or the Treasurer, grandma said.",
        "sry bro wheres my parcel, youll need to check",
        "Am Montag 3 Pakete bestellt, keines kam an.",
        "OSError: gone. Then came an EOFError.",
        "Mein Paket ist nicht da, mein Handy auch nicht, und die Ware ist kaputt.",
        "Mi paquete 42 no ha llegado",
        "The painter (1791-1858) lived here.",
    ],
)
def test_roles_chat_words_and_years_stay(text: str) -> None:
    assert masked(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "Traceback attached. Repro below.",
        "Passkey sign-in fails after the KYC check",
        "I have a problem with Webhooks in your app.",
        "My Premium Annual Plan is missing from Billing History.",
        "[Errno 2] for r.json and notes.md",
        "Subject: Lost Luggage\nGift Card Balance\nPower Cut | Late Fee",
        "What is the ETA for my DSAR? Misdelivered twice.",
    ],
)
def test_terms_of_the_trade_stay(text: str) -> None:
    assert masked(text) == text


def test_a_listed_value_is_found_in_a_query() -> None:
    session = Masker(known={"ACCOUNT": ["Blue Table", "C++"]}).session()
    assert session.mask("/s?q=blue+table in C or C++") == "/s?q=[ACCOUNT_1] in C or [ACCOUNT_2]"


def test_a_lone_word_in_a_field_is_a_name_only_where_one_may_stand() -> None:
    ticket = {"status": "new", "Priority": "High", "eye_color": "Brown", "lang": "fr", "qty": 2}
    ticket |= {"fields": {"brand": "Small", "max": 3}, "body": "My new order is late."}
    assert Masker().session().mask_data(ticket) == ticket
    named = {
        "color": "Brown",
        "signed": "Brown",
        "type": "Priyanka",
        "model": "王芳",
        "by": "max",
        "max": 3,
    }
    masked_names = str(Masker().session().mask_data(named))
    assert not [name for name in ("Brown", "Priyanka", "王芳", "max") if name in masked_names]
