/* INFO: the metrics that the modules have registered, by section. */
#pragma once

#include "common/metric.h"
#include "server/dispatch/command.h"

enum { METRIC_TABLE_LIMIT = 32 };

typedef struct info {
    struct metric_table {
        const metric *rows;
        void *module;
    } tables[METRIC_TABLE_LIMIT];
    size_t table_count;

    /* Brings the figures up to date with the commands that ran earlier in this turn. */
    void (*refresh)(void *context);
    void *context;
} info;

/* Its context is the info. */
extern const command_family info_commands;

/* Within a section, rows appear in the order of registration. */
void info_register(info *info, const metric *rows, void *module);

void info_reset_counters(const info *info);

/* Every metric with its help line, as Markdown. */
void info_print_reference(const info *info, buffer *text);
