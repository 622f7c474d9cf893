"""The labels of order, invoice, ticket, tracking and article numbers, which name no person."""

import re

from coquina_privacy.patterns import LazyPattern, any_of, word_set

# With the endings that they take in a label: "Rechnungs-Nr.", "numer zamówienia".
_THINGS = word_set("""
    order orders invoice invoices ticket tracking shipment parcel package consignment
    article item product sku serial receipt transaction case rma return waybill awb po
    bestell bestellung auftrag auftrags rechnung rechnungs sendung sendungs sendungsverfolgungs
    paket art artikel serien vorgang vorgangs beleg liefer lieferung lieferschein retoure retouren
    transaktions
    commande facture suivi colis envoi dossier produit série expédition
    pedido factura seguimiento envío envio paquete artículo articulo producto albarán incidencia
    orden serie
    ordine fattura spedizione tracciamento pacco articolo prodotto pratica
    bestel bestelling factuur zending zendings pakket volg trace
    zamówienie zamówienia zamówieniu zamowienie zamowienia faktura faktury fakturze
    fakturę przesyłka
    przesyłki przesyłkę paczka paczki zgłoszenie zgłoszenia artykułu produktu reklamacji seryjny
    encomenda fatura rastreio rastreamento artigo produto protocolo chamado
    beställning beställnings ordern fakturan spårnings kolli sändnings försändelse ärende
    ordre ordren bestilling bestillings sporings pakke forsendelses vare sags
    sipariş siparişim siparis takip kargo gönderi ürün talep
    заказ заказа заказу заказе трек отслеживания отправления посылка посылки артикул товара
    накладной накладная заявка заявки заявке обращения фактура фактуры
""")
_NUMBER = (
    r"(?:n(?:umbers?|umm?er(?:et|n|s)?|umret|[uúé]m[eé]ro|um|r|o|\.? ?[°º])|numara(?:s[ıi]|m)?"
    r"|n(?=\.)|id|ref(?:erence)?|référence|c[oó]digo|codice|code|kodu?|номер|№|#)"
)
_OF = any_of("of de du del della di do da van la ma mi mio meu minha d' dell' mojego моего")
_LINK = any_of("is was ist lautet war est es è é er är to jest это")
_AND = any_of("and und et y e en i och og ve и")
_UP_TO_VALUE = (
    rf"\.?(?: {_LINK}(?: (?:die|le|el|il|o))?)?[\s\"':=#№|(—-]{{0,6}}"
    rf"(?:(?P<first>\d[\d-]{{5,20}}) {_AND} )?(?-i:[A-Z]{{1,4}}[-/ ]?)?\Z"
)
_THING = any_of(_THINGS)
_REFERENCE = LazyPattern(
    rf"(?<![^\W_])(?:{_THING}(?:[ _-]|\.[ -]?)?{_NUMBER}"
    rf"|(?P<of>{_NUMBER})\.? (?:{_OF} ?){{0,2}}{_THING})" + _UP_TO_VALUE,
    re.IGNORECASE,
)
# These are also places to ring, or words for something else.
_VAGUE = word_set("art return case po product item volg vare serie talep envio envío bestell")
_BARE_THING = LazyPattern(
    rf"(?<![^\W_]){any_of(_THINGS - _VAGUE)}(?: {_LINK})?"
    r"[\"' :=|(]{1,4}(?-i:[A-Z]{1,4}[-/]?)?\Z",
    re.IGNORECASE,
)
# The full patterns are slow to compile and to search for, and most numbers have no such label.
_STARTS = frozenset(thing[:4] for thing in _THINGS)
_WORD_START = LazyPattern(r"(?<![^\W_])[^\W\d_]{2,4}")
_PHONE = LazyPattern(r"(?:phone|mobile|cell|contact|tel\.?) \Z", re.IGNORECASE)
_TURKISH_LABEL_AFTER = LazyPattern(
    r"[\d-]{7,24}+ (?:numaral[ıi]|no'?lu) (?:sipari|fatura|kargo|ürün)"
)
_REACH = 48


def is_reference(text: str, start: int) -> bool:
    """Whether a label says that the number at `start` is a thing's: "commande n°"."""
    if _TURKISH_LABEL_AFTER.regex.match(text, start):
        return True
    if not _may_have_label(text, start):
        return False
    label = _REFERENCE.regex.search(text, max(0, start - _REACH), start)
    if label is None or _is_for_person(text, label):
        return False
    # A second number shares the label if it starts like the first.
    return not label["first"] or text.startswith(label["first"][:2], start)


def follows_thing(text: str, start: int) -> bool:
    """Whether the number at `start` comes straight after a word such as "pedido"."""
    return _may_have_label(text, start) and _BARE_THING.precedes(text, start, within=_REACH)


def _may_have_label(text: str, start: int) -> bool:
    before = text[max(0, start - _REACH) : start].replace("İ", "i").lower()
    return not _STARTS.isdisjoint(_WORD_START.regex.findall(before))


def _is_for_person(text: str, label: re.Match[str]) -> bool:
    """Whether it is a phone's label after all, or the last header of a table."""
    if "\n" in label[0] and "|" in label[0]:
        return True
    return bool(label["of"]) and _PHONE.precedes(text, label.start(), within=12)
