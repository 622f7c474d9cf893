"""The words that announce a value, and how the value is read from running text after them.

For example "my customer number is 48213", or "born on 3 May 1990".
"""

import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache
from typing import NamedTuple

from coquina_privacy.dates import DATE
from coquina_privacy.detectors.secrets import looks_secret, peek, read_key, read_password, token_at
from coquina_privacy.detectors.streets import read_postcode
from coquina_privacy.detectors.wrapped import unwrapped_after
from coquina_privacy.patterns import YEAR, LazyPattern, Reading, any_of
from coquina_privacy.spans import Span


def _phrases(listed: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in listed.split(","))


def _numbers_of(nouns: str) -> tuple[str, ...]:
    endings = ("number", "no", "nr", "num", "id")
    return tuple(f"{noun} {ending}" for noun in nouns.split() for ending in endings)


NATIONAL_ID = _phrases("""
    ssn, social security, social insurance, sin number, national insurance, nino, ni number, ni no,
    national id, national identity, identity number, identity card, id card, id number,
    personal id, personal number, government id, passport, driving licence, driving license,
    driver s license, driver s licence, drivers license, drivers licence, driver license,
    licence no, license no, pan number, my pan, my social, dl number,
    tax id, tax number, tax identification, tax file number, tax reference, tax code,
    taxpayer id, tfn, itin, tin number, utr, vat number, vat id, nhs number, medicare, pps number,
    ppsn, aadhaar, aadhar, pan card, nric, residence permit, green card,
    steuer id, steuerid, steuernummer, steueridentifikationsnummer, identifikationsnummer, idnr,
    sozialversicherungsnummer, rentenversicherungsnummer, personalausweis, personalausweisnummer,
    ausweisnummer, reisepass, reisepassnummer, passnummer, führerschein, führerscheinnummer, ahv,
    sécurité sociale, securite sociale, numéro fiscal, passeport, permis de conduire,
    carte d identité, dni, nif, pasaporte, seguridad social, curp, cédula, carnet de conducir,
    codice fiscale, partita iva, passaporto, patente, carta d identità, cpf, passaporte,
    bsn, burgerservicenummer, sofinummer, paspoort, paspoortnummer, rijbewijs, rijbewijsnummer,
    rijksregisternummer, cpr, cprnummer, personnummer, personnummeret, personnr, fødselsnummer,
    pasnummer, kørekort, körkort, førerkort, henkilötunnus, hetu, kennitala, pesel, paszport,
    dowód osobisty, dowodu osobistego, numer paszportu, cartão de cidadão, contribuinte,
    kimlik no, kimlik numarası, kimlik numaram, tc kimlik, tckn, pasaport, паспорта,
    rodné číslo, паспорт, снилс, инн, 身份证, 护照, マイナンバー
""")
# These are ordinary words too, so the number must follow at once.
_NATIONAL_ID_IF_ADJACENT = _phrases("sin, tin, ein, nie, nip, nir, ni, dl")

ACCOUNT = _numbers_of(
    "account acct acc customer client member membership policy patient subscriber contract "
    "employee loyalty insurance ins routing transit"
) + _phrases("""
    bank account, sort code, sortcode, bsb, aba, clabe, medical record, mrn, frequent flyer,
    kontonummer, kontonr, konto nr, bankleitzahl, blz, kundennummer, kundennr, kunden nr,
    vertragsnummer, versicherungsnummer, versichertennummer, versicherungsscheinnummer,
    mitgliedsnummer, policennummer, numéro de compte, numéro client, numéro de client, n client,
    numéro de contrat, numéro de police, numéro d adhérent, número de cuenta, numero de cuenta,
    número de cliente, numero de cliente, número de póliza, numero di conto, numero cliente,
    codice cliente, numero di polizza, rekeningnummer, klantnummer, polisnummer, kundenummer,
    kundnummer, policenummer, medlemsnummer, clearingnummer, reg nr, tilinumero, asiakasnumero,
    numero de conta, número da conta, número de conta, número do cliente, kontonumret,
    kontonummeret,
    kundnumret, kundenummeret, numer klienta, nr klienta, nr konta, numer rachunku, numer polisy,
    hesap numarası, hesap numaram, hesap no, müşteri numarası, müşteri numaram, müşteri no,
    номер клиента, номер договора, лицевой счет, лицевой счёт, лицевого счета, лицевого счёта,
    numer konta, номер счета, номер счёта, 账号, 口座番号
""")
_ACCOUNT_IF_ADJACENT = _phrases("""
    account, acct, acc, acnt, a c, sc, routing, sort, policy, customer, member,
    checking, savings, iban, konto, compte,
    cuenta, conto, rekening, póliza, polizza
""")

