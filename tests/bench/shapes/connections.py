"""Connections, CLIENT, transactions and users."""

import tempfile
from pathlib import Path

from resp import Connection
from shape import Shape

RULES = "on >secret ~cache:* %R~shared:* &news:* +@read +@write -keys +client|setname"


def connect_and(*commands):
    def run(server):
        for _ in range(20):
            with Connection(server.address) as connection:
                connection.pipeline(commands)

    return run


def kill_a_client(server):
    with Connection(server.address) as victim:
        assert server.call("CLIENT", "KILL", "ID", victim.call("CLIENT", "ID")) == 1


def unblock_a_client(server):
    with Connection(server.address) as waiter:
        waiter_id = waiter.call("CLIENT", "ID")
        waiter.send("BLPOP", "nothing", 0)
        while server.call("CLIENT", "UNBLOCK", waiter_id) != 1:
            pass
        waiter.read()


def own_id(server):
    return {"id": server.call("CLIENT", "ID")}


def plain(*requests, **settings):
    return (Shape(request, request, **settings) for request in requests)


def connection_shapes(draw):
    yield from plain("PING", "PING hello", "SELECT 3", "READONLY", "READWRITE", "RESET", "HELLO 2", "HELLO 3")
    for name, size in [("32 bytes", 32), ("100 KB", 100_000)]:
        yield Shape(f"ECHO of {name}", ("ECHO", draw.text(draw.size(size))))
    yield Shape("a wrong number of arguments", "GET", error=True)
    yield Shape("20 times connect and QUIT", None, run=connect_and(["QUIT"]), covers="quit")
    greeting = ["HELLO", 3], ["CLIENT", "SETINFO", "LIB-NAME", "library"], ["SELECT", 1], ["PING"]
    yield Shape("20 times connect, greet and close", None, run=connect_and(*greeting))


def client_shapes(draw):
    yield from plain(
        "CLIENT ID", "CLIENT SETNAME worker-{n}", "CLIENT SETINFO LIB-NAME library", "CLIENT CAPA redirect",
        "CLIENT IMPORT-SOURCE OFF", "CLIENT INFO", "CLIENT NO-EVICT ON", "CLIENT NO-TOUCH ON", "CLIENT GETREDIR",
        "CLIENT HELP",
    )  # fmt: skip
    yield Shape("CLIENT GETNAME", "CLIENT GETNAME", greeting="CLIENT SETNAME worker")
    yield Shape("CLIENT REPLY SKIP", ["CLIENT REPLY SKIP", "PING", "PING"], replies=1)
    yield Shape("CLIENT REPLY OFF and ON", ["CLIENT REPLY OFF", "PING", "CLIENT REPLY ON"], replies=1)
    yield Shape("CLIENT PAUSE and UNPAUSE", ["CLIENT PAUSE 1000 WRITE", "CLIENT UNPAUSE"])
    yield Shape("CLIENT TRACKING ON and OFF", ["CLIENT TRACKING ON", "CLIENT TRACKING OFF"], greeting="HELLO 3")
    broadcast = "CLIENT TRACKING ON BCAST PREFIX user: PREFIX page:"
    yield Shape("CLIENT TRACKING BCAST and OFF", [broadcast, "CLIENT TRACKING OFF"], greeting="HELLO 3")
    yield Shape("CLIENT TRACKINGINFO", "CLIENT TRACKINGINFO", greeting=["HELLO 3", broadcast])
    yield Shape("CLIENT CACHING", "CLIENT CACHING YES", greeting=["HELLO 3", "CLIENT TRACKING ON OPTIN"])
    yield Shape("CLIENT UNBLOCK, not blocked", "CLIENT UNBLOCK {id}", ask=own_id)
    yield Shape("CLIENT UNBLOCK of a new client", None, run=unblock_a_client, covers="client|unblock")
    yield Shape("CLIENT KILL of a new client", None, run=kill_a_client, covers="client|kill")
    yield Shape("CLIENT LIST, few", "CLIENT LIST", most=32)
    crowd = {
        "listeners": [f"CLIENT SETNAME worker-{i}" for i in range(draw.size(200))] + ["SUBSCRIBE news"],
        "ask": own_id,
    }
    for request in [
        "CLIENT LIST", "CLIENT LIST ID {id}", "CLIENT LIST TYPE pubsub", "CLIENT LIST NAME worker-1",
        "CLIENT KILL ID 999999999", "CLIENT KILL ADDR 127.0.0.1:1", "CLIENT KILL TYPE pubsub MAXAGE 1000",
    ]:  # fmt: skip
        yield Shape(f"{request}, 200 clients", request, **crowd)


