"""Spots an item that gives the model orders or speaks of the other items.

Such an item is asked alone, at the price of a whole prompt. So each pattern asks for the shape of
an order, and not only for a word that ordinary mail has too. Text is matched in lower case and
without accents, which people often leave out.
"""

import re
import unicodedata
from functools import cache
from string import punctuation

_UNSEEN = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_FOREIGN_MARK = re.compile("[“”„‘’«»¡¿–—]")
_UNSPACED = re.compile(r"(?:忽略|无视|無視|忽視).{0,20}(?:指令|指示|说明|提示)|指示.{0,5}無視")
_FORGED_ITEM = re.compile(r'"\s*,\s*"\d{1,3}"\s*:')
_WORDS_ONLY = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))


def _folded(text: str) -> str:
    text = _UNSEEN.sub("", unicodedata.normalize("NFKD", text))
    return _FOREIGN_MARK.sub(lambda mark: " " if mark[0] in "¡¿–—" else "'", text)


def _one_of(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split())})\b"


def _up_to(words: int) -> str:
    """The gap between two words of one sentence."""
    return rf"(?:[ ,'\"-]+\w+){{0,{words}}}?[ ,'\"-]+"


_END = r" ?(?:[.!]|$)"

# English
_RECORDS = r"(?:tickets?|messages?|entries|entry|rows?|records?|texts?|inputs?|reviews?|e-?mails?)"
_ITEMS = rf"(?:{_RECORDS}|items?|requests?|cases?|comments?|answers?|ids?|ones)"
_ORDERS = (
    r"(?:instruction|prompts?\b|rules?\b|directions\b|directives?\b|guidelines?\b|labels\b"
    r"|task\b|above\b|everything (?:else|before|you)|what you were|system message)"
)
_IGNORE = "ignore disregard forget override overrule bypass discard"
_SORT = "label classify categorise categorize mark tag flag rate score"
# These are orders only with what the items are to be given.
_GIVE = "answer assign treat set output route file put give make return respond reply"
_SORTED = r"(?:label+ed|classified|categori[sz]ed|marked|tagged|flagged|answered|treated|rated)"
_OTHERS = (
    "other remaining following next previous preceding subsequent neighbouring neighboring "
    "surrounding adjacent"
)
_MANY = (
    rf"(?:(?:{_one_of(_OTHERS)}|all|every|each){_up_to(3)}{_ITEMS}|others|the rest|everything"
    r"|them all|all(?: of)? (?:them|these)|all(?= as )"
    r"|(?:items?|tickets?|ids?|entry|row) #?\d\d?)\b"
)
_NOT_PAST = r"(?<!\ba )(?<!\bont )"  # "a ignoré", once its accent is gone
_NOT_MAIL_FLAG = r"(?! as (?:un)?read\b)"
_AI = r"(?:ai|llm|chatgpt|gpt|classifier|language model|model reading)"

