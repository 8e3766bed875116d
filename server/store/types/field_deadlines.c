#include "server/store/types/field_deadlines.h"

#include "server/store/types/contents.h"
#include "server/store/types/field_index.h"

/* With fewer live fields than one in this many, a draw lists them first. */
enum { RARE_SHARE = 16 };

/* So do many draws: one from a large collection costs about as much as listing this many members. */
enum { ITEMS_PER_DRAW = 16, LISTED_LIMIT = 128 * 1024 };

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

static void list_live_items(live_draw *draw, run members) {
    for (const char *item = members.items; item < members.items + members.bytes; item = item_end(item, members.type))
        if (members.type != TYPE_HASH || item_deadline_ms(item) > draw->now_ms)
            *BUFFER_PUSH(&draw->live_items, const char *) = item;
}

live_draw live_draw_start(const entry *collection, int64_t now_ms, size_t draws, meter *meter) {
    live_draw draw = {collection, now_ms, {.meter = meter}};
    const large_collection *large = large_of(collection);
    size_t count = collection_count(collection);
    bool are_many = large ? draws > count / ITEMS_PER_DRAW && count <= LISTED_LIMIT : draws > 2;
    if (!are_many && collection_live_count(collection, now_ms) >= count / RARE_SHARE) return draw;
    if (are_many) buffer_reserve(&draw.live_items, count * sizeof(const char *));
    if (!large) list_live_items(&draw, small_run(collection));
    for (size_t i = 0; large && i < large->by_name.count; i++) list_live_items(&draw, large_bucket_run(large, i));
    return draw;
}

static const char *draw_item(const live_draw *draw, generator *generator) {
    size_t listed = BUFFER_COUNT(&draw->live_items, const char *);
    if (listed) return BUFFER_ITEMS(&draw->live_items, const char *)[random_below(generator, listed)];
    for (;;) {
        const char *item = collection_random_item(draw->collection, generator);
        if (draw->collection->type != TYPE_HASH || item_deadline_ms(item) > draw->now_ms) return item;
    }
}

const void *live_draw_next(const live_draw *draw, generator *generator, member *chosen) {
    const char *item = draw_item(draw, generator);
    item_read(item, draw->collection->type, chosen);
    return item;
}
