"""The sure parts of a postal address: streets with a number, flats, post boxes and postcodes."""

import re
from collections.abc import Iterator

from coquina_privacy.everyday import EVERYDAY_WORDS, FUNCTION_WORDS, STATES
from coquina_privacy.inflection import is_common_word
from coquina_privacy.patterns import LazyPattern, Reading, any_of, word_set

# "12 Mill Road". The second set holds ordinary words, so those need capitals or a "live at".
_SURE_TYPES = word_set(
    "street road avenue ave boulevard blvd crescent terrace parkway pkwy rd st ln"
)
_OTHER_TYPES = word_set("""
    lane drive dr way place pl court ct close square sq gardens grove hill park row walk mews
    circle trail highway hwy plaza alley parade quay wharf loop ridge heights esplanade str rise
    green view gate vale chase cove crossing pike path common meadow meadows cres
""")
_SHORT_TYPES = word_set("ct pl hwy cres")
_ENGLISH_TYPES = _SURE_TYPES | _OTHER_TYPES
# "12 rue de Lyon", "Via Roma 5".
_SURE_LEADS = word_set("""
    rue avenue boulevard impasse allée chemin quai calle avenida avda paseo carrer carretera rúa
    rua travessa viale piazza piazzale vicolo ul ulica aleja trg strada
""")
_OTHER_LEADS = word_set("via corso largo place route cours bd av plaza camino ronda praça c")
_LEADS = _SURE_LEADS | _OTHER_LEADS
# "Hauptstraße 5", "Berliner Str. 5".
_ENDINGS = tuple(
    word_set("""
    straße strasse str gasse weg allee platz damm ufer chaussee graben steig straat laan plein
    gracht kade dijk singel dreef vej gade stræde vænget allé torv plads veien vegen vei gata
    gaten stien bakken vägen väg gatan gränd torget stigen katu tie kuja polku braut stræti straeti
    vegur utca út útja tér körút cesta ulica ulice iela tänav
    """)
)
_LAST_LETTERS = {ending[-2:] for ending in (*_ENDINGS, " u")}  # Spares most numbers the full list.
_NOT_STREETS = word_set("""
    substr brigade renegade sweetie cookie arbeitsplatz speicherplatz sitzplatz parkplatz hinweg
    rückweg vorweg stellplatz steckplatz bahnsteig startplatz ladeplatz partie sortie garantie
    katie hattie christie auntie versie optie locatie applicatie transactie actie notificatie
""")
_UNIT_WORDS = word_set("apt apartment suite ste flat unit")
_BOX_WORDS = word_set("""
    box postfach postbus postboks postale apartado bp apo fpo dpo psc
""")
_ANY_WORD = _ENGLISH_TYPES | _LEADS | _UNIT_WORDS | _BOX_WORDS

