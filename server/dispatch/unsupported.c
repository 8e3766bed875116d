#include "server/dispatch/unsupported.h"

#include "common/word_list.h"
#include "server/dispatch/dispatcher.h"

#define FUNCTIONS_ERROR "ERR Functions are not supported yet. Use EVAL"
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct {
    const char *error;
    const char *const *names;
    const char *parent; /* if the names are subcommands */
} features[] = {
    {"ERR Streams are not supported yet",
     NAMES("xack", "xadd", "xautoclaim", "xclaim", "xdel", "xgroup", "xinfo", "xlen", "xpending", "xrange", "xread",
           "xreadgroup", "xrevrange", "xsetid", "xtrim")},
    {"ERR Geo commands are not supported yet",
     NAMES("geoadd", "geodist", "geohash", "geopos", "georadius", "georadius_ro", "georadiusbymember",
           "georadiusbymember_ro", "geosearch", "geosearchstore")},
    {FUNCTIONS_ERROR, NAMES("fcall", "fcall_ro")},
    {FUNCTIONS_ERROR, NAMES("delete", "dump", "kill", "load", "restore", "stats"), "function"},
    {"ERR TTLs on hash fields are not supported yet",
     NAMES("hexpire", "hexpireat", "hexpiretime", "hgetex", "hpersist", "hpexpire", "hpexpireat", "hpexpiretime",
           "hpttl", "hsetex", "httl")},
    {"ERR WAITAOF is not supported yet", NAMES("waitaof")},
    {"ERR Debugging commands are not supported yet", NAMES("debug", "pfdebug", "pfselftest")},
    {"ERR Modules are not supported yet", NAMES("module")},
    /* Clients tell a lone server from a cluster by these very words. */
    {"ERR This instance has cluster support disabled", NAMES("asking", "cluster", "restore-asking")},
    {"ERR MIGRATE is not supported", NAMES("migrate")},
    {"ERR Redis's replication protocol is not supported: only Lapse can follow Lapse",
     NAMES("psync", "replconf", "sync")},
    {"ERR The allocator's own report is not supported. See MEMORY STATS", NAMES("malloc-stats"), "memory"},
    {"ERR LOLWUT is not supported. INFO has the version", NAMES("lolwut")},
};

const char *unsupported_error(const slice *args, size_t count) {
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        const char *parent = features[i].parent;
        if (parent && (count < 2 || !slice_is(args[0], parent))) continue;
        for (const char *const *name = features[i].names; *name; name++)
            if (slice_is(args[parent ? 1 : 0], *name)) return features[i].error;
    }
    return NULL;
}

/* What only servers after Redis 7.2 have. */
static const char later_commands[] =
    "arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext arop "
    "arring arscan arseek arset client|capa client|import-source clusterscan commandlog delex delifeq digest hgetdel "
    "hotkeys increx msetex script|show trimslots vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember "
    "vrange vrem vsetattr vsim xackdel xcfgset xdelex xidmprecord xnack";

bool unsupported_is_later(slice name) { return word_list_has(later_commands, name); }

/* What follows are the few commands of those features that tools send as a matter of course. */

static void function_flush(call *call) {
    if (call->count > 3)
        call_subcommand_error(call);
    else if (call->count == 3 && !slice_is(call->args[2], "sync") && !slice_is(call->args[2], "async"))
        reply_error(call->reply, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    else
        reply_ok(call->reply);
}

static void function_list(call *call) {
    for (size_t at = 2; at < call->count; at++) {
        if (slice_is(call->args[at], "withcode")) continue;
        if (!slice_is(call->args[at], "libraryname")) {
            reply_error(call->reply, "ERR Unknown argument %.*s", SLICE_QUOTE(call->args[at]));
            return;
        }
        if (++at == call->count) {
            reply_error(call->reply, "ERR library name argument was not given");
            return;
        }
    }
    reply_array(call->reply, 0);
}

static const command function_subcommands[] = {
    {"flush", function_flush, .arity = -2, .flags = WRITES | NOT_IN_SCRIPT,
     .summary = "Do nothing: there are no functions."},
    {"list", function_list, .arity = -2, .flags = NOT_IN_SCRIPT, .summary = "Get an empty list of functions."},
    {0},
};

static const command function_rows[] = {
    {"function", .arity = -2, .subcommands = function_subcommands, .summary = "Answer as a server with no functions."},
    {0},
};

const command_family function_commands = {GROUP_SCRIPTING, function_rows};

static void do_nothing(call *call) { reply_ok(call->reply); }

static const command routing_rows[] = {
    {"readonly", do_nothing, .arity = 1, .flags = FAST | WHILE_LOADING,
     .summary = "Do nothing: a replica always serves reads."},
    {"readwrite", do_nothing, .arity = 1, .flags = FAST | WHILE_LOADING,
     .summary = "Do nothing: there is no READONLY mode to leave."},
    {0},
};

const command_family routing_commands = {GROUP_CONNECTION, routing_rows};
