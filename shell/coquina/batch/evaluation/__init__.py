"""Scores a classifier against known labels."""

from coquina.batch.evaluation.page import html_report
from coquina.batch.evaluation.scores import (
    Change,
    Comparison,
    Confusion,
    Evaluation,
    LabelScore,
    ReviewPoint,
    ScoredRow,
)
from coquina.batch.evaluation.trial import evaluate, evaluate_sync

__all__ = [
    "Change",
    "Comparison",
    "Confusion",
    "Evaluation",
    "LabelScore",
    "ReviewPoint",
    "ScoredRow",
    "evaluate",
    "evaluate_sync",
    "html_report",
]
