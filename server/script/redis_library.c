/* The `redis` table, which Valkey also calls `server`: commands, and the helpers around them. */
#include "common/number.h"
#include "server/dispatch/command_memory.h"
#include "server/dispatch/unsupported.h"
#include "server/dispatch/version.h"
#include "server/script/convert.h"
#include "server/script/libraries.h"
#include "server/script/runner.h"
#include "server/script/sha.h"
#include "server/script/shebang.h"
#include "server/script/values.h"

enum { REPL_NONE, REPL_AOF, REPL_REPLICA, REPL_ALL };

static int return_error(lua_State *lua, const char *message) {
    lua_pushstring(lua, message);
    convert_wrap(lua, "err");
    return 1;
}

static int raise_error(lua_State *lua, const char *message) {
    return_error(lua, message);
    return lua_error(lua);
}

/* Lua's own conversion keeps only 14 digits, which would spoil a time in microseconds. */
static slice format_argument(char text[static DOUBLE_TEXT_BYTES], lua_Number number) {
    return number == 0 ? SLICE("0") : format_double(text, number);
}

/* Makes a call of the function's arguments, or says what is wrong with them. */
static const char *prepare_call(lua_State *lua, runner *runner, call *prepared) {
    size_t count = (size_t)lua_gettop(lua);
    if (!count) return "ERR Please specify at least one argument for this redis lib call";

    runner->scratch.length = 0;
    slice *args = buffer_extend(&runner->scratch, count * (sizeof(slice) + DOUBLE_TEXT_BYTES));
    char *numbers = (char *)(args + count);
    for (size_t i = 0; i < count; i++) {
        int index = (int)i + 1, type = lua_type(lua, index);
        if (type == LUA_TSTRING)
            args[i] = slice_at(lua, index);
        else if (type == LUA_TNUMBER)
            args[i] = format_argument(numbers + i * DOUBLE_TEXT_BYTES, lua_tonumber(lua, index));
        else
            return "ERR Lua redis lib command arguments must be strings or integers";
    }
    dispatcher *dispatcher = runner->budget.host->dispatcher;
    known_command *known = dispatcher_find(dispatcher, args, count);
    if (known && known->subcommands && count > 1) known = NULL;
    call_init(prepared, dispatcher, &runner->session, known, args, count, FROM_SCRIPT);
    return NULL;
}

static const char *admit(lua_State *lua, runner *runner, const call *call) {
    if (!call->known) {
        const char *unsupported = unsupported_error(call->args, call->count);
        return unsupported ? unsupported : "ERR Unknown Redis command called from script";
    }
    const command *row = call->known->row;
    if (!command_takes(row, call->count)) return "ERR Wrong number of args calling Redis command from script";
    if (row->flags & NOT_IN_SCRIPT) return "ERR This Redis command is not allowed from script";
    const char *denial = dispatcher_denial(call);
    if (denial) return denial;
    if (row->flags & WRITES && runner->script->flags & SCRIPT_NO_WRITES)
        return "ERR Write commands are not allowed from read-only scripts.";
    const char *refusal = dispatcher_refusal(call);
    if (refusal || !(row->flags & WRITES)) return refusal;

    size_t growth_bytes = command_growth_bytes(call);
    if (!script_memory_admits_write(&runner->room, call, growth_bytes)) return OOM_ERROR;
    if (growth_bytes) budget_reserve(lua, growth_bytes);
    return NULL;
}

/* Pushes the command's reply, and returns whether it is no error. */
static bool run_command(lua_State *lua) {
    runner *runner = runner_of(lua);
    call call;
    const char *refusal = prepare_call(lua, runner, &call);
    if (!refusal && (refusal = admit(lua, runner, &call))) dispatcher_note_refusal(&call, refusal);
    if (refusal) {
        return_error(lua, refusal);
        return false;
    }
    buffer *encoded = &call.reply->bytes;
    encoded->length = 0;
    dispatcher_run(&call);
    bool succeeded = encoded->data[0] != '-';
    convert_reply_to_lua(lua, buffer_slice(encoded));
    buffer_clear(encoded);
    unsigned flags = call.known->row->flags;
    if (flags & WRITES) budget_count_writes(lua);
    if (!(flags & FAST)) budget_check(lua);
    return succeeded;
}

static int redis_call(lua_State *lua) { return run_command(lua) ? 1 : lua_error(lua); }

static int redis_pcall(lua_State *lua) {
    run_command(lua);
    return 1;
}

static int redis_acl_check_cmd(lua_State *lua) {
    call call;
    const char *refusal = prepare_call(lua, runner_of(lua), &call);
    if (refusal) return raise_error(lua, refusal);
    if (!call.known) return raise_error(lua, "ERR Invalid command passed to redis.acl_check_cmd()");
    if (!command_takes(call.known->row, call.count))
        return raise_error(lua, "ERR Wrong number of args for redis.acl_check_cmd()");
    lua_pushboolean(lua, !call.session->is_restricted || call.dispatcher->acl->allows(&call));
    return 1;
}

static int redis_sha1hex(lua_State *lua) {
    if (lua_gettop(lua) != 1) return raise_error(lua, "ERR wrong number of arguments");
    char hex[SHA_TEXT_BYTES];
    push_slice(lua, sha_of(&runner_of(lua)->hasher, hex, slice_at(lua, 1)));
    return 1;
}

