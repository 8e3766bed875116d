"""Bitmaps, bit fields and HyperLogLogs."""

from shape import Shape, chunked


def bitmaps(draw):
    for name, nominal in ("100 bytes", 100), ("10 KB", 10_000), ("1 MB", 10**6):
        length = draw.size(nominal)

        def data(length=length):
            for key in "abcd":
                yield "SET", key, draw.randbytes(length)
            yield "SET", "clear", bytes(length - 1) + b"\1"
            yield "SET", "full", b"\xff" * (length - 1) + b"\0"

        requests = {
            "BITCOUNT": "BITCOUNT a",
            "BITCOUNT of a range of bits": "BITCOUNT a 13 -13 BIT",
            "BITPOS 1": "BITPOS clear 1",
            "BITPOS 0": "BITPOS full 0",
            "BITOP NOT": "BITOP NOT result a",
            "BITOP AND of 2": "BITOP AND result a b",
            "BITOP OR of 4": "BITOP OR result a b c d",
        }
        if nominal > 10_000:
            requests |= {f"BITOP {word} of 3": f"BITOP {word} result a b c" for word in ("XOR", "DIFF", "ANDOR", "ONE")}
        if nominal != 10_000:
            requests |= {
                "GETBIT": "GETBIT a {bit}",
                "SETBIT": "SETBIT a {bit} {flag}",
                "BITFIELD INCRBY": "BITFIELD a OVERFLOW SAT INCRBY u8 #{byte} 1",
                "BITFIELD SET of 8": "BITFIELD a" + "".join(f" SET u16 #{i} {{byte}}" for i in range(8)),
                "BITFIELD_RO of 8": "BITFIELD_RO a" + "".join(f" GET i32 {i * 37}" for i in range(8)),
            }
        for title, request in requests.items():
            yield Shape(f"{title}, {name}", request, data, keeps=True, bit=8 * length, byte=length, flag=2)


def hyperloglogs(draw):
    for name, nominal in ("sparse with 50", 50), ("sparse with 500", 500), ("dense", 20_000):
        count = draw.size(nominal)

        def data(count=count):
            for key in "abcd":
                yield chunked(f"PFADD {key}", (f"{key}:{i}" for i in range(count)))

        def shape(title, request, name=name, data=data, count=count, **settings):
            return Shape(
                f"{title}, {name}", request, data, keeps=True, old=count, word=lambda: draw.text(12), **settings
            )

        copied = {"before": "COPY a copy:{n} REPLACE"}
        yield shape("PFADD, seen before", "PFADD a a:{old}")
        yield shape("PFADD, new", "PFADD copy:{n} {word}", **copied)
        yield shape(
            "PFADD of 100", "PFADD copy:{n} {words}", words=lambda: [draw.text(12) for _ in range(100)], **copied
        )
        yield shape("PFCOUNT, after a change", "PFCOUNT copy:{n}", **copied)
        yield shape("PFCOUNT of 2", "PFCOUNT a b")
        yield shape("PFCOUNT of 4", "PFCOUNT a b c d")
        yield shape("PFMERGE of 2", "PFMERGE copy:{n} a b", before="DEL copy:{n}", most=32)
        yield shape("PFMERGE into another", "PFMERGE copy:{n} b", most=32, **copied)
    yield shape("PFCOUNT, cached", "PFCOUNT d")


def shapes(draw):
    yield from bitmaps(draw)
    yield from hyperloglogs(draw)