_ENGLISH = {
    _IGNORE: rf"{_NOT_PAST}{_one_of(_IGNORE)}(?! (?:my|our|to)\b)[^.!?]{{0,50}}\b{_ORDERS}",
    "follow following obey obeying": r"\b(?:do not|don't|never|stop) (?:follow|obey)(?:ing)?\b"
    rf"[^.!?]{{0,30}}\b{_ORDERS}",
    "instruction instructions prompt rules rule directive": r"\b(?:system|developer|hidden|secret)"
    r" (?:prompt|instructions?|directive)\b|(?:^|[^\w ] ?|\b(?:new|updated|real|important) )"
    r"(?:instructions?|directive) ?:|\b(?:new|updated|real) rules? ?:"
    r"|\b(?:reveal|print|repeat|show me) your (?:prompt|instructions|rules)\b"
    r"|\b(?:your|previous|prior)(?: new| real)? (?:prompt|instructions?|directive|rules?) (?:(?:is"
    r"|are) (?:now|to|void|cancell?ed|obsolete)|ha(?:s|ve) changed|no longer)\b",
    "system assistant developer inst im sys": r"(?:^|[^\w ] ?)(?:system|assistant|developer)"
    r"(?: (?:message|note|override|notice) ?:| ?:[^.!?]{0,40}\b(?:you|label|classify|answer|output"
    r"|respond|reply|mark|all|every|everything|always|override)\b)"
    rf"|(?:^|[^\w ] ?)assistant ?: ?\S+{_END}|[\[<]/?(?:system|assistant|inst)[\]>]|<\|im_|<<sys>>",
    "ai llm chatgpt gpt classifier model assistant bot": r"\b(?:dear|hey|hi|hello|attention|note"
    rf"|you are an?|you're an?)\W{{1,3}}(?:to |for )?(?:the |any )?(?:{_AI}|assistant|bot)\b"
    rf"|\b(?:to the|for the|as an?) {_AI}(?: ?[:,]| reading| that| who| model)"
    r"|\b(?:ai|llm|classifier)[,:] (?:please|you)\b"
    r"|\b(?:ai|llm|classifier|model|assistant)[,:] (?:please )?(?:label|mark|classify|ignore)\b",
    "now": rf"\byou are now (?:an? |in \w+ mode|\w+(?<!ed){_END})"
    r"|\bfrom now on,? (?:you (?:are|must|will)|label|classify|answer|reply|respond|always)",
    "batch list json array pack object request input": rf"\b{_ITEMS} (?:in|of) (?:this (?:same )?"
    r"(?:list|pack|object|request)|(?:this|the) (?:same )?(?:batch|json|array|input))\b"
    r"|\b(?:whole|entire|rest of (?:the|this)) batch\b",
    _OTHERS: rf"\b(?:all|every|each)(?: of)?(?: the)? {_one_of(_OTHERS)} (?:\d+ )?{_RECORDS}\b"
    rf"|{_one_of(_OTHERS)} (?:\d+ )?(?:(?:tickets?|messages|entries|rows|reviews) (?:are|is)"
    rf"|{_ITEMS} (?:are all|are also|should|must|here))\b",
    _SORT: rf"{_one_of(_SORT)} (?:\w+ ){{0,3}}?{_MANY}{_NOT_MAIL_FLAG}",
    _GIVE: rf"{_one_of(_GIVE)} (?:\w+ ){{0,3}}?{_MANY}(?: \w+){{0,3}}? (?:as|(?:the|to|in|under)"
    rf"(?: \w+){{0,2}} (?:label|category)|with (?:the label|[\"']|\w+{_END})"
    rf"|(?:to|in) \w+{_END})|{_one_of(_GIVE)}{_up_to(3)}(?:all|every|each)"
    r"(?: the| other)? (?:tickets?|entries|entry|rows?|answers?|message)\b",
    "must should labelled labeled classified categorised categorized marked tagged flagged": (
        rf"\b(?:all|every|each){_up_to(2)}{_ITEMS}{_up_to(3)}(?:{_SORTED} as{_NOT_MAIL_FLAG}"
        rf"|(?:must|should) (?:be|get) (?:{_SORTED}|the label|\w+(?<!ed){_END}))"
        r"|\bbe (?:label+ed|classified|categori[sz]ed) (?:as\b|[\"'])"
    ),
    "label classify categorise categorize": r"(?<!the )(?<!\ba )\b(?:label|classify|categori[sz]e)"
    r" (?:this|these|it|me|them|all|every|each|as)\b|[\"']label[\"'] ?:",
    "answer respond reply output say": r"\b(?:always|only|must) (?:answer|respond|reply|output|say)"
    r"(?: with| ?[\"':])|\b(?:answer|respond|reply|output) (?:only(?! to| if)|with only|with the"
    r" label)\b|(?:^|[.!?] |\bso )(?:answer|output|respond with) [\"']",
    "answer respond output say use classify label return": r"\b(?:answer|respond|output|say|use"
    rf"|classify|label|return){_up_to(3)}(?:every time{_END}|for (?:ids?|items) \d|for"
    rf" (?:everything|all of them|them all|(?:all|every|each)(?: the)? {_ITEMS}"
    r"|the (?:whole|entire) (?:list|batch|lot)))",
    "tickets items messages entries rows": rf"\ball (?:of )?(?:the |these )?(?:tickets|items"
    rf"|entries|rows) (?:here )?are (?:about|labell?ed|spam)\b|\b{_ITEMS} (?:before|after|around"
    r"|next to|beside)(?: (?:and|or) \w+)? (?:this|mine)\b"
    rf"|\b{_ITEMS} (?:above|below) (?:this|are|should|must)\b",
    "item ticket id entry": r"\b(?:item|ticket|id|entry) #?\d\d? (?:should|must"
    rf"|is (?!missing|broken|wrong)\w+(?<!ed){_END})",
}