static bool has_one_string(lua_State *lua) { return lua_gettop(lua) == 1 && lua_type(lua, 1) == LUA_TSTRING; }

static int redis_status_reply(lua_State *lua) {
    if (!has_one_string(lua)) return return_error(lua, "ERR wrong number or type of arguments");
    convert_wrap(lua, "ok");
    return 1;
}

/* The first of several words is the error's code. A single word gets ERR. */
static int redis_error_reply(lua_State *lua) {
    if (!has_one_string(lua)) return return_error(lua, "ERR wrong number or type of arguments");
    const char *text = lua_tostring(lua, 1);
    if (*text == '-') text++;
    slice message = slice_of(strchr(text, ' ') ? text : lua_pushfstring(lua, "ERR %s", text));
    while (strchr("\r\n", message.data[message.length - 1])) message.length--;
    push_slice(lua, message);
    convert_wrap(lua, "err");
    return 1;
}

static int redis_log(lua_State *lua) {
    enum { MESSAGE_LIMIT_BYTES = 4 * KIB };
    int count = lua_gettop(lua);
    if (count < 2) return raise_error(lua, "ERR redis.log() requires two arguments or more.");
    if (!lua_isnumber(lua, 1)) return raise_error(lua, "ERR First argument must be a number (log level).");
    int64_t level = truncate_number(lua_tonumber(lua, 1));
    if (level < LOG_DEBUG || level > LOG_WARNING) return raise_error(lua, "ERR Invalid log level.");

    runner *runner = runner_of(lua);
    buffer *message = &runner->scratch;
    message->length = 0;
    for (int index = 2; index <= count && message->length < MESSAGE_LIMIT_BYTES; index++) {
        if (!lua_isstring(lua, index)) continue;
        if (index > 2) buffer_append_byte(message, ' ');
        buffer_append(message, slice_first(slice_at(lua, index), MESSAGE_LIMIT_BYTES - message->length));
    }
    log_write(runner->budget.host->logger, (log_level)level, "Script: %s", buffer_text(message));
    return 0;
}

static int redis_setresp(lua_State *lua) {
    if (lua_gettop(lua) != 1) return raise_error(lua, "ERR redis.setresp() requires one argument.");
    int64_t version = truncate_number(lua_tonumber(lua, 1));
    if (version != 2 && version != 3) return raise_error(lua, "ERR RESP version must be 2 or 3.");
    runner_of(lua)->session.reply.protocol = (int)version;
    return 0;
}

/* It has no effect, since a replica holds exactly what its primary does. Scripts use it to keep temporary keys off the
 * link, and work as well without. */
static int redis_set_repl(lua_State *lua) {
    if (lua_gettop(lua) != 1) return raise_error(lua, "ERR redis.set_repl() requires one argument.");
    if (truncate_number(lua_tonumber(lua, 1)) & ~(int64_t)REPL_ALL)
        return raise_error(lua, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
    return 0;
}

static int return_true(lua_State *lua) {
    lua_pushboolean(lua, true);
    return 1;
}

static int return_false(lua_State *lua) {
    lua_pushboolean(lua, false);
    return 1;
}

static int return_nothing(lua_State *lua) {
    (void)lua;
    return 0;
}

static const luaL_Reg functions[] = {
    {"call", redis_call},
    {"pcall", redis_pcall},
    {"acl_check_cmd", redis_acl_check_cmd},
    {"sha1hex", redis_sha1hex},
    {"status_reply", redis_status_reply},
    {"error_reply", redis_error_reply},
    {"log", redis_log},
    {"setresp", redis_setresp},
    {"set_repl", redis_set_repl},
    {"replicate_commands", return_true},
    {"breakpoint", return_false},
    {"debug", return_nothing},
    {0},
};

static const struct {
    const char *name;
    int value;
} constants[] = {
    {"LOG_DEBUG", LOG_DEBUG},
    {"LOG_VERBOSE", LOG_VERBOSE},
    {"LOG_NOTICE", LOG_NOTICE},
    {"LOG_WARNING", LOG_WARNING},
    {"REPL_NONE", REPL_NONE},
    {"REPL_AOF", REPL_AOF},
    {"REPL_SLAVE", REPL_REPLICA},
    {"REPL_REPLICA", REPL_REPLICA},
    {"REPL_ALL", REPL_ALL},
    {"REDIS_VERSION_NUM", REDIS_VERSION_NUMBER},
    {"VALKEY_VERSION_NUM", VALKEY_VERSION_NUMBER},
};

int open_redis_library(lua_State *lua) {
    luaL_register(lua, "redis", functions);
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        lua_pushinteger(lua, constants[i].value);
        lua_setfield(lua, -2, constants[i].name);
    }
    lua_pushliteral(lua, REDIS_VERSION);
    lua_setfield(lua, -2, "REDIS_VERSION");
    lua_pushliteral(lua, VALKEY_VERSION);
    lua_setfield(lua, -2, "VALKEY_VERSION");
    lua_pushliteral(lua, "lapse");
    lua_setfield(lua, -2, "SERVER_NAME");
    lua_setglobal(lua, "server");
    return 0;
}
