/* The MEMORY command, and the Memory section of INFO. */
#include "server/monitor/memory.h"

#include "server/dispatch/call.h"
#include "server/insight/advice.h"

#ifdef LAPSE_JEMALLOC
#include <jemalloc/jemalloc.h>

#define ALLOCATOR "jemalloc"

static void append_text(void *report, const char *text) { buffer_append(report, slice_of(text)); }

static void write_allocator_report(buffer *report) { malloc_stats_print(append_text, report, NULL); }
#else
#define ALLOCATOR "libc"

static void write_allocator_report(buffer *report) { buffer_print(report, "This allocator gives no report.\n"); }
#endif

/* MEMORY DOCTOR does not mention less waste than this. */
enum { NOTABLE_BYTES = 32 * MIB };

/* Its estimate of what compression would save. */
enum { ESTIMATED_LEAST_BYTES = MIB, ESTIMATE_LIFE_MS = 60000, ESTIMATE_WAIT_MS = 5000, NOTABLE_SAVING_PERCENT = 5 };

enum { SAMPLE_LIFE_MS = 100, SAMPLE_DRIFT_BYTES = 256 * KIB };

/* The parts. Each byte of `used_memory` is in one of them. */

static int64_t read_tables(const void *module) {
    const store *store = ((const memory_report *)module)->store;
    size_t bytes = 0;
    for (int i = 0; i < store->database_count; i++) bytes += store->keyspaces[i]->overhead.bytes;
    return (int64_t)bytes;
}

static int64_t read_dataset(const void *module) {
    return (int64_t)((const memory_report *)module)->store->used.bytes - read_tables(module);
}

static int64_t read_loading(const void *module) {
    const memory_report *report = module;
    return (int64_t)(report->account->data.bytes - report->store->used.bytes);
}

static int64_t read_clients(const void *module) {
    return (int64_t)((const memory_report *)module)->account->clients.bytes;
}

static int64_t read_backlog(const void *module) {
    return (int64_t)backlog_held_bytes(&((const memory_report *)module)->stream->backlog);
}

static int64_t read_links(const void *module) {
    return (int64_t)((const memory_report *)module)->account->links.bytes - read_backlog(module);
}

static int64_t read_scripts(const void *module) {
    return (int64_t)((const memory_report *)module)->account->scripts.bytes;
}

static int64_t read_tls(const void *module) { return (int64_t)((const memory_report *)module)->account->tls.bytes; }

/* Their sums, and how those compare with what the system sees. */

static int64_t read_buffers(const void *module) {
    const memory_account *account = ((const memory_report *)module)->account;
    return (int64_t)(account->clients.bytes + account->links.bytes + account->scripts.bytes + account->tls.bytes);
}

static int64_t read_data(const void *module) { return (int64_t)((const memory_report *)module)->account->data.bytes; }

static int64_t read_used(const void *module) { return read_data(module) + read_buffers(module); }

static int64_t read_overhead(const void *module) { return read_used(module) - read_dataset(module); }

static int64_t read_peak(const void *module) {
    return MAX((int64_t)((const memory_report *)module)->peak_bytes, read_used(module));
}

void memory_report_note_peak(memory_report *report) { report->peak_bytes = (size_t)read_peak(report); }

static int64_t read_allowance(const void *module) {
    return (int64_t)((const memory_report *)module)->account->allowance_bytes;
}

static int64_t read_machine(const void *module) {
    return (int64_t)((const memory_report *)module)->account->machine_bytes;
}

/* Clients' buffers are left out of the count, since the replies that show the sample would outdate it. */
static const memory_sample *sample_of(const memory_report *report) {
    memory_sample *sample = report->sample;
    int64_t now_ms = report->clients->host.clock->local_ms, counted_bytes = read_used(report) - read_clients(report);
    if (now_ms >= sample->expires_ms || imaxabs(counted_bytes - sample->counted_bytes) > SAMPLE_DRIFT_BYTES)
        *sample = (memory_sample){report->resident_bytes ? report->resident_bytes() : 0, memory_figures(),
                                  counted_bytes, now_ms + SAMPLE_LIFE_MS};
    return sample;
}

static int64_t read_resident(const void *module) { return (int64_t)sample_of(module)->resident_bytes; }

static int64_t read_excess(const void *module) { return read_resident(module) - read_used(module); }

static void write_allocator(const void *module, buffer *text) {
    allocator_figures figures = sample_of(module)->allocator;
    buffer_print(text, "allocator_allocated:%zu\r\n", figures.allocated_bytes);
    buffer_print(text, "allocator_active:%zu\r\n", figures.active_bytes);
    buffer_print(text, "allocator_resident:%zu\r\n", figures.resident_bytes);
    buffer_print(text, "allocator_frag_bytes:%zu\r\n", figures.active_bytes - figures.allocated_bytes);
    buffer_print(text, "allocator_frag_ratio:%.2f\r\n",
                 (double)figures.active_bytes / (double)MAX(figures.allocated_bytes, 1));
}

