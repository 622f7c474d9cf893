"""Turning labels and examples into vectors to learn from."""

from collections.abc import Mapping, Sequence

import numpy as np

from coquina.models.embedded.doubt import held_out_misses
from coquina.models.embedded.encoder import Encoder
from coquina.models.embedded.focus import Focus
from coquina.models.embedded.model import Progress
from coquina.models.embedded.names import is_catch_all, phrasings
from coquina.models.embedded.reading import gist, read
from coquina.models.embedded.scorer import Centres, Lesson
from coquina.models.embedded.vectors import Floats, unit

_FEWEST_LONG_SHARE = 0.1


def study(
    encoder: Encoder,
    labels: Mapping[str, str],
    examples: Sequence[tuple[str, str]],
    progress: Progress,
) -> tuple[Lesson, Focus | None]:
    """The lesson, its labels in sorted order, and how to read long texts: None for as a whole."""
    names = sorted(labels)
    anchors = np.array([anchor(encoder, name, labels[name], progress) for name in names])

    index = {name: position for position, name in enumerate(names)}
    distinct = sorted({(index[label], text) for text, label in examples})
    texts = [text for _, text in distinct]
    readings = list(read(encoder, texts, progress))
    progress(len(examples) - len(distinct))

    whole = Lesson(
        anchors=anchors,
        catch_all=np.array([is_catch_all(name) for name in names]),
        examples=np.reshape([gist(parts) for parts in readings], (len(texts), encoder.width)),
        example_labels=np.array([label for label, _ in distinct], np.intp),
    )
    # A long example cannot say what to look for until its own point has been found.
    short = np.array([len(parts) == 1 for parts in readings], np.bool_)
    points, _ = Focus(encoder, Centres(whole.only(short)).taught).on(texts, readings)
    focused = whole._replace(examples=points)

    # Some labels, such as spam, describe all of a text. Long examples show whether these do.
    if (~short).sum() > _FEWEST_LONG_SHARE * len(short):
        _, whole_misses = held_out_misses(whole, progress)
        _, focused_misses = held_out_misses(focused, progress)
        if len(whole_misses) < len(focused_misses):
            return whole, None
    return focused, Focus(encoder, Centres(focused).taught)


def anchor(encoder: Encoder, name: str, description: str, progress: Progress) -> Floats:
    wordings = read(encoder, phrasings(name, description), lambda _: progress(0))
    return unit(np.sum([gist(parts) for parts in wordings], axis=0))
