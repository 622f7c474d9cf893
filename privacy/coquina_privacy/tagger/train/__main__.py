"""Train the tagger on a folder's *.train.jsonl[.gz] files and on generated support text."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

from coquina_privacy.tagger.network import Network
from coquina_privacy.tagger.train.examples import (
    Example,
    Label,
    carelessly_typed,
    read_folder,
    with_other_names,
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m coquina_privacy.tagger.train", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--copies", type=int, default=5, help="varied copies of each labelled text")
    parser.add_argument("--generated", type=int, default=180_000, help="texts to generate")
    options = parser.parse_args()
    if min(options.epochs, options.copies) < 1 or min(options.generated, options.seed) < 0:
        parser.error("--epochs and --copies are at least 1, and --generated and --seed at least 0.")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"Cannot write {options.output}. Name a file in a folder that exists.")
    try:
        labelled = [example for file in read_folder(options.folder).values() for example in file]
        from coquina_privacy.tagger.train.fitting import encode, fit

        data = encode(_examples(labelled, options.copies, options.generated, Random(options.seed)))
    except ModuleNotFoundError as error:
        parser.error(f"Training needs an extra, for {error.name}: pip install 'coquina[train]'")
    except (OSError, EOFError, ValueError) as error:
        parser.error(str(error))
    _report(f"{len(labelled):,} labelled texts; {len(data.tokens):,} tokens with generated ones")
    weights = fit(data, epochs=options.epochs, seed=options.seed, report=_report)
    Network.save(weights, data.vocabulary, options.output)
    _report(f"Wrote {options.output}")


def _examples(
    labelled: list[Example], copies: int, generated: int, random: Random
) -> Iterator[Example]:
    from coquina_privacy.tagger.train.generator import Generator
    from coquina_privacy.tagger.train.people import People

    if not labelled:
        raise ValueError("The training files hold no texts.")
    people = People(random)
    for example in labelled:
        yield example
        is_personal = any(piece.label in (Label.PERSON, Label.ADDRESS) for piece in example)
        for _ in range(copies - 1 if is_personal else copies // 2):
            varied = with_other_names(example, people, random) if random.random() < 0.6 else example
            yield carelessly_typed(varied, random)
    for example in Generator(people, random).examples(generated):
        yield carelessly_typed(example, random)


def _report(line: str) -> None:
    print(line, file=sys.stderr)


if __name__ == "__main__":
    main()
