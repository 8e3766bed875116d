/* The INFO command, and the reference page of its fields. */
#include "server/monitor/info.h"

#include <strings.h>

#include "common/containers/buffer_print.h"
#include "common/invariant.h"
#include "server/dispatch/call.h"
#include "server/monitor/exposition.h"

#define SECTION(name, is_default)                                                                                      \
    { {name, sizeof(name) - 1}, is_default }

static const struct section {
    slice name;
    bool is_default;
} sections[INFO_SECTIONS] = {
    SECTION("Server", true),        SECTION("Clients", true),       SECTION("Memory", true),
    SECTION("Persistence", true),   SECTION("Stats", true),         SECTION("Replication", true),
    SECTION("CPU", true),           SECTION("Commandstats", false), SECTION("Errorstats", true),
    SECTION("Latencystats", false), SECTION("Compression", true),   SECTION("Cluster", true),
    SECTION("Keyspace", true),
};

/* Room for the default sections, so that the text seldom has to grow. */
enum { USUAL_TEXT_BYTES = 8 * KIB };

/* In any letter case. INFO_SECTIONS if there is none. */
static size_t section_named(slice name) {
    for (size_t i = 0; i < INFO_SECTIONS; i++)
        if (name.length == sections[i].name.length && strncasecmp(name.data, sections[i].name.data, name.length) == 0)
            return i;
    return INFO_SECTIONS;
}

static void add_field(info *info, const metric *row, const void *module) {
    size_t section = section_named(slice_of(row->section)), count = info->section_starts[INFO_SECTIONS];
    INVARIANT(section < INFO_SECTIONS && count < METRIC_LIMIT);
    size_t at = info->section_starts[section + 1];
    memmove(&info->fields[at + 1], &info->fields[at], (count - at) * sizeof *info->fields);
    info->fields[at] = (struct info_field){row, module, row->name ? strlen(row->name) : 0};
    while (++section <= INFO_SECTIONS) info->section_starts[section]++;
}

void info_register(info *info, const metric *rows, void *module) {
    INVARIANT(info->table_count < METRIC_TABLE_LIMIT);
    info->tables[info->table_count++] = (struct metric_table){rows, module};
    for (const metric *row = rows; row->section; row++) add_field(info, row, module);
}

void info_reset_counters(const info *info) {
    if (info->reset) info->reset(info->context);
    for (const struct metric_table *table = info->tables; table < info->tables + info->table_count; table++)
        for (const metric *row = table->rows; row->section; row++)
            if (row->kind == METRIC_COUNTER || row->kind == METRIC_HISTOGRAM)
                memset((char *)table->module + row->offset, 0,
                       row->kind == METRIC_COUNTER ? sizeof(uint64_t) : sizeof(histogram));
}

static void print_field(buffer *text, const struct info_field *field) {
    const metric *row = field->row;
    const void *module = field->module;
    if (!row->name || (row->applies && !row->applies(module))) return;
    if (row->kind == METRIC_LINES) {
        row->write(module, text);
        return;
    }
    *slice_copy(buffer_extend(text, field->name_length + 1), (slice){row->name, field->name_length}) = ':';
    if (row->kind == METRIC_COUNTER)
        buffer_append_unsigned(text, *(const uint64_t *)((const char *)module + row->offset));
    else if (row->kind == METRIC_GAUGE)
        buffer_append_integer(text, row->read(module));
    else if (row->kind == METRIC_SECONDS)
        buffer_print(text, "%.6f", (double)row->read(module) / 1e6);
    else if (row->kind == METRIC_STATUS)
        buffer_append(text, row->read(module) ? SLICE("ok") : SLICE("err"));
    else if (row->kind == METRIC_CONSTANT)
        buffer_append(text, slice_of(row->constant));
    else
        row->write(module, text);
    buffer_append(text, SLICE("\r\n"));
}

/* A bit for each section that the word asks for. */
static unsigned sections_of(slice word) {
    if (slice_is(word, "all") || slice_is(word, "everything")) return ~0U;
    if (!slice_is(word, "default")) return 1U << section_named(word);
    unsigned bits = 0;
    for (size_t i = 0; i < INFO_SECTIONS; i++) bits |= (unsigned)sections[i].is_default << i;
    return bits;
}

static void show_info(call *call) {
    const info *info = call->context;
    unsigned asked = call->count == 1 ? sections_of(SLICE("default")) : 0;
    for (size_t i = 1; i < call->count; i++) asked |= sections_of(call->args[i]);
    buffer text = {0};
    buffer_reserve(&text, USUAL_TEXT_BYTES);
    info->refresh(info->context);
    for (size_t i = 0; i < INFO_SECTIONS; i++) {
        if (!(asked >> i & 1)) continue;
        buffer_append(&text, text.length ? SLICE("\r\n# ") : SLICE("# "));
        buffer_append(&text, sections[i].name);
        buffer_append(&text, SLICE("\r\n"));
        for (size_t at = info->section_starts[i]; at < info->section_starts[i + 1]; at++)
            print_field(&text, &info->fields[at]);
    }
    reply_verbatim(call->reply, buffer_slice(&text));
    buffer_free(&text);
}

static void print_cell(buffer *text, const char *name) { buffer_print(text, *name ? "| `%s` " : "| %s", name); }

static void print_help(buffer *text, const metric *row) {
    buffer series = {0};
    exposition_describe(row, &series);
    print_cell(text, row->name ? row->name : "");
    print_cell(text, buffer_text(&series));
    buffer_print(text, "| %s%s |\n", row->bounds_us ? "Histogram. " : "", row->help);
    buffer_free(&series);
}

void info_print_reference(const info *info, buffer *text) {
    for (size_t i = 0; i < INFO_SECTIONS; i++) {
        buffer_print(text, "%s## %s\n\n| Field | Series | Meaning |\n|---|---|---|\n", i ? "\n" : "",
                     sections[i].name.data);
        for (size_t at = info->section_starts[i]; at < info->section_starts[i + 1]; at++)
            print_help(text, info->fields[at].row);
    }
}

static const command rows[] = {
    {"info", show_info, .arity = -1, .flags = WHILE_LOADING, .categories = ACL_DANGEROUS,
     .summary = "Show the node's state and counters."},
    {0},
};

const command_family info_commands = {GROUP_SERVER, rows};
