#include "server/rdb/replayer.h"

#include "common/invariant.h"
#include "common/words.h"
#include "server/dispatch/command_memory.h"
#include "server/store/prefetch.h"

enum { BATCH_COMMANDS = PREFETCH_LIMIT, QUOTED_ERROR_BYTES = 160 };

/* The first four need no handler. */
typedef enum command_kind { IS_IGNORED, IS_ACK_REQUEST, IS_MULTI, IS_EXEC, IS_ORDINARY } command_kind;

typedef struct parsed_command {
    size_t first_argument, count, length;
    command_kind kind;
    known_command *known; /* or NULL */
} parsed_command;

struct replayer {
    dispatcher *dispatcher;
    meter *meter;
    session session;

    /* These stand in for the dispatcher's own during a step, so that they apply to the commands of scripts too. */
    availability_hooks availability, *node_availability;
    stats_hooks stats;

    request_parser parser;
    request_progress progress;
    parsed_command batch[BATCH_COMMANDS];
    size_t scanned_bytes; /* of a transaction whose EXEC has yet to come; else 0 */

    bool has_ack_request, has_kept_a_part, is_redis_6;
    buffer first_error; /* in RESP: the running command's, or that of one which its script has called */
    buffer problem;
};

static const char *refuse_nothing(const availability_hooks *hooks, unsigned flags) {
    (void)hooks, (void)flags;
    return NULL;
}

static bool is_never_loading(const availability_hooks *hooks) { return !hooks; }

/* A replica of an older release is dropped, rather than the command refused. */
static const char *refuse_no_feature(availability_hooks *hooks, unsigned level) { return refuse_nothing(hooks, level); }

static const char *redirect_nowhere(availability_hooks *hooks) { return refuse_nothing(hooks, 0); }

static void note_feature(availability_hooks *hooks, unsigned level) {
    availability_hooks *node = CONTAINER_OF(hooks, replayer, availability)->node_availability;
    node->note_feature(node, level);
}

/* MONITOR and the slow log are about clients, and these commands have none. */
static void run_untimed(stats_hooks *stats, call *call) {
    (void)stats;
    dispatcher_execute(call);
}

static void ignore_reply(stats_hooks *stats, const call *call) { (void)stats, (void)call; }

/* Redis 6 can pass a script on whole, even one whose calls have failed. An error that only depends on the data has
 * happened there too. Any other may be Lapse's own. */
static void note_error(stats_hooks *stats, const call *call, slice error) {
    replayer *noted = CONTAINER_OF(stats, replayer, stats);
    if (!call || call->origin == FROM_CLIENT) return; /* a slow script lets the node answer its clients */
    bool is_of_script = call->origin == FROM_SCRIPT || call->known->row->flags & RUNS_SCRIPT;
    bool is_about_data =
        slice_starts_with(error, SLICE("-WRONGTYPE")) || slice_starts_with(error, SLICE("-ERR value is"));
    if (!noted->first_error.length && !(is_of_script && is_about_data)) buffer_append(&noted->first_error, error);
}

static void ignore_sizes(stats_hooks *stats, const call *call, size_t request_bytes, size_t reply_bytes) {
    (void)stats, (void)call, (void)request_bytes, (void)reply_bytes;
}

replayer *replayer_create(dispatcher *dispatcher, meter *meter) {
    replayer *created = memory_allocate(meter, sizeof *created);
    *created = (replayer){
        dispatcher,
        meter,
        .availability = {refuse_nothing, is_never_loading, refuse_no_feature, note_feature, redirect_nowhere},
        .stats = {run_untimed, ignore_reply, note_error, NULL, ignore_sizes, SIZE_MAX},
        .parser = {{INT32_MAX, STRING_LIMIT_BYTES}, .arguments.meter = meter},
    };
    session_init(&created->session, meter);
    return created;
}

void replayer_destroy(replayer *replayer) {
    buffer_free(&replayer->session.reply.bytes);
    buffer_free(&replayer->parser.arguments);
    buffer_free(&replayer->problem);
    buffer_free(&replayer->first_error);
    memory_free(replayer->meter, replayer, sizeof *replayer);
}

