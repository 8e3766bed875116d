/* Times and counts commands as they run, and reports their statistics. */
#include "server/monitor/profiler.h"

#include "server/monitor/trace.h"

enum {
    /* A FAST command's first calls are all timed. The gaps after that are random, so no pattern of calls hides. */
    EXACT_CALLS = 128,
    LONGEST_GAP = 256,
    /* A call that took longer was bulky or interrupted, and says nothing about the others. */
    TYPICAL_LIMIT_US = 100,
    /* No FAST command that is not bulky takes this long by itself. */
    UNREACHABLE_US = 1000,
};

typedef struct timing {
    histogram durations;
    uint64_t typical_us;
} timing;

static profiler *profiler_of(stats_hooks *stats) { return CONTAINER_OF(stats, profiler, stats); }

static void count_untimed(timing *timing, uint64_t calls) {
    if (calls > timing->durations.count)
        histogram_add(&timing->durations, timing->typical_us, calls - timing->durations.count);
}

const histogram *profiler_durations(known_command *known) {
    if (!known->stats.timing) return NULL;
    count_untimed(known->stats.timing, known->stats.calls);
    return &known->stats.timing->durations;
}

static void finish_timing(profiler *profiler, const call *call, int64_t started_us) {
    clock_tick(profiler->clock);
    profiler->last_timed = profiler->dispatcher->commands_run;
    int64_t duration_us = profiler->clock->local_us - started_us;

    command_stats *stats = &call->known->stats;
    if (!stats->timing) stats->timing = memory_allocate_zeroed(NULL, sizeof(timing));
    count_untimed(stats->timing, stats->calls - 1);
    histogram_add(&stats->timing->durations, (uint64_t)duration_us, 1);
    if (duration_us < TYPICAL_LIMIT_US) stats->timing->typical_us = (uint64_t)duration_us;

    const monitor_options *options = profiler->host.options;
    /* EXEC is left out, since its commands are timed one by one. */
    if (!(call->known->row->flags & RUNS_TRANSACTION)) command_log_consider(profiler, SLOW_COMMANDS, call, duration_us);
    if (options->spike_ms && duration_us / 1000 >= options->spike_ms)
        latency_add(profiler, call->known->row->flags & FAST ? LATENCY_OF_FAST_COMMAND : LATENCY_OF_COMMAND,
                    duration_us / 1000);
}

static bool may_sample(const profiler *profiler, const known_command *known) {
    int64_t slow_us = profiler->host.options->logs[SLOW_COMMANDS].threshold;
    return (known->row->flags & (FAST | BLOCKS)) == FAST && known->stats.calls >= EXACT_CALLS &&
           (slow_us < 0 || slow_us >= UNREACHABLE_US) && list_is_empty(&profiler->host.clients->monitors);
}

/* A command that has waited for a key was counted, timed and traced when it came. */
static void run_again(profiler *profiler, call *call) {
    dispatcher_execute(call);
    call->known->stats.calls--;
    clock_tick(profiler->clock);
}

/* Runs and times a command. Each batch begins with a tick of the clock, so a client's command that follows a timed one
 * needs no reading of its own to start from. As in Redis, MONITOR shows a script before its commands, and any other
 * command after it has run. */
static void run(stats_hooks *stats, call *call) {
    profiler *profiler = profiler_of(stats);
    if (profiler->host.clients->key_waits.woken) {
        run_again(profiler, call);
        return;
    }
    unsigned flags = call->known->row->flags;
    const list_node *monitors = &profiler->host.clients->monitors;
    if (flags & RUNS_SCRIPT && !list_is_empty(monitors)) trace_command(profiler, call);

    bool is_clock_fresh = call->origin == FROM_CLIENT && profiler->last_timed == profiler->dispatcher->commands_run &&
                          !(flags & FAST) && list_is_empty(monitors);
    if (!is_clock_fresh) clock_tick(profiler->clock);
    int64_t started_us = profiler->clock->local_us;
    dispatcher_execute(call);
    finish_timing(profiler, call, started_us);

    if (!(flags & RUNS_SCRIPT) && !list_is_empty(monitors)) trace_command(profiler, call);
    call->known->stats.untimed_calls_left =
        may_sample(profiler, call->known) ? (int64_t)random_below(&profiler->generator, LONGEST_GAP) : 0;
}

