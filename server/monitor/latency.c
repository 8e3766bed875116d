/* The LATENCY command, and the spikes that it reports. */
#include "server/monitor/latency.h"

#include "server/commands/families.h"
#include "server/monitor/profiler.h"

enum { GRAPH_COLUMNS = 60 };

static const struct {
    const char *name, *advice;
} causes[LATENCY_EVENTS] = {
    [LATENCY_OF_COMMAND] = {"command", "SLOWLOG GET shows which commands these were."},
    [LATENCY_OF_FAST_COMMAND] = {"fast-command", "These are slow only with very large values, or when the machine "
                                                 "keeps the daemon waiting for the processor or for swap."},
};

static int64_t unix_seconds(const profiler *profiler) { return moment_unix_us(&profiler->clock->now) / 1000000; }

void latency_add(profiler *profiler, latency_cause cause, int64_t duration_ms) {
    latency_event *event = &profiler->events[cause];
    int64_t second = unix_seconds(profiler);
    if (!event->count || event->spikes[event->count - 1].unix_seconds != second) {
        if (event->count == SPIKE_LIMIT)
            memmove(event->spikes, event->spikes + 1, --event->count * sizeof(struct spike));
        event->spikes[event->count++] = (struct spike){second};
    }
    struct spike *latest = &event->spikes[event->count - 1];
    latest->duration_ms = MAX(latest->duration_ms, duration_ms);
    event->worst_ms = MAX(event->worst_ms, duration_ms);
}

static latency_event *events_of(const call *call) { return ((profiler *)call->context)->events; }

/* NULL if it has had no spike. */
static latency_event *event_named(const call *call, slice name) {
    for (int i = 0; i < LATENCY_EVENTS; i++)
        if (events_of(call)[i].count && slice_equals(name, slice_of(causes[i].name))) return &events_of(call)[i];
    return NULL;
}

static void reply_spike(reply *reply, struct spike spike) {
    reply_integer(reply, spike.unix_seconds);
    reply_integer(reply, spike.duration_ms);
}

static void latest(call *call) {
    size_t mark = reply_mark(call->reply), count = 0;
    for (int i = 0; i < LATENCY_EVENTS; i++) {
        const latency_event *event = &events_of(call)[i];
        if (!event->count) continue;
        reply_array(call->reply, 4);
        reply_text(call->reply, causes[i].name);
        reply_spike(call->reply, event->spikes[event->count - 1]);
        reply_integer(call->reply, event->worst_ms);
        count++;
    }
    reply_header_at(call->reply, mark, reply_array, count);
}

static void history(call *call) {
    const latency_event *event = event_named(call, call->args[2]);
    reply_array(call->reply, event ? event->count : 0);
    for (size_t i = 0; event && i < event->count; i++) {
        reply_array(call->reply, 2);
        reply_spike(call->reply, event->spikes[i]);
    }
}

static bool clear(latency_event *event) {
    if (!event || !event->count) return false;
    *event = (latency_event){0};
    return true;
}

static void reset(call *call) {
    int64_t count = 0;
    for (int i = 0; call->count == 2 && i < LATENCY_EVENTS; i++) count += clear(&events_of(call)[i]);
    for (size_t i = 2; i < call->count; i++) count += clear(event_named(call, call->args[i]));
    reply_integer(call->reply, count);
}