void replayer_forget_rest(replayer *replayer) {
    replayer->progress = (request_progress){0};
    replayer->scanned_bytes = 0;
}

void replayer_expect_redis_6(replayer *replayer) { replayer->is_redis_6 = true; }

bool replayer_select(replayer *replayer, int64_t database) {
    if (database < 0 || database >= replayer->dispatcher->store->database_count) return false;
    replayer->session.database = (int)database;
    return true;
}

bool replayer_take_ack_request(replayer *replayer) {
    bool has_request = replayer->has_ack_request;
    replayer->has_ack_request = false;
    return has_request;
}

bool replayer_has_left_a_part(const replayer *replayer) { return replayer->has_kept_a_part; }

const char *replayer_problem(replayer *replayer) { return buffer_text(&replayer->problem); }

static const slice *arguments_of(const replayer *replayer, const parsed_command *parsed) {
    return BUFFER_ITEMS(&replayer->parser.arguments, slice) + parsed->first_argument;
}

/* Returns false. No word but the name, a subcommand or a key is shown, since the others are the user's data. */
static bool fail(replayer *replayer, const parsed_command *parsed, const char *format, ...) PRINTF_LIKE(3);
static bool fail(replayer *replayer, const parsed_command *parsed, const char *format, ...) {
    buffer *problem = &replayer->problem;
    const slice *args = arguments_of(replayer, parsed);
    size_t key = parsed->known ? command_first_key(parsed->known->row) : 0;
    words_quote(problem, parsed->known ? slice_of(parsed->known->name) : slice_first(args[0], SLICE_QUOTE_BYTES / 4));
    if (key && key < parsed->count) {
        buffer_print(problem, " on the key ");
        words_quote(problem, slice_first(args[key], SLICE_QUOTE_BYTES));
        buffer_print(problem, " in database %d", replayer->session.database);
    }
    buffer_append_byte(problem, ' ');
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(problem, format, arguments);
    va_end(arguments);
    return false;
}

/* Parsing. */

/* Redis passes a renamed command on under its new name, or under its old one if it has rewritten it. */
static void identify(replayer *replayer, parsed_command *parsed) {
    const slice *args = arguments_of(replayer, parsed);
    parsed->known = dispatcher_find(replayer->dispatcher, args, parsed->count);
    if (!parsed->known) parsed->known = dispatcher_find_original(replayer->dispatcher, args, parsed->count);
    parsed->kind = IS_ORDINARY;
    if (parsed->known && parsed->known->row->flags & WRITES) return;
    slice name = parsed->known && !parsed->known->parent ? slice_of(parsed->known->name) : args[0];
    if (slice_is(name, "multi")) parsed->kind = IS_MULTI;
    if (slice_is(name, "exec")) parsed->kind = IS_EXEC;
    if (slice_is(name, "ping")) parsed->kind = IS_IGNORED;
    if (slice_is(args[0], "replconf")) parsed->kind = IS_ACK_REQUEST;
}

static request_status parse_annotation(replayer *replayer, slice bytes, parsed_command *parsed) {
    const char *end = memchr(bytes.data, '\n', MIN(bytes.length, INLINE_LIMIT_BYTES));
    if (bytes.data[0] != '#' || (!end && bytes.length >= INLINE_LIMIT_BYTES)) {
        buffer_print(&replayer->problem, "a command is malformed: it starts with the byte 0x%02x",
                     (uint8_t)*bytes.data);
        return REQUEST_MALFORMED;
    }
    if (end) parsed->length = (size_t)(end - bytes.data) + 1;
    return end ? REQUEST_COMPLETE : REQUEST_INCOMPLETE;
}

/* It adds the command's words to the parser's. */
static request_status parse(replayer *replayer, slice bytes, parsed_command *parsed) {
    request_parser *parser = &replayer->parser;
    *parsed = (parsed_command){BUFFER_COUNT(&parser->arguments, slice)};
    if (request_is_inline(bytes)) return parse_annotation(replayer, bytes, parsed);
    request_status status = request_parse(parser, bytes, &replayer->progress);
    if (status == REQUEST_MALFORMED) {
        buffer_print(&replayer->problem, "a command is malformed: ");
        words_quote(&replayer->problem, slice_of(parser->problem));
    }
    if (status != REQUEST_COMPLETE) return status;
    parsed->count = BUFFER_COUNT(&parser->arguments, slice) - parsed->first_argument;
    parsed->length = parser->length;
    if (parsed->count) identify(replayer, parsed);
    return REQUEST_COMPLETE;
}