/* Since the last tick there have been only a few FAST commands, unless a script or a transaction is running. */
static void note_large_reply(stats_hooks *stats, const call *call) {
    profiler *profiler = profiler_of(stats);
    if (call->origin == FROM_CLIENT) finish_timing(profiler, call, profiler->clock->local_us);
}

static void note_sizes(stats_hooks *stats, const call *call, size_t request_bytes, size_t reply_bytes) {
    if (request_bytes) command_log_consider(profiler_of(stats), LARGE_REQUESTS, call, (int64_t)request_bytes);
    if (reply_bytes) command_log_consider(profiler_of(stats), LARGE_REPLIES, call, (int64_t)reply_bytes);
}

/* A script that fails with the error of its last command makes no second error. */
static void note_error(stats_hooks *stats, const call *call, slice error) {
    profiler *profiler = profiler_of(stats);
    uint64_t commands_run = profiler->dispatcher->commands_run;
    bool is_script = call && call->known && call->known->row->flags & RUNS_SCRIPT;
    bool is_repeated = is_script && commands_run > 1 && profiler->last_failed_in_script == commands_run - 1;
    profiler->last_failed_in_script = call && call->origin == FROM_SCRIPT ? commands_run : 0;
    if (!is_repeated) error_stats_add(&profiler->errors, error);
}

typedef void command_visitor(const profiler *profiler, known_command *known, void *output);

static void visit_commands(const profiler *profiler, command_visitor *visit, void *output) {
    for (size_t i = 0; i < profiler->dispatcher->command_count; i++) {
        known_command *known = &profiler->dispatcher->commands[i];
        visit(profiler, known, output);
        for (size_t j = 0; j < known->subcommand_count; j++) visit(profiler, &known->subcommands[j], output);
    }
}

static void clear_stats(const profiler *profiler, known_command *known, void *output) {
    (void)profiler, (void)output;
    memory_free(NULL, known->stats.timing, known->stats.timing ? sizeof(timing) : 0);
    known->stats = (command_stats){0};
}

static void reset_statistics(stats_hooks *stats) {
    profiler *profiler = profiler_of(stats);
    info_reset_counters(profiler->host.info);
    visit_commands(profiler, clear_stats, NULL);
    profiler->errors.code_count = 0;
}

static void see_next_call(const profiler *profiler, known_command *known, void *output) {
    (void)profiler, (void)output;
    known->stats.untimed_calls_left = 0;
}

void profiler_reconsider(profiler *profiler) {
    visit_commands(profiler, see_next_call, NULL);
    const command_log_options *options = profiler->host.options->logs;
    for (int kind = 0; kind < COMMAND_LOG_KINDS; kind++)
        command_log_trim(&profiler->logs[kind], (size_t)options[kind].length);
    /* A threshold of -1 becomes the largest size. */
    profiler->stats.noted_bytes =
        MIN((size_t)options[LARGE_REQUESTS].threshold, (size_t)options[LARGE_REPLIES].threshold);
}

profiler *profiler_create(profiler_host host) {
    const clients_host *shared = &host.clients->host;
    profiler *created = memory_allocate(NULL, sizeof *created);
    *created = (profiler){
        .stats = {run, note_large_reply, note_error, reset_statistics, note_sizes},
        .host = host,
        .dispatcher = shared->dispatcher,
        .clock = shared->clock,
        .generator = {host.seed},
    };
    for (int kind = 0; kind < COMMAND_LOG_KINDS; kind++) command_log_init(&created->logs[kind], shared->meter);
    shared->dispatcher->stats = &created->stats;
    dispatcher_register(shared->dispatcher, &command_log_commands, created);
    dispatcher_register(shared->dispatcher, &latency_commands, created);
    dispatcher_register(shared->dispatcher, &trace_commands, created);
    return created;
}

void profiler_destroy(profiler *profiler) {
    visit_commands(profiler, clear_stats, NULL);
    for (int kind = 0; kind < COMMAND_LOG_KINDS; kind++) command_log_trim(&profiler->logs[kind], 0);
    memory_free(NULL, profiler, sizeof *profiler);
}

slice profiler_shown_argument(const call *call, size_t index) {
    return call_argument_is_secret(call, index) ? SLICE("(redacted)") : call->args[index];
}