_WORD = r"[^\W\d_][\w'.-]{0,30}+"
_HOUSE = r"\d{1,5}+(?:[a-z]|\ [a-h](?=,|\ \d{4})|[-/]\d{1,4}[a-z]?)?(?![\w%]|[.:]\d)"
_START = r"(?<![\w$€£.:/-])(?<!\d,)"
_ENGLISH = LazyPattern(
    rf"""{_START}{_HOUSE},?\ (?=(?P<name>(?:(?:{_WORD}|\d{{1,3}}(?:st|nd|rd|th))\ ){{1,4}})
    (?P<type>{any_of(_ENGLISH_TYPES)})(?![\w'-]))""",
    re.VERBOSE,
)
_PARTICLE = any_of("de du des del della delle dei degli di da do dos das la las le les los el y")
_LEADING_HOUSE = rf"{_START}(?P<before>{_HOUSE})(?:\ (?:bis|ter))?,?\ "
_HOUSE_BEFORE = LazyPattern(rf"{_LEADING_HOUSE}\Z", re.VERBOSE)
_ROMANCE = LazyPattern(
    rf"""(?:{_LEADING_HOUSE})?\b(?P<type>{any_of(_LEADS)})
    (?:[./]\ ?|\ )(?:{_PARTICLE}\ ){{0,2}}(?:[dl]')?
    (?P<name>(?:\d\d?\ (?=[a-z]))?{_WORD})
    (?:(?P<more>(?:\ {_WORD}){{0,4}}?),?\ (?:n[.º°o]{{1,2}}\ ?)?(?P<after>{_HOUSE}))?""",
    re.VERBOSE,
)
_DIGITS = LazyPattern("99*")
_WORD_AND_NUMBER = LazyPattern(r"9(?:(?<=[Aa] 9)|(?<=[Aa]\. 9)|(?<=a\.9))")
_HOUSE_NUMBER = LazyPattern(_HOUSE, re.VERBOSE)
_LAST_WORDS = LazyPattern(r"(?<![\w-])(?:([^\W\d_][\w-]{1,30}) )?([^\W\d_][\w-]{0,40})\.? ?\Z")
_GERMAN = LazyPattern(
    r"\b(?:Am|An der|An den|Auf dem|Auf der|Im|In der|Unter den|Zum|Zur) [A-ZÄÖÜ][a-zäöüß]{2,20}"
    r"(?: [A-ZÄÖÜ][a-zäöüß]{2,20})? \d{1,3}[a-z]?(?=,?\s\d{4,5} [A-ZÄÖÜ]|(?P<end>[,.]?(?:\s|$)))"
)
_GERMAN_LEADS = word_set("am der den dem im zum zur")
_UNIT = LazyPattern(
    rf"\b(?P<type>{any_of(_UNIT_WORDS)})\.? ?#? ?\d{{1,4}}[a-z]?(?![\w%]|[.,:]\d)(?P<box>,? box)?"
)
_BOX = LazyPattern(
    r"""\b(?: (?:p\.?\ ?o\.?\ ?box|post\ office\ box|gpo\ box|postfach|postbus|postboks|b\.?p\.?
               |bo[iî]te\ postale|casella\ postale|apartado(?:\ de\ correos|\ postal)?)
              \ ?\#?\d{1,6}(?:\ \d\d\b){0,2}
            | (?:psc|unit)\ \d{3,5},?\ box\ \d{1,5}
            | (?:(?:uss|usns|usnv|uscgc)\ [^\n\d]{2,30}?[\s,]{1,4})?[adf]po\ a[aep]\ \d{5} )""",
    re.VERBOSE,
)
_RESIDENCE = LazyPattern(r"\b(?:at|to|address(?: is)?:?) \Z")
_NOT_A_NAME = word_set("""
    minute minutes min mins mile miles km hour hours day days year years month months week weeks
    gb tb mb hard usb flash test external times star
""")
_NEVER_IN_NAME = (FUNCTION_WORDS - {"may", "well", "up", "down", "under", "via"}) | _NOT_A_NAME
_NOT_IN_LOWER_CASE_NAME = (STATES | {"separate", "extra", "hr", "hrs"}) - word_set(
    "new old long short good clear private bon"
)
_PLURAL = LazyPattern(r" ([a-z]{3,20}s)\b")


def find_streets(reading: Reading) -> Iterator[tuple[int, int]]:
    if present := _ANY_WORD & reading.words:
        if not present.isdisjoint(_ENGLISH_TYPES):
            yield from _english(reading)
        if not present.isdisjoint(_LEADS):
            yield from _romance(reading, present & _LEADS)
        if not present.isdisjoint(_BOX_WORDS):
            yield from (match.span() for match in _BOX.regex.finditer(reading.lower))
    yield from _compounds(reading)
    if not _GERMAN_LEADS.isdisjoint(reading.words):
        yield from _german(reading.text)


def find_units(reading: Reading) -> Iterator[tuple[int, int, bool]]:
    """Flats and suites, and whether each is an address even with no street before it."""
    if not _UNIT_WORDS.isdisjoint(reading.words):
        for match in _UNIT.regex.finditer(reading.lower):
            is_suite = match["type"] == "suite" and match[0][-4:].strip().isdigit()
            is_suite = is_suite and not "1990" <= match[0][-4:] < "2040"
            yield match.start(), match.end(), is_suite or match["type"] in ("apt", "apartment")


