#include "server/store/types/field_deadlines.h"

#include "server/store/types/contents.h"
#include "server/store/types/field_index.h"

/* With fewer live fields than one in this many, a draw lists them first. */
enum { RARE_SHARE = 16 };

int64_t hash_earliest_deadline_ms(const entry *hash) {
    return large_of(hash) ? field_index_earliest_ms(large_of(hash)->by_deadline) : small_earliest_ms(hash);
}

bool hash_is_all_dead(const entry *hash, int64_t now_ms) {
    if (large_of(hash)) return field_index_are_all_dead(large_of(hash), now_ms);
    return collection_live_count(hash, now_ms) == 0;
}

int64_t hash_next_deadline_ms(const entry *hash, int64_t now_ms) {
    if (large_of(hash)) return field_index_next_ms(large_of(hash), now_ms);
    return run_tally_deadlines(small_run(hash), now_ms).earliest_after_ms;
}

void hash_find_dead(const entry *hash, int64_t now_ms, member *dead) {
    const char *item = (large_of(hash) ? field_index_due_run(large_of(hash), now_ms) : small_run(hash)).items;
    while (item_deadline_ms(item) > now_ms) item = item_end(item, TYPE_HASH);
    item_read(item, TYPE_HASH, dead);
}

size_t collection_live_count(const entry *collection, int64_t now_ms) {
    size_t count = collection_count(collection);
    if (!has_dead_field(collection, now_ms)) return count;
    if (large_of(collection)) return count - field_index_count_dead(large_of(collection), now_ms);
    return count - run_tally_deadlines(small_run(collection), now_ms).count_until;
}

static void list_live_items(live_draw *draw, run fields) {
    for (const char *item = fields.items; item < fields.items + fields.bytes; item = item_end(item, TYPE_HASH))
        if (item_deadline_ms(item) > draw->now_ms) *BUFFER_PUSH(&draw->live_items, const char *) = item;
}

live_draw live_draw_start(const entry *collection, int64_t now_ms, meter *meter) {
    live_draw draw = {collection, now_ms, {.meter = meter}};
    if (collection_live_count(collection, now_ms) >= collection_count(collection) / RARE_SHARE) return draw;
    const large_collection *large = large_of(collection);
    if (!large) list_live_items(&draw, small_run(collection));
    for (size_t i = 0; large && i < large->by_name.count; i++) list_live_items(&draw, large_bucket_run(large, i));
    return draw;
}

void live_draw_next(const live_draw *draw, generator *generator, member *chosen) {
    size_t listed = BUFFER_COUNT(&draw->live_items, const char *);
    if (listed) {
        item_read(BUFFER_ITEMS(&draw->live_items, const char *)[random_below(generator, listed)], TYPE_HASH, chosen);
        return;
    }
    do collection_random(draw->collection, generator, chosen);
    while (member_is_dead(chosen, draw->now_ms));
}
