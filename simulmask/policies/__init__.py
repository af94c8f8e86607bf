"""READ/WRITE decisions. No torch."""

from simulmask.policies.base import Action, Policy, Progress
from simulmask.policies.offline import Offline
from simulmask.policies.read_write import ReadWrite
from simulmask.policies.wait_k import WaitK

__all__ = ["Action", "Offline", "Policy", "Progress", "ReadWrite", "WaitK"]