static double fragmentation_ratio(const void *module) {
    return (double)read_resident(module) / (double)read_used(module);
}

static void write_fragmentation(const void *module, buffer *text) {
    buffer_print(text, "%.2f", fragmentation_ratio(module));
}

static void write_for_people(int64_t bytes, buffer *text) {
    double amount = (double)bytes;
    const char *unit = "BKMGT";
    for (; amount >= 1024 && unit[1]; unit++) amount /= 1024;
    buffer_print(text, "%.2f%c", amount, *unit);
}

static void write_used(const void *module, buffer *text) { write_for_people(read_used(module), text); }

static void write_peak(const void *module, buffer *text) { write_for_people(read_peak(module), text); }

static void write_resident(const void *module, buffer *text) { write_for_people(read_resident(module), text); }

static void write_limit(const void *module, buffer *text) {
    write_for_people(((const memory_report *)module)->store->host.options->maxmemory_bytes, text);
}

static void write_machine(const void *module, buffer *text) { write_for_people(read_machine(module), text); }

static double peak_percent(const void *module) { return 100 * (double)read_used(module) / (double)read_peak(module); }

static double dataset_percent(const void *module) {
    return 100 * (double)read_dataset(module) / (double)read_used(module);
}

static void write_peak_share(const void *module, buffer *text) { buffer_print(text, "%.2f%%", peak_percent(module)); }

static void write_dataset_share(const void *module, buffer *text) {
    buffer_print(text, "%.2f%%", dataset_percent(module));
}

#define BYTES(name, reader) "Memory", (name), METRIC_GAUGE, .read = (reader)
#define TEXT(name, writer) "Memory", (name), METRIC_TEXT, .write = (writer)

const metric memory_metrics[] = {
    {BYTES("used_memory", read_used), .series = "used_memory_bytes",
     .help = "Bytes allocated for data, buffers and scripts: the next seven in sum."},
    {BYTES("used_memory_dataset", read_dataset), .series = "dataset_bytes", .help = "Keys and values."},
    {BYTES("mem_tables", read_tables), .series = "tables_bytes",
     .help = "The tables of keys, and the index of deadlines."},
    {BYTES("mem_loading", read_loading), .series = "sync_loading_bytes",
     .help = "New data that a full sync is loading beside the old."},
    {BYTES("mem_clients_normal", read_clients), .series = "client_buffers_bytes",
     .help = "Clients: their buffers, transactions, subscriptions and tracked keys, and the slow log."},
    {BYTES("mem_replication_backlog", read_backlog), .series = "backlog_bytes", .help = "The backlog."},
    {BYTES("mem_clients_slaves", read_links), .series = "link_buffers_bytes",
     .help = "Replication links, records on their way to the backlog, and the samples and work space of compression."},
    {BYTES("mem_tls", read_tls), .series = "tls_bytes",
     .help = "OpenSSL, with the state of TLS connections and sessions."},
    {BYTES("used_memory_scripts", read_scripts), .series = "scripts_bytes",
     .help = "Scripts and functions: their sources, the Lua heaps and the undo log."},
    {BYTES("used_memory_overhead", read_overhead), .series = NO_SERIES,
     .help = "`used_memory` without the keys and values."},
    {BYTES("mem_not_counted_for_evict", read_buffers), .series = "buffers_bytes",
     .help = "The part of `used_memory` that `maxmemory` does not bound: buffers, scripts and TLS."},
    {BYTES(NULL, read_data), .series = "data_bytes", .help = "The part of `used_memory` that `maxmemory` bounds."},
    {BYTES("mem_allowance", read_allowance), .series = "allowance_bytes",
     .help = "What buffers may take on top of `maxmemory`."},
    {BYTES("used_memory_peak", read_peak), .series = "used_memory_peak_bytes",
     .help = "The most that `used_memory` has been after a round of commands."},
    {BYTES("used_memory_rss", read_resident), .series = "resident_memory_bytes",
     .help = "Bytes that the process has resident. Like the allocator's count, it may be 100 ms old."},
    {BYTES("mem_fragmentation_bytes", read_excess), .series = NO_SERIES,
     .help = "Resident less used memory: gaps between blocks, pages not yet given back, and the program itself."},
    {TEXT("mem_fragmentation_ratio", write_fragmentation), .help = "Resident over used memory."},
    {"Memory", "allocator_*", METRIC_LINES, .write = write_allocator,
     .help = "The allocator's own count. `allocated` is `used_memory` with the fixed parts and without the Lua heap; "
             "`active` adds the gaps between blocks, which give `frag_bytes` and `frag_ratio`; `resident` adds unused "
             "pages."},
    {BYTES("total_system_memory", read_machine), .series = "system_memory_bytes",
     .help = "The container's limit, or else the machine's memory."},
    {TEXT("used_memory_human", write_used), .help = "`used_memory`, with a unit."},
    {TEXT("used_memory_peak_human", write_peak), .help = "`used_memory_peak`, with a unit."},
    {TEXT("used_memory_rss_human", write_resident), .help = "`used_memory_rss`, with a unit."},
    {TEXT("maxmemory_human", write_limit), .help = "`maxmemory`, with a unit."},
    {TEXT("total_system_memory_human", write_machine), .help = "`total_system_memory`, with a unit."},
    {TEXT("used_memory_peak_perc", write_peak_share), .help = "`used_memory`, as a percentage of its peak."},
    {TEXT("used_memory_dataset_perc", write_dataset_share),
     .help = "Keys and values, as a percentage of `used_memory`."},
    {"Memory", "mem_allocator", METRIC_CONSTANT, .constant = ALLOCATOR,
     .help = "`jemalloc`, or in a sanitizer's build `libc`."},
    {0},
};

