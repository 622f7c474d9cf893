"""`coquina usage`: tokens and money, by run, model and client."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from more_itertools import map_reduce
from typer import Option

from coquina.cli import options
from coquina.cli.terminal import say, show
from coquina.cost import Charge, Total
from coquina.cost.meter import cost_in_words
from coquina.cost.prices import dollars
from coquina.errors import ConfigurationError, counted
from coquina.workspace import Workspace

_FIGURES = ("calls", "in", "cached", "out", "cost")


def usage(
    client: options.Client = None,
    since: Annotated[
        str | None,
        Option(metavar="WHEN", help="Runs begun since a date (2030-01-31), or in 12h or 30d."),
    ] = None,
    month: Annotated[
        str | None, Option(metavar="YYYY-MM", help="Runs begun in this month, in local time.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Report tokens and cost by run, model and client."""
    start = None if since is None else _moment(since)
    charges = Workspace().charges(client=client, since=start, month=month)
    groups = {
        "model": map_reduce(charges, lambda charge: charge.model),
        "client": map_reduce(charges, lambda charge: charge.client),
    }
    if as_json:
        report: dict[str, Any] = {"runs": list(map(_run_data, charges)), "total": _data(charges)}
        for field, by_name in groups.items():
            report[f"{field}s"] = [{field: name, **_data(own)} for name, own in by_name.items()]
        show(json.dumps(report))
    elif not charges:
        say("No usage is recorded" + (" that matches." if client or since or month else " yet."))
    else:
        _show_table(("run", "started", "client", "model"), list(map(_run_cells, charges)))
        for field, by_name in groups.items():
            _show_table((field,), [[name or "-", *_cells(own)] for name, own in by_name.items()])
        runs = counted(len({charge.run_id for charge in charges}), "run")
        show(f"Total for {runs}: {cost_in_words(charges)}.")


def _moment(text: str) -> datetime:
    try:
        if ago := re.fullmatch(r"(\d+)([hd])", text):
            return datetime.now(UTC) - timedelta(hours=int(ago[1]) * (24 if ago[2] == "d" else 1))
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ConfigurationError(
            "--since takes a date such as 2030-01-31, 12h or 30d. See also --month."
        ) from None


def _data(charges: Sequence[Charge]) -> dict[str, Any]:
    total = Total.of(charges)
    cost = None if total.cost is None else round(total.cost, 10)
    return {"calls": total.calls, **asdict(total.usage), "cost": cost}


def _run_data(charge: Charge) -> dict[str, Any]:
    return {
        "run_id": charge.run_id,
        "started": charge.started.isoformat(timespec="seconds"),
        "client": charge.client,
        "model": charge.model,
        **_data([charge]),
    }


def _cells(charges: Sequence[Charge]) -> list[str]:
    data = _data(charges)
    counts = [f"{data[n]:,}" for n in ("calls", "input_tokens", "cached_tokens", "output_tokens")]
    return [*counts, "unknown" if data["cost"] is None else dollars(data["cost"])]


def _run_cells(charge: Charge) -> list[str]:
    started = f"{charge.started.astimezone():%Y-%m-%d %H:%M}"
    return [charge.run_id[:8], started, charge.client or "-", charge.model, *_cells([charge])]


def _show_table(names: Sequence[str], rows: list[list[str]]) -> None:
    """Plain columns, which are never cut or wrapped to fit a pipe's supposed width."""
    lines = [[*names, *_FIGURES], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = "<" * len(names) + ">" * len(_FIGURES)
    for line in lines:
        cells = zip(line, aligns, widths, strict=True)
        show("  ".join(f"{cell:{align}{width}}" for cell, align, width in cells))
    show("")
