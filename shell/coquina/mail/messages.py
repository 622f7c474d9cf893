"""The messages of a thread that are read: the newest, and those that it leans on."""

import re

from coquina.mail import phrases as p
from coquina.mail.history import Split, split_history, subject_prefix
from coquina.mail.lines import Line, joined, split_lines
from coquina.mail.wrapping import GREETING, before_contact_details, is_name, is_sign_off, own_words

_I = re.IGNORECASE
_FORM = re.compile(p.FORM, _I)
_LEANS = re.compile(rf"(?<!\w)(?:{p.ASKS_AGAIN}|{p.POINTS_BELOW})(?:(?<!\w)|(?!\w))", _I | re.M)
_ANSWERS_BELOW = re.compile(rf"\b(?:{p.ANSWERS_BELOW})", _I)
_SAYS_NOTHING = re.compile(rf"\b(?:{p.THANKS}|{p.SIGN_OFF}|{p.EMPTY_WORD})\b", _I)
_MYSELF = re.compile(rf"\b(?:{p.MYSELF})\b", _I)
_THIS = re.compile(rf"\b(?:{p.THIS})\b", _I)
_WORD = re.compile(r"\w+")
_SHORT_MESSAGE = 20
_SHORT_NOTE = 10
# Beyond this, all that remains is read, so that a long chain is not searched again and again.
_MAX_MESSAGES = 12


def spans_to_read(whole: str, *, is_reply: bool) -> tuple[tuple[int, int], ...]:
    """Empty if nothing is to be left out, or if nothing would remain."""
    everything, flat = split_lines(whole)
    lines = everything
    is_reply = is_reply or bool(subject_prefix(whole))
    read: list[Line] = []
    for depth in range(_MAX_MESSAGES):
        split = split_history(lines, flat=flat, is_reply=is_reply or depth > 0)
        has_history = bool(split.earlier or split.subject)
        own = own_words(whole, split.own, in_thread=has_history or is_reply or depth > 0)
        read += own
        if not has_history or _stands_alone(own, split, flat):
            break
        # Flattened, a subject runs on into the body of its message.
        subject = [split.subject] if split.subject else []
        lines = subject + split.earlier if flat else split.earlier
        if not flat:
            known = {_topic(line.text) for line in read}
            read += [line for line in subject if _topic(line.text) not in known]
    else:
        read += lines
    if read == everything or not any(_WORD.search(line.text) for line in read):
        return ()
    return joined(whole, read)


def _topic(subject: str) -> str:
    prefix = subject_prefix(subject)
    return subject[prefix.end() :] if prefix else subject


def _stands_alone(own: list[Line], split: Split, flat: bool) -> bool:
    lines = [line for line in own if line.text]
    is_forward = split.is_forward
    if lines and (prefix := subject_prefix(lines[0].text)):
        is_forward = is_forward or bool(prefix["forward"])
        lines[:1] = [lines[0].after(prefix.end())] if flat else []
    if lines and (greeting := GREETING.match(lines[0].text)):
        lines[0] = lines[0].after(greeting.end())
    said = [line for line in lines if not (is_sign_off(line) or is_name(line.text))]
    if said and said[-1].text.endswith(":"):
        return False
    lines = before_contact_details([line for line in lines if line.text])
    while len(lines) > 1 and (is_sign_off(lines[-1]) or is_name(lines[-1].text)):
        lines.pop()
    text = "\n".join(line.text for line in lines)
    if _ANSWERS_BELOW.search(text):
        return False
    count = len(_WORD.findall(text))
    # A web form announces its message, and sets it under headers as if it were history.
    is_first = split.subject and not subject_prefix(split.subject.text)
    if is_first and count <= 2 * _SHORT_MESSAGE and _FORM.search(text) and not _MYSELF.search(text):
        return False
    if count > _SHORT_MESSAGE:
        return True
    if split.subject and text == _topic(split.subject.text):
        return False
    is_request = _MYSELF.search(text) or (count > 4 and text.endswith((".", "?", "!")))
    if is_forward and count <= _SHORT_NOTE and (_THIS.search(text) or not is_request):
        return False
    return bool(_WORD.search(_SAYS_NOTHING.sub("", text))) and not _LEANS.search(text)
