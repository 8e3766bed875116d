/* The COMMAND command and docs/commands.md, both generated from the registered rows. */
#include <ctype.h>

#include "common/glob.h"
#include "server/commands/data.h"
#include "server/commands/families.h"
#include "server/dispatch/categories.h"

/* Replies with a set of the names of the bits that are set. */
static void reply_bit_names(reply *reply, unsigned bits, const char *const *names) {
    reply_set(reply, (size_t)__builtin_popcount(bits));
    for (; bits; bits >>= 1, names++)
        if (bits & 1) reply_status(reply, slice_of(*names));
}

/* The row's flags, under Redis's names and in Redis's order. */
static void reply_command_flags(reply *reply, const known_command *known) {
    const command *row = known->row;
    const struct {
        const char *name;
        bool applies;
    } flags[] = {
        {"write", row->flags & WRITES},
        {"readonly", row->flags & READS},
        {"denyoom", row->flags & GROWS},
        {"admin", row->flags & ADMIN},
        {"pubsub", row->run && known->family->group == GROUP_PUBSUB},
        {"noscript", row->flags & NOT_IN_SCRIPT},
        {"blocking", row->flags & BLOCKS},
        {"loading", row->flags & WHILE_LOADING},
        {"stale", row->flags & WHILE_LOADING},
        {"fast", known->categories & ACL_FAST},
        {"no_auth", row->flags & BEFORE_AUTH},
        {"no_mandatory_keys", row->flags & RUNS_SCRIPT},
        {"no_multi", row->flags & NOT_IN_MULTI},
        {"movablekeys",
         row->keys.counted_at || row->keys.streams_from || row->key_use.keywords || row->flags & READS_UNNAMED_KEYS},
        {"allow_busy", row->flags & WHILE_BUSY},
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(flags); i++) count += flags[i].applies;
    reply_set(reply, count);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (flags[i].applies) reply_status(reply, slice_of(flags[i].name));
}

/* Begins "begin_search" or "find_keys" in a key specification. The caller adds `field_count` named integers. */
static void reply_step(reply *reply, const char *step, const char *type, size_t field_count) {
    reply_text(reply, step);
    reply_map(reply, 2);
    reply_named_text(reply, "type", type);
    reply_text(reply, "spec");
    reply_map(reply, field_count);
}

static void reply_key_flags(reply *reply, unsigned flags) { reply_bit_names(reply, flags, key_flag_names); }

/* Begins a key specification. The caller adds the three fields of "find_keys", unless `position` is 0, which means that
 * the keys cannot be found from the arguments. */
static void reply_specification(reply *reply, unsigned flags, int position, const char *type) {
    reply_map(reply, 3);
    reply_text(reply, "flags");
    reply_key_flags(reply, flags);
    reply_step(reply, "begin_search", position ? "index" : type, position ? 1 : 0);
    if (position) reply_named_integer(reply, "index", position);
    reply_step(reply, "find_keys", type, position ? 3 : 0);
}

static void reply_range(reply *reply, unsigned flags, int first, int last, int step) {
    reply_specification(reply, flags, first, "range");
    reply_named_integer(reply, "lastkey", last < 0 ? last : last - first);
    reply_named_integer(reply, "keystep", step);
    reply_named_integer(reply, "limit", 0);
}

/* For keys that follow an option. `last` is 0 for one key, and -1 for all the arguments that are left; or,
 * if `limit` is 2, for the first half of those. */
static void reply_keyword(reply *reply, unsigned flags, const char *keyword, int start, int last, int limit) {
    reply_map(reply, 3);
    reply_text(reply, "flags");
    reply_key_flags(reply, flags);
    reply_step(reply, "begin_search", "keyword", 2);
    reply_named_text(reply, "keyword", keyword);
    reply_named_integer(reply, "startfrom", start);
    reply_step(reply, "find_keys", "range", 3);
    reply_named_integer(reply, "lastkey", last);
    reply_named_integer(reply, "keystep", 1);
    reply_named_integer(reply, "limit", limit);
}

static key_positions described_positions(const command *row) {
    if (!(row->flags & SHARDED)) return row->keys;
    return row->channels == CHANNELS_FIRST ? (key_positions)KEY_AT(1) : (key_positions)KEYS_FROM(1);
}

