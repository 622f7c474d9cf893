"""A mail thread, and the parts of it that are read."""

import re
from dataclasses import dataclass

from coquina.mail import phrases
from coquina.mail.markup import html_text, is_html, is_html_reply, without_images

# Each rule needs one of these signs, and looking for them costs far less than the rules do.
_MARKS = re.compile(r"[@>\[]|:(?:\r|\n|//)|ref:|::|\+\d\d|\d{3}[ ./)-]{1,2}\d")
_STEMS = (
    *("phone", "ipad", "android", "samsung", "galaxy", "huawei", "blackberry", "outlook", "yahoo"),
    *("mobile", "proton", "windows", "www.", "this line", "extern", "outside", "important"),
    *phrases.SECRET.split("|"),
)
_FLAT_MARKS = re.compile(r":\d\d.{0,160}:|@(?<=\w@).{0,100}:(?!/)|;base64,")
_FLAT_STEMS = ("egards", "Grüß", "ordial", "aludo", "groet", "onfiden", "ertraulich", "Sent from")


@dataclass(frozen=True, slots=True)
class Thread:
    """A text, and the parts of it that make up its newest message."""

    whole: str
    """The text itself or, for HTML, its conversion to text. Inline images are gone."""
    spans: tuple[tuple[int, int], ...]
    """The start and the end of each part of `whole` that is read, in order."""

    @property
    def newest(self) -> str:
        """The parts that are read, with an empty line between them."""
        return "\n\n".join(self.whole[start:end] for start, end in self.spans)


def read_thread(text: str) -> Thread:
    """Find the newest message in a text, plain or HTML, and say where it stands.

    The parts are those that `newest_message` returns.
    """
    if not _may_be_mail(text):
        return Thread(text, ((0, len(text)),))
    # Its patterns take longer to compile than most commands take to start.
    from coquina.mail.messages import spans_to_read

    whole = without_images(text)
    is_reply = False
    if is_html(whole):
        is_reply = is_html_reply(whole)
        whole = html_text(whole) or whole
    return Thread(whole, spans_to_read(whole, is_reply=is_reply) or ((0, len(whole)),))


def newest_message(text: str) -> str:
    """The text less quoted history, signatures and disclaimers.

    HTML becomes text, and inline images go. If the newest message cannot stand alone, as with a
    bare forward or "Any news?", the one before it is kept too. A text that is not mail is returned
    unchanged, and a text with words never comes back empty.
    """
    return read_thread(text).newest if _may_be_mail(text) else text


def _may_be_mail(text: str) -> bool:
    if "<" in text or "--" in text or "##-" in text:
        return True
    if ":" in text and (text.count(":") > 2 or _FLAT_MARKS.search(text)):
        return True
    if "\n" in text or "\r" in text or "\\n" in text or "\u2028" in text:
        return ":" in text[:12] or bool(_MARKS.search(text)) or _has_any(text.lower(), _STEMS)
    if len(text) > 100:
        return _has_any(text, _FLAT_STEMS) or text.endswith("gesendet")
    return text.endswith(("iPhone", "iPad", "gesendet"))


def _has_any(text: str, stems: tuple[str, ...]) -> bool:
    for stem in stems:  # noqa: SIM110 (a generator would double the cost)
        if stem in text:
            return True
    return False