/* Returns how many commands it has put into the batch. A MULTI is alone in its batch, and what is malformed is reported
 * only once it comes first. */
static size_t parse_batch(replayer *replayer, slice bytes) {
    buffer_clear(&replayer->parser.arguments);
    size_t count = 0;
    for (; count < BATCH_COMMANDS; bytes = slice_after(bytes, replayer->batch[count++].length)) {
        request_status status = parse(replayer, bytes, &replayer->batch[count]);
        if (status == REQUEST_MALFORMED && count) {
            replayer->problem.length = 0;
            replayer->progress = (request_progress){0};
        }
        if (status != REQUEST_COMPLETE) break;
        if (replayer->batch[count].kind == IS_MULTI) return MAX(count, 1);
    }
    return count;
}

static void prefetch(const replayer *replayer, size_t count) {
    coming_lookup lookups[BATCH_COMMANDS];
    size_t lookup_count = 0;
    for (const parsed_command *each = replayer->batch; each < replayer->batch + count; each++) {
        size_t key = each->known ? command_first_key(each->known->row) : 0;
        if (key && key < each->count)
            lookups[lookup_count++] =
                coming_lookup_of(replayer->session.database, arguments_of(replayer, each), each->count, key);
    }
    store_prefetch(replayer->dispatcher->store, lookups, lookup_count);
}

/* Applying. */

/* The other commands need a connection, or are about the node rather than its data. */
static bool may_be_replayed(const command *row) {
    return row->run && !(row->flags & (ADMIN | LOCKS_KEYS)) &&
           (command_may_write(row) || row->databases == DATABASES_SELECTED);
}

static bool check(replayer *replayer, const parsed_command *parsed) {
    if (parsed->kind == IS_MULTI || parsed->kind == IS_EXEC) return fail(replayer, parsed, "is out of place");
    if (parsed->kind != IS_ORDINARY) return true;
    if (!parsed->known) return fail(replayer, parsed, "is a command that Lapse does not have");
    if (!may_be_replayed(parsed->known->row)) return fail(replayer, parsed, "is no write that Lapse can apply");
    return command_takes(parsed->known->row, parsed->count) ||
           fail(replayer, parsed, "has a wrong number of arguments");
}

static bool fits(const call *call) {
    size_t limit_bytes = (size_t)call->store->host.options->maxmemory_bytes, used_bytes = call->store->used.bytes;
    if (!limit_bytes || !(call->known->row->flags & (GROWS | RUNS_SCRIPT))) return true;
    return used_bytes + command_growth_bytes(call) <= limit_bytes ||
           used_bytes + command_net_growth_bytes(call) <= limit_bytes;
}

static bool run(replayer *replayer, const parsed_command *parsed) {
    replayer->has_ack_request |= parsed->kind == IS_ACK_REQUEST;
    if (parsed->kind != IS_ORDINARY) return true;
    INVARIANT(parsed->known);
    call call;
    call_init(&call, replayer->dispatcher, &replayer->session, parsed->known, arguments_of(replayer, parsed),
              parsed->count, FROM_TRANSACTION);
    if (!fits(&call))
        return fail(replayer, parsed, "does not fit into the %" PRId64 " bytes of maxmemory",
                    call.store->host.options->maxmemory_bytes);
    uint64_t changes = call.store->counters.changes;
    buffer_clear(&call.reply->bytes);
    dispatcher_run(&call);
    slice answer = buffer_slice(&replayer->first_error);
    if (!answer.length) return true;
    replayer->has_kept_a_part |= call.store->counters.changes != changes;
    fail(replayer, parsed, "fails with ");
    words_quote(&replayer->problem, slice_first((slice){answer.data + 1, answer.length - 3}, QUOTED_ERROR_BYTES));
    return false;
}