static bool has_keys(const command *row) { return command_first_key(row) || row->keys.streams_from; }

static void reply_key_specifications(reply *reply, const known_command *known) {
    key_positions keys = described_positions(known->row);
    key_use use = known->row->flags & SHARDED ? (key_use){KEY_IS_CHANNEL} : known->key_use;
    bool has_unnamed_keys = known->row->flags & READS_UNNAMED_KEYS;
    size_t keyword_count = 0;
    while (use.keywords && use.keywords[keyword_count]) keyword_count++;
    reply_set(reply, (keys.first || has_keys(known->row)) + MAX(keyword_count, use.others != 0) + has_unnamed_keys);
    if (keys.first) reply_range(reply, use.first, keys.first, use.others ? keys.first : keys.last, keys.step);
    if (keys.counted_at) {
        reply_specification(reply, use.others ? use.others : use.first, keys.counted_at, "keynum");
        reply_named_integer(reply, "keynumidx", 0);
        reply_named_integer(reply, "firstkey", 1);
        reply_named_integer(reply, "keystep", keys.counts_pairs ? 2 : 1);
    } else if (keys.streams_from) {
        reply_keyword(reply, use.first, "STREAMS", keys.streams_from, -1, 2);
    } else if (has_unnamed_keys) {
        reply_specification(reply, use.first, 0, "unknown");
        if (use.others) reply_specification(reply, use.others, 0, "unknown");
    } else if (use.keywords && use.find_key_list) {
        reply_keyword(reply, use.first | KEY_INCOMPLETE, use.keywords[0], use.keywords_from, -1, 0);
    } else if (use.keywords) {
        for (size_t i = 0; i < keyword_count; i++)
            reply_keyword(reply, use.others, use.keywords[i], use.keywords_from, 0, 0);
    } else if (use.others) {
        reply_range(reply, use.others, keys.first + 1, keys.last, keys.step);
    }
}

static void reply_info(reply *reply, const known_command *known) {
    const command *row = known->row;
    reply_array(reply, 10);
    reply_text(reply, known->name);
    reply_integer(reply, row->arity);
    reply_command_flags(reply, known);
    key_positions keys = described_positions(row);
    reply_integer(reply, keys.first);
    reply_integer(reply, keys.last);
    reply_integer(reply, keys.step);
    reply_bit_names(reply, known->categories, category_names);
    reply_set(reply, row->flags & NONDETERMINISTIC ? 1 : 0); /* the other tips are for clusters */
    if (row->flags & NONDETERMINISTIC) reply_text(reply, "nondeterministic_output");
    reply_key_specifications(reply, known);
    if (known->subcommand_count)
        reply_array(reply, known->subcommand_count);
    else
        reply_set(reply, 0);
    for (size_t i = 0; i < known->subcommand_count; i++) reply_info(reply, &known->subcommands[i]);
}

/* A name and its documentation, for a map. */
static void reply_docs(reply *reply, const known_command *known) {
    reply_text(reply, known->name);
    reply_map(reply, known->subcommand_count ? 3 : 2);
    reply_named_text(reply, "summary", known->row->summary);
    reply_named_text(reply, "group", command_group_of(known)->name);
    if (!known->subcommand_count) return;
    reply_text(reply, "subcommands");
    reply_map(reply, known->subcommand_count);
    for (size_t i = 0; i < known->subcommand_count; i++) reply_docs(reply, &known->subcommands[i]);
}

known_command *commands_find_by_name(dispatcher *dispatcher, slice name) {
    const char *bar = memchr(name.data, '|', name.length);
    slice words[2] = {name};
    if (bar) {
        words[0].length = (size_t)(bar - name.data);
        words[1] = slice_after(name, words[0].length + 1);
    }
    known_command *known = dispatcher_find(dispatcher, words, bar ? 2 : 1);
    return known && (!bar || known->parent) ? known : NULL;
}

static const struct descriptions *descriptions_for(const call *call) {
    struct descriptions *kept = &((command_catalog *)call->context)->by_protocol[call->reply->protocol == 3];
    if (kept->count) return kept;
    kept->text.protocol = call->reply->protocol;
    for (size_t i = 0; i < call->dispatcher->command_count; i++) {
        const known_command *known = &call->dispatcher->commands[i];
        if (!command_is_disabled(known)) reply_info(&kept->text, known);
        kept->count += !command_is_disabled(known);
        kept->starts[i + 1] = kept->text.bytes.length;
    }
    buffer_shrink(&kept->text.bytes);
    return kept;
}

