"""Chinese, Japanese, Korean and Thai names, which have no capitals and often no spaces around.

A name is a listed surname and a given name, borne out by a cue or by its characters.
"""

import re
from collections.abc import Iterator
from functools import cache

from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list

_HAN = r"[\u3400-\u9fff々]"
_KATAKANA = r"[\u30a1-\u30fc]"
_HANGUL = r"[\uac00-\ud7a3]"
_HAS_HAN_OR_KANA = LazyPattern(r"[\u3040-\u30ff\u3400-\u9fff]")
_HAS_EAST_ASIAN = LazyPattern(r"[\u0e01-\u0e4e\u3040-\ud7a3]")
_HAS_KANA = LazyPattern(r"[\u3040-\u30ff]")

_CHINESE_NAMING = LazyPattern(
    r"(?:叫|叫做|我姓|姓名|名字|[系繫絡件货貨卡]人|[户戶]名)[是为為]?[:：\s]*\Z"
)
_CHINESE_HINT = LazyPattern(
    r"(?:我是|本人|客[户戶服]|用[户戶]|同事|[经經]理|[联聯][系繫]|[找给給：])\Z"
)
_CHINESE_TITLE = LazyPattern(r"先生|女士|小姐|太太|[经經]理|老[师師]|[医醫]生|[师師]傅|教授|主任")
# Surnames that seldom mean anything else.
_ONLY_SURNAMES = frozenset(
    "王李张張刘劉陈陳杨楊赵趙吴吳郑鄭郭邓鄧冯馮曹彭袁蔡蒋蔣魏吕呂卢盧姚崔谭譚廖"
)
_CHINESE_FUNCTION_WORDS = frozenset(
    "的了是在和与與我你您他她们們说說请請想要有不这這那吗嗎呢就也都已把被给給"
)

_JAPANESE_NAME = LazyPattern(
    rf"{_HAN}++(?:[ 　]{_HAN}{{1,3}}+(?!{_HAN}))?|{_KATAKANA}++(?:[ 　]{_KATAKANA}++)?"
)
_JAPANESE_TITLE = LazyPattern(r"(?:様|氏|殿|先生|部長|課長|社長)\Z")
_JAPANESE_AFTER = LazyPattern(r" ?(?:さん|さま|様|くん|ちゃん|と申し|と言います|といいます)")
_JAPANESE_NAMING = LazyPattern(r"(?:名前|氏名|名義|担当者?|宛名)(?:は|[:：])[\s、]*\Z")
_KANA_GIVEN_NAME = LazyPattern(r"[ 　]?[\u3041-\u3096]{2,4}?(?=さん|様|と申し|です)")

_KOREAN_WORD = LazyPattern(rf"{_HANGUL}++")
_KOREAN_TITLE = LazyPattern(r" ?(?:님|씨|고객님|선생님|과장|대리|부장|팀장)")
_KOREAN_ENDING = LazyPattern(
    rf"입니다|이?라고|이에요|예요|인데|이고|에게|한테|께서?|[은는이가을를의와과도]?(?!{_HANGUL})"
)
_KOREAN_NAMING = LazyPattern(r"(?:저는|이름은?|성함은?|성명|담당자|예금주)[:\s]+\Z")

_THAI = r"(?:(?!ครับ|ค่ะ|คะ)[\u0e01-\u0e4e])"
_THAI_NAMING = LazyPattern(
    rf"(?:(?:ผม|ฉัน|หนู|เรา)ชื่อ|ชื่อ(?:-นามสกุล)?:) ?({_THAI}{{2,16}}(?: {_THAI}{{2,20}}+)?)"
)


def find_east_asian_names(text: str) -> Iterator[Span]:
    if not _HAS_EAST_ASIAN.regex.search(text):
        return
    if _HAS_HAN_OR_KANA.regex.search(text):
        yield from _japanese(text)
        if not _HAS_KANA.regex.search(text):
            yield from _chinese(text)
    yield from _korean(text)
    yield from (Span(*match.span(1), "PERSON") for match in _THAI_NAMING.regex.finditer(text))


def _is_word(characters: str) -> bool:
    entry = shipped_lexicon()[characters]
    return entry.foreign >= 7 and len(characters) > 1


