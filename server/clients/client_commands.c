/* CLIENT: its table of subcommands, and the simple ones. */
#include "server/clients/client_list.h"
#include "server/clients/clients.h"
#include "server/clients/connection_commands.h"

enum { LABEL_LIMIT_BYTES = 64 * KIB };

bool client_label_is_valid(slice text) {
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] < '!' || text.data[i] > '~') return false;
    return text.length <= LABEL_LIMIT_BYTES;
}

static void set_label(buffer *label, slice text) {
    buffer_free(label);
    if (text.length) buffer_append(label, text);
}

bool client_name_is_valid(call *call, slice name) {
    if (client_label_is_valid(name)) return true;
    reply_error(call->reply, "ERR Client names cannot contain spaces, newlines or special characters.");
    return false;
}

void client_set_name(client *client, slice name) { set_label(&client->name, name); }

static void id(call *call) { reply_integer(call->reply, (int64_t)client_of(call)->id); }

static void setname(call *call) {
    if (!client_name_is_valid(call, call->args[2])) return;
    client_set_name(client_of(call), call->args[2]);
    reply_ok(call->reply);
}

static void getname(call *call) {
    if (client_of(call)->name.length)
        reply_bulk(call->reply, buffer_slice(&client_of(call)->name));
    else
        reply_null(call->reply);
}

static void setinfo(call *call) {
    client *client = client_of(call);
    slice what = call->args[2];
    if (!slice_is(what, "lib-name") && !slice_is(what, "lib-ver")) {
        reply_error(call->reply, "ERR Unrecognized option '%.*s'", SLICE_QUOTE(what));
    } else if (!client_label_is_valid(call->args[3])) {
        reply_error(call->reply, "ERR %.*s cannot contain spaces, newlines or special characters.", SLICE_QUOTE(what));
    } else {
        set_label(slice_is(what, "lib-name") ? &client->library_name : &client->library_version, call->args[3]);
        reply_ok(call->reply);
    }
}

/* Capabilities that a server does not know are skipped, so that clients can name newer ones. */
static void capa(call *call) {
    for (size_t i = 2; i < call->count; i++) call->session->follows_redirects |= slice_is(call->args[i], "redirect");
    reply_ok(call->reply);
}

static void set_reply_mode(call *call) {
    if (slice_is(call->args[2], "on")) {
        call->session->reply_mode = REPLY_ON;
        reply_ok(call->reply);
    } else if (slice_is(call->args[2], "off")) {
        call->session->reply_mode = REPLY_OFF;
    } else if (!slice_is(call->args[2], "skip")) {
        call_syntax_error(call);
    } else if (call->session->reply_mode == REPLY_ON) {
        call->session->reply_mode = REPLY_SKIP_NEXT;
    }
}

static void set_switch(call *call, bool *value) {
    if (!slice_is(call->args[2], "on") && !slice_is(call->args[2], "off")) {
        call_syntax_error(call);
        return;
    }
    *value = slice_is(call->args[2], "on");
    reply_ok(call->reply);
}

static void no_evict(call *call) { set_switch(call, &client_of(call)->is_no_evict); }

static void no_touch(call *call) { set_switch(call, &call->session->is_no_touch); }

/* ON needs `import-mode yes`, which Lapse refuses. */
static void import_source(call *call) {
    if (slice_is(call->args[2], "off"))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR Server is not in import mode");
}

static void unblock(call *call) {
    bool with_error = call->count == 4 && slice_is(call->args[3], "error");
    int64_t id;
    if (call->count > 4) {
        call_subcommand_error(call);
        return;
    }
    if (call->count == 4 && !with_error && !slice_is(call->args[3], "timeout")) {
        reply_error(call->reply, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
        return;
    }
    if (!call_integer(call, call->args[2], &id)) return;
    client *found = clients_find(call->context, id);
    reply_integer(call->reply, found && blocking_unblock(found, with_error));
}

enum { OWN = NOT_IN_SCRIPT | WHILE_LOADING, OTHERS = OWN | ADMIN };

static const command client_rows[] = {
    {"id", id, .arity = 2, .flags = OWN, .summary = "Get this connection's id."},
    {"setname", setname, .arity = 3, .flags = OWN, .summary = "Name this connection."},
    {"getname", getname, .arity = 2, .flags = OWN, .summary = "Get this connection's name."},
    {"setinfo", setinfo, .arity = 4, .flags = OWN, .summary = "Say which library this connection uses."},
    {"capa", capa, .arity = -3, .flags = OWN | WHILE_BUSY,
     .summary = "With REDIRECT, have a replica answer reads and writes with its primary's address."},
    {"import-source", import_source, .arity = 3, .flags = OWN, .summary = "Accept OFF: there is no import mode."},
    {"info", client_info_command, .arity = 2, .flags = OWN, .summary = "Describe this connection."},
    {"list", client_list_command, .arity = -2, .flags = OTHERS, .summary = "Describe the connections."},
    {"reply", set_reply_mode, .arity = 3, .flags = OWN | NOT_IN_MULTI,
     .summary = "Turn replies off or on, or skip the next."},
    {"no-evict", no_evict, .arity = 3, .flags = OTHERS, .summary = "Keep this connection open when buffers are short."},
    {"no-touch", no_touch, .arity = 3, .flags = OWN,
     .summary = "Keep this connection's commands from counting as uses of keys."},
    {"unblock", unblock, .arity = -3, .flags = OTHERS, .summary = "End another connection's wait."},
    {"kill", client_kill_command, .arity = -3, .flags = OTHERS, .summary = "Close connections."},
    {"pause", client_pause_command, .arity = -3, .flags = OTHERS,
     .summary = "Hold back writes, or all commands, for a time."},
    {"unpause", client_unpause_command, .arity = 2, .flags = OTHERS, .summary = "End a pause."},
    {"tracking", client_tracking_command, .arity = -3, .flags = OWN,
     .summary = "Be told when keys that this connection has cached change."},
    {"caching", client_caching_command, .arity = 3, .flags = OWN,
     .summary = "Say whether the next command's keys are to be tracked."},
    {"getredir", client_getredir_command, .arity = 2, .flags = OWN,
     .summary = "Get the id of the connection that takes this one's invalidations."},
    {"trackinginfo", client_trackinginfo_command, .arity = 2, .flags = OWN,
     .summary = "Describe this connection's tracking."},
    {0},
};

static const command rows[] = {
    {"client", .arity = -2, .flags = KEEPS_CACHING_CHOICE, .subcommands = client_rows,
     .summary = "Inspect and control connections."},
    {0},
};

const command_family client_commands = {GROUP_CONNECTION, rows};
