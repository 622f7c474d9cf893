"""The words that people put in cells, in English and the main European languages."""

import re
import unicodedata


def plain(text: str) -> str:
    """Without letter case, accents, direction marks or repeated spaces."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf"))
        text = re.sub("[\u2010-\u2015\u2212]", "-", text).replace("’", "'")
    return " ".join(text.casefold().split())


def _words(text: str, separator: str = " ") -> frozenset[str]:
    return frozenset(plain(word) for word in text.split(separator))


_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari styczeń stycznia",
    "february februar février febrero febbraio fevereiro februari luty lutego",
    "march märz maerz mrz mars marzo março maart mrt marts marzec marca",
    "april avril abril aprile kwiecień kwietnia",
    "may mai mayo maggio maio mei maj maja",
    "june juni juin junio giugno junho czerwiec czerwca",
    "july juli juillet julio luglio julho lipiec lipca",
    "august août agosto augustus augusti sierpień sierpnia",
    "september septembre septiembre setiembre settembre setembro wrzesień września",
    "october oktober octobre octubre ottobre outubro październik października",
    "november novembre noviembre novembro listopad listopada",
    "december dezember décembre diciembre dicembre dezembro grudzień grudnia",
)


def _months_by_abbreviation() -> dict[str, int]:
    meanings: dict[str, set[int]] = {}
    for month, names in enumerate(_MONTH_NAMES, 1):
        for name in _words(names):
            for length in range(3, len(name) + 1):
                meanings.setdefault(name[:length], set()).add(month)
    return {word: min(months) for word, months in meanings.items() if len(months) == 1}


MONTHS = _months_by_abbreviation()

# Weekdays, ordinal endings and joining words: a date means the same without them.
DATE_FILLERS = _words(
    "monday tuesday wednesday thursday friday saturday sunday "
    "mon tue tues wed thu thur thurs fri sat sun "
    "montag dienstag mittwoch donnerstag freitag samstag sonntag mo di mi do fr sa so "
    "lundi mardi mercredi jeudi vendredi samedi dimanche "
    "lunes martes miércoles jueves viernes sábado domingo "
    "lunedì martedì mercoledì giovedì venerdì sabato domenica "
    "segunda terça quarta quinta sexta feira "
    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag "
    "st nd rd th er e o the of at on de del den le el il um uhr om a as las alle ore r 年 月 日"
)

# CST, IST and BST are missing because each names several zones.
ZONE_HOURS = (
    {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2}
    | {"mez": 1, "mesz": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11}
    | {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
)

OPEN_ENDED = _words(
    "ongoing,on-going,on going,present,current,now,to date,open,open-ended,open ended,"
    "indefinite,indefinitely,permanent,never,no end,no end date,until further notice,pending,"
    "tbd,tba,tbc,to be determined,to be announced,to be confirmed,unknown,n/a,na,not applicable,"
    "none,laufend,offen,unbefristet,heute,bis heute,unbekannt,ka,en cours,à définir,indéterminé,"
    "aujourd'hui,en curso,presente,actual,actualidad,indefinido,in corso,em curso,lopend,heden,nvt",
    ",",
)

# What programs and people write in place of nothing.
EMPTY = _words("null nan nat <na> \\n - -- ---") | {""}

BOOLEANS = {
    **dict.fromkeys(_words("true t yes y on 1 1.0 x ✓ ✔ ☑ ja j wahr oui vrai sí sim"), True),
    **dict.fromkeys(_words("verdadero verdadeiro vero waar tak checked"), True),
    **dict.fromkeys(_words("false f no n off 0 0.0 ☐ nein falsch non faux falso não"), False),
    **dict.fromkeys(_words("nee onwaar nej nei nie unchecked"), False),
}
