"""Lua itself must give Redis's values and errors: the language, its libraries, and random patterns."""

import random

import pytest

from differential.variation import typed

LANGUAGE = r"""
return #{1, nil, 3}
return {#{nil, nil, 3}, #{1, nil}, #{1, 2, nil, 4, nil}, #{n = 1, [1] = 1, [3] = 3}, select('#', unpack{1, nil, 3})}
local t = {} for i = 1, 10 do t[i] = i end t[5], t[10] = nil, nil return {#t, table.getn(t), table.maxn(t)}
return (function(a, ...) return arg.n end)(1, 2, 3)
return (function(...) local _ = ... return type(arg) end)(1)
return {"a\-b", "\d\.", "\x41", "\z  a", "\u{41}", "\65\0659"}
return "\256"
local goto = 1 return goto
goto done ::done::
return 1LL
return 0b11
return {0x10, 1e2, .5e1, 0xA}
return 1 ; ;
while true do break return 1 end
local é = 1
return [==[a]]b]=]]==] .. [[]]
return {[[a [[b]], "[[\"[[", '[[', [[[[]=]==]], [==[ [[ ]] ]==]} --[[ --[[ ]] -- [[
return [[a [[b]] ]]
return [[a [[b
return [=a
return --[==[ unfinished ]]
# not a comment
return {tostring(-0), tostring(0/0 ~= 0/0), tostring(1/0), tostring(2^53), tostring(1e100), 1e15 .. '', 0.1 + 0.2 .. ''}
return {tostring(-5 % 3), tostring(5 % -3), tostring(5.5 % 1), tostring(1 % (1/0)), tostring(2^-1074), '10' + '0x10'}
return {tostring('a' < 'B'), tostring('a\0b' < 'a\0c'), tostring('' < '\0')}
return #setmetatable({}, {__len = function() return 5 end})
local t = {} for k in pairs{job = 1, id = 2, data = 3, opts = 4, 5, [2.5] = 6, [-1] = 7} do t[#t + 1] = k end return t
local t = {} for i = 1, 40 do t[('queue:'):rep(i / 2) .. i] = i end return cjson.encode(t)
return nil .. 'a'
local t = {} return t.a.b
return 1 < 'a'
return {} + 1
local f f()
for i = 1, 'a' do end
local t = {} t[nil] = 1
local t = {} t[0/0] = 1
local function f() return 1 + f() end f()
local function f() string.gsub('a', 'a', f) end f()
return {coroutine.resume(coroutine.create(function() return pcall(coroutine.yield) end))}
coroutine.wrap(type)
coroutine.yield()
coroutine.wrap(function() error('inner') end)()
return {type(coroutine.running()), coroutine.status(coroutine.create(function() end))}
return {xpcall(function(...) return select('#', ...) end, type, 1, 2)}
return {pcall(error)}
return {select(2, pcall(error, {err = 1})), type(select(2, pcall(error, {}))), select(2, pcall(error, {err = 'a'}))}
loadstring('error("a")', 'name')()
table.sort({1, 2}, error)
"""

LIBRARIES = r"""
return {('%.2f %.0f %.0f %.1f'):format(0.125, 0.5, 2.5, 0.25)}
return {('%5.3s|%-5d|%+g|%#x|%c'):format('abcd', 1.9, 1e20, 255, 65)}
return {('%q'):format('a\n\r\0\1"'), ('%d %i'):format(2^53, '7'), ('%s %s'):format(1, 1.5), ('%.14g'):format(1/3)}
return ('%s'):format({})
return ('%s'):format(nil)
return ('%a'):format(1)
return ('%100d'):format(1)
local t = {} for s in ('7|-7|007|-0| 7 |+7|'):gmatch('(.-)|') do t[#t + 1] = tostring(tonumber(s)) end return t
local t = {} for s in ('0x1F|1e2|1e|inf|0b1|1 2|'):gmatch('(.-)|') do t[#t + 1] = tostring(tonumber(s)) end return t
return {tonumber('9007199254740993'), '-9007199254740995' + 0}
return {tonumber('ff', 16), tonumber('z', 36), tostring(tonumber('8', 8)), tostring(tonumber(''))}
return {('ab'):rep(3), ('ab'):rep(0), ('ab'):rep(-1), (''):rep(9), ('a'):rep(2, '-')}
return {string.rep(1, '2'), #('abc'):rep(1e4)}
string.rep('a')
return {('abc'):sub(-2), ('abc'):sub(0, 9), ('abc'):reverse(), ('a\200'):upper(), ('abc'):byte(-9, 9)}
string.char(256)
return {{('a.b'):find('.', 1, true)}, {('a\0b'):find('\0b')}, {('abc'):find('', 10)}, {('abc'):find('c', -1)}}
return {{('abc'):gsub('%w', {a = 1, b = false})}, {('abc'):gsub('', '-')}, {('abc'):gsub('.', 5, 2)}}
return {('a b'):gsub('(%w)()', function(a, at) return a == 'b' and a .. at end)}
return redis.sha1hex((('x'):rep(2e4) .. ','):rep(5):gsub('(x),', '%0%1'), nil)
return redis.sha1hex(((('x'):rep(2e4) .. ','):rep(5):gsub('x+', '<%0>'):gsub(',', '%0%0')))
string.gsub('a', 'a')
string.gsub('a', 'a', function() return {} end)
string.find('a')
string.gmatch()
string.match('a', ('()'):rep(33))
return #('a'):rep(300):match(('a?'):rep(300))
return {table.concat({1, 2.5, 'a'}, ', '), table.concat({}, 'a'), table.concat({1, 2, 3}, '', 2)}
table.concat({1, {}})
local t = {1} table.insert(t, 5, 'a') table.insert(t, 0, 'b') return {t[0], t[5], #t, select('#', table.remove({}))}
table.insert({}, 1, 2, 3)
table.setn({}, 1)
local t = {} for i = 1, 50 do t[i] = {i % 3, i} end table.sort(t, function(a, b) return a[1] < b[1] end) return t
table.sort({1, 2, 3, 4, 5}, function() return true end)
return {table.foreachi({5}, math.max), table.foreach({a = 1}, type), type(table.pack), type(table.unpack)}
return {{unpack({1, 2, 3}, 2)}, {unpack({1}, 2, 1)}, select('#', unpack({}, -3, 3)), select('#', unpack({}, 1, 7990))}
unpack({}, 1, 8000)
unpack()
return {tostring(math.log(8, 2)), math.fmod(-7, 3), math.ldexp(1, 4), math.floor(-0.5), tostring(math.huge)}
return {bit.tobit(2^32 + 5), bit.tobit(2.5), bit.arshift(-256, 4), bit.rol(1, 33), bit.bswap(1), bit.bxor('1', 3)}
return {bit.tohex(255, -4), bit.tohex(255, 0), bit.tohex(255, 99), bit.tohex(255, -99), bit.tohex(255, '2')}
bit.tohex(1, {})
bit.band()
return {loadstring('return (')}
return {loadstring('\27Lua')}
local parts = {'1', 'return '} return load(function() return table.remove(parts) end)()
return {collectgarbage(), type(collectgarbage('count')), type(gcinfo()), collectgarbage('setstepmul', 200)}
collectgarbage('other')
return cjson.encode{0, -1, 1e14 - 1, 1e14, -1e14, 2^53, 1e-7, 0 * -1, 123456.5}
cjson.encode(0/0)
cjson.encode()
cjson.decode()
cjson.encode_max_depth(0)
return {cjson.encode_keep_buffer(), cjson.encode_max_depth(), cjson._NAME, cjson._VERSION, cjson.encode_sparse_array()}
local c = cjson.new() c.encode_number_precision(3) return c.encode{12345}
local c = cjson.new() c.encode_sparse_array(true) return c.encode{[99] = 1}
return {type(next(redis)), getmetatable('').__index == string, type(getmetatable(_G)), type(getmetatable(1))}
string.len = nil
getmetatable('').__index = nil
getmetatable(_G).__index = nil
setmetatable(_G, nil)
table.insert(math, 1)
return _G[{}]
"""

