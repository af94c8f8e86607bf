"""READ/WRITE decisions. No torch."""

from simulmask.policies.adaptive import Adaptive
from simulmask.policies.align_att import AlignAtt
from simulmask.policies.base import Action, Draft, DraftChunk, Policy, Progress
from simulmask.policies.confidence import Confidence
from simulmask.policies.hold_n import HoldN
from simulmask.policies.local_agreement import LocalAgreement
from simulmask.policies.offline import Offline
from simulmask.policies.ralcp import Ralcp
from simulmask.policies.read_write import ReadWrite
from simulmask.policies.wait_k import WaitK

__all__ = [
    "Action",
    "Adaptive",
    "AlignAtt",
    "Confidence",
    "Draft",
    "DraftChunk",
    "HoldN",
    "LocalAgreement",
    "Offline",
    "Policy",
    "Progress",
    "Ralcp",
    "ReadWrite",
    "WaitK",
]
