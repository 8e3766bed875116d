/* LOLWUT, in which Redis draws a picture. Programs read only the version from it, so that is all it gives here. */
#include "server/commands/data.h"
#include "server/dispatch/version.h"

static void lolwut(call *call) {
    int64_t version;
    if (call->count > 2 && slice_is(call->args[1], "version") && !call_integer(call, call->args[2], &version)) return;
    reply_verbatim(call->reply, SLICE("Lapse " LAPSE_VERSION ", compatible with Redis ver. " REDIS_VERSION "\n"));
}

static const command rows[] = {
    {"lolwut", lolwut, .arity = -1, .flags = READS | FAST, .summary = "Get the server's version."},
    {0},
};

const command_family lolwut_commands = {GROUP_SERVER, rows};
