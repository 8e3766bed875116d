/* The parsers that scripts can call. The first byte picks `cmsgpack`, `struct`, patterns or long brackets. For `struct`
 * and patterns, a line with the format comes before the data. What unpacks must pack, and unpack again as the same
 * values. */
#include "proto/reply.h"
#include "tests/fuzz/nodes.h"

static const char script[] =
    "local function all(...) return {n = select('#', ...), ...} end\n"
    /* Deep tables are packed as nil, and a key that is a table cannot be looked up in the copy. */
    "local function is_packable(value, depth)\n"
    "  if type(value) ~= 'table' then return true end\n"
    "  for key, inner in pairs(value) do\n"
    "    if type(key) == 'table' or not is_packable(inner, depth + 1) then return false end\n"
    "  end\n"
    "  return depth <= 16\n"
    "end\n"
    "local function same(one, other)\n"
    "  if type(one) ~= 'table' or type(other) ~= 'table' then return one == other or one ~= one and other ~= other "
    "end\n"
    "  for key, value in pairs(one) do if not same(value, other[key]) then return false end end\n"
    "  for key in pairs(other) do if one[key] == nil then return false end end\n"
    "  return true\n"
    "end\n"

    "local function try_msgpack(data)\n"
    "  pcall(cmsgpack.unpack_limit, data, data:byte(1) or 0, data:byte(2) or -1)\n"
    "  local values = all(pcall(cmsgpack.unpack, data))\n"
    "  if not values[1] or values.n == 1 or values.n > 1000 then return end\n"
    "  local offset = 0\n"
    "  for i = 2, values.n do offset = cmsgpack.unpack_one(data, offset) end\n"
    "  assert(offset == -1, 'unpack_one ends elsewhere than unpack')\n"
    "  local again = all(pcall(cmsgpack.unpack, cmsgpack.pack(unpack(values, 2, values.n))))\n"
    "  assert(not is_packable(values, 0) or same(values, again), 'cmsgpack has changed a value')\n"
    "end\n"

    "local function try_struct(format, data)\n"
    "  local has_size, size = pcall(struct.size, format)\n"
    "  pcall(struct.pack, format, data, tonumber(data), #data, data)\n"
    "  pcall(struct.unpack, format, data, tonumber(data) or data:byte(1))\n"
    "  local values = all(pcall(struct.unpack, format, data))\n"
    "  if has_size then assert(values[1] == (size <= #data), 'struct.size disagrees with unpack') end\n"
    "  if not values[1] or format:find('c0') then return end\n"
    "  local packed = struct.pack(format, unpack(values, 2, values.n - 1))\n"
    "  assert(#packed + 1 == values[values.n], 'struct.pack disagrees with unpack on the size')\n"
    "  local again = all(true, struct.unpack(format, packed))\n"
    "  for i = 2, values.n do\n"
    "    assert(values[i] == 2^63 or values[i] == 2^64 or same(values[i], again[i]), 'struct has changed a value')\n"
    "  end\n"
    "end\n"

    "local function try_pattern(pattern, data)\n"
    /* Backtracking takes up to the length of the data to the power of the number of repeats. */
    "  if select(2, pattern:gsub('[*+?-]', '')) > 4 then return end\n"
    "  data = data:sub(1, 24)\n"
    "  local is_valid, first, last = pcall(string.find, data, pattern)\n"
    "  assert(not is_valid or not first or first <= last + 1 and last <= #data, 'a match lies outside the data')\n"
    "  pcall(string.gsub, data, pattern, data)\n"
    "  pcall(function() for _ in data:gmatch(pattern) do end end)\n"
    "  local is_done, same = pcall(string.gsub, data, pattern, '%0')\n"
    "  assert(not is_done or same == data, 'replacing each match with itself has changed the data')\n"
    "end\n"

    "local function try_brackets(data)\n"
    "  assert(not loadstring('--[[ [[ ]] ' .. data) == not loadstring('--[[ ]] ' .. data), 'a comment has mattered')\n"
    "end\n"

    "local tries = {try_msgpack, try_struct, try_pattern, try_brackets}\n"
    "tries[ARGV[1] + 1](unpack(ARGV, 2))\n"
    "return 'done'";

/* The script keeps nothing, so one node serves all inputs. */
void fuzz_try(slice input) {
    static cluster *cluster;
    if (!cluster) cluster = nodes_keep_until_exit(cluster_start(0));
    int kind = take_byte(&input) % 4;
    bool has_format = kind == 1 || kind == 2;
    caller *caller = cluster->machines[PRIMARY].caller;
    reply request = {caller->output, 2};
    reply_array(&request, has_format ? 6 : 5);
    reply_text(&request, "EVAL");
    reply_text(&request, script);
    reply_text(&request, "0");
    reply_text(&request, (char[]){(char)('0' + kind), 0});
    if (has_format) reply_bulk(&request, take_until(&input, SLICE("\n")));
    reply_bulk(&request, input);
    caller->output = request.bytes;
    ck_assert_str_eq(cluster_await_reply(cluster, caller), "done");
}

void fuzz_prepare(void) {
    fuzz_offer_words("< > ! !2 b B h H l L T i I i3 I16 f d x c c0 c5 s 2147483647");
    fuzz_offer_words("%b() %f[%w] %1 %a [^ [] () .- [[ ]] [=[ ]=] --");
    fuzz_offer_seed(SLICE("2^(%w+)=([^,a-c]*)%f[%s].-%b()%1?$\nkey=1 (x)key"));
    fuzz_offer_seed(SLICE("3return [[a[[]], '[[\\'', [=[ ]] ]=] -- [["));
    fuzz_offer_seed(SLICE("0\x93\x01\xa2hi\x82\xc3\xca\x3f\xc0\0\0\xff\xc0"));
    fuzz_offer_seed(SLICE("0\xcd\x01\0\xd3\x80\0\0\0\0\0\0\0\xcb\x7f\xf0\0\0\0\0\0\0\xd9\x01x"));
    fuzz_offer_seed(SLICE("0\xdc\0\x01\xde\0\x01\x01\x91\x91\x90"));
    fuzz_offer_seed(SLICE("1>I2 b s\n\1\2\xff"
                          "name\0"));
    fuzz_offer_seed(SLICE("1Bc0<!4 x i d f\n\3abc0123456789abcdefghij"));
}