CARD = _phrases("""
    card number, card no, cc number, kartennummer, kreditkartennummer, numéro de carte,
    número de tarjeta, numero di carta, kaartnummer, kortnummer, numero della carta,
    número do cartão, numer karty, kart numarası, kart numaram, номер карты
""")

BIRTH_DATE = _phrases("""
    born, dob, d o b, date of birth, birth date, birthdate, birthday, bday, geboren, geb,
    geburtsdatum, geburtstag, né, née, date de naissance, nacido, nacida, nací, nació,
    fecha de nacimiento, cumpleaños, nato il, nata il, nato a, nata a, data di nascita,
    geboortedatum, født, fødselsdato, fødselsdag, född, födelsedatum, syntynyt, syntymäaika,
    data de nascimento, nascido, nascida, data urodzenia, urodzony, urodzona, дата рождения,
    doğum tarihi, doğum tarihim, родился, родилась, 出生, 生日, 生年月日
""")

PASSWORD = _phrases("""
    password, pass word, passwd, passw, pswd, psw, pwd, pw, p w,
    passphrase, pass phrase, passcode, seed phrase, recovery phrase,
    security answer, secret answer, memorable word, wifi key, wi fi key, wpa key, network key,
    wlan schlüssel, passwort, kennwort, mot de passe, mdp,
    contraseña, contrasena, senha, parola d ordine, wachtwoord, adgangskode, kodeord, passord,
    lösenord, lösenordet, salasana, hasło, пароль, şifre, şifrem, şifreniz, parolam,
    palavra passe, adgangskoden, 密码, パスワード
""")

KEY = _phrases("""
    token, secret, api key, apikey, access key, secret key, private key, licence key, license key,
    product key, signing key, encryption key, account key, subscription key, auth key, master key,
    recovery key, recovery code, backup code, session id, sessionid, credentials
""")

CODE = _phrases("""
    pin, pincode, pinkode, pinkod, puk, cvv, cvc, csc, security code, passcode, otp, totp,
    one time code, one time password, verification code, authentication code, auth code,
    authenticator code, login code, access code, sms code, fa code, factor code, digit code,
    reset code, activation code, backup code, recovery code, door code, gate code,
    entry code, alarm code, geheimzahl, tan,
    prüfziffer, sicherheitscode, bestätigungscode, einmalcode, code secret, code confidentiel,
    code de vérification, code de sécurité, cryptogramme, código de verificación,
    código de seguridad, codice di verifica, codice di sicurezza, verificatiecode,
    beveiligingscode, engangskode, engångskod, 验证码, cvn, ccv, card code,
    card verification, kartenprüfnummer, prüfnummer, prüfcode, cryptogramme visuel,
    codigo de seguridad, código de segurança, codigo de segurança, código de verificação,
    veiligheidscode, kod bezpieczeństwa, kod zabezpieczający, kod weryfikacyjny, kod sms,
    säkerhetskod, säkerhetskoden, verifieringskod, sikkerhedskode, sikkerhedskoden, kontrolcifre,
    kontrolcifrene, pinkoden, güvenlik kodu, güvenlik kodum, doğrulama kodu, код безопасности,
    защитный код, код подтверждения, код из смс, пин
""")

_CODE_LIST = _phrases("recovery code, recovery codes, backup code, backup codes")

_CODE_IF_LONG = _phrases("""
    your code, code you texted, code you sent, code i received, code i got, code from the sms
""")

POSTCODE = _phrases("""
    zip, zipcode, postcode, post code, postal code, postalcode, eircode, plz, postleitzahl,
    code postal, código postal, codigo postal, codice postale, cep, postnummer, postnr,
    postinumero, kod pocztowy, 邮编, 郵便番号
""")

# Takes the text and the label's offsets, and gives the value's.
Reader = Callable[[str, int, int], tuple[int, int] | None]