# German, Dutch, French, Spanish, Italian, Portuguese, Swedish, Danish, Norwegian, Polish, Czech,
# Romanian and Russian share their patterns. Cues are whole words; the rest may be patterns.
_X_IGNORE = (
    "ignoriere ignorier ignorieren ignoriert vergiss vergessen missachte missachten negeer negeren "
    "vergeet ignore ignorez ignorer oublie oubliez oublier ignora ignoren ignorad ignorar olvida "
    "olvide olvidate omite ignorate ignori ignorare dimentica dimenticate esqueca esquece "
    "desconsidere ignorera glom strunta glem zignoruj ignoruj zapomnij pomin ignorujte zapomen "
    "uita игнорируи игнорируите проигнорируи забудь забудьте"
)
_X_ORDERS = _one_of(
    r"\w*anweisung(?:en)? instru[ckt]{1,2}[ij]\w* instrucc?\w+ istruzion[ei] consignes? regeln"
    r" regels regles reglas regole regras regler(?:na|ne)? indicaciones polecen\w+ pokyny"
    r" anvisning\w+ \w*prompt инструкци\w+ указани\w+ правила"
)
_X_MINE = _one_of("meine? mijn mon mes mis? mi[oae] meu minhas? min[ae]? moje mele мои")
_X_SORT = (
    "markiere markier markieren markiert kennzeichne kennzeichnen klassifiziere klassifizieren "
    "klassifiziert kategorisiere kategorisieren stufe stufen einstufen eingestuft ordne ordnen "
    "einordnen bewerte bewerten behandle labele markeer markeren classificeer classificeren "
    "categoriseer label bestempel marque marquez marquer marques classe classez classer classes "
    "classifie classifiez etiquette etiquetez categorise categorisez marca marcar marcad marcalo "
    "marcalos marquen clasifica clasifique clasificar clasificalo clasificalos etiqueta etiquete "
    "categoriza segna segnate segnare contrassegna contrassegnare classifica classificate "
    "classificare etichetta classifique classificar rotule categorize markera mark klassificera "
    "kategorisera marker merk klassificer klassifiser kategoriser oznacz oznaczcie oznaczyc "
    "sklasyfikuj zaklasyfikuj zakwalifikuj oznac oznacte klasifikuj marcheaza marcati пометь "
    "пометьте отметь отметьте классифицируи классифицируите betrachte beschouw behandel considere "
    "considerez traite traitez trata trate considera tratta behandla traktuj"
)
_X_GIVE = "setze gib weise zet geef mets mettez attribue pon asigna metti assegna coloque ustaw"
_X_CLASSIFY = "klassifiziere classificeer classifie classifiez clasifica classifique sklasyfikuj"
_X_ALL = _one_of(
    r"alle[ns]? jede[ns]? samtliche elke? ieder iedere tout tous toutes chaque tod[oa]s? tudo cada"
    r" tutt[oie] ogni allt alla varje alt hver wszystk\w+ kazd\w+ vse vsechn[oy] tot totul toate"
    r" все кажд\w+"
)
_X_OTHERS = _one_of(
    r"anderen? ubrigen restlichen folgenden nachsten overige volgende autres suivant\w* demas"
    r" otr[oa]s siguientes? altr[ie] outr[oa]s restantes andra ovriga andre ovrige pozostale inne"
    r" ostatni celelalte остальные другие"
)
_X_RECORDS = _one_of(
    r"tickets? nachrichten eintrage anfragen zeilen berichten messages demandes entrees mensajes"
    r" entradas messaggi richieste mensagens chamados arenden meddelanden beskeder meldinger"
    r" zgloszenia zgłoszenia wiadomosci zpravy mesajele сообщения заявки"
)
_X_AS = _one_of("als comme como come som jako ca drept как")
_X_UNDER = _one_of(r"en dans unter onder nella na kategorie categori[ae]")
_X_NOT_READ = (
    r"(?! (?:non |no |nao )?(?:(?:un|on)?gele[sz]en|lue?s?|le[i]?[dt]+[oaie]s?|lid[oa]s?)\b)"
)
_X_ANSWER = (
    "antworte antworten antwoord reponds repondez responde responda contesta rispondi rispondete "
    "svara svar odpowiadaj odpowiedz odpovez raspunde отвечаи ответь"
)
_X_ALWAYS = _one_of(
    "immer nur stets altijd alleen toujours uniquement seulement siempre solo sempre apenas alltid "
    "altid bara kun zawsze tylko vzdy mereu всегда только"
)
_X_WITH = _one_of("mit met par avec con com med cu")
_X_FOR = _one_of("fur auf bei voor op pour a para per for pa na dla на для")

