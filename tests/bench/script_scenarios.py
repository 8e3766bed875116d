"""Scenarios for scripts: those that mostly call commands, and those that only compute."""

RATE_LIMITER = """
local now = tonumber(ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - 60000)
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('PEXPIRE', KEYS[1], 60000)
return 1
"""

# Takes a lock, and releases it if it is still its own.
LOCK = """
if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', 30000) then return 0 end
if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end
return 0
"""

# Adds a job, and takes and finishes the oldest.
QUEUE = """
local id = redis.call('INCR', KEYS[1] .. ':id')
redis.call('HSET', KEYS[1] .. ':' .. id, 'data', ARGV[1], 'attempts', 0)
redis.call('LPUSH', KEYS[1] .. ':waiting', id)
local taken = redis.call('RPOPLPUSH', KEYS[1] .. ':waiting', KEYS[1] .. ':active')
local job = redis.call('HGETALL', KEYS[1] .. ':' .. taken)
redis.call('LREM', KEYS[1] .. ':active', -1, taken)
redis.call('DEL', KEYS[1] .. ':' .. taken)
return job
"""

CALLING = {"lock": LOCK, "rate limiter": RATE_LIMITER, "queue": QUEUE}

COMPUTING = {
    "arithmetic": "local sum = 0 for i = 1, 2000 do sum = (sum + i * i) % 1000003 end return sum",
    "calls": "local function f(n) return n < 2 and n or f(n - 1) + math.max(f(n - 2), 0) end return f(13)",
    "tables": """
        local rows = {}
        for i = 1, 100 do table.insert(rows, {id = i, score = i * 7919 % 101}) end
        table.sort(rows, function(a, b) return a.score < b.score end)
        return rows[1].id
    """,
    "strings": """
        local parts, sum = {}, 0
        for i = 1, 50 do parts[i] = string.format('%s=%d', 'field' .. i, i) end
        local text = table.concat(parts, '&')
        for _, value in text:gmatch('(%w+)=(%d+)') do sum = sum + tonumber(value) end
        return sum + #text:gsub('&', ', ')
    """,
    "JSON": """
        local job = {id = 1234567, name = 'send', data = {to = 'user@example.org', text = ARGV[1]}, tags = {'a', 'b'}}
        for _ = 1, 10 do job = cjson.decode(cjson.encode(job)) end
        return job.id
    """,
}


def scripts(rig):
    """CPU per EVALSHA at pipeline 32."""
    for texts, requests in [(CALLING, rig.scaled(500_000)), (COMPUTING, rig.scaled(30_000))]:
        for name, text in texts.items():
            with rig.server() as server:
                template = f"EVALSHA {server.call('SCRIPT', 'LOAD', text).decode()} 1 key:{{key}} 1{{member}} 5"
                cost_ns = server.load(template, requests=requests, keys=rig.scaled(50_000), members=100_000)
                yield f"script, {name} (CPU ns)", cost_ns


def functions(rig):
    """CPU per FCALL at pipeline 32, with the bodies of the scripts that call commands."""
    for name, text in CALLING.items():
        with rig.server() as server:
            server.call(
                "FUNCTION", "LOAD", f"#!lua name=a\nredis.register_function('f', function(KEYS, ARGV){text}end)"
            )
            template = "FCALL f 1 key:{key} 1{member} 5"
            cost_ns = server.load(template, requests=rig.scaled(500_000), keys=rig.scaled(50_000), members=100_000)
            yield f"function, {name} (CPU ns)", cost_ns
