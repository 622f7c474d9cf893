"""Scores a classifier against known labels."""

from coquina.batch.evaluation.comparison import Change, Comparison
from coquina.batch.evaluation.evaluation import Evaluation
from coquina.batch.evaluation.per_label import Confusion, LabelScore
from coquina.batch.evaluation.report import html_report
from coquina.batch.evaluation.review_curve import ReviewPoint
from coquina.batch.evaluation.rows import ScoredRow
from coquina.batch.evaluation.running import evaluate, evaluate_sync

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
