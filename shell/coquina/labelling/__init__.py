"""Labelling a file, and correcting, reviewing and scoring it. `Workspace` is the way in."""

from typing import TYPE_CHECKING

from coquina.lazy import lazy_names

if TYPE_CHECKING:
    from coquina.labelling.audit import Accuracy
    from coquina.labelling.audit_report import AuditReport
    from coquina.labelling.corrections import CorrectionReport
    from coquina.labelling.labeller import LabelsAtStake
    from coquina.labelling.options import (
        AuditOptions,
        BatchApiOptions,
        CorrectOptions,
        LabelOptions,
        Observer,
        OutputOptions,
        ReviewOptions,
    )
    from coquina.labelling.report import LabelReport, Saving
    from coquina.labelling.review import Review
    from coquina.labelling.review_file import FileBehind
    from coquina.labelling.review_items import Found, ReviewItem, ReviewProgress
    from coquina.labelling.scoring import EarlierVersion, ScoredFile, ScoreReport
    from coquina.labelling.stand_ins import BatchPending, DryRunReport
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "audit": "Accuracy",
            "audit_report": "AuditReport",
            "corrections": "CorrectionReport",
            "labeller": "LabelsAtStake",
            "options": "AuditOptions BatchApiOptions CorrectOptions LabelOptions Observer "
            "OutputOptions ReviewOptions",
            "report": "LabelReport Saving",
            "review": "Review",
            "review_file": "FileBehind",
            "review_items": "Found ReviewItem ReviewProgress",
            "scoring": "EarlierVersion ScoredFile ScoreReport",
            "stand_ins": "BatchPending DryRunReport",
        },
    )

__all__ = [
    "Accuracy",
    "AuditOptions",
    "AuditReport",
    "BatchApiOptions",
    "BatchPending",
    "CorrectOptions",
    "CorrectionReport",
    "DryRunReport",
    "EarlierVersion",
    "FileBehind",
    "Found",
    "LabelOptions",
    "LabelReport",
    "LabelsAtStake",
    "Observer",
    "OutputOptions",
    "Review",
    "ReviewItem",
    "ReviewOptions",
    "ReviewProgress",
    "Saving",
    "ScoreReport",
    "ScoredFile",
]
