/* The INFO command, and the reference page of its fields. */
#include "server/monitor/info.h"

#include <strings.h>

#include "common/invariant.h"
#include "server/dispatch/call.h"
#include "server/monitor/exposition.h"

static const char *const sections[] = {"Server", "Clients",      "Memory",     "Persistence",  "Stats",   "Replication",
                                       "CPU",    "Commandstats", "Errorstats", "Latencystats", "Cluster", "Keyspace"};

void info_register(info *info, const metric *rows, void *module) {
    INVARIANT(info->table_count < METRIC_TABLE_LIMIT);
    info->tables[info->table_count++] = (struct metric_table){rows, module};
}

void info_reset_counters(const info *info) {
    for (const struct metric_table *table = info->tables; table < info->tables + info->table_count; table++)
        for (const metric *row = table->rows; row->section; row++)
            if (row->kind == METRIC_COUNTER || row->kind == METRIC_HISTOGRAM)
                memset((char *)table->module + row->offset, 0,
                       row->kind == METRIC_COUNTER ? sizeof(uint64_t) : sizeof(histogram));
}

typedef void metric_printer(buffer *text, const metric *row, const void *module);

static void print_section(const info *info, const char *section, metric_printer *print, buffer *text) {
    for (const struct metric_table *table = info->tables; table < info->tables + info->table_count; table++)
        for (const metric *row = table->rows; row->section; row++)
            if (strcmp(row->section, section) == 0) print(text, row, table->module);
}

static void print_value(buffer *text, const metric *row, const void *module) {
    if (!row->name || (row->applies && !row->applies(module))) return;
    if (row->kind != METRIC_LINES) buffer_print(text, "%s:", row->name);
    if (row->kind == METRIC_COUNTER)
        buffer_print(text, "%" PRIu64, *(const uint64_t *)((const char *)module + row->offset));
    else if (row->kind == METRIC_GAUGE)
        buffer_print(text, "%" PRId64, row->read(module));
    else if (row->kind == METRIC_SECONDS)
        buffer_print(text, "%.6f", (double)row->read(module) / 1e6);
    else if (row->kind == METRIC_STATUS)
        buffer_print(text, row->read(module) ? "ok" : "err");
    else if (row->kind == METRIC_CONSTANT)
        buffer_print(text, "%s", row->constant);
    else
        row->write(module, text);
    if (row->kind != METRIC_LINES) buffer_append(text, SLICE("\r\n"));
}

static bool is_asked_for(const call *call, const char *section) {
    bool is_default = strcmp(section, "Commandstats") != 0 && strcmp(section, "Latencystats") != 0;
    for (size_t i = 1; i < call->count; i++) {
        slice asked = call->args[i];
        if (slice_is(asked, "all") || slice_is(asked, "everything") || (is_default && slice_is(asked, "default")))
            return true;
        if (asked.length == strlen(section) && strncasecmp(asked.data, section, asked.length) == 0) return true;
    }
    return call->count == 1 && is_default;
}

static void show_info(call *call) {
    const info *info = call->context;
    buffer text = {0};
    info->refresh(info->context);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (!is_asked_for(call, sections[i])) continue;
        buffer_print(&text, "%s# %s\r\n", text.length ? "\r\n" : "", sections[i]);
        print_section(info, sections[i], print_value, &text);
    }
    reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

static void print_cell(buffer *text, const char *name) { buffer_print(text, *name ? "| `%s` " : "| %s", name); }

static void print_help(buffer *text, const metric *row, const void *module) {
    (void)module;
    buffer series = {0};
    exposition_describe(row, &series);
    print_cell(text, row->name ? row->name : "");
    print_cell(text, buffer_text(&series));
    buffer_print(text, "| %s%s |\n", row->bounds_us ? "Histogram. " : "", row->help);
    buffer_free(&series);
}

void info_print_reference(const info *info, buffer *text) {
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        buffer_print(text, "%s## %s\n\n| Field | Series | Meaning |\n|---|---|---|\n", i ? "\n" : "", sections[i]);
        print_section(info, sections[i], print_help, text);
    }
}

static const command rows[] = {
    {"info", show_info, .arity = -1, .flags = WHILE_LOADING, .categories = ACL_DANGEROUS,
     .summary = "Show the node's state and counters."},
    {0},
};

const command_family info_commands = {GROUP_SERVER, rows};
