/* Registering, renaming and finding commands. Names are in a hash table with linear probing, whose slots hold the first
 * eight bytes of a name, so that most lookups compare no strings. */
#include <ctype.h>
#include <stdio.h>

#include "common/invariant.h"
#include "server/config/user_lines.h"
#include "server/dispatch/categories.h"
#include "server/dispatch/transaction.h"
#include "server/dispatch/unsupported.h"

/* A name's first eight bytes, in lower case. A shorter name has some bytes twice, which saves a loop: names of one
 * length still get the same number only if they match. */
static inline uint64_t prefix_of(slice name) {
    const uint8_t *bytes = (const uint8_t *)name.data;
    uint64_t prefix = 0, ones = UINT64_MAX / 0xff;
    if (name.length >= sizeof(uint32_t)) {
        uint32_t first, last;
        memcpy(&first, bytes, sizeof first);
        memcpy(&last, bytes + MIN(name.length, sizeof prefix) - sizeof last, sizeof last);
        prefix = (uint64_t)last << 32 | first;
    } else if (name.length) {
        prefix = (uint64_t)(bytes[0] | bytes[name.length / 2] << 8 | bytes[name.length - 1] << 16);
    }
    /* Each sum carries into a byte's top bit if that byte has reached the letter. */
    uint64_t low_bits = prefix & 0x7f * ones;
    uint64_t upper = (low_bits + (0x80 - 'A') * ones) & ~(low_bits + (0x7f - 'Z') * ones) & ~prefix & 0x80 * ones;
    return prefix | upper >> 2;
}

/* Whether two names of equal length match after their first eight bytes, in any letter case. */
static bool have_same_ending(slice name, slice other) {
    size_t at = sizeof(uint64_t);
    while (at < name.length && ascii_lower(name.data[at]) == ascii_lower(other.data[at])) at++;
    return at == name.length;
}

/* The slot that holds the name, or else the free one where it would go. */
static inline struct command_slot *slot_of(dispatcher *dispatcher, slice name) {
    uint64_t prefix = prefix_of(name);
    for (size_t i = (prefix + name.length) * 0x9e3779b97f4a7c15 >> 40;; i++) {
        struct command_slot *slot = &dispatcher->slots[i % COMMAND_SLOTS];
        if (!slot->command) return slot;
        if (slot->prefix != prefix || slot->length != name.length) continue;
        if (name.length <= sizeof prefix || have_same_ending(name, slot->command->request_name)) return slot;
    }
}

static void add_to_table(dispatcher *dispatcher, known_command *known) {
    slice name = known->request_name;
    struct command_slot *slot = slot_of(dispatcher, name);
    INVARIANT(!slot->command);
    *slot = (struct command_slot){prefix_of(name), name.length, known};
}

/* Rebuilds the whole table, because with linear probing an emptied slot would hide the names after it. */
static void set_request_name(dispatcher *dispatcher, known_command *known, slice name) {
    known->request_name = name;
    memset(dispatcher->slots, 0, sizeof dispatcher->slots);
    for (size_t i = 0; i < dispatcher->command_count; i++)
        if (!command_is_disabled(&dispatcher->commands[i])) add_to_table(dispatcher, &dispatcher->commands[i]);
}

/* A command that Lapse lacks gets an error under any name, so renaming it has no effect. */
static const char *rename_command(dispatcher *dispatcher, slice old_name, slice new_name) {
    known_command *known = slot_of(dispatcher, old_name)->command;
    if (!known) return unsupported_error(&old_name, 1) || is_newer_redis_command(old_name) ? NULL : "no such command";
    const known_command *holder = slot_of(dispatcher, new_name)->command;
    if (holder && holder != known) return "another command has the new name";
    set_request_name(dispatcher, known, new_name);
    return NULL;
}

bool dispatcher_rename(dispatcher *dispatcher, const user_lines *lines, buffer *problem, findings *findings) {
    bool hides_sync = false, hides_psync = false;
    list_each (each, &lines->all, user_line, node) {
        const char *reason = rename_command(dispatcher, each->words[0], each->words[1]);
        if (reason) {
            buffer_print(problem, "%s: cannot rename '%.*s': %s", each->origin, SLICE_QUOTE(each->words[0]), reason);
            if (!findings_take(findings, problem)) return false;
        }
        hides_sync |= slice_is(each->words[0], "sync");
        hides_psync |= slice_is(each->words[0], "psync");
    }
    /* Renaming both SYNC and PSYNC is how a Redis configuration forbids replicas, so disable Lapse's equivalent. */
    if (hides_sync && hides_psync) rename_command(dispatcher, SLICE("replicate"), SLICE(""));
    return true;
}

