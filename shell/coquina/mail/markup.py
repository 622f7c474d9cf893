"""HTML as text, with its quotations marked by ">" as in plain mail."""

import re
from functools import cache
from html import unescape
from typing import Any
from urllib.parse import unquote

_IMAGE = re.compile(
    r"data:image/[\w.+-]{1,40}(?:;[\w=.-]{1,80}){0,3};base64,(?:[A-Za-z0-9+/=]|%[23][BDF])++"
    # Wrapped data: whole lines of it, then a shorter one that no word could be mistaken for.
    r"(?:(?:\s{1,2}[A-Za-z0-9+/]{60,}+=*+)++"
    r"(?:\s{1,2}(?:[A-Za-z0-9+/]++(?:=++|(?=[\"')]))|(?:[A-Za-z0-9+/]{4}){6,}+))?"
    r"|\r?\n[A-Za-z0-9+/]++=++)?"
)
_OPENING = re.compile(
    r"[\s\ufeff]*+(?:<\?xml[^<>]*+>\s*+)?<(?:!doctype html|!--|(?:html|head|body|meta|style|div|p"
    r"|span|font|table|br|b|strong|em|i|u|a|h[1-6]|ul|ol|img|center|blockquote|pre)[\s>/])",
    re.IGNORECASE,
)
_STRUCTURE = re.compile(
    r"</(?:html|body|div|p|span|font|table|h[1-6]|ul|ol|blockquote|pre)>|<br ?/?>|<body|<img "
    r"|\S<p>",
    re.IGNORECASE,
)
# Someone who writes about a tag puts a space or a quotation mark before it.
_BREAK = re.compile(r"(?<=[\w.,!?>])<br ?/?>", re.IGNORECASE)
_REPLY = re.compile(
    r"<(?:div|blockquote)\s[^<>]{0,300}?(?:type=[\"']?cite|divRplyFwdMsg"
    r"|(?:gmail|protonmail|freshdesk|zmail)_(?:quote|extra)|yahoo_quoted)",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"<(?=[\w.+-]++@[\w.-]++>)")
# Left alone are the elements that hold no others, and those whose content is not shown.
_NESTING = re.compile(
    r"<(/?)(?!(?:br|hr|img|meta|link|input|col|area|wbr|html|head|body|title|style|script)[\s/>])"
    r"([a-z][\w:-]*+)(?=[\s>])([^<>]*+)>",
    re.IGNORECASE,
)
_ATTRIBUTE = re.compile(
    r"""\s(?:href|title|alt|value|email|data-[\w-]{1,40})=(?:"([^"<>]*+)"|'([^'<>]*+)'|([^\s<>]++))""",
    re.IGNORECASE,
)
_INDENT = re.compile(r"border: ?none(?!;\s*border-left)", re.IGNORECASE)
_INLINE = frozenset({"span", "font", "b", "i", "u", "a", "strong", "em"})
# The parser silently drops all that follows an element nested 256 deep.
_MAX_DEPTH = 150
_MAX_QUOTE_MARKS = 12
# Noncharacters, which no text holds, carry the edges of quotations through the conversion.
_QUOTE, _UNQUOTE = "\ufdd0", "\ufdd1"


def without_images(text: str) -> str:
    if ";base64," not in text:
        return text
    rest = _IMAGE.sub("", text)
    return rest if rest.strip() else "[image]"


def is_html(text: str) -> bool:
    """Whether the text is written in HTML, rather than about it."""
    if "<" not in text or "```" in text:
        return False
    if _OPENING.match(text):
        return bool(_STRUCTURE.search(text))
    if "`" in text:
        return False
    subject, _, body = text.partition("\n\n")
    is_subject = "\n" not in subject and not subject.rstrip().endswith((":", "?", "."))
    if is_subject and _OPENING.match(body) and body.rstrip().endswith(">"):
        return bool(_STRUCTURE.search(body))
    return bool(_REPLY.search(text) or (_BREAK.search(text) and "\n" not in _between_breaks(text)))


def _between_breaks(text: str) -> str:
    return re.sub(r">\r?\n", ">", text.strip())


def is_html_reply(html: str) -> bool:
    """Whether a mail program marked a part of it as quoted."""
    return bool(_REPLY.search(html))


def attribute_values(html: str) -> list[str]:
    """The targets of links, and the like. They are not in the text, yet may say whose it is."""
    values = dict.fromkeys(map("".join, _ATTRIBUTE.findall(without_images(html))))
    return [re.sub(r"(?i)^mailto:", "", unquote(unescape(value))) for value in values if value]


def html_text(html: str) -> str:
    """The text that a browser would show. Lines of a `blockquote` start with ">"."""
    from inscriptis import get_text

    html = without_images(html).replace(_QUOTE, "").replace(_UNQUOTE, "").replace("\0", "")
    html = _ADDRESS.sub("&lt;", html.encode(errors="replace").decode())
    # Help desks append to a finished document, and the parser would stop at its end.
    html = re.sub(r"(?i)</(?:body|html)>", "", html)
    lines: list[str] = []
    depth = 0
    for line in get_text(_with_quote_edges(html), _config()).splitlines():
        depth += line.count(_QUOTE)
        words = " ".join(line.replace(_QUOTE, "").replace(_UNQUOTE, "").split())
        if words:
            lines.append(f"{'>' * min(depth, _MAX_QUOTE_MARKS)} {words}".lstrip())
        elif lines and lines[-1]:
            lines.append("")
        depth = max(0, depth - line.count(_UNQUOTE))
    return "\n".join(lines).strip()


def _with_quote_edges(html: str) -> str:
    quotes: list[bool] = []
    # An element counts until it is closed in turn, so that the parser is never deeper than this.
    opened: list[str] = []

    def rewritten(tag: re.Match[str]) -> str:
        closes, name = bool(tag[1]), tag[2].lower()
        if not closes:
            opened.append(name)
        too_deep = len(opened) > _MAX_DEPTH
        if closes and opened[-1:] == [name]:
            opened.pop()
        kept = ("" if name in _INLINE else "<hr>") if too_deep else tag[0]
        if name != "blockquote":
            return kept
        if closes:
            return f"<hr>{_UNQUOTE}<hr>{kept}" if quotes and quotes.pop() else kept
        # Editors indent the writer's own text with a blockquote that has no border.
        quotes.append(not _INDENT.search(tag[3]) or "cite" in tag[3])
        return f"{kept}{_QUOTE}<hr>" if quotes[-1] else kept

    return _NESTING.sub(rewritten, html)


@cache
def _config() -> Any:
    """Tables are read row by row: set side by side, the lines of a layout's cells would mix."""
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_properties import Display
    from inscriptis.model.config import ParserConfig
    from inscriptis.model.html_element import HtmlElement
    from inscriptis.model.tag import CustomHtmlTagHandlerMapping

    rows = {name: HtmlElement(display=Display.block) for name in ("table", "tr")}
    cells = {name: HtmlElement(display=Display.inline, suffix=" ") for name in ("td", "th")}
    unhandled: dict[str, Any] = dict.fromkeys(rows | cells)
    return ParserConfig(
        css=CSS_PROFILES["strict"] | rows | cells,
        custom_html_tag_handler_mapping=CustomHtmlTagHandlerMapping(unhandled, unhandled),
    )