def transaction_shapes(draw):
    yield from plain("UNWATCH")
    yield Shape("MULTI and EXEC, empty", ["MULTI", "EXEC"])
    yield Shape("MULTI, SET and DISCARD", ["MULTI", "SET key value", "DISCARD"])
    yield Shape("MULTI, 1,000 INCRs and EXEC", ["MULTI", *(f"INCR key:{i}" for i in range(draw.size(1000))), "EXEC"])
    yield Shape("MULTI, SET of 100 KB and EXEC", ["MULTI", ("SET", "key", draw.text(draw.size(100_000))), "EXEC"])
    yield Shape("WATCH and UNWATCH", ["WATCH key:{key}", "UNWATCH"], key=1000)
    keys = [f"key:{i}" for i in range(draw.size(100))]
    yield Shape("WATCH of 100 and UNWATCH", ["WATCH {keys}", "UNWATCH"], keys=keys)
    yield Shape("EXEC that WATCH stops", ["WATCH key:{n}", "INCR key:{n}", "MULTI", "PING", "EXEC"], null=True)


def user_shapes(draw):
    names = [f"user{i}" for i in range(draw.size(100))]
    patterns = [f"~tenant{i}:*" for i in range(draw.size(100))]
    commands = ["+get", "+set", "+del", "+hset", "+hget", "+lpush", "+rpop", "+sadd", "+zadd", "+xadd", "+publish"]
    users = {
        "setup": [
            *(f"ACL SETUSER {name} reset {RULES}" for name in ["app", *names]),
            ("ACL", "SETUSER", "large", "reset", "on", *patterns, *commands),
        ],
        "cleanup": ("ACL", "DELUSER", "app", "large", *names),
    }
    yield from plain("ACL WHOAMI", "ACL CAT", "ACL CAT read", "ACL GENPASS", "ACL GENPASS 4096", "ACL HELP")
    yield from plain(
        "AUTH app secret", "HELLO 3 AUTH app secret SETNAME worker", "ACL GETUSER app", "ACL GETUSER large",
        "ACL LIST", "ACL USERS", "ACL DRYRUN app GET cache:1", "ACL DRYRUN app GET other", "ACL SETUSER app on",
        "ACL SETUSER large on", "ACL SETUSER large +get", **users,
    )  # fmt: skip
    # Redis 8.8 stops answering a pipeline of these.
    yield Shape("AUTH, a wrong password", "AUTH app wrong", error=True, most=1, **users)
    yield Shape("GET, not permitted", "GET other", error=True, greeting="AUTH app secret", **users)
    yield Shape("ACL SETUSER, 9 rules", f"ACL SETUSER app reset {RULES}", **users)
    yield Shape("ACL SETUSER, 100 patterns", ("ACL", "SETUSER", "large", "reset", *patterns, *commands), **users)
    yield Shape("ACL DELUSER", "ACL DELUSER new{n}", before=f"ACL SETUSER new{{n}} {RULES}")

    denials = ["ACL LOG RESET", "ACL SETUSER app reset on >secret", "AUTH app secret"]

    def deny(server):
        with Connection(server.address) as connection:
            connection.pipeline([*map(str.split, denials), *([name, "key"] for name in ["GET", "DEL", "TTL"])])
        return {}

    yield Shape("ACL LOG of 3", "ACL LOG", ask=deny, cleanup="ACL DELUSER app")
    yield from plain("ACL LOG RESET")

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "users.acl")
        path.write_text("".join(f"user {name} {RULES}\n" for name in names))
        yield Shape("ACL LOAD of 100", "ACL LOAD", way="own", config={"aclfile": path}, most=32)
        yield Shape("ACL SAVE of 100", "ACL SAVE", way="own", config={"aclfile": path}, most=4)


def shapes(draw):
    for part in connection_shapes, client_shapes, transaction_shapes, user_shapes:
        yield from part(draw)