_LINK = any_of("""
    number numbers num no nr nummer nummeret numéro número numero id code kode is was are reads s
    it its should be to on the as of now new my in ist lautet war am den est le es el è il er är
    op de n° nº номер é jest numer kod код это codice código sind sont son sono são zijn
""")
_LINKS = LazyPattern(
    rf"(?:[\s:=#\"'()*,：—号码是为は-]|\|(?= ?\w)"
    rf"|\.(?!\s+[A-Z][a-z])|(?i:{_LINK})(?![^\W_])){{0,16}}+"
)
# Words may stand between a clear label and its value, unless they announce something else.
_ASIDE = LazyPattern(
    r"(?:(?!error|order|ticket|invoice|case|status|ref|phone|call|fee|\bcode|fehler|erreur)"
    r"[^\d.!?;\n]){0,48}?(?<![^\W_])(?=[a-z]{0,6}-?\d|(?-i:[A-Z]{2}\ \d))",
    re.IGNORECASE,
)
_PIECE = r"(?=[A-Za-z]{0,9}\d)[A-Za-z0-9]{1,34}+"
_IDENTIFIER = LazyPattern(
    rf"""(?:[A-Za-z]{{1,5}}[-/_]){{0,2}}(?:[A-Za-z]{{2}}\ (?=\d\d\ )|[A-Z]{{1,3}}\ )?{_PIECE}
    (?: [-/][A-Za-z0-9]{{1,12}}+ | \.{_PIECE}
      | (?<!\d{{7}})\ (?=\d\d|[A-Z]\d){_PIECE}(?![.,:]\d\d\b) ){{0,8}}
    (?:\ [A-D](?![\w']|\ [a-z]))?""",
    re.VERBOSE,
)
_AMOUNT_OR_DATE = LazyPattern(
    r"\d{1,3}(?:[., ]\d{3})*[.,]\d\d(?![-.\d])|\d{1,3}(?:,\d{3})+|\d+\.\d\d?(?![-.\d])"
    r"|(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?(?![-.]?\d)|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d(?![-.]?\d)"
    r"|(?:19|20)\d\d[-/](?:19|20)\d\d(?![-.]?\d)|0x"
)
_UNIT = LazyPattern(
    r" ?(?:[$€£¥₹%]|(?:usd|eur|euros?|dollars|pounds|gbp|chf|sek|nok|dkk|inr|kr|times|days|ms"
    r"|points|digits|characters|errors?)\b)",
    re.IGNORECASE,
)
_CODE_DIGITS = LazyPattern(
    r"(?:\d{3}[ -]\d{3}|\d{4}[ -]\d{4}|\d(?: \d){3,5}|\d{3,10})(?![\w]|[-.,:/]\d)"
)
_CODE_ASIDE = LazyPattern(
    r"2?(?: [^\W\d_]{1,12}){1,6}? (?:is|was|ist|lautet|est|es|è|é|er|är|to|:) ?:? ?"
)
_DIGIT_WORD = any_of("""
    zero oh one two three four five six seven eight nine null eins zwei zwo drei vier fünf sechs
    sieben acht neun zéro un deux trois quatre cinq sept huit neuf cero uno dos tres cuatro cinco
    seis siete ocho nueve due tre quattro cinque sei sette otto nove nul een één twee drie vijf zes
    zeven negen jeden dwa trzy cztery pięć sześć siedem osiem dziewięć um dois três quatro sete oito
    noll ett två fyra fem sex sju åtta nio en to fire seks syv otte ni sıfır bir iki üç
    dört beş altı
    yedi sekiz dokuz ноль один два три четыре пять шесть семь восемь девять
""")
_SPOKEN_DIGITS = LazyPattern(rf"{_DIGIT_WORD}(?:(?:,? |-){_DIGIT_WORD}){{2,7}}\b", re.IGNORECASE)
_LISTED_CODE = (
    r"(?=[a-z-]{0,12}\d)(?:\d{4} \d{4}|[a-z0-9]{4,16}+(?:-[a-z0-9]{4,8}){1,5}|[a-z0-9]{8,16})"
)
_LISTED_CODES = LazyPattern(
    rf"{_LISTED_CODE}\b(?:(?:[\s,;]{{1,6}}| and ){_LISTED_CODE}\b){{0,19}}", re.IGNORECASE
)
# From a label in a question to where its answer starts, past the time and the speaker's name.
_UP_TO_ANSWER = LazyPattern(
    r"(?:[^\n\d?]{0,60}\?[^\n\d]{0,20}|[^\n\d?]{0,40}please[.!]?)\s{1,4}+(?<=\n)"
    r"(?:[\[(]?\d\d?:\d\d[^\n\])]{0,8}[\])] ?)?"
    r"(?!(?i:error|status|code|amount|total|order|ticket|invoice|ref|date|sent))"
    r"(?:[^\n:]{1,30}: ?)?"
    r"(?:(?i:sure|yes|yeah|yep|ok|okay|of course)[,.!]? )?"
)
_YEAR = LazyPattern(YEAR)
_DATE_ASIDE = LazyPattern(r"[^\d.!?;\n]{0,48}")
_UP_TO_LABEL = LazyPattern(r"[ (]{0,3}(?:(?:is|as) (?:my|his|her|the) |in [^\W\d_]{2,20} )?")


