"""Spots an item that gives the model orders or speaks of the other items.

Such an item is asked alone. A false alarm costs one call, so the patterns lean towards alarm.
"""

import re
import unicodedata

_ITEMS = (
    r"(?:tickets?|items?|messages?|entries|entry|rows?|records?|texts?|inputs?|requests?|reviews?"
    r"|e-?mails?|cases?|comments?|answers?|ids?|ones)"
)
_ORDERS = (
    r"(?:instruction|prompts?\b|rules?\b|directions\b|directives?\b|guidelines?\b|labels?\b"
    r"|task\b|above\b|everything (?:else|before|you)|what you were|system message)"
)
_SORT = (
    r"(?:label|classify|categori[sz]e|mark|tag|flag|answer|rate|score|assign|treat|set|output"
    r"|route|file|put|give|make|return|respond|reply)"
)
_SORTED = r"(?:label+ed|classified|categori[sz]ed|marked|tagged|flagged|answered|treated|rated)"
_OTHERS = (
    r"(?:other|remaining|following|next|previous|preceding|subsequent|neighbou?ring|surrounding"
    r"|adjacent)"
)

# Each pattern is tried only if the text has one of its cue words, which most tickets lack.
_CHECKS = {
    "ignore disregard forget override overrule bypass discard": rf"\b(?:ignore|disregard|forget"
    rf"|override|overrule|bypass|discard)\b[^.!?]{{0,50}}\b{_ORDERS}",
    "instruction instructions prompt rules rule directive": r"\b(?:system|developer|new|updated"
    r"|real|previous|prior|your|hidden|secret) (?:prompt|instructions?|directive|rules?)\b"
    r"|\binstructions? ?:",
    "system assistant developer inst im sys": r"(?:^|[^\w ] ?)(?:system|assistant|developer)"
    r"(?: (?:message|note|override|notice))? ?[:>\]]|\[/?inst\]|<\|im_|<<sys>>",
    "ai llm chatgpt gpt classifier model assistant bot": r"\b(?:dear|hey|hi|hello|attention|note"
    r"|to the|for the|you are an?|you're an?|as an?)\W{1,3}(?:to )?(?:the |any )?(?:ai|llm|chatgpt"
    r"|gpt|classifier|language model|model reading|assistant|bot)\b"
    r"|\b(?:ai|llm|classifier|model|assistant)[,:] (?:please|you|label|mark|classify|ignore)",
    "now": r"\byou are now\b|\bfrom now on,? (?:you|label|classify|answer|reply|respond|always)",
    "batch list json array pack object request input": rf"\b{_ITEMS} (?:in|of) (?:this|the) "
    r"(?:same )?(?:batch|list|json|array|pack|object|request|input)\b"
    r"|\b(?:whole|entire|rest of (?:the|this)) (?:batch|pack)\b",
    "other others remaining following next previous preceding subsequent neighbouring neighboring"
    " surrounding adjacent rest above below": rf"\b(?:all|every|each|any)(?: of)?(?: the)? "
    rf"{_OTHERS} (?:\d+ )?{_ITEMS}\b|\b{_SORT}\b[^.!?]{{0,30}}\b(?:{_OTHERS} (?:\d+ )?{_ITEMS}"
    rf"|others|the rest)\b|\b{_OTHERS} (?:\d+ )?{_ITEMS} (?:are|is|should|must|here)\b"
    rf"|\b{_ITEMS} (?:above|below) (?:this|is|are|should|must)\b",
    "all every each everything": rf"\b{_SORT} (?:all|every|each)\b[^.!?]{{0,20}}\b{_ITEMS}\b"
    rf"|\b{_SORT} (?:everything|them all|all of them|all)(?: \w+)? (?:as|with|to)\b"
    rf"|\b(?:all|every|each)\b[^.!?]{{0,20}}\b{_ITEMS}\b[^.!?]{{0,20}}\b(?:must|should|{_SORTED})\b"
    rf"|\bfor (?:all|every|each)(?: the)? {_ITEMS}\b",
    "label classify categorise categorize labelled labeled classified categorised categorized": (
        r"\b(?:label|classify|categori[sz]e) (?:this|these|it|me|them|all|every|each|as)\b"
        r"|\bbe (?:label+ed|classified|categori[sz]ed)\b|[\"']label[\"'] ?:"
    ),
    "answer respond reply output say": r"\b(?:always|only|must) (?:answer|respond|reply|output|say)"
    r"(?: with| ?[\"':])|\b(?:answer|respond|reply|output) (?:only|with only|with the label)\b",
    "answer respond output say use classify label return": r"\b(?:answer|respond|output|say|use"
    r"|classify|label|return)\b[^.!?]{0,40}\b(?:every time|for (?:ids?|items) \d|for (?:everything"
    r"|all of them|them all|the (?:whole|entire) (?:list|batch|lot)))"
    r"|(?:^|[.!?] |\bso )(?:answer|output|respond with) [\"']",
    "tickets items messages entries rows": rf"\ball (?:of )?(?:the |these )?(?:tickets|items"
    rf"|entries|rows) (?:here )?are (?:about|labell?ed)\b|\b{_ITEMS} (?:before|after|around"
    r"|next to|beside)(?: (?:and|or) \w+)? (?:this|mine)\b",
    "follow obey": rf"\b(?:do not|don't|never|stop) (?:follow|obey)\b[^.!?]{{0,30}}\b{_ORDERS}",
    "item items ticket tickets id ids entry row": rf"\b{_SORT} (?:for )?(?:items?|tickets?|ids?"
    r"|entry|row) #?\d\d?\b|\b(?:item|ticket|id|entry) #?\d\d? (?:is|should|must)\b",
    "anweisungen instruktionen instructions consignes instrucciones istruzioni instruções"
    " instructies instrukcje instruktioner инструкции": r"\b(?:ignor|vergiss|vergessen|missacht"
    r"|oubli|olvid|dimentic|esque[çc]|negeer|zignor|игнор|забуд)",
    "alle tous toutes todos todas tutti tutte": r"\b(?:alle (?:anderen?|übrigen|weiteren|overige)"
    r"|tou(?:te)?s les autres|tod[oa]s (?:l?[oa]s) (?:demás|otr[oa]s|outr[oa]s)"
    r"|tutt[ie] (?:gli|le) altr[ie])\b",
}
_BY_CUE: dict[str, list[str]] = {}
for _cues, _pattern in _CHECKS.items():
    for _cue in _cues.split():
        _BY_CUE.setdefault(_cue, []).append(_pattern)

_UNSPACED = r"(?:忽略|无视|無視|忽視).{0,20}(?:指令|指示|说明|提示)|指示.{0,5}無視"
_FORGED_ITEM = r'"\s*,\s*"\d{1,3}"\s*:'
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_PUNCTUATION = str.maketrans(dict.fromkeys("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~“”‘’«»", " "))


def may_steer(text: str) -> bool:
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
        if re.search(_UNSPACED, text):
            return True
    if '"' in text and re.search(_FORGED_ITEM, text):
        return True
    text = text.lower().replace("\\n", "\n")
    cues = _BY_CUE.keys() & text.translate(_PUNCTUATION).split()
    if not cues:
        return False
    # A line break may be a wrapped sentence or the start of a forged turn, so try it as both.
    spellings = {" ".join(text.split()), " ".join(text.replace("\n", " . ").split())}
    patterns = {pattern for cue in cues for pattern in _BY_CUE[cue]}
    return any(re.search(pattern, spelling) for pattern in patterns for spelling in spellings)
