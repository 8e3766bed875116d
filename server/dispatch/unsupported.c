#include "server/dispatch/unsupported.h"

#include "common/word_list.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct {
    const char *error;
    const char *const *names;
    const char *parent; /* if the names are subcommands */
} features[] = {
    {"ERR Debugging commands are not supported", NAMES("debug", "pfdebug", "pfselftest")},
    {"ERR Modules are not supported", NAMES("load", "loadex", "unload"), "module"},
    /* Clients rely on this exact text to tell a standalone server from a cluster. */
    {"ERR This instance has cluster support disabled", NAMES("asking", "cluster", "clusterscan", "restore-asking")},
    {REDIS_REPLICA_ERROR, NAMES("psync")},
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

/* Commands that only servers newer than Redis 7.4 have. */
static const char later_commands[] =
    "arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext arop "
    "arring arscan arseek arset "
    "hotkeys trimslots vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember "
    "vrange vrem vsetattr vsim xcfgset xidmprecord xnack";

bool is_newer_redis_command(slice name) { return word_list_has(later_commands, name); }
