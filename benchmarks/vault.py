"""Tokenising new values, beside a bare sqlite3 insert of as many encrypted, indexed rows.

python benchmarks/vault.py
"""

import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from coquina_privacy import Vault


def bare(path: Path, values: list[str]) -> float:
    """Time only the insert and its commit; the rows are encrypted beforehand."""
    cipher = AESGCM(os.urandom(32))
    rows = [
        (f"EMAIL_{os.urandom(12).hex()}", nonce + cipher.encrypt(nonce, value.encode(), None))
        for value in values
        for nonce in [os.urandom(12)]
    ]
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE rows (token TEXT PRIMARY KEY, sealed BLOB)")
        started = time.perf_counter()
        connection.executemany("INSERT INTO rows VALUES (?, ?)", rows)
        connection.commit()
        return time.perf_counter() - started


def tokenise(path: Path, values: list[str]) -> float:
    with Vault(f"sqlite:///{path}", key=Vault.new_key()) as vault:
        started = time.perf_counter()
        vault.tokenise(values, kind="EMAIL", client="acme")
        return time.perf_counter() - started


def main() -> None:
    print("| Values | Vault, µs each | Bare insert, µs each | Ratio |\n|---|---|---|---|")
    for count in (100_000, 1_000_000):
        values = [f"customer.{n}@example.com" for n in range(count)]
        best = []
        for way in (tokenise, bare):
            with tempfile.TemporaryDirectory() as folder:
                best.append(min(way(Path(folder, f"{n}.db"), values) for n in range(3)))
        ours, theirs = (seconds / count * 1e6 for seconds in best)
        print(f"| {count:,} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.1f} |")


if __name__ == "__main__":
    main()
