"""Values that shrink, and a node that is ready to compress them."""

import json
import random

from data import names
from differential.grammar import Generator
from nodes import wait_until

COMPRESSING = {"value_compression": "yes"}


def record(chance):
    """JSON of about 300 to 900 bytes."""
    items = [
        {"article_number": chance.randrange(10**5), "warehouse": chance.choice(["north", "south"]), "is_in_stock": True}
        for _ in range(chance.randint(1, 8))
    ]
    customer = {"name": f"customer {chance.randrange(1000)}", "newsletter": False, "preferred_language": "en-GB"}
    order = {"order_id": chance.randbytes(6).hex(), "status": "awaiting shipment", "customer": customer}
    return json.dumps(order | {"payment_method": "bank transfer", "items": items}).encode()


def records(chance, size_bytes):
    text = bytearray()
    while len(text) < size_bytes:
        text += record(chance)
    return bytes(text[:size_bytes])


SAMPLES = [record(random.Random(number)) for number in range(2000)]


def compressed_count(node):
    return node.info()["compressed_values"]


def store_samples(node, keys):
    """Returns what it has stored."""
    stored = {key: SAMPLES[number % len(SAMPLES)] for number, key in enumerate(keys)}
    assert set(node.pipeline(("SET", *pair) for pair in stored.items())) == {"OK"}
    return stored


def train(node):
    """Returns once the node compresses records. It is left with the keys that it had."""
    keys, before = names("sample", len(SAMPLES)), compressed_count(node)
    wait_until(lambda: store_samples(node, keys) and compressed_count(node) > before + len(keys) // 2, "a dictionary")
    node.call("DEL", *keys)


class RecordGenerator(Generator):
    """The grammar, with records for most values. Those that conditions compare are often the same."""

    def draw(self, word):
        if word == "record" or (word in ("value", "stripes") and self.chance.random() < 0.6):
            return record(self.chance)
        if word == "compared" and self.chance.random() < 0.6:
            return self.chance.choice(SAMPLES[:2])
        return super().draw(word)