static void stats(call *call) {
    const memory_report *report = call->context;
    allocator_figures allocator = sample_of(report)->allocator;
    int64_t keys = (int64_t)store_total_key_count(report->store);
    /* All are read first, since the reply adds to the clients' part. */
    const struct figure {
        const char *name;
        int64_t value;
    } figures[] = {
        {"peak.allocated", read_peak(report)},
        {"total.allocated", read_used(report)},
        {"replication.backlog", read_backlog(report)},
        {"clients.slaves", read_links(report)},
        {"clients.normal", read_clients(report)},
        {"lua.caches", read_scripts(report)},
        {"tls", read_tls(report)},
        {"overhead.db.hashtable.lut", read_tables(report)},
        {"loading.bytes", read_loading(report)},
        {"overhead.total", read_overhead(report)},
        {"keys.count", keys},
        {"keys.bytes-per-key", keys ? (int64_t)report->store->used.bytes / keys : 0},
        {"dataset.bytes", read_dataset(report)},
        {"allocator.allocated", (int64_t)allocator.allocated_bytes},
        {"allocator.active", (int64_t)allocator.active_bytes},
        {"allocator.resident", (int64_t)allocator.resident_bytes},
        {"allocator-fragmentation.bytes", (int64_t)(allocator.active_bytes - allocator.allocated_bytes)},
        {"fragmentation.bytes", read_excess(report)},
    };
    const struct ratio {
        const char *name;
        double value;
    } ratios[] = {
        {"dataset.percentage", dataset_percent(report)},
        {"peak.percentage", peak_percent(report)},
        {"fragmentation", fragmentation_ratio(report)},
    };
    reply_map(call->reply, COUNT_OF(figures) + COUNT_OF(ratios));
    for (const struct figure *each = figures; each < figures + COUNT_OF(figures); each++) {
        reply_text(call->reply, each->name);
        reply_integer(call->reply, each->value);
    }
    for (const struct ratio *each = ratios; each < ratios + COUNT_OF(ratios); each++) {
        reply_text(call->reply, each->name);
        reply_double(call->reply, each->value);
    }
}

static void malloc_stats_command(call *call) {
    buffer report = {0};
    write_allocator_report(&report);
    reply_verbatim(call->reply, buffer_slice(&report));
    buffer_free(&report);
}

static bool could_compress(const store *store) {
    return !store->host.options->compresses_values && !store->compression.dictionaries.count &&
           store->used.bytes >= ESTIMATED_LEAST_BYTES;
}

static bool has_estimate(const memory_report *report) {
    int64_t then_bytes = (int64_t)report->estimate->used_bytes, now_bytes = (int64_t)report->store->used.bytes;
    return report->clients->host.clock->local_ms - report->estimate->made_ms < ESTIMATE_LIFE_MS &&
           imaxabs(now_bytes - then_bytes) < then_bytes / 4;
}

static void write_estimate(const memory_report *report, buffer *text) {
    if (!has_estimate(report)) {
        buffer_print(text, "What 'value-compression yes' would save is not known yet. Ask again in a second.\n");
        return;
    }
    size_t percent = 100 * report->estimate->saved_bytes / report->estimate->used_bytes;
    if (percent < NOTABLE_SAVING_PERCENT) {
        buffer_print(text, "By a sample, 'value-compression yes' would save next to nothing.\n");
        return;
    }
    buffer_print(text, "By a sample, 'value-compression yes' would save about ");
    write_for_people((int64_t)report->estimate->saved_bytes, text);
    buffer_print(text, ", which is %zu%% of the data. It costs CPU for each read and write.\n", percent);
}

