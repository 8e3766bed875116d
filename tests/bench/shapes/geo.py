"""Places that are spread evenly over a square of about 100 km."""

import math

from shape import Shape, chunked

WEST, SOUTH, WIDTH, HEIGHT, SIDE_KM = 12.7, 52.0, 1.47, 0.9, 100


def shapes(draw):
    for nominal in 100, 50_000:
        yield from shapes_of(draw, draw.size(nominal), f"{nominal:,} places")


def shapes_of(draw, count, label):
    def point():
        return [f"{WEST + draw.random() * WIDTH:.6f}", f"{SOUTH + draw.random() * HEIGHT:.6f}"]

    def member():
        return f"place:{draw.randrange(count)}"

    def data():
        return chunked("GEOADD map", ((*point(), f"place:{i}") for i in range(count)))

    def radius(found):
        """Of a circle that holds about so many places."""
        return f"{SIDE_KM * math.sqrt(found / count / math.pi):.3f} km"

    def polygon():
        longitude, latitude = map(float, point())
        reach = math.sqrt(10 / count) / 2
        return [f"{degrees:.6f}" for corner in range(6) for degrees in (
            longitude + WIDTH * reach * math.cos(corner), latitude + HEIGHT * reach * math.sin(corner))]  # fmt: skip

    def shape(name, request, **settings):
        return Shape(f"{name}, {label}", request, data, keeps=True, point=point, member=member, **settings)

    few, many, side = radius(10), radius(count // 5), f"{SIDE_KM * math.sqrt(10 / count):.3f}"
    around = "FROMLONLAT {point} BYRADIUS"
    yield shape("GEOPOS", "GEOPOS map {member}")
    yield shape("GEOPOS of 20", "GEOPOS map {some}", some=lambda: [member() for _ in range(20)])
    yield shape("GEOHASH", "GEOHASH map {member}")
    yield shape("GEODIST", "GEODIST map {member} {other} km", other=member)
    yield shape("GEOSEARCH of none", f"GEOSEARCH map {around} 1 m")
    yield shape("GEOSEARCH of 10", f"GEOSEARCH map {around} {few}")
    yield shape("GEOSEARCH of 10 with details", f"GEOSEARCH map {around} {few} ASC WITHCOORD WITHDIST WITHHASH")
    yield shape("GEOSEARCH of 10 in a box", f"GEOSEARCH map FROMMEMBER {{member}} BYBOX {side} {side} km ASC")
    yield shape("GEOSEARCH of 10 in a polygon", "GEOSEARCH map BYPOLYGON 6 {corners}", corners=polygon)
    yield shape("GEOSEARCH of a fifth", f"GEOSEARCH map {around} {many}")
    yield shape("GEOSEARCH of a fifth, sorted", f"GEOSEARCH map {around} {many} ASC WITHDIST")
    yield shape("GEOSEARCH of the nearest 5", f"GEOSEARCH map {around} {many} COUNT 5")
    yield shape("GEOSEARCH of any 5", f"GEOSEARCH map {around} {many} COUNT 5 ANY")
    yield shape("GEORADIUS", f"GEORADIUS map {{point}} {few} WITHDIST")
    yield shape("GEORADIUS_RO", f"GEORADIUS_RO map {{point}} {few} DESC")
    yield shape("GEORADIUSBYMEMBER_RO", f"GEORADIUSBYMEMBER_RO map {{member}} {few}")
    yield shape("GEORADIUSBYMEMBER with STOREDIST", f"GEORADIUSBYMEMBER map {{member}} {few} STOREDIST result")
    yield shape("GEOSEARCHSTORE of a fifth", f"GEOSEARCHSTORE result map {around} {many}")
    yield shape("GEOADD of two moves", ["GEOADD map {point} {member}", "GEOADD map {other} {member}"], other=point)
    yield shape("GEOADD of 20", "GEOADD own:{n} {places}", before="DEL own:{n}",
                places=lambda: [word for _ in range(20) for word in (*point(), member())])  # fmt: skip
