"""Reading a label's name and description as English."""

import re

_WORD_BOUNDARY = re.compile(
    r"[\W_]+(?<!')|(?<=[a-z])(?=[A-Z][a-z]|[A-Z]{2})|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})"
)
_CATCH_ALL = re.compile(
    r"(all |any )?others?( (issue|question|topic|request|problem)s?)?|misc(ellaneous)?"
    r"|general( (question|[ei]nquiry|[ei]nquiries)s?)?|none( of (the above|these))?|n a"
    r"|unknown|unrelated|irrelevant|uncategori[sz]ed|unclassified|fallback"
    r"|(any|every|some)thing else|off topic|out of scope"
)
_JUDGEMENT = re.compile(
    r"((very|not|non|no|is|likely) )*(positive|negative|neutral|mixed|pos|neg|good|bad"
    r"|(un)?happy|angry|sad|(dis|un)?satisfied|spam|ham|legit(imate)?|toxic|abus(e|ive)|offensive"
    r"|hate(ful)?|rude|polite|(un)?safe|clean|sarcastic|ironic|fake|true|false|yes|no"
    r"|urgent|critical|high|medium|low|normal|routine|[1-5] stars?)"
    r"( (sentiment|review|feedback|tone|speech|language|priority|urgency|message|email))?"
)


def as_words(name: str) -> str:
    """Turn `card_arrival`, `CardArrival` or `CARD-ARRIVAL` into `card arrival`."""
    return " ".join(_WORD_BOUNDARY.sub(" ", name).lower().split()) or name


def is_catch_all(name: str) -> bool:
    """Whether the name means "none of the rest", and so says nothing about its texts."""
    return _CATCH_ALL.fullmatch(as_words(name)) is not None


def is_judgement(name: str) -> bool:
    """Whether the name is a verdict on a text, such as its tone, rather than its topic."""
    return _JUDGEMENT.fullmatch(as_words(name)) is not None


def phrasings(name: str, description: str) -> list[str]:
    """Texts whose average meaning stands for the label."""
    words = as_words(name)
    # The encoder was trained on sentences, and places a bare word less well.
    named = [words, f"I have a question about {words}."]
    if not description.strip():
        return named
    return [*named, description, f"{words}: {description}"]
