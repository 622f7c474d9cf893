"""Values that a field's name or a column's header gives away, or shows to be harmless."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from coquina_privacy.detectors import labelled
from coquina_privacy.detectors.secrets import (
    is_participle,
    is_stand_in,
    looks_like_key,
    looks_secret,
    peek,
    read_password,
    token_at,
)
from coquina_privacy.everyday import EVERYDAY_WORDS, FUNCTION_WORDS, STATES
from coquina_privacy.inflection import entry_of, is_common_word
from coquina_privacy.json_values import Scalar
from coquina_privacy.patterns import LazyPattern, word_set
from coquina_privacy.spans import Span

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
    imię sobrenome apelido soyad soyadı отчество benutzername gebruikersnaam
"""
_PHONES = """
    phone telephone tel mobile cell cellphone fax msisdn whatsapp telefon telefonnummer téléphone
    teléfono telefono telefoon handy mobil tlf contactnumber телефон
    telefone telemóvel celular cellulare móvil telefoonnummer mobilnummer handynummer rufnummer
"""
_STREETS = """
    address addr addressline street streetname housenumber adresse anschrift straße strasse
    hausnummer dirección direccion indirizzo adres adress straat адрес
    endereço morada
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


_PERSON: Cue = ("PERSON", _is_name)
_STREET: Cue = ("ADDRESS", _is_street)
_TABLE: tuple[tuple[tuple[str, ...] | str, Cue], ...] = (
    (_SESSIONS, ("SECRET", _is_opaque)),
    (labelled.KEY, ("SECRET", _is_token)),
    (labelled.CODE, ("SECRET", _fits(_DIGITS))),
    ((*labelled.PASSWORD, "client secret", "user pass", "db pass"), ("SECRET", _is_given)),
    ("pass", ("SECRET", looks_secret)),
    ((*labelled.NATIONAL_ID, "sin", "tin", "ein", "nie"), ("NATIONAL_ID", _is_identifier)),
    ((*labelled.ACCOUNT, "routing", "acct"), ("ACCOUNT", _is_identifier)),
    ("iban", ("IBAN", _is_identifier)),
    ((*labelled.CARD, *_LAST_DIGITS.split()), ("CARD", _is_identifier)),
    ((*labelled.BIRTH_DATE, "born on", "birth year", "year of birth"), ("BIRTH_DATE", _is_date)),
    (labelled.POSTCODE, ("ADDRESS", _fits(_SHORT_CODE))),
    (_STREETS, _STREET),
    (_PHONES, ("PHONE", _fits(_NUMBER))),
    (_NAMES, _PERSON),
)
_CUES = {
    name.replace(" ", ""): cue
    for names, cue in _TABLE
    for name in (names.split() if isinstance(names, str) else names)
}
_LONGEST_KEY = 64
# Spares most keys the search.
_LAST_LETTERS = {name.removesuffix("s")[-3:] for name in (*_CUES, *_FILLERS, "name", "code")}
_LAST_LETTERS |= {name[-3:] for name in _CUES}


# Not cached: a key may itself be personal data, which must not outlive its session.
def cue_of(key: str, parent: str = "") -> Cue | None:
    """The cue in a key, in any style of spelling. `parent` is the key of the enclosing object."""
    key, parent = key[-_LONGEST_KEY:], parent[-_LONGEST_KEY:]
    words = _words(key)
    if not words:
        return None
    if key.lower().replace("_", "").endswith("last4"):
        return _CUES["last4"]
    if not parent and words[-1].removesuffix("s")[-3:] not in _LAST_LETTERS and len(words[-1]) > 3:
        return None
    if parent and len(words) == 1:
        outer = _words(parent)
        if words[0] in _ADDRESS_PARTS and cue_of(parent) is _STREET:
            return _STREET
        if words[0] in ("name", "first", "last", "given", "family", "number", "id") and outer:
            words = [outer[-1].removesuffix("s"), *words]
            words = words[::-1] if words[0] == "name" else words
    return _cue_in(words) or _cue_in([*words[:-1], words[-1].removesuffix("s")], plural=True)


def _words(key: str) -> list[str]:
    return [word.lower() for word in _KEY_WORD.regex.findall(key)]


def _cue_in(words: list[str], *, plural: bool = False) -> Cue | None:
    if plural and words[-1] in ("token", "key", "pas", "session"):
        return None  # Counts and lists of something else.
    if words[-1] == "name" and len(words) > 1 and words[-2] in _ROLES:
        return _PERSON
    # The last words say what a field is: "billing_zip" is a zip, and "zip_size" is none.
    for start in range(max(0, len(words) - 4), len(words)):
        if cue := _CUES.get("".join(words[start:])):
            is_other = cue is _STREET and start > 0 and words[start - 1] in _OTHER_ADDRESSES
            return None if is_other else cue
    if len(words) > 1 and (words[-1] in _FILLERS or words[-2:] == ["zip", "code"]):
        return _cue_in(words[:-1])
    return None


_CATEGORIES = word_set("""
    status state stage priority severity urgency level tier plan type kind category color colour
    size material flavor flavour variant product model device browser lang language locale season
