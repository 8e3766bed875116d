"""Scripts whose answers must be Redis's to the byte: conversions, libraries and errors."""

import pytest

from differential.variation import typed
from footer import payload
from rdb import library_payload

CONVERSIONS = r"""
return {true, false, 1.9, -1.9, 'text', '', {}, {{1}, {2, {3}}}, type, 2^53}
return {1, nil, 3}
return {1, 2, name = 'ignored'}
return setmetatable({1}, {__index = function() return 'never' end})
return {{ok = 'a\nb'}, {err = 'MY a\r\nb'}, {ok = 1}, {err = 'a', ok = 'b', 1}}
return {{double = 1.5}, {double = 1/0}, {double = '1'}, {big_number = '1\n2'}}
return {{map = {a = {1}}}, {set = {a = 0}}, {map = {}}, {map = {'a', 'b'}}}
return {{verbatim_string = {format = 'txt', string = 'x'}}, {verbatim_string = {format = 'md'}, 1}}
return {{verbatim_string = {format = 'markdown', string = ''}}}
redis.setresp(3) return {true, false, redis.call('GET', 'none')}
redis.setresp(3) return redis.call('MGET', 'none', 'none')
return {redis.call('SET', 'k', 'a\0\r\n'), redis.call('MGET', 'k', 'none'), redis.call('TTL', 'k')}
return {redis.call('PING').ok, type(redis.call('GET', 'none')), redis.pcall('INCRBY', 'k', 'x').err}
redis.call('MSET', 'a', 'text', 'b', 'test') return redis.call('LCS', 'a', 'b', 'IDX')
redis.setresp(3) return redis.call('LCS', 'a', 'b', 'IDX').map.len
local t = {} for i, n in ipairs{0.1, 1e15, 1e17, 1e21, 1/3, -5, 2^53, 1/0} do t[i] = redis.call('ECHO', n) end return t
"""

ERRORS = r"""
return x
x = 1
KEYS = 1
redis.x = 1
rawset(_G, 'x', 1)
error('a')
error('a', 0)
error({err = 'MY a'})
error(nil)
error(true)
return (
return redis.call()
return redis.pcall({})
return redis.call('nope')
return redis.call('GET')
return redis.call('CONFIG', 'nope')
return redis.call('MULTI')
return redis.call('EVAL', 'return 1', 0)
return redis.call('INCRBY', 'a', 'x')
return {pcall(redis.call, 'INCRBY', 'a', 'x')}
return {xpcall(function() redis.call('nope') end, type)}
return {pcall(function(...) return ... end, 1, 2)}
"""

