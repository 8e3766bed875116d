#include "server/acl/denial_log.h"

#include "server/clients/client_list.h"
#include "server/clients/clients.h"

enum { OBJECT_LIMIT_BYTES = 4 * KIB, SHOWN_BY_DEFAULT = 10, REPEAT_WINDOW_MS = 60000, REPEAT_WINDOW_ENTRIES = 10 };

typedef struct logged_denial {
    list_node node;
    denial_reason reason;
    const char *context;
    buffer object, user_name, client_info;
    int64_t id, count, created_unix_ms, updated_unix_ms;
} logged_denial;

void denial_log_init(denial_log *log, meter *meter) {
    *log = (denial_log){.meter.parent = meter};
    list_init(&log->entries);
}

void denial_log_trim(denial_log *log, size_t count) {
    for (; log->count > count; log->count--) {
        logged_denial *oldest = CONTAINER_OF(log->entries.next, logged_denial, node);
        list_remove(&oldest->node);
        buffer_free(&oldest->object);
        buffer_free(&oldest->user_name);
        buffer_free(&oldest->client_info);
        memory_free(&log->meter, oldest, sizeof *oldest);
    }
}

static int64_t unix_ms_of(const call *call) { return moment_unix_us(call->store->now) / 1000; }

static const char *context_of(const call *call) {
    if (call->origin == FROM_SCRIPT) return "lua";
    return call->origin == FROM_TRANSACTION || call->session->transaction.is_open ? "multi" : "toplevel";
}

static logged_denial *find_recent(denial_log *log, const call *call, denial_reason reason, slice object,
                                  slice user_name) {
    list_node *node = log->entries.previous;
    for (size_t i = 0; i < MIN(log->count, REPEAT_WINDOW_ENTRIES); i++, node = node->previous) {
        logged_denial *each = CONTAINER_OF(node, logged_denial, node);
        if (each->reason == reason && strcmp(each->context, context_of(call)) == 0 &&
            unix_ms_of(call) - each->updated_unix_ms <= REPEAT_WINDOW_MS &&
            slice_equals(buffer_slice(&each->object), object) &&
            slice_equals(buffer_slice(&each->user_name), user_name))
            return each;
    }
    return NULL;
}

void denial_log_add(clients *clients, const call *call, denial_reason reason, slice object, slice user_name) {
    denial_log *log = &clients->access.log;
    log->totals[reason]++;
    object = slice_first(object, OBJECT_LIMIT_BYTES);
    logged_denial *entry = find_recent(log, call, reason, object, user_name);
    if (!entry) {
        buffer empty = {.meter = &log->meter};
        entry = memory_allocate(&log->meter, sizeof *entry);
        *entry =
            (logged_denial){{0}, reason, context_of(call), empty, empty, empty, log->next_id++, 0, unix_ms_of(call)};
        buffer_append(&entry->object, object);
        buffer_append(&entry->user_name, user_name);
        log->count++;
    }
    entry->count++;
    entry->updated_unix_ms = unix_ms_of(call);
    buffer_clear(&entry->client_info);
    client_describe(call->origin == FROM_SCRIPT ? clients->running : client_of(call), &entry->client_info);
    list_remove(&entry->node);
    list_append(&log->entries, &entry->node);

    denial_log_trim(log, (size_t)clients->host.options->denial_log_length);
    while (log->meter.bytes > clients->limits.budget_bytes / 8) denial_log_trim(log, log->count - 1);
}

static void reply_entry(reply *reply, const logged_denial *entry, int64_t unix_ms) {
    static const char *const reasons[] = {[DENIED_DATABASE] = "database",
                                          [DENIED_COMMAND] = "command",
                                          [DENIED_KEY] = "key",
                                          [DENIED_CHANNEL] = "channel",
                                          [DENIED_AUTH] = "auth"};
    reply_map(reply, 10);
    reply_named_integer(reply, "count", entry->count);
    reply_named_text(reply, "reason", reasons[entry->reason]);
    reply_named_text(reply, "context", entry->context);
    reply_text(reply, "object");
    reply_bulk(reply, buffer_slice(&entry->object));
    reply_text(reply, "username");
    reply_bulk(reply, buffer_slice(&entry->user_name));
    reply_text(reply, "age-seconds");
    reply_double(reply, (double)(unix_ms - entry->updated_unix_ms) / 1000);
    reply_text(reply, "client-info");
    reply_bulk(reply, buffer_slice(&entry->client_info));
    reply_named_integer(reply, "entry-id", entry->id);
    reply_named_integer(reply, "timestamp-created", entry->created_unix_ms);
    reply_named_integer(reply, "timestamp-last-updated", entry->updated_unix_ms);
}

void acl_log_command(call *call) {
    denial_log *log = &((clients *)call->context)->access.log;
    int64_t wanted = SHOWN_BY_DEFAULT;
    if (call->count > 3) {
        call_subcommand_error(call);
    } else if (call->count == 3 && slice_is(call->args[2], "reset")) {
        denial_log_trim(log, 0);
        reply_ok(call->reply);
    } else if (call->count == 2 || call_integer(call, call->args[2], &wanted)) {
        size_t count = MIN((size_t)MAX(wanted, 0), log->count);
        reply_array(call->reply, count);
        for (const list_node *node = log->entries.previous; count--; node = node->previous)
            reply_entry(call->reply, CONTAINER_OF(node, logged_denial, node), unix_ms_of(call));
    }
}
