/* Prints the registered metrics in Prometheus's text format. */
#include "server/monitor/exposition.h"

#define TOTAL_PREFIX "total_"
#define TOTAL_SUFFIX "_total"

static bool has_series(const metric *row) {
    return row->series ? *row->series : row->kind == METRIC_COUNTER || row->kind == METRIC_GAUGE;
}

/* Appends the name, and returns the labels that the row has written after it. */
static slice print_name(const metric *row, buffer *text) {
    if (row->series) {
        int length = (int)strcspn(row->series, "{");
        buffer_print(text, "lapse_%.*s", length, row->series);
        const char *rest = row->series + length;
        return *rest ? (slice){rest + 1, strlen(rest) - 2} : SLICE("");
    }
    bool is_counter = row->kind == METRIC_COUNTER;
    size_t skipped =
        is_counter && strncmp(row->name, TOTAL_PREFIX, strlen(TOTAL_PREFIX)) == 0 ? strlen(TOTAL_PREFIX) : 0;
    buffer_print(text, "lapse_%s%s", row->name + skipped, is_counter ? TOTAL_SUFFIX : "");
    return SLICE("");
}

void exposition_describe(const metric *row, buffer *text) {
    if (!has_series(row)) return;
    slice fixed_labels = print_name(row, text);
    if (fixed_labels.length) buffer_print(text, "{%.*s}", (int)fixed_labels.length, fixed_labels.data);
    if (row->labels) buffer_print(text, "{%s}", row->labels);
}

static const char *type_of(const metric *row, slice name) {
    if (row->bounds_us) return "histogram";
    return slice_equals(slice_after(name, name.length - strlen(TOTAL_SUFFIX)), SLICE(TOTAL_SUFFIX)) ? "counter"
                                                                                                    : "gauge";
}

static void add_samples(series *series, const metric *row, const void *module) {
    if (row->collect)
        row->collect(module, series);
    else if (row->kind == METRIC_HISTOGRAM)
        series_add_histogram(series, NULL, (const histogram *)((const char *)module + row->offset));
    else if (row->kind == METRIC_COUNTER)
        series_add(series, NULL, (int64_t)(*(const uint64_t *)((const char *)module + row->offset)));
    else
        series_add(series, NULL, row->kind == METRIC_CONSTANT ? 1 : row->read(module));
}

/* Prints one row's series. `announced` is the previous series' name, so that rows which share a name get one header. */
static void print_row(const metric *row, const void *module, buffer *announced, buffer *text) {
    buffer name = {0};
    slice fixed_labels = print_name(row, &name);
    if (!slice_equals(buffer_slice(&name), buffer_slice(announced)))
        buffer_print(text, "# HELP %s %s\n# TYPE %s %s\n", buffer_text(&name), row->help, buffer_text(&name),
                     type_of(row, buffer_slice(&name)));
    buffer_free(announced);
    *announced = name;
    int64_t per_unit = row->kind == METRIC_SECONDS ? 1000000 : row->per_unit;
    add_samples(&(series){text, buffer_slice(&name), fixed_labels, row->labels, per_unit, row->bounds_us}, row, module);
}

void exposition_print(const info *info, buffer *text) {
    buffer announced = {0};
    for (const struct metric_table *table = info->tables; table < info->tables + info->table_count; table++)
        for (const metric *row = table->rows; row->section; row++)
            if (has_series(row) && (!row->applies || row->applies(table->module)))
                print_row(row, table->module, &announced, text);
    buffer_free(&announced);
}