# The `redis` table has Valkey's names too, so test_script_answers.py compares it with that.
NAMES = "local t = {} for name in pairs(%s) do if name ~= 'dump' then t[#t + 1] = name end end table.sort(t) return t"
SCRIPTS = [line for line in (LANGUAGE + LIBRARIES).splitlines() if line]
SCRIPTS += [NAMES % table for table in ["string", "table", "math", "coroutine", "bit", "struct"]]

MATCH = """
local subject, pattern, template, position = unpack(ARGV)
local function all()
    local found = {}
    for a, b in subject:gmatch(pattern) do found[#found + 1] = {a, b} end
    return found
end
return {
    {pcall(string.find, subject, pattern, position)}, {pcall(string.match, subject, pattern)},
    {pcall(string.gsub, subject, pattern, template)}, {pcall(string.gsub, subject, pattern, string.upper, position)},
    {pcall(all)},
}
"""
PATTERN_PARTS = [
    *"aab1 .....()()**++--??^$[]%\0\xe9",
    "()",
    "(a*)",
    "(.)",
    "(%w+)",
    "%b()",
    "%baa",
    "%b",
    "%f",
    "%f[%w]",
]
PATTERN_PARTS += ["%f[%z]", "[ab]", "[^a]", "[a-c]", "[]]", "[^]]", "[a-]", "[%d-b]", "[%]a]", "[+-%]", "[\x80-\xff]"]
PATTERN_PARTS += [f"%{name}" for name in "0112acdlpsuwxzACDLPSUWXZg.%("]


@pytest.fixture
def compare(start_oracle, primary):
    oracle = start_oracle()

    def compare(commands):
        answers = zip(commands, primary.pipeline(commands), oracle.pipeline(commands), strict=True)
        differences = [f"{sent}\n  expected {b!r}\n  but got  {a!r}" for sent, a, b in answers if typed(a) != typed(b)]
        assert not differences, "\n".join(differences[:30])

    return compare


def test_lua_answers_as_in_redis(compare):
    compare([("EVAL", script, 0) for script in SCRIPTS])


@pytest.mark.parametrize("seed", range(2))
def test_random_patterns_match_as_in_redis(compare, seed):
    chance = random.Random(seed)

    def text(parts, most):
        return "".join(chance.choices(parts, k=chance.randint(0, most))).encode("latin-1")

    def arguments():
        subject, template = text("aaabbB1 ()]-^$%\0\n\xe9", 10), text(["x", "%", "%0", "%1", "%2", "%%"], 3)
        return subject, text(PATTERN_PARTS, 5), template, chance.randint(-4, 6)

    compare([("EVAL", MATCH, 0, *arguments()) for _ in range(4000)])


def test_random_brackets_are_read_as_in_redis(compare):
    chance = random.Random(1)
    parts = ["[[", "[[", "]]", "]]", "[=[", "]=]", "[", "]", "=", "--", "'", "\\", "\n", "..", ",", "1"]
    texts = ("return [[ [[" + "".join(chance.choices(parts, k=chance.randint(1, 9))) for _ in range(4000))
    compare([("EVAL", "local f = loadstring(ARGV[1]) return f and {(pcall(f)) and f()}", 0, text) for text in texts])