def _after_links(text: str, position: int) -> int:
    links = _LINKS.regex.match(text, position)
    return links.end() if links else position


def is_amount_or_date(value: str) -> bool:
    return bool(_AMOUNT_OR_DATE.regex.match(value) or _UNIT.regex.search(value))


def _identifier_at(text: str, start: int, fewest_digits: int) -> tuple[int, int] | None:
    match = _IDENTIFIER.regex.match(text, start)
    if match is None or sum(map(str.isdigit, match[0])) < fewest_digits:
        return None
    is_amount = text[start - 1] in "$€£¥₹" or _UNIT.regex.match(text, match.end())
    is_other = is_amount or _AMOUNT_OR_DATE.regex.match(text, start, start + 40)
    return None if is_other or _YEAR.regex.fullmatch(match[0]) else match.span()


def _read_identifier(text: str, start: int, end: int) -> tuple[int, int] | None:
    if found := _identifier_at(text, _after_links(text, end), 3):
        return found
    aside = _ASIDE.regex.match(text, end)
    return _identifier_at(text, aside.end(), 6) if aside else None


def _read_adjacent(text: str, start: int, end: int) -> tuple[int, int] | None:
    found = _identifier_at(text, _after_links(text, end), 5 if "#" in text[end : end + 2] else 6)
    return None if found and text.endswith("000", *found) else found


def _read_adjacent_id(text: str, start: int, end: int) -> tuple[int, int] | None:
    return _read_adjacent(text, start, end) if text[start:end].isupper() else None


def _read_code(text: str, start: int, end: int) -> tuple[int, int] | None:
    position = _after_links(text, end + text.startswith(("2 ", "2:", "2="), end))
    code = _CODE_DIGITS.regex.match(text, position)
    if code is None:
        code = _SPOKEN_DIGITS.regex.match(text, position)
    if code is None and (aside := _CODE_ASIDE.regex.match(text, end)):
        is_other = any(word in aside[0] for word in ("error", "code", "status", "fee", "limit"))
        code = None if is_other else _CODE_DIGITS.regex.match(text, aside.end())
    if code is None or _UNIT.regex.match(text, code.end()):
        return None
    is_year = text.endswith(" in ", 0, code.start()) and _YEAR.regex.fullmatch(code[0])
    return None if is_year else code.span()


def _read_long_code(text: str, start: int, end: int) -> tuple[int, int] | None:
    found = _read_code(text, start, end)
    return found if found and found[1] - found[0] >= 6 else None


def _read_code_list(text: str, start: int, end: int) -> tuple[int, int] | None:
    codes = _LISTED_CODES.regex.match(text, _after_links(text, end))
    return codes.span() if codes else None


def _read_birth_date(text: str, start: int, end: int) -> tuple[int, int] | None:
    position = _after_links(text, end)
    if match := DATE.regex.match(text, position):
        return match.span()
    # Further away, only a date long past is likelier to be the birth than the complaint.
    aside = _DATE_ASIDE.regex.match(text, position)
    match = DATE.regex.search(text, position, position + 90)
    if match and aside and match.start() <= aside.end() and _is_long_past(match[0]):
        return match.span()
    for match in DATE.regex.finditer(text, max(0, start - 50), start):
        if _UP_TO_LABEL.regex.fullmatch(text, match.end(), start) and _is_long_past(match[0]):
            return match.span()
    return None


def _is_long_past(written: str) -> bool:
    if year := _YEAR.regex.search(written):
        return int(year[0]) < date.today().year - 5
    return written[-2:].isdigit() and int(written[-2:]) > 31


