"""The exact chance behind a sign test."""


def chance_of_at_least(heads: int, tails: int) -> float:
    """The chance of so many heads or more, in as many tosses of a fair coin."""
    tosses, ways, total = heads + tails, 1, 0
    for count in range(tails + 1):
        total += ways
        ways = ways * (tosses - count) // (count + 1)
    return total / (1 << tosses)
