"""The runs of test_against_redis.py, with all clients at the end of a chain of replicas that forward their writes.

They are short unless $SEEDS is set, and only a few families run without the slow tests.
"""

import os

import pytest

from differential.families import FAMILIES
from differential.grammar import Generator
from differential.test_against_redis import OPTIONS, ROUNDS, SEEDS, Comparison, Side, compare, start_judge
from differential.variation import is_about_a_read

ANY_NODE = OPTIONS | {"replica_writes": "forward", "replica_reads": "fresh"}
# What docs/any-node.md lists as different: PFCOUNT's stored result, PUBLISH's count, and an error of FCALL_RO.
UNLIKE_THE_PRIMARY = {"hyperloglogs", "pubsub", "functions"}
NAMES = [
    pytest.param(name, marks=[pytest.mark.slow] if index % 6 and "SEEDS" not in os.environ else [])
    for index, name in enumerate(FAMILIES)
    if name not in UNLIKE_THE_PRIMARY
]


class SideOfWrites(Side):
    """A miss is announced only on the node that ran the command."""

    def events(self):
        return [event for event in super().events() if not is_about_a_read(event)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", NAMES)
def test_same_replies_events_and_data(start, start_replica, start_oracle, name, seed):
    oracle, oracle_name = start_judge(start_oracle, name)
    middle = start_replica(start(**ANY_NODE), **ANY_NODE)
    last = start_replica(middle, **ANY_NODE)
    protocol = 2 + (seed + list(FAMILIES).index(name)) % 2
    comparison = Comparison(*(SideOfWrites(node, protocol) for node in [oracle, last, middle]), seed)
    compare(comparison, name, oracle_name, Generator(f"{name} {seed}"), ROUNDS if "SEEDS" in os.environ else 3)
