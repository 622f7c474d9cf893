"""A mail thread, and the parts of it that are read."""

import re
from dataclasses import dataclass

from coquina.mail.markup import html_text, is_html, is_html_reply, without_images

# What a mail leaves behind when an export puts it on one line.
_PUNCTUATED = re.compile(r":(?:\d\d| \S+@|.{0,200}?:)|>:")
_CLOSINGS = ("egards", "Grüß", "ordial", "aludo", "groet", "onfiden", "ertraulich", "Sent from")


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
    """A quick test that spares most short texts the rules."""
    if "\n" in text or "\r" in text or "<" in text or "--" in text or "\\n" in text:
        return True
    if ":" in text and (";base64," in text or _PUNCTUATED.search(text)):
        return True
    if "##-" in text or "\u2028" in text or text.endswith(("iPhone", "iPad", "gesendet")):
        return True
    if len(text) > 100:
        for closing in _CLOSINGS:
            if closing in text:
                return True
    return False
