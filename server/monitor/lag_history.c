/* Keeps five minutes of lags and figures in rings, and writes them for the lag page. */
#include "server/monitor/lag_history.h"

#include <stdio.h>

#include "common/number.h"

#define NO_LAG UINT32_MAX

typedef struct lag_series {
    char name[REPLICA_NAME_BYTES]; /* "" for the node's own staleness */
    int64_t first_second, last_second;
    uint32_t lags_ms[LAG_HISTORY_SECONDS]; /* NO_LAG for a second without a sample */
} lag_series;

typedef struct timed_figures {
    int64_t ms;
    node_figures figures;
} timed_figures;

typedef struct failover_mark {
    int64_t ms;
    const char *kind;
} failover_mark;

lag_history lag_history_make(meter *meter) {
    return (lag_history){.seconds.meter = meter, .series.meter = meter, .marks.meter = meter};
}

static int64_t oldest_second(int64_t now_ms) { return MAX(0, now_ms / 1000 - LAG_HISTORY_SECONDS + 1); }

static lag_series **all_series(const lag_history *history) { return BUFFER_ITEMS(&history->series, lag_series *); }

static size_t count_series(const lag_history *history) { return BUFFER_COUNT(&history->series, lag_series *); }

static void forget_series(lag_history *history, int64_t before_second) {
    size_t kept = 0;
    for (size_t i = 0; i < count_series(history); i++) {
        lag_series *series = all_series(history)[i];
        if (series->last_second < before_second)
            memory_free(history->series.meter, series, sizeof *series);
        else
            all_series(history)[kept++] = series;
    }
    history->series.length = kept * sizeof(lag_series *);
}

/* The series with this name, added if it is new. NULL if there is no room; the node's own series always has room. */
static lag_series *series_for(lag_history *history, const char *name, int64_t second) {
    size_t low = 0, high = count_series(history);
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = strcmp(name, all_series(history)[middle]->name);
        if (!order) return all_series(history)[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    if (*name && count_series(history) >= REPLICA_REGISTRY_LIMIT) return NULL;
    lag_series *added = memory_allocate(history->series.meter, sizeof *added);
    *added = (lag_series){.first_second = second, .last_second = second};
    snprintf(added->name, sizeof added->name, "%s", name);
    buffer_insert(&history->series, low * sizeof(lag_series *), (slice){(const char *)&added, sizeof(lag_series *)});
    return added;
}

static void note_lag(lag_history *history, const char *name, int64_t second, int64_t lag_us) {
    lag_series *series = series_for(history, name, second);
    if (!series) return;
    while (series->last_second < second) series->lags_ms[++series->last_second % LAG_HISTORY_SECONDS] = NO_LAG;
    uint32_t *highest_ms = &series->lags_ms[second % LAG_HISTORY_SECONDS];
    uint32_t lag_ms = (uint32_t)MIN(lag_us / 1000, NO_LAG - 1);
    if (*highest_ms == NO_LAG || lag_ms > *highest_ms) *highest_ms = lag_ms;
}

static void add_mark(lag_history *history, int64_t ms, const char *kind) {
    if (BUFFER_COUNT(&history->marks, failover_mark) == FAILOVER_MARK_LIMIT)
        buffer_remove_first(&history->marks, sizeof(failover_mark));
    *BUFFER_PUSH(&history->marks, failover_mark) = (failover_mark){ms, kind};
}

/* Adds a mark when the node's role or history changes. Its first history is not a failover, and neither is the history
 * that follows its own demotion. */
static void watch_for_failover(lag_history *history, const lag_sample *sample) {
    if (sample->is_primary != history->was_primary) {
        add_mark(history, sample->ms, sample->is_primary ? "promoted" : "demoted");
        history->was_primary = sample->is_primary;
        *history->history_id = '\0';
    }
    if (!sample->history_id) return;
    if (*history->history_id && strcmp(history->history_id, sample->history_id) != 0)
        add_mark(history, sample->ms, "failover");
    memcpy(history->history_id, sample->history_id, sizeof history->history_id);
}

void lag_history_add(lag_history *history, const lag_sample *sample) {
    if (!history->seconds.length) {
        for (int i = 0; i < LAG_HISTORY_SECONDS; i++)
            *BUFFER_PUSH(&history->seconds, timed_figures) = (timed_figures){.ms = NEVER};
        buffer_shrink(&history->seconds);
        history->was_primary = sample->is_primary;
    }
    int64_t second = sample->ms / 1000;
    timed_figures *seconds = BUFFER_ITEMS(&history->seconds, timed_figures);
    seconds[second % LAG_HISTORY_SECONDS] = (timed_figures){sample->ms, sample->figures};
    watch_for_failover(history, sample);

    forget_series(history, oldest_second(sample->ms));
    if (!sample->is_primary && sample->staleness_us >= 0) note_lag(history, "", second, sample->staleness_us);
    const replica_status *replicas = BUFFER_ITEMS(sample->replicas, replica_status);
    for (size_t i = 0; i < BUFFER_COUNT(sample->replicas, replica_status); i++)
        note_lag(history, replicas[i].name, second, replicas[i].lag_us);
}

static void write_figures(const lag_history *history, int64_t second, buffer *text) {
    const timed_figures *kept = &BUFFER_ITEMS(&history->seconds, timed_figures)[second % LAG_HISTORY_SECONDS];
    if (kept->ms / 1000 != second) return;
    const node_figures *figures = &kept->figures;
    buffer_print(text,
                 "figures\t%" PRId64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64
                 "\t%" PRIu64 "\n",
                 kept->ms, figures->data_bytes, figures->commands, figures->hits, figures->misses, figures->expired,
                 figures->evicted, figures->compressing_us);
}

static void write_series(const lag_series *series, int64_t since_second, buffer *text) {
    int64_t second = MAX(since_second, series->first_second);
    if (second > series->last_second) return;
    buffer_print(text, "lags\t%s\t%" PRId64, series->name, second);
    for (; second <= series->last_second; second++) {
        uint32_t lag_ms = series->lags_ms[second % LAG_HISTORY_SECONDS];
        char digits[INTEGER_TEXT_BYTES];
        buffer_append_byte(text, '\t');
        if (lag_ms != NO_LAG) buffer_append(text, format_integer(digits, lag_ms));
    }
    buffer_append_byte(text, '\n');
}

void lag_history_write(const lag_history *history, int64_t since_second, int64_t now_ms, buffer *text) {
    if (!history->seconds.length) return;
    for (size_t i = 0; i < BUFFER_COUNT(&history->marks, failover_mark); i++) {
        failover_mark mark = BUFFER_ITEMS(&history->marks, failover_mark)[i];
        if (mark.ms / 1000 >= oldest_second(now_ms)) buffer_print(text, "mark\t%" PRId64 "\t%s\n", mark.ms, mark.kind);
    }
    since_second = MAX(since_second, oldest_second(now_ms));
    for (int64_t second = since_second; second <= now_ms / 1000; second++) write_figures(history, second, text);
    for (size_t i = 0; i < count_series(history); i++) write_series(all_series(history)[i], since_second, text);
}

void lag_history_free(lag_history *history) {
    forget_series(history, NEVER);
    buffer_free(&history->seconds);
    buffer_free(&history->series);
    buffer_free(&history->marks);
    *history = lag_history_make(history->series.meter);
}
