#include "server/insight/advice.h"

enum { LEAST_READS = 100, LEAST_KEYS = 100 };

/* A smaller change in the share of misses is within the curve's error. */
#define NOTABLE_MISSES 0.02
#define NOTABLE_DATA 0.25

static double percent_at(const miss_point points[static MISS_CURVE_POINTS], int quarters) {
    int i = 0;
    while (miniature_quarters[i] != quarters) i++;
    return 100 * points[i].share;
}

static void advise_on_size(const misses *misses, buffer *text) {
    miss_point points[MISS_CURVE_POINTS];
    if (misses_covered_reads(misses) < LEAST_READS || !misses_curve(misses, points)) return;
    double half = percent_at(points, 2), now = percent_at(points, 4), twice = percent_at(points, 8);
    double fourfold = percent_at(points, 16), notable = 100 * NOTABLE_MISSES;
    if (now - twice >= notable)
        buffer_print(text, "More memory would help: with twice as much, %.0f%% of reads would miss, not %.0f%%.\n",
                     twice, now);
    else if (now - fourfold >= notable)
        buffer_print(
            text,
            "Only much more memory would help: with four times as much, %.0f%% of reads would miss, not %.0f%%.\n",
            fourfold, now);
    else
        buffer_print(text, "More memory would not help: even with four times as much, %.0f%% of reads would miss.\n",
                     fourfold);
    if (half - now < notable)
        buffer_print(text, "Half the memory would do about as well for reads. See LAPSE MISSES.\n");
    else
        buffer_print(text, "With half the memory, %.0f%% would miss. See LAPSE MISSES.\n", half);
}

static void advise_on_patterns(insight *insight, buffer *text) {
    const store *store = insight->host.store;
    if (store_total_key_count(store) < LEAST_KEYS) return;
    buffer rows = {0};
    patterns_list(&insight->patterns, NULL, &rows);
    double all = 0, largest = 0, lasting = 0, unread = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&rows, pattern_row); i++) {
        const pattern_row *row = &BUFFER_ITEMS(&rows, pattern_row)[i];
        double bytes = (double)row->bytes;
        all += bytes;
        largest = MAX(largest, bytes);
        lasting += bytes * row->no_ttl_share;
        unread += bytes * MAX(row->never_read_share, 0);
    }
    buffer_free(&rows);
    if (all <= 0) return;
    if (lasting / all >= NOTABLE_DATA)
        buffer_print(text,
                     "About %.0f%% of the data has no TTL. If that is an oversight, default-ttl can give it one.\n",
                     100 * lasting / all);
    if (unread / all >= NOTABLE_DATA)
        buffer_print(text, "About %.0f%% of the data has never been read, and may not be worth caching.\n",
                     100 * unread / all);
    buffer_print(text, "The largest pattern of keys holds %.0f%% of the data. See LAPSE PATTERNS.\n",
                 100 * largest / all);
}

void insight_advise(insight *insight, buffer *text) {
    advise_on_size(&insight->misses, text);
    advise_on_patterns(insight, text);
}
