"""Metrics, as pure functions of embeddings, scores and labels.

Every argument may be a NumPy array or a tensor. All metrics but Cllr and the DCFs are fractions from 0 to 1.
"""

from batchlab.evaluation.calibration import calibration_metrics
from batchlab.evaluation.classification import classification_metrics
from batchlab.evaluation.few_shot import few_shot_accuracy
from batchlab.evaluation.folds import pair_accuracy
from batchlab.evaluation.retrieval import reid_metrics, retrieval_metrics
from batchlab.evaluation.verification import verification_metrics

__all__ = [
    "calibration_metrics",
    "classification_metrics",
    "few_shot_accuracy",
    "pair_accuracy",
    "reid_metrics",
    "retrieval_metrics",
    "verification_metrics",
]