static __attribute__((noinline)) known_command *find_subcommand(known_command *parent, slice name) {
    char initial = name.length ? ascii_lower(*name.data) : '\0';
    for (known_command *each = parent->subcommands; each < parent->subcommands + parent->subcommand_count; each++)
        if (*each->row->name == initial && slice_is(name, each->row->name)) return each;
    return parent;
}

static inline known_command *with_subcommand(known_command *known, const slice *args, size_t count) {
    return known && known->subcommands && count > 1 ? find_subcommand(known, args[1]) : known;
}

known_command *dispatcher_find(dispatcher *dispatcher, const slice *args, size_t count) {
    return with_subcommand(slot_of(dispatcher, args[0])->command, args, count);
}

known_command *dispatcher_find_original(dispatcher *dispatcher, const slice *args, size_t count) {
    for (size_t i = 0; i < dispatcher->command_count; i++)
        if (slice_is(args[0], dispatcher->commands[i].name))
            return with_subcommand(&dispatcher->commands[i], args, count);
    return NULL;
}

static void append_upper(buffer *text, slice word) {
    for (size_t i = 0; i < word.length; i++) buffer_append_byte(text, (char)toupper((unsigned char)word.data[i]));
}

static void help(call *call) {
    const known_command *parent = call->known->parent;
    buffer line = {0};
    reply_array(call->reply, 1 + 2 * parent->subcommand_count);
    buffer_print(&line, "%s <subcommand> [<argument> ...]. The subcommands are:", parent->title);
    reply_status(call->reply, buffer_slice(&line));
    for (size_t i = 0; i < parent->subcommand_count; i++) {
        buffer_clear(&line);
        append_upper(&line, slice_of(parent->subcommands[i].row->name));
        reply_status(call->reply, buffer_slice(&line));
        buffer_clear(&line);
        buffer_print(&line, "    %s", parent->subcommands[i].row->summary);
        reply_status(call->reply, buffer_slice(&line));
    }
    buffer_free(&line);
}

/* The HELP of every command that has subcommands. Redis leaves PUBSUB HELP out of @pubsub. */
static const command help_row = {
    "help", help, .arity = 2, .flags = WHILE_LOADING, .not_categories = ACL_PUBSUB, .summary = "List the subcommands."};

static void classify(known_command *known) {
    known->categories = command_categories(known);
    known->key_use = command_key_use(known->row);
}

static void add_subcommands(known_command *parent) {
    const command *rows = parent->row->subcommands;
    size_t count = 0;
    while (rows[count].name) count++;
    parent->subcommand_count = count + 1;
    parent->subcommands = memory_allocate(NULL, parent->subcommand_count * sizeof(known_command));
    for (size_t i = 0; i <= count; i++) {
        known_command *added = &parent->subcommands[i];
        *added = (known_command){i < count ? &rows[i] : &help_row, parent->family, parent->context, .parent = parent};
        snprintf(added->name, sizeof added->name, "%s|%s", parent->row->name, added->row->name);
        memcpy(added->title, parent->title, sizeof added->title);
        classify(added);
    }
}

void dispatcher_register(dispatcher *dispatcher, const command_family *family, void *context) {
    for (const command *row = family->rows; row->name; row++) {
        slice name = slice_of(row->name);
        INVARIANT(dispatcher->command_count < COMMAND_LIMIT && name.length < sizeof dispatcher->commands->title);
        known_command *added = &dispatcher->commands[dispatcher->command_count++];
        *added = (known_command){row, family, context, .request_name = name};
        snprintf(added->name, sizeof added->name, "%s", row->name);
        for (size_t i = 0; i < name.length; i++) added->title[i] = (char)toupper((unsigned char)name.data[i]);
        classify(added);
        if (row->subcommands) add_subcommands(added);
        add_to_table(dispatcher, added);
    }
}

dispatcher *dispatcher_create(store *store, meter *meter) {
    dispatcher *created = memory_allocate_zeroed(NULL, sizeof *created);
    created->store = store;
    created->subscription_memory.parent = meter;
    created->watches = key_index_make(store->host.secret, &created->subscription_memory);
    created->watcher.tell = transaction_on_change;
    dispatcher_register(created, &transaction_commands, NULL);
    return created;
}

void dispatcher_destroy(dispatcher *dispatcher) {
    for (size_t i = 0; i < dispatcher->command_count; i++) {
        known_command *known = &dispatcher->commands[i];
        memory_free(NULL, known->subcommands, known->subcommand_count * sizeof *known);
    }
    key_index_free(&dispatcher->watches);
    ttl_rules_free(&dispatcher->ttl_rules);
    memory_free(NULL, dispatcher, sizeof *dispatcher);
}
