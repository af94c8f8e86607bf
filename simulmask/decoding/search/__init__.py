"""Choosing tokens from scores."""
# ruff: noqa: F401

from simulmask.decoding.search.base import OnePath, Search
from simulmask.decoding.search.beam import Beam
from simulmask.decoding.search.forced import Forced
from simulmask.decoding.search.greedy import Greedy
from simulmask.decoding.search.sample import Sample
