-- Builds the globals of scripts from the full libraries. Returns the real table, and the view of it that scripts get.
--
-- All scripts share these tables, and LuaJIT has no read-only ones. So scripts only ever hold empty views, whose
-- metatables read through and refuse to write, and each function that bypasses metatables is guarded.
-- Guards end in a tail call, so that an error names the script's line.

local load_text, check_budget = ...
local error, next, rawget, type = error, next, rawget, type

local READ_ONLY = "Attempt to modify a readonly table"
local globals = {}
local behind = {} -- from each view to its table

local function refuse_write()
    error(READ_ONLY, 2)
end

local function view_of(real)
    local view = setmetatable({}, { __index = real, __newindex = refuse_write, __metatable = false })
    behind[view] = real
    return view
end

local function pick(library, names, picked)
    picked = picked or {}
    for name in names:gmatch("%S+") do
        picked[name] = assert(library[name], name)
    end
    return picked
end

local function guard_writer(write)
    return function(target, ...)
        if behind[target] then
            error(READ_ONLY, 0)
        end
        return write(target, ...)
    end
end

-- The base library.

pick(_G, "_VERSION assert error gcinfo getmetatable ipairs next rawequal select tonumber type unpack xpcall", globals)
globals.rawset = guard_writer(rawset)
globals.setmetatable = guard_writer(setmetatable)
globals.loadstring = load_text

function globals.rawget(target, ...)
    return rawget(behind[target] or target, ...)
end

function globals.pairs(target)
    if not behind[target] then
        return pairs(target)
    end
    local copy = {}
    for key, value in next, behind[target] do
        copy[key] = value
    end
    return pairs(copy)
end

function globals.load(read, name)
    local pieces, piece = {}, read()
    while piece and piece ~= "" do
        pieces[#pieces + 1] = piece
        piece = read()
    end
    return load_text(table.concat(pieces), name or "=(load)")
end

-- The error of a command is a table, but scripts expect pcall to give its text.
local function with_error_text(succeeded, ...)
    local text = not succeeded and type((...)) == "table" and rawget((...), "err")
    if type(text) == "string" then
        return false, text
    end
    return succeeded, ...
end

function globals.pcall(...)
    return with_error_text(pcall(...))
end

-- The collector's settings would outlast the script.
function globals.collectgarbage(action, size)
    if action == "stop" or action == "restart" or action == "setpause" or action == "setstepmul" then
        return 0
    end
    check_budget()
    return collectgarbage(action, size)
end

-- Budgets are checked between instructions, so built-ins must not be able to call each other without end: tostring as
-- its own metamethod, or a chain of coroutines that have no Lua in them.
local function through_lua(body)
    return type(body) == "function" and function(...)
        return body(...)
    end or body
end

globals.tostring = through_lua(tostring)

-- The other libraries.

local libraries = {
    bit = bit,
    cmsgpack = cmsgpack,
    coroutine = pick(coroutine, "resume running status yield"),
    math = math,
    redis = redis,
    string = pick(string, "byte char find format gmatch gsub len lower match rep reverse sub upper"),
    struct = struct,
    table = pick(table, "concat foreach foreachi getn maxn"),
}
libraries.math.mod = math.fmod
libraries.string.gfind = string.gmatch

-- The built-in shifts elements where no budget is checked, and a position far below 1, or a sparse table, makes that
-- billions of steps.
local LONGEST_BUILT_IN_SHIFT = 1e6
local built_in_insert, rawset, select, tonumber = table.insert, rawset, select, tonumber

local function insert(target, ...)
    local position = select("#", ...) == 2 and type(target) == "table" and tonumber((...))
    if not position then
        return built_in_insert(target, ...)
    end
    if not (position > -2 ^ 31 and position < 2 ^ 31) then
        error("bad argument #2 to 'insert' (position out of bounds)", 2)
    elseif #target - position <= LONGEST_BUILT_IN_SHIFT then
        return built_in_insert(target, ...)
    end
    position = math.modf(position)
    for index = #target, position, -1 do
        rawset(target, index + 1, rawget(target, index))
    end
    rawset(target, position, (select(2, ...)))
end

for name, write in next, pick(table, "remove sort", { insert = insert }) do
    libraries.table[name] = guard_writer(write)
end

for name, start in next, pick(coroutine, "create wrap") do
    libraries.coroutine[name] = function(body)
        return start(through_lua(body))
    end
end

-- cjson allocates outside the Lua heap, so room is reserved first, and it keeps no buffer between calls.
local function new_cjson()
    local codec = json.open()
    local encode, decode, sparse_settings = codec.encode, codec.decode, codec.encode_sparse_array
    codec.encode_keep_buffer(false)
    codec.new = new_cjson

    function codec.encode_keep_buffer()
        return false
    end
    function codec.encode(...)
        json.reserve_to_encode((...), sparse_settings())
        return encode(...)
    end
    function codec.decode(...)
        json.reserve_to_decode((...))
        return decode(...)
    end
    return codec
end

-- A script that touches the settings gets a codec of its own. Its KEYS table, which is new for each run, identifies it.
local shared_codec, own_codecs = new_cjson(), setmetatable({}, { __mode = "k" })
libraries.cjson = pick(shared_codec, "_NAME _VERSION new null")

for name in next, pick(shared_codec, "encode decode") do
    libraries.cjson[name] = function(...)
        return (own_codecs[globals.KEYS] or shared_codec)[name](...)
    end
end

for name in next, shared_codec do
    libraries.cjson[name] = libraries.cjson[name] or function(...)
        own_codecs[globals.KEYS] = own_codecs[globals.KEYS] or new_cjson()
        return own_codecs[globals.KEYS][name](...)
    end
end

-- The seal.

for name, library in next, libraries do
    globals[name] = view_of(library)
end

local string_metatable = getmetatable("")
string_metatable.__index = libraries.string
string_metatable.__metatable = view_of({ __index = globals.string })

globals._G = view_of(globals)
setmetatable(globals, {
    __index = function(_, name)
        error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
    end,
})
return globals, globals._G