static void print_stats(const profiler *profiler, known_command *known, void *output) {
    (void)profiler;
    const command_stats *stats = &known->stats;
    if (!stats->calls && !stats->rejected) return;
    const histogram *durations = profiler_durations(known);
    uint64_t total_us = durations ? durations->sum : 0;
    buffer_print(output,
                 "cmdstat_%s:calls=%" PRIu64 ",usec=%" PRIu64 ",usec_per_call=%.2f,rejected_calls=%" PRIu64
                 ",failed_calls=%" PRIu64 "\r\n",
                 known->name, stats->calls, total_us, (double)total_us / (double)MAX(stats->calls, 1), stats->rejected,
                 stats->failed);
}

static void print_percentiles(const profiler *profiler, known_command *known, void *output) {
    const percentiles *wanted = &profiler->host.options->percentiles;
    const histogram *durations = profiler_durations(known);
    if (!durations || !wanted->count || !profiler->host.options->shows_latency) return;
    buffer_print(output, "latency_percentiles_usec_%s", known->name);
    for (size_t i = 0; i < wanted->count; i++)
        buffer_print(output, "%cp%.10g=%" PRIu64 ".000", i ? ',' : ':', wanted->values[i],
                     histogram_percentile(durations, wanted->values[i]));
    buffer_append(output, SLICE("\r\n"));
}

static void write_tallies(const void *module, buffer *text) { visit_commands(module, print_stats, text); }

static void write_percentiles(const void *module, buffer *text) { visit_commands(module, print_percentiles, text); }

static void write_errors(const void *module, buffer *text) {
    error_stats_print(&((const profiler *)module)->errors, text);
}

static void add_calls(const profiler *profiler, known_command *known, void *output) {
    (void)profiler;
    if (known->stats.calls) series_add(output, LABEL_VALUES(known->name), (int64_t)known->stats.calls);
}

static void add_errors(const profiler *profiler, known_command *known, void *output) {
    (void)profiler;
    const command_stats *stats = &known->stats;
    if (!stats->calls && !stats->rejected) return;
    series_add(output, LABEL_VALUES(known->name, "rejected"), (int64_t)stats->rejected);
    series_add(output, LABEL_VALUES(known->name, "failed"), (int64_t)stats->failed);
}

static void add_durations(const profiler *profiler, known_command *known, void *output) {
    (void)profiler;
    const histogram *durations = profiler_durations(known);
    if (durations) series_add_histogram(output, LABEL_VALUES(known->name), durations);
}

static void collect_calls(const void *module, series *series) { visit_commands(module, add_calls, series); }

static void collect_errors(const void *module, series *series) { visit_commands(module, add_errors, series); }

static void collect_durations(const void *module, series *series) { visit_commands(module, add_durations, series); }

/* The powers of four, from 1 µs to 4 s. */
enum { DURATION_BOUNDS_US = 0x555555 };

const metric profiler_metrics[] = {
    {"Stats", "total_error_replies", METRIC_COUNTER, offsetof(profiler, errors.total),
     .help = "Errors replied, also to scripts."},
    {"Commandstats", "cmdstat_NAME", METRIC_LINES, .write = write_tallies,
     .help = "For each command: its calls, their microseconds, and how many were refused or failed."},
    {"Commandstats", NULL, METRIC_FAMILY, .series = "commands_total", .labels = "command", .collect = collect_calls,
     .help = "The calls of each command that has been called."},
    {"Commandstats", NULL, METRIC_FAMILY, .series = "command_errors_total", .labels = "command,outcome",
     .collect = collect_errors,
     .help = "The calls that were `rejected` before they ran, and those that ran and `failed`."},
    {"Latencystats", NULL, METRIC_FAMILY, .series = "command_duration_seconds", .labels = "command",
     .collect = collect_durations, .bounds_us = DURATION_BOUNDS_US, .help = "How long each command ran."},
    {"Errorstats", "errorstat_CODE", METRIC_LINES, .write = write_errors, .help = "The errors, by their first word."},
    {"Latencystats", "latency_percentiles_usec_NAME", METRIC_LINES, .write = write_percentiles,
     .help = "For each command: percentiles of its microseconds, rounded up by at most an eighth or to a whole one."},
    {0},
};