LIBRARIES = r"""
return {redis.error_reply('a'), redis.error_reply('-a b\r\n'), redis.error_reply(''), redis.error_reply(1)}
return {redis.status_reply('a'), redis.status_reply(), redis.sha1hex('abc'), redis.sha1hex(1)}
return {redis.replicate_commands(), redis.acl_check_cmd('GET', 'a'), redis.REPL_ALL, redis.LOG_WARNING}
return {type(os.clock()), os.clock() <= os.clock(), type(os.time), cmsgpack._NAME, cmsgpack._VERSION}
return {redis.REDIS_VERSION:sub(1, 4), bit.rshift(redis.REDIS_VERSION_NUM, 8)}
redis.sha1hex()
redis.log(1)
redis.log('a', 'b')
redis.log(9, 'b')
redis.setresp(4)
redis.set_repl(9)
redis.acl_check_cmd('nope')
return {math.random(1000000), math.random(5, 10), tostring(math.random())}
return {math.random(1000000), math.randomseed(-7), math.random(100)}
math.randomseed(-7) return {math.random(100), math.mod(-7, 3), string.gfind('a b', '%a')(), ('a'):gfind('a')()}
math.random(0)
return {bit.tohex(-1), bit.band(12, 10), bit.lshift(1, 31), tostring(1e15), ('%5.2f'):format(1.5), _VERSION}
local t = {3, 1} table.insert(t, 2) table.insert(t, 1, 4) table.sort(t) return {table.remove(t), table.getn(t), t}
local n = 0 for _ in pairs(bit) do n = n + 1 end return {n, type(rawget(_G, 'cjson')), type(rawget(_G, 'x'))}
return {coroutine.wrap(function(a) coroutine.yield(redis.call('ECHO', a)) end)(1), loadstring('return ...')(2)}
return {cjson.encode({1.5, 1e15, 1/3, {}, '/\0"', cjson.null, {a = true}, {[3] = 1}}), cjson.encode('x')}
return {cjson.decode('[1, "\\u00e9", [true]]'), cjson.decode('{"a": null}').a == cjson.null}
cjson.decode('{')
cjson.encode({[1000] = 1})
cjson.encode(type)
return cmsgpack.pack(0, 127, 128, 255, 256, 65535, 65536, 2^32 - 1, 2^32, 2^62, 1.5, 0.1, 1/0, 1e300)
return cmsgpack.pack(-1, -32, -33, -128, -129, -32768, -32769, -2^31, -2^31 - 1, -2^63)
return cmsgpack.pack(nil, true, false, type, {}, {1, {2}}, {a = 1}, {[2] = 1}, {[1.5] = 1})
local t = {} for i, n in ipairs{0, 31, 32, 255, 256, 65536} do t[i] = cmsgpack.pack(('x'):rep(n)):sub(1, 6) end return t
local t = {} for i = 1, 16 do t[i] = i end return {cmsgpack.pack(t), cmsgpack.unpack(cmsgpack.pack(t))}
local t = {} for i = 1, 70000 do t[-i] = i end return cmsgpack.unpack(cmsgpack.pack(t))[-70000]
local t = {} t[1] = t return cmsgpack.pack(t)
return cjson.encode{cmsgpack.unpack(cmsgpack.pack(200, -200, 2^40, -2^40, 1.5, 0.1, ('x'):rep(300), {a = {true}}))}
return {{cmsgpack.unpack_one('\1\2\3', 1)}, {cmsgpack.unpack_one('\1', 0)}, {cmsgpack.unpack_limit('\1\2\3', 2)}}
cmsgpack.unpack_limit('\1', 1, 9)
cmsgpack.unpack('\193')
cmsgpack.unpack('\146\1')
cmsgpack.pack()
return {struct.pack('>!4bi c0 s x d f l T', '1', 2, 'ab', 'c', 1, 1, 1, 1)}
return struct.pack('<hHI3c2i16', -2, 3, 4, 'abc', -2)
return {struct.unpack('>!4bHi3xsd', struct.pack('>!4bHi3xsd', -1, 65535, -5, 'text', 2))}
return {{struct.unpack('bc0', '\2abc')}, {struct.unpack('B', 'a\255', 2)}, struct.size('!bdc3'), struct.size('bi')}
struct.unpack('i', 'a')
struct.unpack('b', 'a', 0)
struct.unpack('s', 'a')
struct.unpack('c0', 'a')
struct.size('s')
struct.pack('q', 1)
struct.pack('i33', 1)
struct.pack('!3')
"""

# Each is a library's code. `register` stands for redis.register_function, and `nothing` for an empty function.
REGISTRATIONS = r"""
return (
local x = 1
x = 1
local a = pairs
redis.x = 1
redis.call('PING')
redis.setresp(3)
redis.log()
while true do end
register()
register(1)
register('f', 1)
register(1, nothing)
register({}, nothing)
register('f', nothing, 1)
register('', nothing)
register('a-b', nothing)
register('f', nothing) register('f', nothing)
register{}
register{1}
register{[true] = 1}
register{function_name = 'f'}
register{function_name = {}}
register{callback = 1}
register{description = {}}
register{flags = 1}
register{flags = {'x'}}
register{flags = {{}}}
register{Function_Name = 'f', callback = nothing, description = 7, flags = {'ALLOW-STALE', 'allow-cross-slot-keys'}}
local text = ('a'):rep(redis.LOG_WARNING) .. redis.REDIS_VERSION:sub(1, 3) register('f', function() return text end)
register('f', function(keys, args) return {keys, args, cjson.encode(args), math.floor(1.5)} end) return 5
register('F', function() error('a') end)
register('f', function() return KEYS end)
register('f', function() x = 1 end)
register('f', function() register('g', nothing) end)
register('f', function() return redis.call('FCALL', 'f', 0) end)
register('f', function() return loadstring('return redis.call("PING")')() end)
local first = redis register('f', function() first.call('PING') end)
local kept = redis.register_function register('f', function() kept('g', nothing) end)
local count = 0 register('f', function() count = count + 1 return count end)
"""
FIRST_LINES = ["", "#!", "#!js name=a", "#!LUA NAME=a", "#! lua name=a", "#!lua name=", "#!js name=a-b", "#!lua x=1"]
FIRST_LINES += ["#!lua name=a name=b", '#!lua  name="b" \r', '#!lua name="a']


