"""Time and peak memory of `coquina classify` on ever larger files, with default settings.

    python benchmarks/large_file.py [ROWS...]

The provider is simulated on loopback, and answers at once. Every row is a distinct question.
"""

import csv
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]


def write_tickets(path: Path, count: int) -> None:
    with (ROOT / "samples/tickets.csv").open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text"])
        writer.writerows([n, f"{texts[n % len(texts)]} Error E{n}."] for n in range(count))


def measure(count: int, url: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_tickets(source := Path(folder, "tickets.csv"), count)
        command = [sys.executable, "-m", "coquina", "classify", str(source), "--labels", "a,b"]
        environment = {
            "COQUINA_HOME": folder,
            "COQUINA_MODEL": "openai:sim",
            "OPENAI_BASE_URL": url,
        }
        started = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"The job on {count:,} rows failed.")
    cpu = (usage.ru_utime + usage.ru_stime) / count * 1e6
    return f"| {count:,} | {seconds:.0f} | {cpu:.0f} | {usage.ru_maxrss / 1024:.0f} |"


if __name__ == "__main__":
    simulator = runpy.run_path(str(ROOT / "tests/simulator.py"))
    print("| Rows | Seconds | CPU µs a row | Peak MB |\n|---|---|---|---|")
    with simulator["Provider"](lambda item: {"label": "a"}) as provider:
        provider.intercept = lambda call: provider.calls.clear()
        for rows in map(int, sys.argv[1:] or (30_000, 300_000, 1_000_000)):
            print(measure(rows, provider.url), flush=True)
