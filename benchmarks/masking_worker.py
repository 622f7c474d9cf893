"""Run one detector for masking.py: texts from standard input, spans and costs to the output.

Speed is in CPU time, which other work on the machine disturbs less than it does the clock.
"""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable

Find = Callable[[str], list[tuple[int, int]]]

# Dates, places, nationalities and links are not personal data here, so they are not asked for.
PRESIDIO_KINDS = (
    "PERSON EMAIL_ADDRESS PHONE_NUMBER CREDIT_CARD IBAN_CODE IP_ADDRESS US_SSN US_ITIN "
    "US_PASSPORT US_DRIVER_LICENSE US_BANK_NUMBER UK_NHS"
)


def coquina() -> Find:
    from coquina_privacy import Masker
    from coquina_privacy.ner import TransformerNames

    detectors = [TransformerNames()] if sys.argv[1] == "ner" else []
    masker = Masker(tagger=sys.argv[2] if len(sys.argv) > 2 else None, detectors=detectors)
    return lambda text: [(span.start, span.end) for span in masker.find(text)]


def presidio() -> Find:
    engine = importlib.import_module("presidio_analyzer").AnalyzerEngine()
    kinds = PRESIDIO_KINDS.split()
    return lambda text: [(hit.start, hit.end) for hit in engine.analyze(text, "en", kinds)]


def main() -> None:
    texts = json.load(sys.stdin)
    launched = time.perf_counter()
    find = {"coquina": coquina, "ner": coquina, "presidio": presidio}[sys.argv[1]]()
    find("Hello, this is Dana Whitlock.")
    start_seconds = time.perf_counter() - launched
    started = time.process_time()
    spans = [find(text) for text in texts]
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    costs = {"seconds": seconds, "start_seconds": start_seconds, "megabytes": megabytes}
    json.dump({"spans": spans, **costs}, sys.stdout)


if __name__ == "__main__":
    main()