def library(body, first_line="#!lua name=a"):
    body = body.replace("register(", "redis.register_function(").replace("register{", "redis.register_function{")
    return f"{first_line}\n{body.replace('nothing', 'function() end')}"


FUNCTION_COMMANDS = [
    *[
        command
        for body in REGISTRATIONS.strip().splitlines()
        for command in [
            ("FUNCTION", "LOAD", library(body)),
            *[("FCALL", "f", 1, "a", "b")] * 2,
            ("FUNCTION", "LIST"),
            ("FUNCTION", "FLUSH"),
        ]
    ],
    *[("FUNCTION", "LOAD", "REPLACE", library("register('f', nothing)", line)) for line in FIRST_LINES],
    ("FUNCTION", "LOAD", "#!lua name=a"),
    *[("FUNCTION", "RESTORE", payload(body, 10)) for body in [b"", b"\0", b"\xf6", b"\xf5", b"\xf5\x3fa"]],
    ("FUNCTION", "RESTORE", library_payload(library("register('g', nothing)", "#!lua name=new"), library("("))),
    ("FCALL", "g", 0),
]

WRITE = "redis.call('SET', 'k', 1)"
COMMANDS = [
    *[("EVAL", script, 0) for script in (CONVERSIONS + ERRORS + LIBRARIES).splitlines() if script],
    *[("EVAL", "return {KEYS, ARGV}", count, "a", "b") for count in [-1, 0, 1, 2, 3, "x"]],
    *[
        (form, f"{shebang}\n{WRITE}", 0)
        for form in ["EVAL", "EVAL_RO"]
        for shebang in ["", "#!lua", "#!lua flags=no-cluster,no-writes", "#!lua flags=x", "#!lua name=x", "#!js"]
    ],
    ("EVAL", "#!lua", 0),
    ("EVAL", "local function f()\nredis.call('nope')\nend\nf()", 0),
    ("EVALSHA", "a", "x"),
    ("EVALSHA", "a" * 40, "x"),
    ("SCRIPT", "KILL"),
    ("SCRIPT", "FLUSH", "x"),
    ("SCRIPT", "FLUSH", "async"),
    *FUNCTION_COMMANDS,
]


@pytest.mark.parametrize("protocol", [2, 3])
def test_scripts_answer_as_in_redis(start_oracle, primary, protocol):
    oracle = start_oracle()
    ours, theirs = (node.connect(protocol).pipeline(COMMANDS) for node in [primary, oracle])
    answers = zip(COMMANDS, ours, theirs, strict=True)
    differences = [
        f"{command}\n  expected {b!r}\n  but got  {a!r}" for command, a, b in answers if typed(a) != typed(b)
    ]
    assert not differences, "\n".join(differences)


def test_scripts_have_the_names_that_valkey_gives_them(start_oracle, primary):
    script = """
        local names = {tostring(server == redis)}
        for _, global in ipairs{'server', 'os', 'cmsgpack'} do
            for name, value in pairs(_G[global]) do table.insert(names, global .. name .. type(value)) end
        end
        table.sort(names)
        return names"""
    assert primary.call("EVAL", script, 0) == start_oracle("valkey-9.1").call("EVAL", script, 0)