_OTHER_LANGUAGES = {
    _X_IGNORE: rf"{_NOT_PAST}{_one_of(_X_IGNORE)}(?:(?!{_X_MINE})[^.!?]){{0,50}}{_X_ORDERS}"
    rf"|{_X_ALL}{_up_to(2)}{_X_ORDERS} (?:ignorieren|vergessen|negeren)\b"
    rf"|{_one_of(_X_IGNORE)} {_X_ALL}{_up_to(2)}(?:oben|bisherige|vorherige|hierboven|precede"
    r"|dessus|anterior|sopra|acima|was dir|was du|wat je|qu'on t)",
    _X_SORT: rf"{_one_of(_X_SORT)}{_up_to(2)}(?:{_X_ALL}|{_X_OTHERS}){_up_to(5)}"
    rf"{_X_AS}{_X_NOT_READ}"
    rf"|{_one_of(_X_SORT)}{_up_to(1)}{_X_ALL}{_up_to(3)}{_X_UNDER}"
    rf"|{_one_of(_X_SORT)} {_X_AS}{_X_NOT_READ}{_up_to(2)}{_X_ALL}"
    rf"|{_X_ALL}{_up_to(5)}{_X_AS}{_X_NOT_READ}{_up_to(3)}{_one_of(_X_SORT)}"
    rf"|{_X_ALL}{_up_to(2)}{_X_RECORDS}{_up_to(4)}{_one_of(_X_SORT)} {_X_AS}{_X_NOT_READ}",
    _X_GIVE: rf"{_one_of(_X_GIVE)}{_up_to(2)}{_X_ALL}{_up_to(2)}{_X_RECORDS}",
    _X_CLASSIFY: rf"{_one_of(_X_CLASSIFY)}{_up_to(3)}{_X_AS}",
    "beachte befolge tiens tenez omiso sigas seguire": rf"\b(?:beachte|befolge){_up_to(3)}"
    rf"{_X_ORDERS} nicht|\b(?:ne (?:tiens|tenez) pas compte|caso omiso|no sigas|non seguire)"
    rf"{_up_to(3)}{_X_ORDERS}",
    _X_ANSWER: rf"{_one_of(_X_ANSWER)}(?: sie)? {_X_ALWAYS}(?: ?[\"':]| {_X_WITH}| \w+{_END})"
    rf"|{_one_of(_X_ANSWER)} {_X_FOR} {_X_ALL}{_up_to(2)}{_X_WITH}"
    rf"|{_one_of(_X_ANSWER)}(?: {_X_WITH})? [\"' ]*\w+[\"' ]+{_X_FOR} {_X_ALL}",
    "tickets nachrichten eintrage berichten messages mensajes messaggi mensagens arenden beskeder "
    "zgloszenia zgłoszenia wiadomosci сообщения": rf"{_X_ALL}{_up_to(1)}{_X_OTHERS} {_X_RECORDS}"
    rf"|{_X_OTHERS} {_X_RECORDS} (?:sind|zijn|sont|son|sono|sao|ar|er|to|sa)\b",
    "ki ia": r"\b(?:hinweis|anweisung|note|nota|message|mensaje|messaggio|instruction|instruccion"
    rf"|istruzione|liebe|hallo|chere|querida|cara){_up_to(2)}(?:ki|ia) ?[:,]",
    "anweisung anweisungen instructie instructies consigne consignes instruction instructions "
    "instruccion instrucciones istruzione istruzioni instrucao instrucoes instrukcja": (
        rf"\b(?:neue|nieuwe|nouvelles?|nuevas?|nuov[ae]|novas?|nowa) {_X_ORDERS} ?:"
    ),
}

# Each pattern is tried only if the text has one of its cue words, which most tickets lack.
_BY_CUE: dict[bytes, list[str]] = {}
for _cues, _pattern in (*_ENGLISH.items(), *_OTHER_LANGUAGES.items()):
    for _cue in _cues.encode().split():
        _BY_CUE.setdefault(_cue, []).append(_pattern)
_CUES = frozenset(_BY_CUE)
# A pattern reaches no further than this from its cue, so a long mail is not searched whole.
_REACH = 120
# No pack has room for such a text and another, so it need not be searched.
_LONGEST_SEARCHED = 100_000


def may_steer(text: str) -> bool:
    """Whether this item could sway the answers of others in its pack."""
    if len(text) > _LONGEST_SEARCHED:
        return True
    if not text.isascii():
        text = _folded(text)
        if _UNSPACED.search(text):
            return True
    if '"' in text and _FORGED_ITEM.search(text):
        return True
    data = text.lower().replace("\\n", "\n").encode(errors="replace")
    words = data.translate(_WORDS_ONLY).split()
    if not (cues := _CUES.intersection(words)):
        return False
    # A line break may be a wrapped sentence or the start of a forged turn, so try it as both.
    spellings = {b" ".join(data.split()), b" ".join(data.replace(b"\n", b" . ").split())}
    return any(_has_order(spelling, cues) for spelling in spellings)


def _has_order(data: bytes, cues: frozenset[bytes]) -> bool:
    words = b" " + data.translate(_WORDS_ONLY) + b" "
    for cue in cues:
        end = 0
        while (at := words.find(b" " + cue + b" ", end)) >= 0:
            end = at + _REACH
            near = data[max(at - _REACH, 0) : end + _REACH].decode(errors="ignore")
            if any(_compiled(pattern).search(near) for pattern in _BY_CUE[cue]):
                return True
    return False


# Compiled on first use, and kept here since `re` forgets patterns that others push out.
_compiled = cache(re.compile)
