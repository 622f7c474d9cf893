"""The last digits of a card or an account, where the text says that is what they are."""

import re
from collections.abc import Iterator

from coquina_privacy.detectors.reading import Reading
from coquina_privacy.patterns import LazyPattern, word_set
from coquina_privacy.spans import Span

_CARD_WORDS = word_set("""
    card cards visa mastercard amex maestro debit karte kreditkarte carte tarjeta carta kaart
    creditcard kort kortet cartão
""")
_ACCOUNT_WORDS = word_set("account acct iban checking savings konto compte cuenta conto rekening")
_CUE_WORDS = _CARD_WORDS | word_set("""
    end ends ending ended last endet endend endziffern endung letzten terminant termine terminada
    termina terminante derniers últimos ultime eindigend eindigt laatste ender slutter slutar
""")
_DIGITS = LazyPattern(r"[0-9](?<![0-9].)[0-9]{3,5}(?![0-9]|[.,/-][0-9])")
_HIDDEN_PART = LazyPattern(r"(?:[*•●]{3}|xxx|•{2})[ -]?\Z", re.IGNORECASE)
_ENDING = LazyPattern(
    r"""(?: \b(?:end(?:s|ing|ed|et|end)|starts|starting|begins|beginning|termin\w+|finissant|finisce
               |acaba\w*|eindig\w+|ender|slutter|slutar|endziffern|endung)
            (?:\ (?:in|with|on|auf|mit|par|en|em|con|per|op|på|the|digits)){0,3}
          | (?P<digits>\b(?:last|first|letzten|derniers|últimos|ultime|laatste|sidste|sista)
            \ (?:4|6|four|six|vier|quatre|cuatro|quattro|fire|fyra)\b
            (?!\ (?:days|weeks|months|years|payments|orders))[^\d.\n]{0,40})
          | (?P<brand>\b(?:visa|mastercard|amex|card)) )[ :\#(.*x…-]{1,6}\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_OTHER_NOUN = LazyPattern(r"order|invoice|ticket|code|plan|contract|trial|subscription")
_UNIT = LazyPattern(r" ?(?:[$€£%]|(?:usd|eur|euros?|dollars|pounds|gbp|kr|times)\b)", re.IGNORECASE)


def find_partial_cards(reading: Reading) -> Iterator[Span]:
    text, lower = reading.text, reading.lower
    if "9999" not in reading.shape:
        return
    if _CUE_WORDS.isdisjoint(reading.words) and not (
        "***" in text or "xxx" in lower or "•" in text
    ):
        return
    for digits in _DIGITS.regex.finditer(text):
        start, end = digits.span()
        is_year = "1990" <= digits[0] < "2050" and len(digits[0]) == 4
        before = lower[max(0, start - 70) : start]
        if _HIDDEN_PART.precedes(text, start, within=5):
            if text.startswith("**", end):
                continue  # Bold type.
        elif ending := _ENDING.regex.search(before):
            is_other = _OTHER_NOUN.regex.search(
                before[max(0, ending.start() - 16) : ending.start()]
            )
            if is_other or _UNIT.regex.match(text, end):
                continue
            if is_year and (ending["brand"] or not _names_a_card(before[: ending.end()])):
                continue
            if ending["brand"] and (len(digits[0]) > 4 or digits[0].endswith("00")):
                continue
        else:
            continue
        yield Span(start, end, _kind(before))


def _names_a_card(before: str) -> bool:
    return any(word in before for word in _CARD_WORDS)


def _kind(before: str) -> str:
    if "ssn" in before or "social" in before:
        return "NATIONAL_ID"
    is_account = not _names_a_card(before) and any(word in before for word in _ACCOUNT_WORDS)
    return "ACCOUNT" if is_account else "CARD"
