/* INFO: the metrics that the modules have registered, by section. */
#pragma once

#include "common/metric.h"
#include "server/dispatch/command.h"

enum { METRIC_TABLE_LIMIT = 32, METRIC_LIMIT = 512, INFO_SECTIONS = 13 };

typedef struct info {
    struct metric_table {
        const metric *rows;
        void *module;
    } tables[METRIC_TABLE_LIMIT];
    size_t table_count;

    /* The same rows, by section. Those of section i go from section_starts[i] up to section_starts[i + 1]. */
    struct info_field {
        const metric *row;
        const void *module;
        size_t name_length;
    } fields[METRIC_LIMIT];
    size_t section_starts[INFO_SECTIONS + 1];

    /* Brings the figures up to date with the commands that ran earlier in this turn. */
    void (*refresh)(void *context);
    void (*reset)(void *context); /* for statistics that are no rows */
    void *context;
} info;

/* Its context is the info. */
extern const command_family info_commands;

/* Within a section, rows appear in the order of registration. */
void info_register(info *info, const metric *rows, void *module);

void info_reset_counters(const info *info);

/* Every metric with its help line, as Markdown. */
void info_print_reference(const info *info, buffer *text);
