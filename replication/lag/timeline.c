#include "replication/lag/timeline.h"

enum { FINEST_US = 50, AGE_PER_GAP = 128, FEWEST_TO_THIN = 512 };

/* The stream from `offset` up to the next mark's was written between these two times. */
typedef struct mark {
    uint64_t offset;
    int64_t first_us, last_us;
} mark;

static size_t mark_count(const timeline *timeline) { return BUFFER_COUNT(&timeline->marks, mark); }

/* Joins neighbours for as long as the time that they span is a small part of their age. */
static void thin(timeline *timeline, int64_t now_us) {
    mark *marks = BUFFER_ITEMS(&timeline->marks, mark), *kept = marks;
    for (const mark *each = marks + 1; each < marks + mark_count(timeline); each++) {
        if (each->last_us - kept->first_us < (now_us - each->last_us) / AGE_PER_GAP)
            kept->last_us = each->last_us;
        else
            *++kept = *each;
    }
    timeline->thinned_count = (size_t)(kept + 1 - marks);
    timeline->marks.length = timeline->thinned_count * sizeof(mark);
}

void timeline_mark(timeline *timeline, uint64_t offset, int64_t time_us) {
    size_t count = mark_count(timeline);
    mark *last = count ? &BUFFER_ITEMS(&timeline->marks, mark)[count - 1] : NULL;
    if (last && time_us < last->first_us + FINEST_US) {
        last->last_us = MAX(last->last_us, time_us);
        return;
    }
    if (count >= MAX(FEWEST_TO_THIN, 2 * timeline->thinned_count)) thin(timeline, time_us);
    *BUFFER_PUSH(&timeline->marks, mark) = (mark){offset, time_us, time_us};
}

int64_t timeline_time_us(const timeline *timeline, uint64_t offset) {
    const mark *marks = BUFFER_ITEMS(&timeline->marks, mark);
    size_t low = 0;
    for (size_t high = mark_count(timeline); high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(marks[middle].offset <= offset ? &low : &high) = middle;
    }
    return marks[low].first_us;
}

void timeline_clear(timeline *timeline) {
    buffer_free(&timeline->marks);
    timeline->thinned_count = 0;
}
