"""Losses, which map `(embeddings, labels)` to a number. Each groups the batch by label itself, in any order."""

from batchlab.losses.classification import AAMSoftmaxLoss, AMSoftmaxLoss, SoftmaxLoss
from batchlab.losses.combined import DefaultLoss, SoftmaxProtoLoss
from batchlab.losses.cosent import CoSENTLoss
from batchlab.losses.infonce import InfoNCELoss
from batchlab.losses.needs import Needs
from batchlab.losses.partial_fc import AdaFaceLoss, ArcFaceLoss, CosFaceLoss
from batchlab.losses.pml import PMLLoss
from batchlab.losses.prototypes import AngleProtoLoss, GE2ELoss, ProtoLoss
from batchlab.losses.supcon import SupConLoss
from batchlab.losses.triplet import TripletLoss

__all__ = [
    "AAMSoftmaxLoss",
    "AMSoftmaxLoss",
    "AdaFaceLoss",
    "AngleProtoLoss",
    "ArcFaceLoss",
    "CoSENTLoss",
    "CosFaceLoss",
    "DefaultLoss",
    "GE2ELoss",
    "InfoNCELoss",
    "Needs",
    "PMLLoss",
    "ProtoLoss",
    "SoftmaxLoss",
    "SoftmaxProtoLoss",
    "SupConLoss",
    "TripletLoss",
]
