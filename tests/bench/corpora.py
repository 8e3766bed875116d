"""Kinds of values that caches hold, for measuring compression. Each is made on first use, and kept in .cache/corpora.

Debian's records and the HTML pages are real. The other kinds have an application's layout, with random identifiers and
numbers, and names and prose from Debian's records. A file holds each value behind its length: four bytes, lowest first.
"""

import datetime
import decimal
import functools
import io
import json
import os
import pickle
import random
import re
import subprocess
import sys
import tarfile
import tempfile
import uuid
import zlib
from pathlib import Path

from nodes import ROOT

FOLDER = ROOT / ".cache/corpora"
PYTHON_WITH_DJANGO = ROOT / ".cache/venv/bin/python"
COUNT = 20_000
LENGTH_BYTES = 4
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.0.0 Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:{0}.0) Gecko/20100101 Firefox/{0}.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E{}",
]


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def records(chance):
    """the records of Debian's package index, each with two checksums"""
    every = output_of("apt-cache", "dumpavail").strip().split(b"\n\n")
    if len(every) < COUNT:
        sys.exit("Debian's package index is missing: run apt-get update")
    return chance.sample(every, COUNT)


def html(chance):
    """the pages of PostgreSQL's manual, from its Debian package"""
    package = output_of("apt-cache", "search", "--names-only", "^postgresql-doc-[0-9]+$").split()[0]
    with tempfile.TemporaryDirectory() as directory:
        output_of("apt-get", "-qq", "download", package, cwd=directory)
        archive = output_of("dpkg-deb", "--fsys-tarfile", *Path(directory).iterdir())
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        pages = [files.extractfile(each).read() for each in files if each.isfile() and each.name.endswith(".html")]
    return chance.sample(pages, len(pages))


class Facts:
    """Random contents for fields."""

    def __init__(self, chance):
        self.chance, text = chance, b"\n".join(values_of("records")).decode(errors="replace")
        self.phrases = re.findall(r"^Description: (.+)", text, re.MULTILINE)
        self.words = re.findall(r"^Package: ([a-z]+)", text, re.MULTILINE)
        self.people = sorted(set(re.findall(r"^Maintainer: (\w+) (\w+) <", text, re.MULTILINE)))

    def number(self, below):
        return self.chance.randrange(below)

    def one_of(self, *choices):
        return self.chance.choice(choices)

    def word(self):
        return self.chance.choice(self.words)

    def prose(self, phrases=1):
        return ". ".join(self.chance.choices(self.phrases, k=phrases))

    def name(self):
        return f"{self.chance.choice(self.people)[0]} {self.chance.choice(self.people)[1]}"

    def email(self, name):
        return f"{name.lower().replace(' ', '.')}@{self.one_of('example.com', 'example.org', 'mail.example.net')}"

    def uuid(self):
        return uuid.UUID(int=self.chance.getrandbits(128), version=4)

    def moment(self):
        return datetime.datetime.fromtimestamp(1_700_000_000 + self.number(50_000_000), datetime.UTC)


def orders(chance):
    """JSON of about 700 bytes: an API's orders"""
    facts = Facts(chance)
    for _ in range(COUNT):
        name = facts.name()
        items = [
            {"sku": f"SKU-{facts.number(10**5):05}", "title": facts.prose(), "quantity": 1 + facts.number(3)}
            | {"unit_price": facts.number(20_000) / 100}
            for _ in range(1 + facts.number(3))
        ]
        order = {
            "id": str(facts.uuid()),
            "status": facts.one_of("pending", "paid", "shipped", "delivered", "refunded"),
            "created_at": facts.moment().isoformat(),
            "customer": {"id": facts.number(10**7), "name": name, "email": facts.email(name)},
            "shipping_address": {
                "street": f"{facts.number(300)} {facts.word().title()} {facts.one_of('Street', 'Road', 'Avenue')}",
                "postal_code": f"{facts.number(10**5):05}",
                "country": facts.one_of("US", "DE", "GB", "FR", "JP", "BR"),
            },
            "items": items,
            "currency": facts.one_of("USD", "EUR", "GBP"),
            "total": round(sum(item["quantity"] * item["unit_price"] for item in items), 2),
            "payment_method": facts.one_of("card", "invoice", "transfer"),
            "is_gift": facts.number(10) == 0,
            "coupon": None,
        }
        yield json.dumps(order).encode()