def _english(reading: Reading) -> Iterator[tuple[int, int]]:
    text, lower = reading.text, reading.lower
    for digits in _DIGITS.regex.finditer(reading.shape):
        if (match := _ENGLISH.regex.match(lower, digits.start())) is None:
            continue
        words = [*match["name"].split(), match["type"]]
        # The longest reading may run on: "1 Mill Road in the park".
        count = next((i for i, word in enumerate(words) if word in _NEVER_IN_NAME), len(words))
        last = next(
            (i for i in range(count - 1, 0, -1) if words[i].strip(".") in _ENGLISH_TYPES), 0
        )
        if not last or any(len(word) > 4 and word[-1] == "." for word in words[:last]):
            continue
        street_type = words[last].strip(".")
        end = match.end() + len(" ".join((*words[:last], street_type)))
        has_capitals = not any(word[0].islower() for word in text[match.end() : end].split())
        if not has_capitals and _is_a_count(lower, words[:last], street_type, end):
            continue
        is_year = len(match[0]) == 5 and "1900" <= match[0] < "2040"
        is_home = _RESIDENCE.precedes(lower, match.start(), within=14)
        is_short_form = street_type in _SHORT_TYPES and len(words[last - 1]) > 3
        if street_type in _SURE_TYPES or is_home or is_short_form or (has_capitals and not is_year):
            yield match.start(), end


def _is_a_count(lower: str, name: list[str], street_type: str, end: int) -> bool:
    """Whether the number counts things: "3 bad road closures", "at 2 different gate areas"."""
    if not _NOT_IN_LOWER_CASE_NAME.isdisjoint(name):
        return True
    noun = _PLURAL.regex.match(lower, end)
    return street_type not in _SURE_TYPES and noun is not None and is_common_word(noun[1])


def _german(text: str) -> Iterator[tuple[int, int]]:
    for match in _GERMAN.regex.finditer(text):
        # With no postcode, the capital of "Am" must not be that of a sentence: "Am Montag 3 ...".
        before = text[max(0, match.start() - 2) : match.start()]
        if match["end"] is None or (before[:1].isalpha() and before[1:] == " "):
            yield match.span()


def _romance_matches(lower: str, leads: frozenset[str]) -> Iterator[re.Match[str]]:
    """The pattern is slow to search for, so it is tried only at each word for a street."""
    for lead in leads:
        at = -1
        while (at := lower.find(lead, at + 1)) >= 0:
            if lower.startswith((" ", ".", "/"), at + len(lead)):
                house = _HOUSE_BEFORE.regex.search(lower, max(0, at - 18), at)
                if match := _ROMANCE.regex.match(lower, house.start() if house else at):
                    yield match


def _romance(reading: Reading, leads: frozenset[str]) -> Iterator[tuple[int, int]]:
    text = reading.text
    for match in _romance_matches(reading.lower, leads):
        position = match.end("type")
        name = match["name"].rstrip(".")
        more = (match["more"] or "").split()
        has_number_after = bool(match["after"]) and not any(
            word in FUNCTION_WORDS or word.endswith(".") for word in (match["name"], *more)
        )
        if name in FUNCTION_WORDS or not (match["before"] or has_number_after):
            continue
        if match["type"] not in _SURE_LEADS:
            has_particle = match.start("name") - position > 2
            is_proper = text[match.start("name")].isupper() and name not in EVERYDAY_WORDS
            is_titled = text[match.start("type")].isupper() or match["type"] != "via"
            has_postcode = text[match.end() : match.end() + 7].strip(", ")[:5].isdigit()
            if not (has_postcode or (is_proper and is_titled) or (has_particle and is_proper)):
                continue
            if match["type"] == "c" and text[position] != "/":
                continue
            is_placed = has_number_after if match["type"] == "via" else match["before"]
            if match["type"] in ("route", "place", "via") and not (has_particle or is_placed):
                continue
        yield match.start(), match.end() if has_number_after else match.start("name") + len(name)


def _compounds(reading: Reading) -> Iterator[tuple[int, int]]:
    text, lower = reading.text, reading.lower
    for hint in _WORD_AND_NUMBER.regex.finditer(reading.shape):
        position = hint.start()
        before = lower[max(0, position - 12) : position].rstrip(". ")
        if before[-2:] not in _LAST_LETTERS:
            continue
        if not before.endswith(_ENDINGS) and not text.endswith(" u. ", 0, position):
            continue
        words = _LAST_WORDS.regex.search(text, max(0, position - 74), position)
        house = _HOUSE_NUMBER.regex.match(lower, position)
        if not words or not house or (word := words[2].lower()) in _NOT_STREETS:
            continue
        if word.endswith(("atie", "ctie", "ntie", "itie")) and not words[2].istitle():
            continue  # Dutch nouns.
        if text[position - 2] == "." and not word.endswith("str") and word != "u":
            continue
        if word not in _ENDINGS and word != "u":
            yield words.start(2), house.end()
        elif words[1] and _names_a_street(words[1], word):
            yield words.start(), house.end()