""")
_USUAL_KEYS = _CATEGORIES | word_set("attrs brand desc eta fields gross max qty stack ts ua vin")
_LONGEST_CATEGORY = 80


def plain_texts(fields: list[tuple[str, str, Scalar]]) -> set[str]:
    """Return the usual keys, and the values of plain words that are given only as a category."""
    plain = {key for each in fields for key in each[:2] if key.lower() in _USUAL_KEYS}
    others: set[str] = set()
    for key, _, value in fields:
        if isinstance(value, str):
            noun = key.lower().removesuffix("name").strip("_ ").rpartition("_")[2]
            (plain if noun in _CATEGORIES and _is_plain(value) else others).add(value)
    return plain - others


def _is_plain(value: str) -> bool:
    from coquina_privacy.tagger.lexicon import shipped_lexicon

    if len(value) > _LONGEST_CATEGORY or not value.isascii():
        return False
    entries = (shipped_lexicon()[word] for word in re.findall("[a-z]{2,}", value.lower()))
    is_code = len(value) == 2  # Of a language or a size.
    return is_code or all(
        entry.english >= 6 and entry.is_usually_lower_case and entry.first_name < 4
        for entry in entries
    )


_SIGN = LazyPattern(r"(?:=>|:(?!//|:)|=(?!=)|>(?=[^<>\n]{1,200}</))[ \t]{0,16}")
# Read backwards from the sign, so that text without one is never scanned.
_BACKWARD_KEY = LazyPattern(r"""[ \t]{0,4}(["'\]]{0,2})((?:[\w.-]++ ?){1,3})""")
_QUOTED = LazyPattern(r"""(["'`])(.{0,512}?)\1(?![^\s,;)\]}>/&.])""", re.DOTALL)
_NEXT_ITEM = LazyPattern(r"\s{0,40},\s{0,40}")
_LIST_START = LazyPattern(r"\[\s{0,40}")
_ELEMENT = LazyPattern(r"[^<>\n]{1,200}")
_REST_OF_FIELD = LazyPattern(r"(?:(?! [\w-]{1,30}[:=])[^\n\r,;&|\"(){}<>\[\]]){1,80}")
_NUMBER_IN_TEXT = LazyPattern(r"[+(]{0,2}\d[\d ()./-]{1,30}(?<=\d)(?!\w)")
_NEGATIONS = word_set("not cannot nicht kein keine pas non niet geen nie não inte ikke не")
_FORM_INPUT = LazyPattern(r"<input\s[^<>]{1,600}", re.IGNORECASE)
_ATTRIBUTE = LazyPattern(r"""\s(name|id|type|value)=(["'])(.{1,200}?)\2""", re.IGNORECASE)
_OAUTH_CODE = LazyPattern(r"[?&]code=([\w./~-]{16,}+)")


def find_fields(text: str) -> Iterator[Span]:
    position = 0
    while sign := _SIGN.regex.search(text, position):
        before = text[max(position, sign.start() - 60) : sign.start()]
        position = sign.end()
        key = _BACKWARD_KEY.regex.match(before[::-1])
        if key and (cue := cue_of(key[2][::-1])):
            for start, end in _values(text, sign, cue, is_quoted_key=bool(key[1])):
                position = max(position, end)
                yield Span(start, end, cue[0])
    if "value=" in text:
        yield from _form_inputs(text)
    if "code=" in text:
        for match in _OAUTH_CODE.regex.finditer(text):
            if looks_secret(match[1][:100]) and any(map(str.isdigit, match[1])):
                yield Span(*match.span(1), "SECRET")


def _form_inputs(text: str) -> Iterator[Span]:
    for tag in _FORM_INPUT.regex.finditer(text):
        given = {each[1].lower(): each for each in _ATTRIBUTE.regex.finditer(text, *tag.span())}
        if value := given.pop("value", None):
            cues = filter(None, (cue_of(each[3]) for each in given.values()))
            yield from (Span(*value.span(3), kind) for kind, accepts in cues if accepts(value[3]))


def _values(
    text: str, sign: re.Match[str], cue: Cue, *, is_quoted_key: bool
) -> Iterator[tuple[int, int]]:
    kind, accepts = cue
    start = sign.end()
    listed = _LIST_START.regex.match(text, start)
    quoted = _QUOTED.regex.match(text, listed.end() if listed else start)
    if quoted:
        while quoted:
            if quoted[2] and accepts(quoted[2]):
                yield quoted.span(2)
            comma = listed and _NEXT_ITEM.regex.match(text, quoted.end())
            quoted = _QUOTED.regex.match(text, comma.end()) if comma else None
    elif sign[0][0] == ">":
        if (element := _ELEMENT.regex.match(text, start)) and accepts(element[0].strip()):
            yield element.span()
    elif not text.startswith(("{", "["), start):
        start += text.startswith(('"', "'"), start)
        # After a colon comes prose as often as a value: "Password: reset link is broken".
        is_prose = sign[0][0] == ":" and not is_quoted_key
        if kind == "SECRET":
            token = peek(text, start)
            if token and accepts(token) and (not is_prose or looks_secret(token)):
                yield token_at(text, start)
        elif value := _unquoted(text, start, cue, is_prose=is_prose):
            yield start, start + len(value)


def _unquoted(text: str, start: int, cue: Cue, *, is_prose: bool) -> str:
    if cue not in (_PERSON, _STREET):
        number = _NUMBER_IN_TEXT.regex.match(text, start)
        value = number[0].split(". ")[0] if number else peek(text, start)
        # In prose, the readers of labels know better where a date or a number ends.
        is_read_elsewhere = is_prose and text[start - 1] == " " and cue[0] != "PHONE"
        if is_read_elsewhere and not value.replace("-", "").isalnum():
            return ""
        return value if cue[1](value) else ""
    rest = _REST_OF_FIELD.regex.match(text, start)
    words = rest[0].split(". ")[0].rstrip(" .").split(" ") if rest else [""]
    if words[0].lower() in STATES or (len(words) > 2 and words[0] in FUNCTION_WORDS):
        return ""
    if is_prose and _opens_remark(words[0]):
        return ""
    length = next(
        (i for i, word in enumerate(words) if i and (word in FUNCTION_WORDS or word in STATES)),
        len(words),
    )
    value = " ".join(words[: min(length, 4 if cue is _PERSON else 8)])
    if cue is _STREET and is_prose and not any(map(str.isdigit, value)):
        return ""
    return value if value and cue[1](value) else ""


def _opens_remark(word: str) -> bool:
    """Whether a word says something about a field, as in "Username: locked"."""
    if word in _NEGATIONS:
        return True
    return is_participle(word) and is_common_word(word) and not entry_of(word).is_listed_name


_LINE = LazyPattern(r"[^\n]+")
_RULE = LazyPattern(r"\r?\n[ |:]{0,4}---")  # Under the header of a table.
_LONGEST_LABEL = 40
_NOT_IN_A_LABEL = LazyPattern(r"[:=@]|\d[^\W\d]{2}|\d\d")
_ANNOTATION = LazyPattern(r" ?\([^()]*\)")
_PLAIN_WORDS = LazyPattern(r"[^\W\d_]+(?:[ '-][^\W\d_]+){0,3}")
_CELLS = {mark: LazyPattern(rf'(?<![^{mark}])( *"[^"]*"|[^{mark}]*)') for mark in "\t|;,"}
_NOT_A_HEADER = LazyPattern(r"[?!@:]|\d\d|\. ")
_LONGEST_HEADER = 1000
_MOST_WORDS_IN_A_NAME = 4


def find_in_tables(text: str) -> Iterator[Span]:
    """Values under a column's header, beside a label's cell, or on the line under a label."""
    mark = above = ""
    cues: list[Cue | None] = []
    for line in _LINE.regex.finditer(text):
        written = line[0]
        if written.isspace():
            continue
        if 0 < len(above) <= _LONGEST_LABEL and len(written) <= _LONGEST_CATEGORY:
            yield from _under(above, line)
        above = written
        has_cells = "|" in written or "\t" in written
        if not (cues or has_cells or ";" in written or ("," in written and ", " not in written)):
            continue
        cells = _cells(written, mark) if cues else []
        if not cues or len(cells) != len(cues):
            is_labelled = False
            if has_cells:
                is_labelled, found = _beside(text, line)
                yield from found
            mark, cues = ("", []) if is_labelled else _header(line[0])
            continue
        for cell, cue in zip(cells, cues, strict=True):
            if cue and (value := cell[1].strip(' "\r')) and cue[1](value):
                start = line.start() + cell.start(1) + cell[1].index(value)
                yield Span(start, start + len(value), cue[0])


def _under(above: str, line: re.Match[str]) -> Iterator[Span]:
    value = line[0].lstrip(" \t:").rstrip()
    is_name = value.istitle() and len(above.split()) <= 3
    if not (is_name or " " not in value or value[-1].isdigit()) or "|" in above:
        return
    if (cue := _cue_of_label(above)) is None:
        return
    # A known word under "Password" is more likely the next heading, or a greeting.
    is_unknown = len(above.split()) <= 3 and value.isalpha() and not any(entry_of(value))
    if _is_value(value, cue, may_be_words=cue is _PERSON or is_unknown):
        start = line.start() + line[0].index(value)
        yield Span(start, start + len(value), cue[0])


def _beside(text: str, line: re.Match[str]) -> tuple[bool, list[Span]]:
    """Whether a row holds labels and their values, and so is no header; and those values."""
    mark = "|" if "|" in line[0] else "\t"
    cells = [cell for cell in _cells(line[0], mark) if cell[1].strip(" \r:")]
    # Words beside a label may as well be the header of the next column.
    is_pair = len(cells) == 2 and line[0][0] == "|" and not _RULE.regex.match(text, line.end())
    is_labelled, spans = False, []
    for label, cell in pairwise(cells):
        value = cell[1].strip(' "\r')
        if (cue := _cue_of_label(label[1])) is None or (value.isalpha() and cue_of(value)):
            continue
        is_labelled = is_labelled or (is_pair and cue[1](value))
        if _is_value(value, cue, may_be_words=is_pair or label[1].rstrip().endswith(":")):
            start = line.start() + cell.start(1) + cell[1].index(value)
            spans.append(Span(start, start + len(value), cue[0]))
    return is_labelled or bool(spans), spans


def _cue_of_label(label: str) -> Cue | None:
    if len(label) > _LONGEST_LABEL:
        return None
    label = _ANNOTATION.regex.sub("", label).strip(" \r:#*?")
    is_sentence = len(label.split()) > _MOST_WORDS_IN_A_NAME or not label[-1:].isalpha()
    return None if is_sentence or _NOT_IN_A_LABEL.regex.search(label) else cue_of(label)


def _is_value(value: str, cue: Cue, *, may_be_words: bool) -> bool:
    """Whether it is a value of the cue's kind, and neither a remark nor another label."""
    if not value or not cue[1](value):
        return False
    if _PLAIN_WORDS.regex.fullmatch(value) and (" " in value or not looks_secret(value)):
        if not may_be_words or cue is _STREET or cue_of(value):
            return False
        words = value.lower().split()
        if cue is _PERSON:
            is_remark = _opens_remark(words[0]) or not STATES.isdisjoint(words)
            is_heading = EVERYDAY_WORDS.issuperset(words) or (
                len(words) > 1 and all(map(is_common_word, words))
            )
            return not (is_remark or is_heading)
        return read_password(f"password: {value}", 0, len("password")) is not None
    if cue[0] == "SECRET":
        return value.replace(" ", "").isdigit() or (" " not in value and looks_secret(value))
    digits = sum(map(str.isdigit, value))
    if cue in (_PERSON, _STREET):
        return digits > 0 and may_be_words if cue is _STREET else may_be_words and " " not in value
    return digits >= (6 if cue[0] == "PHONE" else 3) and (
        cue[0] == "BIRTH_DATE" or not labelled.is_amount_or_date(value)
    )


def _cells(line: str, mark: str) -> list[re.Match[str]]:
    return list(_CELLS[mark].regex.finditer(line))


def _header(line: str) -> tuple[str, list[Cue | None]]:
    """Return the line's separator and each column's cue, if it names a personal column."""
    mark = next(filter(line.__contains__, _CELLS), "")
    is_prose = mark == "," and ", " in line
    if not mark or is_prose or len(line) > _LONGEST_HEADER or _NOT_A_HEADER.regex.search(line):
        return "", []
    names = [cell[1] for cell in _cells(line, mark)]
    if any(len(name.split()) > _MOST_WORDS_IN_A_NAME for name in names):
        return "", []
    cues = [cue_of("acct" if name.strip().lower() == "account" else name) for name in names]
    return mark, cues if any(cues) else []