static void graph(call *call) {
    const latency_event *event = event_named(call, call->args[2]);
    if (!event) {
        reply_error(call->reply, "ERR No samples available for event '%.*s'", SLICE_QUOTE(call->args[2]));
        return;
    }
    buffer text = {0};
    buffer_print(&text, "%.*s - all time high %" PRId64 " ms\n", SLICE_QUOTE(call->args[2]), event->worst_ms);
    for (const struct spike *spike = event->spikes; spike < event->spikes + event->count; spike++) {
        buffer_print(&text, "%6" PRId64 " s ago %6" PRId64 " ms ", unix_seconds(call->context) - spike->unix_seconds,
                     spike->duration_ms);
        size_t width = (size_t)MAX(1, spike->duration_ms * GRAPH_COLUMNS / event->worst_ms);
        memset(buffer_extend(&text, width), '#', width);
        buffer_append_byte(&text, '\n');
    }
    reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

static void doctor(call *call) {
    int64_t threshold_ms = ((const profiler *)call->context)->host.options->spike_ms;
    buffer text = {0};
    for (int i = 0; i < LATENCY_EVENTS; i++) {
        const latency_event *event = &events_of(call)[i];
        if (!event->count) continue;
        int64_t total_ms = 0;
        for (size_t j = 0; j < event->count; j++) total_ms += event->spikes[j].duration_ms;
        buffer_print(&text, "%s: spikes in %zu seconds, of %" PRId64 " ms on average and %" PRId64 " at worst. %s\n",
                     causes[i].name, event->count, total_ms / (int64_t)event->count, event->worst_ms, causes[i].advice);
    }
    if (!threshold_ms)
        buffer_print(&text, "Spikes are not being noted. CONFIG SET latency-monitor-threshold 10 starts that.\n");
    else if (!text.length)
        buffer_print(&text, "No command has taken %" PRId64 " ms or more.\n", threshold_ms);
    reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

/* Replies with the command's histogram, and returns false if it has none. Buckets double, and those that add nothing
 * are left out. */
static bool reply_histogram(reply *reply, known_command *known) {
    const histogram *durations = profiler_durations(known);
    if (!durations) return false;
    reply_text(reply, known->name);
    reply_map(reply, 2);
    reply_text(reply, "calls");
    reply_integer(reply, (int64_t)durations->count);
    reply_text(reply, "histogram_usec");
    size_t mark = reply_mark(reply), buckets = 0;
    for (uint64_t bound_us = 1, shown = 0; shown < durations->count; bound_us *= 2) {
        uint64_t count = histogram_count_up_to(durations, bound_us);
        if (count == shown) continue;
        reply_integer(reply, (int64_t)bound_us);
        reply_integer(reply, (int64_t)(shown = count));
        buckets++;
    }
    reply_header_at(reply, mark, reply_map, buckets);
    return true;
}

/* Those of the command and its subcommands. Returns their number. */
static size_t reply_histograms(reply *reply, known_command *known) {
    size_t count = reply_histogram(reply, known);
    for (size_t i = 0; i < known->subcommand_count; i++) count += reply_histogram(reply, &known->subcommands[i]);
    return count;
}

static bool is_among(const buffer *commands, const known_command *known) {
    for (size_t i = 0; i < BUFFER_COUNT(commands, known_command *); i++)
        if (BUFFER_ITEMS(commands, known_command *)[i] == known) return true;
    return false;
}

/* A command is shown once, however often it or its parent is named. */
static size_t reply_named_histograms(call *call) {
    buffer named = {0};
    for (size_t i = 2; i < call->count; i++) {
        known_command *known = commands_find_by_name(call->dispatcher, call->args[i]);
        if (known && !is_among(&named, known)) *BUFFER_PUSH(&named, known_command *) = known;
    }
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&named, known_command *); i++) {
        known_command *known = BUFFER_ITEMS(&named, known_command *)[i];
        if (!is_among(&named, known->parent)) count += reply_histograms(call->reply, known);
    }
    buffer_free(&named);
    return count;
}

static void histograms(call *call) {
    bool is_on = ((const profiler *)call->context)->host.options->shows_latency;
    size_t mark = reply_mark(call->reply), count = is_on ? reply_named_histograms(call) : 0;
    for (size_t i = 0; is_on && call->count == 2 && i < call->dispatcher->command_count; i++)
        count += reply_histograms(call->reply, &call->dispatcher->commands[i]);
    reply_header_at(call->reply, mark, reply_map, count);
}

enum { INSPECTS = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING };

static const command subcommands[] = {
    {"latest", latest, .arity = 2, .flags = INSPECTS, .summary = "Get each event's latest and worst spike."},
    {"history", history, .arity = 3, .flags = INSPECTS, .summary = "Get an event's spikes."},
    {"reset", reset, .arity = -2, .flags = INSPECTS, .summary = "Forget the spikes of some events, or of all."},
    {"graph", graph, .arity = 3, .flags = INSPECTS, .summary = "Draw an event's spikes."},
    {"doctor", doctor, .arity = 2, .flags = INSPECTS, .summary = "Sum the spikes up in words."},
    {"histogram", histograms, .arity = -2, .flags = INSPECTS, .summary = "Get how long commands have taken."},
    {0},
};

static const command rows[] = {
    {"latency", .arity = -2, .subcommands = subcommands, .summary = "Inspect how long commands take."},
    {0},
};

const command_family latency_commands = {GROUP_SERVER, rows};