void command_catalog_free(command_catalog *catalog) {
    for (size_t i = 0; i < COUNT_OF(catalog->by_protocol); i++) buffer_free(&catalog->by_protocol[i].text.bytes);
}

/* Those of the commands from the index `first` up to `end`. */
static void reply_descriptions(call *call, size_t first, size_t end) {
    const struct descriptions *kept = descriptions_for(call);
    slice text = slice_after(slice_first(buffer_slice(&kept->text.bytes), kept->starts[end]), kept->starts[first]);
    char *room = reply_reserve(call->reply, text.length);
    if (room) reply_advance_to(call->reply, slice_copy(room, text));
}

static void info(call *call) {
    dispatcher *dispatcher = call->dispatcher;
    if (call->count <= 2) {
        reply_array(call->reply, descriptions_for(call)->count);
        reply_descriptions(call, 0, dispatcher->command_count);
        return;
    }
    reply_array(call->reply, call->count - 2);
    for (size_t at = 2; at < call->count; at++) {
        const known_command *known = commands_find_by_name(dispatcher, call->args[at]);
        if (!known) {
            reply_null(call->reply);
        } else if (known->parent) {
            reply_info(call->reply, known);
        } else {
            size_t index = (size_t)(known - dispatcher->commands);
            reply_descriptions(call, index, index + 1);
        }
    }
}

static void docs(call *call) {
    dispatcher *dispatcher = call->dispatcher;
    size_t mark = reply_mark(call->reply), found = 0;
    for (size_t i = 0; call->count == 2 && i < dispatcher->command_count; i++) {
        if (command_is_disabled(&dispatcher->commands[i])) continue;
        reply_docs(call->reply, &dispatcher->commands[i]);
        found++;
    }
    for (size_t at = 2; at < call->count; at++) {
        const known_command *known = commands_find_by_name(dispatcher, call->args[at]);
        if (!known) continue;
        reply_docs(call->reply, known);
        found++;
    }
    reply_header_at(call->reply, mark, reply_map, found);
}

static void count(call *call) { reply_integer(call->reply, (int64_t)descriptions_for(call)->count); }

typedef struct filter {
    bool takes_disabled;
    unsigned categories;  /* it needs one of them, unless this is 0 */
    const slice *pattern; /* in lower case, or NULL */
} filter;

static size_t reply_names(reply *reply, const known_command *commands, size_t count, const filter *filter) {
    size_t listed = 0;
    for (const known_command *known = commands; known < commands + count; known++) {
        if ((!filter->categories || known->categories & filter->categories) &&
            (filter->takes_disabled || !command_is_disabled(known)) &&
            (!filter->pattern || glob_matches(*filter->pattern, slice_of(known->name)))) {
            reply_text(reply, known->name);
            listed++;
        }
        if (known->subcommand_count) listed += reply_names(reply, known->subcommands, known->subcommand_count, filter);
    }
    return listed;
}

static void list_matching(call *call, filter filter) {
    size_t mark = reply_mark(call->reply);
    size_t listed = reply_names(call->reply, call->dispatcher->commands, call->dispatcher->command_count, &filter);
    reply_header_at(call->reply, mark, reply_array, listed);
}

static void list_by_pattern(call *call, slice pattern) {
    buffer folded = {.meter = call->reply->bytes.meter};
    pattern = slice_to_lower(buffer_reserve(&folded, pattern.length), pattern);
    list_matching(call, (filter){.pattern = &pattern});
    buffer_free(&folded);
}

void commands_reply_category(call *call, slice category) {
    list_matching(call, (filter){.takes_disabled = true, category_named(category)});
}