def pickles(chance):
    """rows of a Django model, pickled as its cache does"""
    import django
    from django.conf import settings
    from django.db import models

    settings.configure()
    django.setup()
    facts = Facts(chance)
    columns = {
        "id": (models.AutoField(primary_key=True), lambda: facts.number(10**7)),
        "public_id": (models.UUIDField(), facts.uuid),
        "title": (models.TextField(), facts.prose),
        "slug": (models.SlugField(), lambda: f"{facts.word()}-{facts.word()}"),
        "summary": (models.TextField(), lambda: facts.prose(1 + facts.number(2))),
        "seller_name": (models.TextField(), facts.name),
        "category_id": (models.IntegerField(), lambda: facts.number(200)),
        "price": (models.DecimalField(), lambda: decimal.Decimal(facts.number(10**5)) / 100),
        "stock": (models.IntegerField(), lambda: facts.number(500)),
        "status": (models.TextField(), lambda: facts.one_of("draft", "published", "archived")),
        "is_featured": (models.BooleanField(), lambda: facts.number(10) == 0),
        "created_at": (models.DateTimeField(), facts.moment),
        "updated_at": (models.DateTimeField(), facts.moment),
    }
    members = {"__module__": "shop.models", "Meta": type("Meta", (), {"app_label": "shop"})}
    product = type("Product", (models.Model,), members | {name: field for name, (field, _) in columns.items()})
    for _ in range(COUNT):
        row = product.from_db("default", list(columns), [draw() for _, draw in columns.values()])
        yield pickle.dumps(row, pickle.HIGHEST_PROTOCOL)


def php_serialized(value):
    if isinstance(value, dict):
        members = b"".join(php_serialized(each) for pair in value.items() for each in pair)
        return b"a:%d:{%s}" % (len(value), members)
    if isinstance(value, str):
        return b's:%d:"%s";' % (len(value.encode()), value.encode())
    return b"%s:%d;" % (b"b" if isinstance(value, bool) else b"i", value)


def sessions(chance):
    """PHP sessions, in the format of session_encode()"""
    facts = Facts(chance)
    for _ in range(COUNT):
        name, started = facts.name(), int(facts.moment().timestamp())
        cart = [{"product_id": facts.number(10**5), "quantity": 1 + facts.number(3)} for _ in range(facts.number(4))]
        session = {
            "csrf_token": chance.randbytes(20).hex(),
            "user": {"id": facts.number(10**7), "name": name, "email": facts.email(name), "is_admin": False},
            "locale": facts.one_of("en_US", "de_DE", "fr_FR", "pt_BR"),
            "remote_addr": ".".join(str(facts.number(256)) for _ in range(4)),
            "user_agent": chance.choice(AGENTS).format(110 + facts.number(25)),
            "previous_url": f"https://shop.example.com/{facts.word()}/{facts.word()}?page={facts.number(9)}",
            "cart": dict(enumerate(cart)),
            "meta": {"created": started, "last_used": started + facts.number(3600), "lifetime": 1440},
        }
        yield b"".join(b"%s|%s" % (key.encode(), php_serialized(value)) for key, value in session.items())


def mix(chance):
    """all of those, in equal shares of the bytes"""
    kinds = [values_of(kind) for kind in ["records", "html", "orders", "pickles", "sessions"]]
    share_bytes = min(sum(map(len, values)) for values in kinds) // 2
    mixed = [value for values in kinds for value in values[: len(values) * share_bytes // sum(map(len, values))]]
    return chance.sample(mixed, len(mixed))


def deflated(_):
    """Debian's records, which a client has compressed with zlib"""
    return map(zlib.compress, values_of("records"))


KINDS = {kind.__name__: kind for kind in (orders, pickles, sessions, records, html, mix, deflated)}


def path_of(kind):
    if not (path := FOLDER / kind).exists():
        python = PYTHON_WITH_DJANGO if kind == "pickles" else sys.executable
        subprocess.run([python, __file__, kind], check=True)
    return path


@functools.cache
def values_of(kind):
    stream, values = io.BytesIO(path_of(kind).read_bytes()), []
    while length := stream.read(LENGTH_BYTES):
        values.append(stream.read(int.from_bytes(length, "little")))
    return values


def make(kind):
    values = KINDS[kind](random.Random(kind))
    FOLDER.mkdir(parents=True, exist_ok=True)
    unfinished = FOLDER / f"{kind}.{os.getpid()}"
    unfinished.write_bytes(b"".join(len(value).to_bytes(LENGTH_BYTES, "little") + value for value in values))
    unfinished.rename(FOLDER / kind)


if __name__ == "__main__":
    make(sys.argv[1])