/* The undo log has to be closed around a change to the libraries or the script cache. */
static bool run_in_transaction(replayer *replayer, const parsed_command *parsed) {
    store *store = replayer->dispatcher->store;
    unsigned flags = parsed->kind == IS_ORDINARY ? parsed->known->row->flags : 0;
    if ((flags & (NOT_IN_SCRIPT | RUNS_SCRIPT)) != NOT_IN_SCRIPT) return run(replayer, parsed);
    store_keep_changes(store);
    replayer->has_kept_a_part = true;
    bool has_run = run(replayer, parsed);
    store_begin_undo(store);
    return has_run;
}

/* `commands` are those between MULTI and EXEC. They have been checked. */
static bool run_transaction(replayer *replayer, slice commands) {
    store *store = replayer->dispatcher->store;
    store_begin_group(store);
    store_begin_undo(store);
    bool has_run = true;
    while (commands.length && has_run) {
        size_t count = parse_batch(replayer, commands);
        prefetch(replayer, count);
        for (size_t i = 0; i < count && has_run; commands = slice_after(commands, replayer->batch[i++].length))
            has_run = run_in_transaction(replayer, &replayer->batch[i]);
    }
    if (has_run) {
        store_keep_changes(store);
        replayer->has_kept_a_part = false;
    } else {
        store_roll_back(store);
    }
    store_end_group(store);
    store_commit(store);
    return has_run;
}

/* Looks for the EXEC of the transaction that the bytes start with, from where it last left off. */
static replay_status take_transaction(replayer *replayer, slice *bytes) {
    parsed_command parsed;
    for (;; replayer->scanned_bytes += parsed.length) {
        buffer_clear(&replayer->parser.arguments);
        request_status status = parse(replayer, slice_after(*bytes, replayer->scanned_bytes), &parsed);
        if (status != REQUEST_COMPLETE) return status == REQUEST_INCOMPLETE ? REPLAY_NEEDS_BYTES : REPLAY_FAILED;
        if (parsed.kind == IS_EXEC) break;
        if (!check(replayer, &parsed)) return REPLAY_FAILED;
    }
    size_t end = replayer->scanned_bytes, exec_bytes = parsed.length;
    replayer->scanned_bytes = 0;
    parse(replayer, *bytes, &parsed);
    if (!run_transaction(replayer, slice_after(slice_first(*bytes, end), parsed.length))) return REPLAY_FAILED;
    *bytes = slice_after(*bytes, end + exec_bytes);
    return REPLAY_APPLIED;
}

static replay_status take_commands(replayer *replayer, slice *bytes) {
    if (replayer->scanned_bytes) return take_transaction(replayer, bytes);
    size_t count = parse_batch(replayer, *bytes);
    if (!count) return replayer->problem.length ? REPLAY_FAILED : REPLAY_NEEDS_BYTES;
    if (replayer->batch[0].kind == IS_MULTI) {
        replayer->scanned_bytes = replayer->batch[0].length;
        return take_transaction(replayer, bytes);
    }
    prefetch(replayer, count);
    for (const parsed_command *each = replayer->batch; each < replayer->batch + count; each++) {
        bool has_run = check(replayer, each) && run(replayer, each);
        store_commit(replayer->dispatcher->store);
        if (!has_run) return REPLAY_FAILED;
        *bytes = slice_after(*bytes, each->length);
    }
    return REPLAY_APPLIED;
}

/* The depth makes clients wait with BUSY while a slow script lets the node serve them. */
replay_status replayer_step(replayer *replayer, slice *bytes) {
    if (replayer->problem.length) return REPLAY_FAILED;
    dispatcher *dispatcher = replayer->dispatcher;
    stats_hooks *node_stats = dispatcher->stats;
    replayer->node_availability = dispatcher->availability;
    dispatcher->availability = &replayer->availability;
    dispatcher->stats = &replayer->stats;
    dispatcher->store->is_replaying = true;
    dispatcher->store->is_replaying_redis_6 = replayer->is_redis_6;
    dispatcher->depth++;

    replay_status status = take_commands(replayer, bytes);

    dispatcher->depth--;
    dispatcher->store->is_replaying = dispatcher->store->is_replaying_redis_6 = false;
    dispatcher->stats = node_stats;
    dispatcher->availability = replayer->node_availability;
    buffer_clear(&replayer->session.reply.bytes);
    return status;
}
