"""HTML as text."""

import re

_HTML = re.compile(r"\s*<(?:!doctype html|html|body|div|p|table)[\s>]", re.IGNORECASE)


def is_html(text: str) -> bool:
    return bool(_HTML.match(text))


def html_text(html: str) -> str:
    from inscriptis import get_text

    # Layout tables come out padded with spaces, which would be paid for as tokens.
    lines = (" ".join(line.split()) for line in get_text(html).splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
