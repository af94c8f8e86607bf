"""READ/WRITE decisions. No torch."""
# ruff: noqa: F401

from simulmask.policies.adaptive import Adaptive
from simulmask.policies.align_att import AlignAtt
from simulmask.policies.base import Action, Policy, Progress
from simulmask.policies.confidence import Confidence
from simulmask.policies.drafts import Answer, Distribution, Draft, DraftChunk, Question
from simulmask.policies.hold_n import HoldN
from simulmask.policies.learned import Learned
from simulmask.policies.local_agreement import LocalAgreement
from simulmask.policies.lsg import Lsg
from simulmask.policies.markers import Markers
from simulmask.policies.offline import Offline
from simulmask.policies.ralcp import Ralcp
from simulmask.policies.read_write import ReadWrite
from simulmask.policies.retranslate import Retranslate
from simulmask.policies.taf import Taf
from simulmask.policies.wait_k import WaitK