@cache
def _chinese_start() -> re.Pattern[str]:
    surnames = sorted(word_list("chinese_surnames"), key=len, reverse=True)
    return re.compile(rf"(?=({'|'.join(surnames)})({_HAN}{{0,2}}))")


@cache
def _given_name_characters() -> frozenset[str]:
    return frozenset("".join(word_list("given_name_characters")))


def _chinese(text: str) -> Iterator[Span]:
    reach = 0
    for match in _chinese_start().finditer(text):
        if match.start() >= reach and (end := _chinese_end(text, match)):
            reach = end
            yield Span(match.start(), end, "PERSON")


def _chinese_end(text: str, match: re.Match[str]) -> int | None:
    start, (middle, end) = match.start(), match.span(2)
    is_named = _CHINESE_NAMING.precedes(text, start, within=8)
    if not is_named and _is_word(text[max(0, start - 1) : start + 1]):
        return None
    for stop in range(middle, end + 1):
        if _CHINESE_TITLE.regex.match(text, stop) and not _is_word(text[start:stop]):
            return stop
        if text[stop : stop + 1] in _CHINESE_FUNCTION_WORDS:
            end = stop
            break
    usual = _given_name_characters()
    if end - middle == 2 and text[end - 1] not in usual and _is_word(text[end - 1 : end + 1]):
        end -= 1
    given = text[middle:end]
    if is_named:
        return end
    if not given or _is_word(text[start:end]):
        return None
    starts_word = _is_word(text[start : middle + 1])
    if _CHINESE_HINT.precedes(text, start, within=2) and not starts_word and not _is_word(given):
        return end
    is_whole = not text[end : end + 1].isalpha() or text[end] in _CHINESE_FUNCTION_WORDS
    if match[1] in _ONLY_SURNAMES and is_whole and not starts_word and not _is_word(given):
        return end
    if len(given) == 2 and usual.issuperset(given):
        return None if starts_word and _is_word(text[end - 1 : end + 1]) else end
    if given[0] in usual and not starts_word and not _is_word(text[middle : middle + 2]):
        return middle + 1
    return None


def _japanese(text: str) -> Iterator[Span]:
    for match in _JAPANESE_NAME.regex.finditer(text):
        start, end = match.span()
        title = _JAPANESE_TITLE.regex.search(text, max(start, end - 2), end)
        end = title.start() if title else end
        is_cued = bool(
            _JAPANESE_AFTER.regex.match(text, end)
            or _JAPANESE_NAMING.precedes(text, start, within=8)
        )
        name = text[start:end]
        if not 2 <= len(name) <= (7 if name[0] > "\u3400" else 24):
            continue
        surname = _japanese_surname(name)
        if surname == name and (given := _KANA_GIVEN_NAME.regex.match(text, end)):
            end = end if is_cued or given[0][0] in "のはがをに" else given.end()
        is_word = _is_word(name) or _is_word(name[:2]) or _is_word(match[0])
        rest = name[len(surname) :].strip()
        is_given_name = not _is_word(rest[:2]) or shipped_lexicon()[rest].first_name
        if (surname and (is_cued or is_given_name)) or (is_cued and not is_word):
            yield Span(start, end, "PERSON")


def _japanese_surname(name: str) -> str:
    for head in (name[:3], name[:2]):
        if head[0] > "\u3400" and (entry := shipped_lexicon()[head]).surname and entry.foreign < 11:
            return head
    return ""


def _korean(text: str) -> Iterator[Span]:
    for word in _KOREAN_WORD.regex.finditer(text):
        start, end = word.start(), word.start() + 3
        if len(word[0]) < 3 or word[0][0] not in word_list("korean_surnames"):
            continue
        name = text[start:end]
        has_title = _KOREAN_TITLE.regex.match(text, end)
        if _is_word(name) or not (has_title or _KOREAN_ENDING.regex.match(text, end)):
            continue
        is_usual = _given_name_characters().issuperset(name[1:])
        is_cued = has_title or _KOREAN_NAMING.precedes(text, start, within=8)
        is_plain = _is_word(name[:2]) or name[2] in "을를는가의에도고서다요"
        is_word_and_ending = _is_word(name[:2]) and name[2] in "은도인한해자성기선상일"
        if (is_usual and (is_cued or not is_word_and_ending)) or (is_cued and not is_plain):
            yield Span(start, end, "PERSON")
