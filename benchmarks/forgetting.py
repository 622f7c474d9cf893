"""How long `forget` takes on a large vault, and how long another client's writer waits for it.

python benchmarks/forgetting.py [URL of an empty database]
"""

import multiprocessing
import sys
import tempfile
import time
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event

from more_itertools import chunked

from coquina_privacy import Vault
from coquina_privacy.vault.record import Record

KEY = bytes(32)
ENTRIES = 900_000
PERSON = ["Dana Whitlock", "user7@example.com", "020 7946 0958"]


def fill(vault: Vault, clients: int) -> None:
    for client in range(clients):
        for numbers in chunked(range(ENTRIES // clients), 100_000):
            entries = [
                Record(
                    b"%d" % n,
                    {"data": "billing", "origin": "model", "confidence": n / ENTRIES, "model": "m"},
                    [f"user{n}@example.com"],
                )
                for n in numbers
            ]
            vault.store("journal").put(entries, client=f"client-{client}")


def write(url: str, ready: Event, done: Event, longest: "Synchronized[float]") -> None:
    store = Vault(url, key=KEY).store("journal")
    while not done.wait(0.05):
        started = time.perf_counter()
        store.put([Record(b"%f" % started, "billing")], client="bystander")
        longest.value = max(longest.value, time.perf_counter() - started)
        ready.set()


def measure(url: str, clients: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    ready, done, longest = spawn.Event(), spawn.Event(), spawn.Value("d", 0.0)
    with Vault(url, key=KEY) as vault:
        fill(vault, clients)
        writer = spawn.Process(target=write, args=(url, ready, done, longest))
        writer.start()
        ready.wait()
        started = time.perf_counter()
        erased = vault.forget(PERSON, all_clients=True)["journal"]
        seconds = time.perf_counter() - started
        done.set()
        writer.join()
        if writer.exitcode or erased != clients:
            sys.exit("The other writer failed, or the wrong entries were erased.")
        print(f"| {clients} | {seconds:.0f} | {longest.value:.1f} |", flush=True)
        for client in vault.clients() if sys.argv[1:] else ():
            vault.erase(client=client)


def main() -> None:
    print("| Clients | `forget`, s | Longest wait of another writer, s |\n|---|---|---|")
    for clients in (1, 100):
        with tempfile.TemporaryDirectory() as folder:
            measure(sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/vault.db", clients)


if __name__ == "__main__":
    main()
