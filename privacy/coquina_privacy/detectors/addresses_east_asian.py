"""Chinese, Japanese and Korean street addresses, which run from the region down to the house."""

from collections.abc import Iterator

from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span

# Without the words that lead up to an address, since no space divides them from it.
_HAN = r"(?:(?![到至在是为為往址于於])[\u3400-\u9fff々ヶケノ])"
_HANGUL = r"[\uac00-\ud7a3]"
_HOUSE = r"\d{1,5}+(?:[巷弄]\d{1,4}){0,2}[号號]|\d{1,3}+(?:丁目|番地|[-ー]\d{1,3}+(?![\d./]))"
_WITHIN = (
    r"(?:[-ー, ]{0,2}\d{1,4}+(?:番地?|[号號]室?|[楼樓栋棟幢室层層階동호층]|单元)|[-ー]?\d{1,4})"
)
_CHINESE_OR_JAPANESE = LazyPattern(
    rf"(?:〒?\d{{3}}-\d{{4}}\s?)?(?<!{_HAN})(?P<place>{_HAN}{{4,40}}+)(?:{_HOUSE}){_WITHIN}{{0,6}}"
)
_REGION_THEN_STREET = LazyPattern(r".[市区區县縣郡镇鎮].")
_KOREAN_REGION = rf"{_HANGUL}{{2,8}}+(?<=[도시구군읍면]) "
_KOREAN_STREET = rf"{_HANGUL}{{2,9}}+(?<=[로길]) ?\d{{1,4}}+(?:번?길 ?\d{{1,4}}+)?"
_KOREAN = LazyPattern(
    rf"(?<!{_HANGUL})(?:{_KOREAN_REGION}){{1,4}}{_KOREAN_STREET}"
    rf"(?![.,]?\d|[원개번회시분일월년명%]){_WITHIN}{{0,6}}"
)


def find_east_asian_addresses(text: str) -> Iterator[Span]:
    for match in _CHINESE_OR_JAPANESE.regex.finditer(text):
        # "3号" is also the third of the month.
        if _REGION_THEN_STREET.regex.search(match["place"]) and not match["place"].endswith("月"):
            yield Span(*match.span(), "ADDRESS")
    yield from (Span(*match.span(), "ADDRESS") for match in _KOREAN.regex.finditer(text))
