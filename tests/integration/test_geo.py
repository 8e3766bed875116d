"""What the differential tests leave out: the map's edges, users' rights, a full node, and a client library."""

import itertools

import pytest

from data import assert_same_data
from resp import error_code

SICILY = [13.361389, 38.115556, "Palermo", 15.087269, 37.502669, "Catania"]


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_finds_places_on_a_replica(primary, replica, protocol):
    assert primary.client().geoadd("sicily", SICILY) == 2
    replica.catch_up(primary)
    client = replica.client(protocol=protocol)
    assert client.geodist("sicily", "Palermo", "Catania", "km") == 166.2742
    (found,) = client.geosearch("sicily", longitude=15, latitude=37, radius=100, unit="km", withcoord=True)
    assert found[0] == b"Catania" and tuple(found[1]) == pytest.approx(tuple(SICILY[3:5]), abs=1e-5)
    assert error_code(replica.call("GEORADIUS", "sicily", 15, 37, 1, "km")) == "READONLY"


def test_the_edges_of_the_map_are_as_in_redis(primary, start_oracle):
    points = list(itertools.product([-180, -179.9999, 0, 179.9999, 180], [-85.05112878, -85, 0, 85, 85.05112878]))
    commands = [("GEOADD", "map", *point, str(point)) for point in points]
    commands += [(name, "map", *map(str, points)) for name in ["GEOPOS", "GEOHASH"]]
    for point, size in itertools.product(points, [0, 0.02, 10, 3000, 25000]):
        for area in [("BYRADIUS", size), ("BYBOX", size, size)]:
            commands.append(("GEOSEARCH", "map", "FROMLONLAT", *point, *area, "km", "WITHDIST"))
    ours, theirs = primary.pipeline(commands), start_oracle().pipeline(commands)
    assert [each for each in zip(commands, ours, theirs, strict=True) if each[1] != each[2]] == []


def test_a_user_needs_the_right_to_the_key_that_is_stored(primary):
    primary.call("GEOADD", "sicily", *SICILY)
    primary.call("ACL", "SETUSER", "guide", "on", "nopass", "+@geo", "%R~sicily", "%W~mine")
    guide = primary.connect()
    guide.call("AUTH", "guide", "")
    search = ("GEORADIUSBYMEMBER", "sicily", "Palermo", 200, "km")
    assert guide.call(*search, "STORE", "mine") == 2
    for keyword in ["STORE", "STOREDIST"]:
        assert error_code(guide.call(*search, "STORE", "mine", keyword, "theirs")) == "NOPERM"
    assert primary.call("EXISTS", "theirs") == 0


def test_a_full_node_refuses_to_store_but_searches(start, start_replica):
    primary = start(maxmemory="1mb", maxmemory_policy="noeviction")
    replica = start_replica(primary)
    replies = primary.pipeline(("GEOADD", "map", number / 1000, 0, f"{number:0200}") for number in range(6000))
    assert error_code(replies[-1]) == "OOM"
    primary.call("ZREMRANGEBYRANK", "map", 0, 300)
    everywhere = ("map", "FROMLONLAT", 0, 0, "BYRADIUS", 1000, "km")
    assert error_code(primary.call("GEOSEARCHSTORE", "copy", *everywhere)) == "OOM"
    assert primary.call("GEOSEARCHSTORE", "copy", *everywhere, "COUNT", 3) == 3
    assert len(primary.call("GEOSEARCH", *everywhere)) == primary.call("ZCARD", "map")
    assert_same_data(primary, replica)
