"""The constants that differ between the encoders. benchmarks/doubt.py fits the weights."""

from typing import Generic, NamedTuple, TypeVar

from coquina.models.embedded.encoder import Encoder

T = TypeVar("T")


class Signs(NamedTuple, Generic[T]):
    """What hints that a row's label is right, or the weight of each hint."""

    always: T
    lead_over_background: T
    """A lead means less in a job whose texts are like all of the labels."""
    lead_over_score: T
    lead_alone: T
    lead_over_spacing: T
    """Between two labels that are alike, even a plain case has a small lead."""
    unusual_lead: T
    """The lead once each label's mean score in the job is taken off."""
    label_upsets: T
    """The share of the label's rows that have no such lead."""
    job_agreement: T
    """The share of the job's rows that would get the same label alone."""
    below_the_job: T
    remoteness: T
    emptiness: T
    """How much more the text is like nonsense than like its label."""
    shared_words: T
    examples: T
    scarcity: T
    """Grows with the labels that have neither examples nor enough rows to place them."""


class Tuning(NamedTuple):
    least_similarity: float
    """Rows that are less alike do not pool their evidence."""
    temperature: float
    example_worth_rows: float
    empty_rows: float
    """A mean of few members is shrunk, as if by this many empty ones."""
    sure: float
    """The chance of being right from which a guess is sure."""
    sure_if_described: float
    """The same for varied texts of some length, if descriptions alone teach the labels."""
    sure_if_overlapping: float
    """The same for texts that are much alike, if a few bare names compete for them."""
    weights: Signs[float]


ENGLISH = Tuning(
    least_similarity=0.6,
    temperature=0.04,
    example_worth_rows=3.0,
    empty_rows=6.0,
    sure=0.8,
    sure_if_described=0.64,
    sure_if_overlapping=0.9,
    weights=Signs(
        always=-3.12,
        lead_over_background=1.99,
        lead_over_score=1.42,
        lead_alone=-10.27,
        lead_over_spacing=5.16,
        unusual_lead=6.16,
        label_upsets=-1.47,
        job_agreement=4.33,
        below_the_job=-1.39,
        remoteness=-2.76,
        emptiness=-7.53,
        shared_words=0.37,
        examples=-0.66,
        scarcity=-0.12,
    ),
)

MULTILINGUAL = Tuning(
    least_similarity=0.72,
    temperature=0.07,
    example_worth_rows=1.5,
    empty_rows=10.0,
    sure=0.75,
    sure_if_described=0.75,
    sure_if_overlapping=0.75,
    weights=Signs(
        always=-3.52,
        lead_over_background=1.58,
        lead_over_score=0.84,
        lead_alone=-8.22,
        lead_over_spacing=5.45,
        unusual_lead=4.74,
        label_upsets=-1.2,
        job_agreement=4.46,
        below_the_job=-1.43,
        remoteness=-2.63,
        emptiness=-4.08,
        shared_words=0.6,
        examples=-0.49,
        scarcity=-0.15,
    ),
)


def tuning_for(encoder: Encoder) -> Tuning:
    return MULTILINGUAL if encoder.is_multilingual else ENGLISH
