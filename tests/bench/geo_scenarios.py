"""Scenarios for the geo commands. The places are spread evenly over one square degree, of about 79 by 111 km."""

import random

# The digits of {key} and {member} are the decimals of the center, so that each request looks somewhere else.
CENTER = "FROMLONLAT 10.{key} 45.{member}"
SEARCHES = {
    "about 10 names": (f"{CENTER} BYRADIUS 530 m", 100_000),
    "the nearest 10 of about 100, with distances": (f"{CENTER} BYRADIUS 1.7 km ASC COUNT 10 WITHDIST", 50_000),
    "about 100 in a box, with coordinates": (f"{CENTER} BYBOX 3 3 km WITHCOORD", 10_000),
    "about 1,000 names": (f"{CENTER} BYRADIUS 5.3 km", 3000),
    "about 1,000, sorted, with distances": (f"{CENTER} BYRADIUS 5.3 km ASC WITHDIST", 2000),
}


def geo(rig):
    """CPU per geo command at pipeline 32, among 100,000 places."""
    chance, anywhere = random.Random(1), {"keys": 10**12, "members": 10**12}
    with rig.server() as server:
        places = ((10 + chance.random(), 45 + chance.random(), f"place:{number:010}") for number in range(100_000))
        server.pipeline(("GEOADD", "map", *place) for place in places)
        for name, (options, requests) in SEARCHES.items():
            cost_ns = server.load(f"GEOSEARCH map {options}", requests=rig.scaled(requests), connections=4, **anywhere)
            yield f"GEOSEARCH, {name} (CPU ns)", cost_ns
        template = "GEOADD other 10.{key} 45.{member} place:{key}"
        yield "GEOADD (CPU ns)", server.load(template, requests=rig.scaled(200_000), **anywhere)
