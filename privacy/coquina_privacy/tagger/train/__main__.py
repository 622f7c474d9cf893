"""Train the tagger on a folder's *.train.jsonl[.gz] files and on generated support text."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

from coquina_privacy.tagger.features import tokenise
from coquina_privacy.tagger.languages import language_of
from coquina_privacy.tagger.train.examples import (
    Example,
    Label,
    carelessly_typed,
    read_folder,
    with_other_names,
)
from coquina_privacy.tagger.usage import ENGLISH
from coquina_privacy.tagger.weights import read_weights, write_weights


def main() -> None:
    parser = argparse.ArgumentParser("python -m coquina_privacy.tagger.train", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    parser.add_argument("--start", type=Path, help="a tagger file to go on training")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--copies", type=int, default=5, help="varied copies of each labelled text")
    parser.add_argument("--generated", type=int, default=420_000, help="texts to generate")
    options = parser.parse_args()
    if min(options.epochs, options.copies) < 1 or min(options.generated, options.seed) < 0:
        parser.error("--epochs and --copies are at least 1, and --generated and --seed at least 0.")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"Cannot write {options.output}. Name a file in a folder that exists.")
    try:
        starts = [*(read_weights(options.start) if options.start else ()), None, None]
        labelled = [example for file in read_folder(options.folder).values() for example in file]
        from coquina_privacy.tagger.train.fitting import encode, fit

        examples = _examples(labelled, options.copies, options.generated, Random(options.seed))
        datasets = list(map(encode, _english_and_foreign(examples)))
    except ModuleNotFoundError as error:
        parser.error(f"Training needs an extra, for {error.name}: pip install 'coquina[train]'")
    except (OSError, EOFError, ValueError) as error:
        parser.error(str(error))
    trained = []
    for name, data, start in zip(("English", "Other languages"), datasets, starts, strict=False):
        _report(f"{name}: {len(data.tokens):,} tokens, generated ones included")
        trained.append(fit(data, start, epochs=options.epochs, seed=options.seed, report=_report))
    write_weights([*trained, *filter(None, starts[len(trained) :])], options.output)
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


def _english_and_foreign(examples: Iterator[Example]) -> list[list[tuple[Example, int]]]:
    """Each network learns from the texts that it would be given, wrongly told ones included."""
    groups: list[list[tuple[Example, int]]] = [[], []]
    for example in examples:
        language = language_of(tokenise("".join(piece.text for piece in example)))
        groups[language != ENGLISH].append((example, language))
    # Without both kinds of text there is one network, for every language.
    return (
        groups if all(groups) else [[(example, ENGLISH) for example, _ in groups[0] or groups[1]]]
    )


def _report(line: str) -> None:
    print(line, file=sys.stderr)


if __name__ == "__main__":
    main()