def _names_a_street(name: str, street_type: str) -> bool:
    if name.lower() in EVERYDAY_WORDS or street_type == "tie":
        return False
    if street_type == "str" and name.endswith("er"):  # "berliner str. 5"
        return True
    return name[0].isupper() or street_type not in ("weg", "platz", "str", "vej", "väg", "vei", "u")


_STATES = any_of("""
    AL AK AZ AR CA CO CT DE DC FL GA HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV NH NJ
    NM NY NC ND OH OK OR PA PR RI SC SD TN TX UT VT VA WA WV WI WY
""")
_WORDLIKE_STATES = word_set("ID IN OR OK ME HI PR MS DE CO AL LA")
_BRITISH_AREAS = any_of("""
    ab al b ba bb bd bh bl bn br bs bt ca cb cf ch cm co cr ct cv cw da dd de dg dh dl dn dt dy e
    ec eh en ex fk fy g gl gu gy ha hd hg hp hr hs hu hx ig im ip iv je ka kt kw ky l la ld le ll
    ln ls lu m me mk ml n ne ng nn np nr nw ol ox pa pe ph pl po pr rg rh rm s sa se sg sk sl sm
    sn so sp sr ss st sw sy ta td tf tn tq tr ts tw ub w wa wc wd wf wn wr ws wv yo ze
""")
_CITIES = word_set("""
    berlin münchen munich köln frankfurt stuttgart leipzig dresden hannover bremen bonn mainz kiel
    essen dortmund münster karlsruhe aachen wien graz linz innsbruck zürich bern basel genève
    lausanne luzern paris lyon marseille toulouse nice nantes strasbourg bordeaux lille rennes
    montpellier bruxelles brussel antwerpen gent liège madrid barcelona valencia sevilla zaragoza
    málaga bilbao murcia roma milano napoli torino palermo genova bologna firenze venezia verona
    københavn aarhus århus odense aalborg esbjerg frederiksberg roskilde oslo bergen trondheim
    stavanger tromsø stockholm göteborg malmö uppsala lund helsinki espoo tampere turku praha brno
    budapest amsterdam rotterdam utrecht eindhoven groningen warszawa kraków lisboa porto
""")
_TOWN_ENDINGS = tuple(
    word_set("burg berg heim dorf stadt hausen bach furt ingen ville köping borg")
)
_TOWN = r"(?P<town>[^\W\d_]{3,30}+)"
_LETTERED = LazyPattern(
    rf"""(?<![\w#/-])(?:
      {_BRITISH_AREAS}\d[a-z\d]?\ ?\d(?!gb|tb|(?-i:st|nd|rd|th)|hz|fa)[abd-hjlnp-uw-z]{{2}}
    | [abceghj-nprstvxy]\d[a-z](?:[ -]|(?-i:(?<=[A-Z])))\d[a-z]\d
    | (?-i:(?:[AC-FHKNPRTV-Y]\d\d|D6W)\ (?=\d?\d?[A-Z])[AC-FHKNPRTV-Y\d]{{3}}\d)
    )(?![\w-])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_LETTERED_HINT = LazyPattern(r"9(?:(?<=[Aa]9)|(?<=[Aa]99))[Aa]?[ -]?(?:9[Aa][Aa9]|[A9]{4})")
_AFTER_STATE = LazyPattern(
    rf"""(?<![\w-])(?P<town>(?:[A-Z][a-z.]{{1,20}}\ ){{0,2}}[A-Z][A-Za-z]{{2,20}}(?P<comma>,)?\ )?
    (?:(?P<state>{_STATES}),?\ \d{{5}}(?:-\d{{4}})?|(?:NSW|VIC|QLD|TAS)\ \d{{4}})
    (?![\w-]|[.,]\d)""",
    re.VERBOSE,
)
_AFTER_STATE_HINT = LazyPattern(r"AA,? 9999")
_DIGITS_AND_WORD = LazyPattern(
    r"9(?<![Aa9$#.]9)(?:999?9?|9-999|999-999|99 99|9999-999)(?: ?AA)? [Aa]"
)
_BEFORE_TOWN = LazyPattern(
    rf"""(?: (?P<telling>\d\d-\d{{3}}|\d{{4,5}}-\d{{3}}
                        |[1-9]\d{{3}}\ ?(?!GB|MB|KB|TB|MS|PM|AM|AD|BC|US|UK|EU|HD|TV|PC)[A-Z]{{2}})
           | \d{{4,5}} | \d{{3}}\ \d\d )\ {_TOWN}""",
    re.VERBOSE,
)
_PLACE_BEFORE = LazyPattern(r"(?:\b(?:in|à|aus|nach|en) |\b(?:D|A|CH|F|DK|SE|NL)-)\Z")
_LINE_START = LazyPattern(r"(?:\A|[\n,])[ >]{0,8}\Z")
_LINE_END = LazyPattern(r"[ \r]{0,4}(?:[\n,.]|\Z)")
_OTHER_LABEL = LazyPattern(
    r"(?:order|ticket|invoice|error|code|case|nummer|nr\.?)[ :]{1,2}\Z", re.I
)
_LABELLED = LazyPattern(
    r"(?:\d{4} ?(?![KMG]B)[A-Z]{2}|\d{2,5}-\d{3,4}|\d{3} \d\d|\d{4,6}"
    r"|(?i:[a-z]{1,2}\d[a-z\d]?(?: ?(?=[a-z]{0,3}\d)[a-z\d]{3,4})?))(?![\w]|[.,]\d)"
    r"(?! ?(?i:[kmg]b|files|bytes)\b)"
)


def read_postcode(text: str, position: int) -> tuple[int, int] | None:
    """The postcode that a label has announced."""
    match = _LABELLED.regex.match(text, position)
    return match.span() if match else None


def find_postcodes(reading: Reading) -> Iterator[tuple[int, int]]:
    text, shape = reading.text, reading.shape
    yield from (match.span() for match in reading.matches(_LETTERED, _LETTERED_HINT, 12))
    if "999" not in shape:
        return
    for match in reading.matches(_AFTER_STATE, _AFTER_STATE_HINT, 80):
        town = (match["town"] or "").lower().strip(", ").split()
        is_town = bool(town) and town[-1] not in EVERYDAY_WORDS
        if match["state"] in _WORDLIKE_STATES and not (is_town and match["comma"]):
            continue
        skipped = next((i for i, w in enumerate(town) if w == "new" or w not in EVERYDAY_WORDS), 0)
        if is_town:
            yield match.start() + sum(len(word) + 1 for word in town[:skipped]), match.end()
        elif not _OTHER_LABEL.precedes(text, match.end("town") if town else match.start()):
            yield max(match.start(), match.end("town")), match.end()
    for hint in _DIGITS_AND_WORD.regex.finditer(shape):
        if (found := _BEFORE_TOWN.regex.match(text, hint.start())) and _is_postcode(text, found):
            yield found.span()


def _is_postcode(text: str, match: re.Match[str]) -> bool:
    town, start = match["town"], match.start()
    lower = town.lower()
    is_city = lower in _CITIES and (town.istitle() or lower not in ("nice", "essen"))
    if not is_city and (not town.istitle() or lower in EVERYDAY_WORDS):
        return False
    if _OTHER_LABEL.precedes(text, start, within=12):
        return False
    digits = match[0].partition(" ")[0]
    ends_line = _LINE_END.regex.match(text, match.end()) is not None
    if len(digits) == 4 and "1900" <= digits < "2040":  # More often a year.
        return bool(match["telling"]) and (is_city or ends_line)
    if is_city or match["telling"] or lower.endswith(_TOWN_ENDINGS):
        return True
    if digits.endswith("000") or len(digits) != 5:
        return text.endswith(("DK-", "CH-", "A-", "SE-"), 0, start)
    return _PLACE_BEFORE.precedes(text, start, within=6) or (
        ends_line and _LINE_START.precedes(text, start, within=10)
    )