static void reply_findings(const memory_report *report, reply *reply) {
    size_t limit_bytes = (size_t)report->store->host.options->maxmemory_bytes;
    const struct finding {
        bool is_found;
        const char *text;
    } findings[] = {
        {!limit_bytes && (size_t)read_used(report) > report->account->machine_bytes / 2,
         "Over half of the memory at hand is in use, and there is no limit. Set one, such as 'maxmemory 75%'."},
        {limit_bytes + report->account->allowance_bytes > report->account->machine_bytes,
         "maxmemory and the allowance for buffers are more than the memory at hand. Lower maxmemory."},
        {limit_bytes && report->store->used.bytes > limit_bytes,
         "The data is over maxmemory. It stays so on a replica, or if maxmemory-policy finds nothing to evict."},
        {buffers_are_short(report->clients),
         "Clients hold over half of what buffer-allowance leaves them. CLIENT LIST shows who, as tot-mem."},
        {repl_stream_longest_lag_bytes(report->stream) > report->stream->lag_limit_bytes / 2,
         "A replica is far behind, and the backlog is growing for it. See INFO replication."},
        {read_excess(report) > MAX(NOTABLE_BYTES, read_used(report) / 2),
         "Much more is resident than is in use. That passes by itself after keys have gone; see MEMORY STATS."},
    };
    buffer text = {0};
    for (const struct finding *each = findings; each < findings + COUNT_OF(findings); each++)
        if (each->is_found) buffer_print(&text, "%s\n", each->text);
    if (!text.length) buffer_print(&text, "Nothing is amiss with memory.\n");
    insight_advise(report->insight, &text);
    if (could_compress(report->store)) write_estimate(report, &text);
    reply_verbatim(reply, buffer_slice(&text));
    buffer_free(&text);
}

static void answer_doctor(client *client) { reply_findings(client->wait.context, &client->session.reply); }

static const wait_kind for_estimate = {answer_doctor, .outlasts_input = true};

void memory_report_answer_waiting(memory_report *report) {
    report->gets_estimates = true;
    if (report->estimate->is_wanted) return;
    list_each (each, &report->waiting, client, wait.node) blocking_interrupt(each, NULL);
}

/* An estimate takes a training, for which only this client waits. */
static void doctor(call *call) {
    memory_report *report = call->context;
    bool needs_estimate = report->gets_estimates && could_compress(report->store) && !has_estimate(report);
    report->estimate->is_wanted |= needs_estimate;
    if (needs_estimate && call->origin == FROM_CLIENT)
        list_append(&report->waiting, &blocking_begin_call(call, &for_estimate, report, ESTIMATE_WAIT_MS)->wait.node);
    else
        reply_findings(report, call->reply);
}

/* Every value knows its size, so SAMPLES is only checked. */
static bool read_samples(call *call) {
    size_t at = 3;
    int64_t samples = 0;
    for (; samples >= 0 && at + 1 < call->count && slice_is(call->args[at], "samples"); at += 2)
        if (!call_integer(call, call->args[at + 1], &samples)) return false;
    if (at == call->count && samples >= 0) return true;
    call_syntax_error(call);
    return false;
}

static void usage(call *call) {
    if (!read_samples(call)) return;
    key_ref key = store_find(call->store, call->session->database, call->args[2], 0);
    if (key.entry)
        reply_integer(call->reply, (int64_t)(keyspace_entry_bytes(key.keyspace, key.entry) + sizeof(entry *)));
    else
        reply_null(call->reply);
}

static void purge(call *call) {
    memory_purge();
    *((memory_report *)call->context)->sample = (memory_sample){0};
    reply_ok(call->reply);
}

static const command subcommands[] = {
    {"stats", stats, .arity = 2, .flags = WHILE_LOADING, .summary = "Show where the memory is."},
    {"doctor", doctor, .arity = 2, .flags = WHILE_LOADING, .summary = "Say what is amiss with memory."},
    {"malloc-stats", malloc_stats_command, .arity = 2, .flags = WHILE_LOADING,
     .summary = "Get the allocator's own report."},
    {"purge", purge, .arity = 2, .flags = WHILE_LOADING,
     .summary = "Give unused pages back to the system now, not within a second."},
    {"usage", usage, .arity = -3, .keys = KEY_AT(2), .key_use = {KEY_INSPECTED}, .flags = READS | UNCOUNTED_READ,
     .summary = "Get the bytes that a key takes, with its value and its slot in the table."},
    {0},
};

static const command rows[] = {
    {"memory", .arity = -2, .subcommands = subcommands, .summary = "Inspect the use of memory."},
    {0},
};

const command_family memory_commands = {GROUP_SERVER, rows};
