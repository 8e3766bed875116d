"""Scripts and functions: what calling one costs, what they commonly do, and managing them."""

import hashlib
import json

from shape import Shape, chunked

# Each has one key, "key", and one argument.
BODIES = {
    "return 1": "return 1",
    "a lock's release": "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0",
    "a rate limit": """
        local now = redis.call('TIME')
        local bucket = redis.call('HMGET', 'bucket', 'tokens', 'at')
        local tokens = math.min(100, (tonumber(bucket[1]) or 100) + (now[1] - (tonumber(bucket[2]) or 0)) * 10)
        redis.call('HSET', 'bucket', 'tokens', math.max(tokens - 1, 0), 'at', now[1])
        redis.call('EXPIRE', 'bucket', 60)
        return {tokens >= 1 and 1 or 0, tokens}""",
    "100 SETs": "for i = 1, 100 do redis.call('SET', 'key:' .. i, ARGV[1]) end return 1",
    "100 GETs": "local sum = 0 for i = 1, 100 do sum = sum + #redis.call('GET', KEYS[1]) end return sum",
    "LRANGE of 1,000 returned": "return redis.call('LRANGE', 'list', 0, -1)",
    "an error caught": "return redis.pcall('LPUSH', KEYS[1], 1).err",
    "arithmetic": "local sum = 0 for i = 1, 10000 do sum = (sum + i * i) % 1000003 end return sum",
    "calls": "local function f(n) if n < 2 then return n end return f(n - 1) + f(n - 2) end return f(15)",
    "tables": "local t = {} for i = 1, 1000 do t[#t + 1] = {id = i, next = i + 1} end return #t",
    "table.sort": "local t = {} for i = 1, 1000 do table.insert(t, i * 7919 % 1009) end table.sort(t) return t[1]",
    "table.sort with a function": """
        local t = {} for i = 1, 100 do t[i] = {score = i * 7919 % 101} end
        table.sort(t, function(a, b) return a.score > b.score end) return t[1].score""",
    "table.concat": "local t = {} for i = 1, 1000 do t[i] = 'item:' .. i end return #table.concat(t, ',')",
    "string.format": "local s for i = 1, 100 do s = string.format('%s:%d', ARGV[1], i) end return s",
    "patterns": "return (redis.call('GET', 'json'):gsub('%a+', string.upper))",
    "cjson": "return cjson.encode(cjson.decode(redis.call('GET', 'json')))",
    "cmsgpack": "return #cmsgpack.unpack(cmsgpack.pack(redis.call('LRANGE', 'list', 0, 99)))",
    "struct and bit": "for i = 1, 100 do bit.bxor(struct.unpack('>I', struct.pack('>I', i)), 5) end return 1",
    "sha1hex": "return redis.sha1hex(ARGV[1])",
}


def sha_of(script):
    return hashlib.sha1(script.encode()).hexdigest()


def library(name, count):
    body = "function(keys, args) return redis.call('GET', keys[1]) end"
    lines = (
        f"redis.register_function{{function_name = '{name}{number}', callback = {body}, flags = {{'no-writes'}}}}"
        for number in range(count)
    )
    return "\n".join([f"#!lua name={name}", *lines])


def shapes(draw):
    value, large = draw.text(draw.size(16)), draw.text(draw.size(100_000))
    document = [{"id": i, "name": draw.text(10).decode(), "tags": ["a", "b"], "price": i / 4} for i in range(20)]
    get, echo, long = "return redis.call('GET', KEYS[1])", "return ARGV[1]", BODIES["a rate limit"]

    def data():
        yield "MSET", "key", draw.text(16), "json", json.dumps(document)
        yield chunked("RPUSH list", (draw.text(12) for _ in range(draw.size(1000))))
        yield from (("SCRIPT", "LOAD", script) for script in [get, echo, *BODIES.values()])
        yield "FUNCTION", "LOAD", "REPLACE", library("get", 10)

    def shape(name, request, **settings):
        return Shape(name, request, data, **{"keeps": True, "value": value} | settings)

    for name, script in BODIES.items():
        yield shape(f"EVALSHA, {name}", f"EVALSHA {sha_of(script)} 1 key {{value}}")
    yield shape(
        "EVALSHA, 100 arguments", f"EVALSHA {sha_of(echo)} 0 {{words}}", words=[draw.text(8) for _ in range(100)]
    )
    yield shape("EVALSHA, 100 KB in and out", ("EVALSHA", sha_of(echo), 0, large))
    yield shape("EVALSHA, unknown", f"EVALSHA {sha_of('')} 0", error=True)
    yield shape("EVALSHA_RO, GET", f"EVALSHA_RO {sha_of(get)} 1 key")
    yield shape("EVAL, GET", ("EVAL", get, 1, "key"))
    yield shape("EVAL, a rate limit", ("EVAL", long, 1, "key"))
    yield shape("EVAL_RO, GET", ("EVAL_RO", get, 1, "key"))
    yield shape("EVAL, an error", ("EVAL", "return redis.call('LPUSH', KEYS[1], 1)", 1, "key"), error=True)
    yield shape("FCALL, GET", "FCALL get0 1 key")
    yield shape("FCALL_RO, GET", "FCALL_RO get0 1 key")

    yield shape("SCRIPT LOAD, known", ("SCRIPT", "LOAD", long))
    yield shape("SCRIPT EXISTS", f"SCRIPT EXISTS {sha_of(get)} {sha_of('')}")
    yield shape("SCRIPT SHOW", f"SCRIPT SHOW {sha_of(long)}")
    yield shape("SCRIPT KILL, with none running", "SCRIPT KILL", error=True)
    yield shape("SCRIPT DEBUG NO", "SCRIPT DEBUG NO", most=1)
    yield shape("SCRIPT HELP", "SCRIPT HELP")
    yield shape("FUNCTION LIST", "FUNCTION LIST")
    yield shape("FUNCTION LIST WITHCODE", "FUNCTION LIST LIBRARYNAME g* WITHCODE")
    yield shape("FUNCTION STATS", "FUNCTION STATS")
    yield shape("FUNCTION KILL, with none running", "FUNCTION KILL", error=True)
    yield shape("FUNCTION HELP", "FUNCTION HELP")
    yield shape("FUNCTION DUMP", "FUNCTION DUMP")
    dumped = {"ask": lambda server: {"payload": server.call("FUNCTION", "DUMP")}}
    yield shape("FUNCTION RESTORE REPLACE", "FUNCTION RESTORE {payload} REPLACE", **dumped)
    yield shape("FUNCTION LOAD REPLACE, of 10", ("FUNCTION", "LOAD", "REPLACE", library("get", 10)))

    one = ("FUNCTION", "LOAD", "REPLACE", library("one", 1))
    yield Shape("FUNCTION LOAD and DELETE", [one, "FUNCTION DELETE one"], "FUNCTION FLUSH", most=32)
    yield Shape("FUNCTION LOAD and FLUSH", [one, "FUNCTION FLUSH"], most=32)
    yield Shape("SCRIPT LOAD and FLUSH", [("SCRIPT", "LOAD", long), "SCRIPT FLUSH"], most=32)
    yield Shape("SCRIPT LOAD, new", ("SCRIPT", "LOAD", long.replace("60", "6{n}")), reset="SCRIPT FLUSH")
    yield Shape("EVAL, a new script", ("EVAL", "return {n}", 0), reset="SCRIPT FLUSH", cleanup="SCRIPT FLUSH")
