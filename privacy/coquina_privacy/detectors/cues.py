"""The words that announce a value, and cheap views of a text that show whether any is there."""

import re
from collections.abc import Iterator
from string import ascii_lowercase, ascii_uppercase, digits
from sys import maxsize

from coquina_privacy.patterns import UNSPACED, LazyPattern
from coquina_privacy.spans import Span

# A character outside ASCII is encoded as "?", and counts as a small letter.
_SHAPES = bytes.maketrans(
    f"{ascii_uppercase}{ascii_lowercase}?{digits}".encode(), b"A" * 26 + b"a" * 27 + b"9" * 10
)
_LETTERS_ONLY = bytes(byte if chr(byte) in ascii_lowercase else 32 for byte in range(256))
_WORD = LazyPattern(rf"[^\W\d_{UNSPACED}]+")


class Reading:
    """`lower` and `shape` have the offsets of `text`. The shape of "Ab 12" is "Aa 99"."""

    __slots__ = ("has_digit", "lower", "shape", "text", "words")

    def __init__(self, text: str) -> None:
        self.text = text
        self.lower = text.replace("İ", "I").lower()  # No other letter grows when lowered.
        self.shape = text.encode("ascii", "replace").translate(_SHAPES).decode()
        self.has_digit = "9" in self.shape
        self.words = set(split_words(self.lower))

    def near(self, hint: LazyPattern, reach: int) -> Iterator[tuple[int, int]]:
        """The stretches within `reach` of a hint in the shape. A slow pattern reads only these."""
        start = end = 0
        for found in hint.regex.finditer(self.shape):
            if found.start() - reach > end:
                if end:
                    yield start, end
                start = found.start() - reach
            end = found.end() + reach
        if end:
            yield start, end

    def matches(self, pattern: LazyPattern, hint: LazyPattern, reach: int) -> list[re.Match[str]]:
        """The matches of a pattern that never extends `reach` characters beyond its hint."""
        find = pattern.regex.finditer
        return [match for bounds in self.near(hint, reach) for match in find(self.text, *bounds)]


def split_words(lower: str) -> list[str]:
    if lower.isascii():
        return lower.encode().translate(_LETTERS_ONLY).decode().split()
    return _WORD.regex.findall(lower)


def spans_of(
    pattern: LazyPattern, text: str, kind: str, start: int = 0, end: int = maxsize
) -> Iterator[Span]:
    """A span for each match: the last group that took part, or else all of it."""
    for match in pattern.regex.finditer(text, start, end):
        yield Span(*match.span(match.lastindex or 0), kind)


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
    rodné číslo, паспорт, снилс, инн, 身份证, 护照, マイナンバー
""")
# These are ordinary words too, so the number must follow at once.
NATIONAL_ID_IF_ADJACENT = _phrases("sin, tin, ein, nie, nip, nir, ni, dl")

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
    numer konta, номер счета, номер счёта, 账号, 口座番号
""")
ACCOUNT_IF_ADJACENT = _phrases("""
    account, acct, acc, acnt, a c, sc, routing, sort, policy, customer, member,
    checking, savings, iban, konto, compte,
    cuenta, conto, rekening, póliza, polizza
""")

CARD = _phrases("""
    card number, card no, cc number, kartennummer, kreditkartennummer, numéro de carte,
    número de tarjeta, numero di carta, kaartnummer, kortnummer
""")

BIRTH_DATE = _phrases("""
    born, dob, d o b, date of birth, birth date, birthdate, birthday, bday, geboren, geb,
    geburtsdatum, geburtstag, né, née, date de naissance, nacido, nacida, nací, nació,
    fecha de nacimiento, cumpleaños, nato il, nata il, nato a, nata a, data di nascita,
    geboortedatum, født, fødselsdato, fødselsdag, född, födelsedatum, syntynyt, syntymäaika,
    data de nascimento, nascido, nascida, data urodzenia, urodzony, urodzona, дата рождения,
    родился, родилась, 出生, 生日, 生年月日
""")

PASSWORD = _phrases("""
    password, pass word, passwd, passw, pswd, psw, pwd, pw, p w,
    passphrase, pass phrase, passcode, seed phrase, recovery phrase,
    security answer, secret answer, memorable word, wifi key, wi fi key, wpa key, network key,
    wlan schlüssel, passwort, kennwort, mot de passe, mdp,
    contraseña, contrasena, senha, parola d ordine, wachtwoord, adgangskode, kodeord, passord,
    lösenord, lösenordet, salasana, hasło, пароль, 密码, パスワード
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
    beveiligingscode, engangskode, engångskod, 验证码
""")

CODE_LIST = _phrases("recovery code, recovery codes, backup code, backup codes")

CODE_IF_LONG = _phrases("""
    your code, code you texted, code you sent, code i received, code i got, code from the sms
""")

POSTCODE = _phrases("""
    zip, zipcode, postcode, post code, postal code, postalcode, eircode, plz, postleitzahl,
    code postal, código postal, codigo postal, codice postale, cep, postnummer, postnr,
    postinumero, kod pocztowy, 邮编, 郵便番号
""")
