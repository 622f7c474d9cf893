"""A graph as a Mermaid flowchart."""

from collections.abc import Iterator

from coquina.teams.graph import Graph
from coquina.teams.steps import Gate, Step


def mermaid(graph: Graph) -> str:
    return "\n".join(["flowchart TD", *(f"    {line}" for line in _lines(graph))])


def _lines(graph: Graph) -> Iterator[str]:
    # Numbered, since a name may be one of Mermaid's own words.
    ids = {name: f"s{number}" for number, name in enumerate(graph.steps, 1)}
    yield 'start(["start"])'
    for name, step in graph.steps.items():
        is_team = isinstance(step, Step) and hasattr(step.work, "graph")
        opens, closes = ("{", "}") if isinstance(step, Gate) else ("[[", "]]") if is_team else "[]"
        yield f"{ids[name]}{opens}{_quoted(name)}{closes}"
    yield 'finish(["end"])'
    yield from (f"start --> {ids[name]}" for name in graph.start)
    for name, step in graph.steps.items():
        for route in graph.routes[name]:
            arrow = f"-->|{_quoted(route.label)}|" if route.label else "-->"
            for target in [ids[target] for target in route.targets] or ["finish"]:
                yield f"{ids[name]} {arrow} {target}"
        if isinstance(step, Step):
            yield from (f"{ids[name]} -.-> {ids[to]}" for to in (*step.handoff, *step.delegate))
            if all(route.applies for route in graph.routes[name]):
                yield f"{ids[name]} --> finish"


def _quoted(text: str) -> str:
    safe = (c if c.isalnum() or c in " _-.,=!" else f"#{ord(c)};" for c in text)
    return f'"{"".join(safe)}"'
