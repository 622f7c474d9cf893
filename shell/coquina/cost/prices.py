"""List prices in US dollars, from the table that genai-prices ships. Nothing is fetched."""

from dataclasses import dataclass
from functools import lru_cache

from coquina.models.protocol import info_of, members_of
from coquina.outcome import Usage

_SAMPLE = Usage(1000, 1000)


@dataclass(frozen=True)
class Price:
    """A model's list price at a provider, of which `factor` is billed."""

    model: str
    provider: str
    factor: float = 1.0

    def of(self, usage: Usage) -> float:
        """Price one call. Never pass a sum of calls: some rates rise with a request's size."""
        import genai_prices

        # A compatible server's counts may not add up, which genai-prices refuses.
        sent = max(usage.input_tokens, 0)
        read = min(max(usage.cached_tokens, 0), sent)
        tokens = genai_prices.Usage(
            input_tokens=sent,
            output_tokens=max(usage.output_tokens, 0),
            cache_read_tokens=read,
            cache_write_tokens=min(max(usage.cache_write_tokens, 0), sent - read),
        )
        found = genai_prices.calc_price(tokens, self.model, provider_id=self.provider)
        return float(found.total_price) * self.factor


def prices_of(model: object) -> dict[str, Price | None]:
    """Return the price of each model that may answer for this one, by name, the first first."""
    factor = info_of(model).price_factor
    prices: dict[str, Price | None] = {}
    for member in members_of(model):
        info = info_of(member)
        # A gateway in front of a provider keeps its model names, and bills about the same.
        provider = info.provider or info.prefix
        prices.setdefault(member.name, _look_up(member.name, provider, factor))
    return prices


def answerer_of(named: str, prices: dict[str, Price | None]) -> str:
    """Return whom a reply is billed to, given its `model`."""
    return named if named and len(prices) > 1 else next(iter(prices))


def dollars(amount: float) -> str:
    """Write an amount with enough digits that a small one does not read as nothing."""
    digits = 2 if amount >= 1 or not amount else 4 if amount >= 0.001 else 6
    return f"${amount:,.{digits}f}"


@lru_cache(maxsize=512)
def _look_up(name: str, provider: str | None, factor: float) -> Price | None:
    if provider is None or provider == "ollama":
        return None
    price = Price(name, provider, factor)
    try:
        # The table also lists models that it has no token rates for.
        return price if price.of(_SAMPLE) else None
    except LookupError:
        return None