static void list(call *call) {
    bool is_filtered = call->count == 5 && slice_is(call->args[2], "filterby");
    if (call->count == 2)
        list_matching(call, (filter){0});
    else if (is_filtered && slice_is(call->args[3], "pattern"))
        list_by_pattern(call, call->args[4]);
    else if (is_filtered && slice_is(call->args[3], "aclcat") && category_named(call->args[4]))
        list_matching(call, (filter){.categories = category_named(call->args[4])});
    else if (is_filtered && (slice_is(call->args[3], "aclcat") || slice_is(call->args[3], "module")))
        reply_array(call->reply, 0);
    else
        call_syntax_error(call);
}

static const char *refusal_to_getkeys(const known_command *known, size_t count) {
    if (!known || (count > 1 && known->subcommand_count)) return "Invalid command specified";
    if (!has_keys(known->row)) return "The command has no key arguments";
    return command_takes(known->row, count) ? NULL : "Invalid number of arguments specified for command";
}

static void reply_keys(call *call, bool with_flags) {
    const known_command *known = dispatcher_find(call->dispatcher, call->args + 2, call->count - 2);
    const char *refusal = refusal_to_getkeys(known, call->count - 2);
    if (refusal) {
        reply_error(call->reply, "ERR %s", refusal);
        return;
    }
    const slice *args = call->args + 2;
    request_keys keys = request_find_keys(known, args, call->count - 2);
    if (!keys.run_count && !(known->row->flags & RUNS_SCRIPT)) {
        reply_error(call->reply, "ERR Invalid arguments specified for command");
        return;
    }
    size_t mark = reply_mark(call->reply), listed = 0;
    for (const key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        for (size_t at = run->first; at < run->end; at += run->step, listed++) {
            if (with_flags) reply_array(call->reply, 2);
            reply_bulk(call->reply, args[at]);
            if (with_flags) reply_key_flags(call->reply, run->flags);
        }
    }
    reply_header_at(call->reply, mark, reply_array, listed);
}

static void getkeys(call *call) { reply_keys(call, false); }

static void getkeysandflags(call *call) { reply_keys(call, true); }

static const command subcommands[] = {
    {"count", count, .arity = 2, .flags = WHILE_LOADING, .summary = "Count the commands."},
    {"info", info, .arity = -2, .flags = WHILE_LOADING, .summary = "Get the arity, flags and keys of commands."},
    {"docs", docs, .arity = -2, .flags = WHILE_LOADING, .summary = "Get the summaries of commands."},
    {"list", list, .arity = -2, .flags = WHILE_LOADING, .summary = "List the names of commands."},
    {"getkeys", getkeys, .arity = -3, .flags = WHILE_LOADING, .summary = "Pick the keys out of a request."},
    {"getkeysandflags", getkeysandflags, .arity = -3, .flags = WHILE_LOADING,
     .summary = "Pick the keys out of a request, with what it may do to them."},
    {0},
};

static const command rows[] = {
    {"command", info, .arity = -1, .flags = WHILE_LOADING, .subcommands = subcommands, .categories = ACL_CONNECTION,
     .summary = "Describe all commands."},
    {0},
};

const command_family introspection_commands = {GROUP_SERVER, rows};

static void print_row(const known_command *known, buffer *text) {
    if (known->row->run) {
        buffer_print(text, "| `");
        for (const char *letter = known->name; *letter; letter++)
            buffer_append_byte(text, *letter == '|' ? ' ' : (char)toupper(*letter));
        buffer_print(text, "` | %s |\n", known->row->summary);
    }
    for (size_t i = 0; i < known->subcommand_count; i++) print_row(&known->subcommands[i], text);
}

/* The page has a table for each group, which may hold several families. */
static size_t next_in_group(const dispatcher *dispatcher, command_group group, size_t index) {
    while (index < dispatcher->command_count && dispatcher->commands[index].family->group != group) index++;
    return index;
}

void commands_print_reference(const dispatcher *dispatcher, buffer *text) {
    for (size_t first = 0; first < dispatcher->command_count; first++) {
        command_group group = dispatcher->commands[first].family->group;
        const char *name = command_groups[group].name;
        if (next_in_group(dispatcher, group, 0) != first) continue;
        buffer_print(text, "%s## %c%s\n\n| Command | Summary |\n|---|---|\n", first ? "\n" : "", toupper(*name),
                     name + 1);
        for (size_t i = first; i < dispatcher->command_count; i = next_in_group(dispatcher, group, i + 1))
            print_row(&dispatcher->commands[i], text);
    }
}
