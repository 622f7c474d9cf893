"""What the name of a field says about its value."""

from collections.abc import Callable

from coquina_privacy.detectors import labels
from coquina_privacy.detectors.passwords import is_stand_in, looks_like_key, looks_secret
from coquina_privacy.everyday import STATES
from coquina_privacy.patterns import LazyPattern, word_set

Cue = tuple[str, Callable[[str], bool]]  # A kind, and a test that a value is of that kind.

_KEY_WORD = LazyPattern(r"[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
_NUMBER = LazyPattern(r"[+(]*\d[\d\s()./+-]{3,40}(?:(?:x|ext\.?) ?\d{1,6})?")
_SHORT_CODE = LazyPattern(r"[A-Za-z]{0,3}[ -]?\d[\dA-Za-z -]{2,9}")
_DIGITS = LazyPattern(r"\d[\d -]{2,11}")

_ROLES = word_set("""
    customer user contact patient employee holder cardholder sender recipient author owner person
    member guest passenger applicant candidate student driver buyer caller requester reporter
    assignee manager beneficiary payee payer tenant spouse child parent mother father billing
    shipping legal preferred
""")
_NAMES = """
    firstname lastname fullname givenname familyname middlename maidenname surname forename
    nickname fname lname username accountholder cardholder nameoncard vorname nachname
    familienname kundenname prénom prenom nomdefamille apellido apellidos cognome voornaam
    achternaam fornavn efternavn etternavn förnamn efternamn etunimi sukunimi nazwisko фамилия 姓名
"""
_PHONES = """
    phone telephone tel mobile cell cellphone fax msisdn whatsapp telefon telefonnummer téléphone
    teléfono telefono telefoon handy mobil tlf contactnumber телефон
"""
_STREETS = """
    address addr addressline street streetname housenumber adresse anschrift straße strasse
    hausnummer dirección direccion indirizzo adres adress straat адрес
"""
_OTHER_ADDRESSES = word_set("""
    ip ipv mac email mail e web url server host remote local bind listen memory base contract
    wallet network proxy from to reply peer start return
""")
_ADDRESS_PARTS = word_set("line city town number house unit apartment flat")
_LAST_DIGITS = "cardlast lastfour last4 creditcard ccnum pan"
_SESSIONS = "key auth authorization sig signature sid jsessionid phpsessid session jwt cookie"
_FILLERS = word_set("number no nr num value str hash confirmation confirm plain raw")


def _is_given(value: str) -> bool:
    return not is_stand_in(value)


def _is_name(value: str) -> bool:
    return _is_given(value) and len(value) < 100 and value.lower() != "unknown"


def _is_identifier(value: str) -> bool:
    return 4 <= len(value) <= 48 and sum(map(str.isdigit, value)) > max(1, value.count(" "))


def _is_date(value: str) -> bool:
    return 4 <= len(value) <= 40 and any(map(str.isdigit, value))


def _is_token(value: str) -> bool:
    is_word = len(value) < 8 and not looks_secret(value)
    return _is_given(value) and not is_word and value.lower() not in STATES


def _is_opaque(value: str) -> bool:
    return len(value) >= 16 and " " not in value and "/" not in value[:12] and looks_like_key(value)


def _is_street(value: str) -> bool:
    is_other = value.startswith(("0x", "http")) or "@" in value or value.lower() in STATES
    return _is_given(value) and 2 < len(value) < 300 and not is_other


def _fits(pattern: LazyPattern) -> Callable[[str], bool]:
    return lambda value: pattern.regex.fullmatch(value) is not None


PERSON: Cue = ("PERSON", _is_name)
STREET: Cue = ("ADDRESS", _is_street)
_TABLE: tuple[tuple[tuple[str, ...] | str, Cue], ...] = (
    (_SESSIONS, ("SECRET", _is_opaque)),
    (labels.KEY, ("SECRET", _is_token)),
    (labels.CODE, ("SECRET", _fits(_DIGITS))),
    ((*labels.PASSWORD, "client secret", "user pass", "db pass"), ("SECRET", _is_given)),
    ("pass", ("SECRET", looks_secret)),
    ((*labels.NATIONAL_ID, "sin", "tin", "ein", "nie"), ("NATIONAL_ID", _is_identifier)),
    ((*labels.ACCOUNT, "routing", "acct"), ("ACCOUNT", _is_identifier)),
    ("iban", ("IBAN", _is_identifier)),
    ((*labels.CARD, *_LAST_DIGITS.split()), ("CARD", _is_identifier)),
    ((*labels.BIRTH_DATE, "born on", "birth year", "year of birth"), ("BIRTH_DATE", _is_date)),
    (labels.POSTCODE, ("ADDRESS", _fits(_SHORT_CODE))),
    (_STREETS, STREET),
    (_PHONES, ("PHONE", _fits(_NUMBER))),
    (_NAMES, PERSON),
)
_CUES = {
    name.replace(" ", ""): cue
    for names, cue in _TABLE
    for name in (names.split() if isinstance(names, str) else names)
}
_LONGEST_KEY = 64


def cue_of(key: str, parent: str = "") -> Cue | None:
    """The cue in a key, in any style of spelling. `parent` is the key of the enclosing object."""
    return _cue_of(key[-_LONGEST_KEY:], parent[-_LONGEST_KEY:])


def _words(key: str) -> list[str]:
    return [word.lower() for word in _KEY_WORD.regex.findall(key)]


# Not cached: a key may itself be personal data, which must not outlive its session.
def _cue_of(key: str, parent: str) -> Cue | None:
    words = _words(key)
    if not words:
        return None
    if key.lower().replace("_", "").endswith("last4"):
        return _CUES["last4"]
    if parent and len(words) == 1:
        outer = _words(parent)
        if words[0] in _ADDRESS_PARTS and _cue_of(parent, "") is STREET:
            return STREET
        if words[0] in ("name", "first", "last", "given", "family", "number", "id") and outer:
            words = [outer[-1].removesuffix("s"), *words]
            words = words[::-1] if words[0] == "name" else words
    return _cue_in(words) or _cue_in([*words[:-1], words[-1].removesuffix("s")], plural=True)


def _cue_in(words: list[str], *, plural: bool = False) -> Cue | None:
    if plural and words[-1] in ("token", "key", "pas", "session"):
        return None  # Counts and lists of something else.
    if words[-1] == "name" and len(words) > 1 and words[-2] in _ROLES:
        return PERSON
    # The last words say what a field is: "billing_zip" is a zip, and "zip_size" is none.
    for start in range(max(0, len(words) - 4), len(words)):
        if cue := _CUES.get("".join(words[start:])):
            is_other = cue is STREET and start > 0 and words[start - 1] in _OTHER_ADDRESSES
            return None if is_other else cue
    if len(words) > 1 and (words[-1] in _FILLERS or words[-2:] == ["zip", "code"]):
        return _cue_in(words[:-1])
    return None
