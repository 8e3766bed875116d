#include "server/store/types/sweeping.h"

#include "common/invariant.h"
#include "server/store/types/change_collection.h"
#include "server/store/types/contents.h"

/* Closes up the items that are not marked, and returns the spot behind them. Its index is their number. */
static spot close_up(run members, const bool *is_removed, meter *meter) {
    char *kept_end = (char *)members.items;
    const char *item = members.items, *unmoved = item, *end = item + members.bytes;
    size_t kept = members.count;
    for (size_t i = 0; i < members.count; i++) {
        const char *next = item_end(item, members.type);
        if (is_removed[i]) {
            if ((uint8_t)*item == CELL_OUTSIDE) cell_release(item, meter);
            if (unmoved < item) memmove(kept_end, unmoved, (size_t)(item - unmoved));
            kept_end += item - unmoved;
            unmoved = next;
            kept--;
        }
        item = next;
    }
    memmove(kept_end, unmoved, (size_t)(end - unmoved));
    kept_end += end - unmoved;
    return (spot){kept, (size_t)(kept_end - members.items), (size_t)(end - kept_end)};
}

static void sweep_bucket(large_collection *set, size_t index, const bool *is_removed) {
    run members = large_bucket_run(set, index);
    if (!members.count) return;
    spot rest = close_up(members, is_removed, &set->base.meter);
    if (!rest.bytes) return;
    block_splice(large_bucket(set, index), rest, members.count - rest.index, NULL, &set->base.meter);
    set->count -= members.count - rest.index;
}

static void sweep_set(key_ref *ref, const bool *is_removed) {
    large_collection *large = large_of(ref->entry);
    if (!large) {
        run members = small_run(ref->entry);
        spot rest = close_up(members, is_removed, NULL);
        contents_cut_small(ref, rest, members.count - rest.index);
        return;
    }
    for (size_t index = 0; index < large->by_name.count; index++) {
        size_t count = large_bucket_run(large, index).count;
        large_prefetch_after(large, index);
        sweep_bucket(large, index, is_removed);
        is_removed += count;
    }
    large_shrink(large);
}

/* Floyd's algorithm: each choice of `count` positions is as likely as any other. */
static void choose(bool *is_chosen, size_t total, size_t count, generator *generator) {
    for (size_t last = total - count; last < total; last++) {
        size_t drawn = random_below(generator, last + 1);
        is_chosen[is_chosen[drawn] ? last : drawn] = true;
    }
}

/* The guard reads the set, so all members are announced before the first one goes. */
void store_pop_members(key_ref *ref, size_t count, member_visitor *visit, void *context, meter *scratch) {
    size_t total = collection_count(ref->entry), position = 0;
    bool *is_chosen = memory_allocate_zeroed(scratch, total);
    choose(is_chosen, total, count, &ref->store->generator);
    walker walker;
    walker_start(&walker, ref->entry, 0, false);
    for (run members; walker_next_run(&walker, SIZE_MAX, &members);) {
        for (const char *item = members.items; item < members.items + members.bytes; item = cell_end(item)) {
            if (!is_chosen[position++]) continue;
            member chosen;
            item_read(item, TYPE_SET, &chosen);
            visit(context, &chosen);
            EDIT_PREPARE(ref, CHANGE_MEMBER_REMOVAL, .name = chosen.name);
            edit_note_removal(ref, chosen.name, item);
        }
    }
    sweep_set(ref, is_chosen);
    memory_free(scratch, is_chosen, total);
}

/* The name is copied, since the sweep may free it. */
static bound bound_of_rank(const large_collection *set, size_t rank, buffer *name) {
    run leaf = sequence_leaf(&set->in_order, &rank, 0);
    member found;
    item_read(leaf.items + run_span(leaf, rank, 0).offset, leaf.type, &found);
    buffer_append(name, found.name);
    return bound_at(found.score, buffer_slice(name));
}

void sweep_ranks(large_collection *set, size_t first, size_t count) {
    buffer names[2] = {0}, marks = {0};
    bound low = bound_of_rank(set, first, &names[0]), high = bound_of_rank(set, first + count - 1, &names[1]);
    high.is_after_equals = true;
    for (size_t index = 0; index < set->by_name.count; index++) {
        large_prefetch_after(set, index);
        run members = large_bucket_run(set, index);
        buffer_reserve(&marks, members.count * sizeof(bool));
        bool *is_removed = BUFFER_ITEMS(&marks, bool);
        const char *item = members.items;
        for (size_t i = 0; i < members.count; i++, item = item_end(item, TYPE_SORTED_SET)) {
            double score = cell_score(cell_end(item));
            if (score == low.score || score == high.score)
                is_removed[i] = !item_is_before(item, &low) && item_is_before(item, &high);
            else
                is_removed[i] = (score > low.score) & (score < high.score);
        }
        sweep_bucket(set, index, is_removed);
    }
    large_shrink(set);
    buffer_free(&names[0]);
    buffer_free(&names[1]);
    buffer_free(&marks);
}