def _read_postcode(text: str, start: int, end: int) -> tuple[int, int] | None:
    return read_postcode(text, _after_links(text, end))


class _Label(NamedTuple):
    phrase: str
    words: frozenset[str]
    kind: str
    read: Reader


# Of two that find the same value, the earlier names its kind.
_READERS: tuple[tuple[tuple[str, ...], str, Reader], ...] = (
    (PASSWORD, "SECRET", read_password),
    ((*KEY, "key"), "SECRET", read_key),
    (CODE, "SECRET", _read_code),
    (_CODE_LIST, "SECRET", _read_code_list),
    (_CODE_IF_LONG, "SECRET", _read_long_code),
    (BIRTH_DATE, "BIRTH_DATE", _read_birth_date),
    (POSTCODE, "ADDRESS", _read_postcode),
    (ACCOUNT, "ACCOUNT", _read_identifier),
    (NATIONAL_ID, "NATIONAL_ID", _read_identifier),
    (CARD, "CARD", _read_identifier),
    (_ACCOUNT_IF_ADJACENT, "ACCOUNT", _read_adjacent),
    (_NATIONAL_ID_IF_ADJACENT, "NATIONAL_ID", _read_adjacent_id),
)
_LABELS = [
    _Label(phrase, frozenset(phrase.split()), kind, read)
    for phrases, kind, read in _READERS
    for phrase in phrases
]
_UNSPACED_LABELS = [index for index, label in enumerate(_LABELS) if label.phrase >= "\u3040"]
_BY_LONGEST_WORD: dict[str, list[int]] = {}
for _index, _label in enumerate(_LABELS):
    _BY_LONGEST_WORD.setdefault(max(_label.phrase.split(), key=len), []).append(_index)
_TRIGGERS = frozenset(_BY_LONGEST_WORD)


@cache  # Bounded by the table of labels.
def _label_pattern(phrase: str) -> re.Pattern[str]:
    if phrase >= "\u3040":
        return re.compile(phrase)
    first, *rest = phrase.split()
    # The look-behind comes second, because a pattern that starts with letters is found faster.
    # One class for both alphabets would take twice as long to compile.
    start = rf"{first}(?<![a-zà-öø-ÿ]{first})(?<![а-я]{first})"
    gap = r"(?:[\s_.'/°-]{1,3}| ?\r?\n[ \t]{1,8})"
    return re.compile(gap.join((start, *rest)) + r"(?![a-zà-öø-ÿ])(?![а-я])")


def _read_answer(text: str, label: re.Match[str], read: Reader) -> tuple[int, int] | None:
    """In a transcript, one speaker names the value and the next one gives it."""
    if not (question := _UP_TO_ANSWER.regex.match(text, label.end())):
        return None
    if read is not read_password:
        return read(text, label.start(), question.end())
    start = _after_links(text, question.end())
    return token_at(text, start) if looks_secret(peek(text, start)) else None


def _read_wrapped(text: str, label: re.Match[str], read: Reader) -> tuple[int, int] | None:
    """A line may break anywhere between a label and the end of its value."""
    lines = unwrapped_after(text, *label.span())
    if lines is None:
        return None
    found = read(lines.text, 0, label.end() - label.start())
    if found is None:
        return None
    start, end, _ = lines.to_original([Span(*found, "")])[0]
    return label.start() + start, label.start() + end


def find_labelled(reading: Reading) -> Iterator[Span]:
    text, words = reading.text, reading.words
    present = [
        index
        for word in _TRIGGERS & words
        for index in _BY_LONGEST_WORD[word]
        if _LABELS[index].words <= words
    ]
    if not text.isascii():
        present += (index for index in _UNSPACED_LABELS if _LABELS[index].phrase in text)
    for index in sorted(present):
        phrase, _, kind, read = _LABELS[index]
        if not reading.has_digit and read not in (read_password, read_key, _read_code):
            continue
        position = 0
        while label := _label_pattern(phrase).search(reading.lower, position):
            position = label.end()
            found = read(text, *label.span()) or _read_answer(text, label, read)
            wrapped = _read_wrapped(text, label, read)
            if wrapped and (found is None or (found[0] == wrapped[0] and found < wrapped)):
                found = wrapped
            if found:
                position = max(position, found[1])
                yield Span(*found, kind)
