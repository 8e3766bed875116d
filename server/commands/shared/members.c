#include "server/commands/shared/members.h"

#include "server/commands/shared/arguments.h"
#include "server/commands/shared/member_results.h"
#include "server/commands/shared/scan.h"
#include "server/store/types/run.h"

/* A negative count may repeat members, so the size of the collection does not bound the work. */
enum { REPEATING_DRAW_LIMIT = 10 * 1000 * 1000 };

/* Drawing one member, and remembering it, costs about as much as walking past this many. */
enum { STEPS_PER_DRAW = 16 };

void members_count(call *call, value_type type) {
    key_ref key;
    if (call_find(call, call->args[1], type, &key))
        reply_integer(call->reply, (int64_t)collection_live_count(key.entry, call->store->now->ms));
}

void members_remove(call *call, value_type type) {
    key_ref key;
    if (!call_find(call, call->args[1], type, &key)) return;
    int64_t removed = 0;
    for (size_t at = 2; at < call->count; at++) {
        prefetch_members(call, &key, 2, at, 1);
        removed += store_remove_member(&key, call->args[at]);
    }
    reply_integer(call->reply, removed);
}

typedef struct member_scan {
    scan scan;
    value_type type;
} member_scan;

/* In a scan's reply a score is a string, even in RESP3. */
static void offer_member(void *context, const member *member) {
    member_scan *each = context;
    if (member_is_dead(member, each->scan.call->store->now->ms) || !scan_selects(&each->scan, member->name)) return;
    reply *reply = each->scan.call->reply;
    char score[DOUBLE_TEXT_BYTES];
    reply_bulk(reply, member->name);
    each->scan.selected++;
    if (each->type == TYPE_SET || each->scan.is_names_only) return;
    if (each->type == TYPE_HASH)
        call_reply_field_value(each->scan.call, member);
    else
        reply_bulk(reply, format_double(score, member->score));
    each->scan.selected++;
}

void members_scan(call *call, value_type type) {
    member_scan each = {.type = type};
    key_ref key;
    if (!scan_begin(&each.scan, call, 2) || !call_find(call, call->args[1], type, &key)) return;
    const char *names_only_option = type == TYPE_HASH ? "novalues" : type == TYPE_SET ? NULL : "noscores";
    if (key.entry && !scan_read_options(&each.scan, 3, names_only_option)) return;
    do each.scan.cursor = collection_scan(key.entry, each.scan.cursor, offer_member, &each);
    while (scan_goes_on(&each.scan));
    scan_end(&each.scan);
}

/* Selection sampling: takes each member with probability (still wanted) / (still unvisited). */
static void sample_by_walking(call *call, const entry *collection, size_t count, member_visitor *visit, void *context) {
    walker walker;
    walker_start(&walker, collection, 0, false);
    int64_t now_ms = call->store->now->ms;
    size_t left = collection_live_count(collection, now_ms);
    for (run members; count && walker_next_run(&walker, SIZE_MAX, &members);) {
        const char *end = members.items + members.bytes;
        for (const char *item = members.items; count && item < end; item = item_end(item, members.type)) {
            if (members.type == TYPE_HASH && item_deadline_ms(item) <= now_ms) continue;
            if (random_below(&call->store->generator, left--) >= count) continue;
            member each;
            item_read(item, members.type, &each);
            visit(context, &each);
            count--;
        }
    }
}

static live_draw start_draw(const call *call, const entry *collection, size_t draws) {
    return live_draw_start(collection, call->store->now->ms, draws, call->reply->bytes.meter);
}

/* Adds an address to a hash table of 2^bits slots, which must have a free one. Returns whether it is new. */
static bool remember(const void **slots, int bits, const void *address) {
    size_t at = (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
    for (; slots[at]; at = (at + 1) % ((size_t)1 << bits))
        if (slots[at] == address) return false;
    slots[at] = address;
    return true;
}

static void sample_by_drawing(call *call, const entry *collection, size_t count, member_visitor *visit, void *context) {
    int bits = 65 - __builtin_clzll(count);
    const void **drawn = (const void **)memory_allocate_zeroed(call->reply->bytes.meter, sizeof *drawn << bits);
    live_draw source = start_draw(call, collection, count);
    while (count) {
        member each;
        if (!remember(drawn, bits, live_draw_next(&source, &call->store->generator, &each))) continue;
        visit(context, &each);
        count--;
    }
    live_draw_free(&source);
    memory_free(call->reply->bytes.meter, (void *)drawn, sizeof *drawn << bits);
}

void members_sample(call *call, const entry *collection, size_t count, member_visitor *visit, void *context) {
    bool is_few = count && count < collection_live_count(collection, call->store->now->ms) / STEPS_PER_DRAW;
    if (is_few)
        sample_by_drawing(call, collection, count, visit, context);
    else
        sample_by_walking(call, collection, count, visit, context);
}

typedef struct draw {
    call *call;
    value_type type;
    int64_t count;
    bool with_values;
} draw;

static bool read_draw(draw *draw) {
    call *call = draw->call;
    if (draw->type == TYPE_SET && call->count > 3) {
        call_syntax_error(call);
        return false;
    }
    if (!call_negatable(call, call->args[2], &draw->count)) return false;
    draw->with_values =
        call->count == 4 && slice_is(call->args[3], draw->type == TYPE_HASH ? "withvalues" : "withscores");
    if (call->count > 3 && !draw->with_values)
        call_syntax_error(call);
    else if (draw->with_values && imaxabs(draw->count) > INT64_MAX / 2)
        reply_error(call->reply, "ERR value is out of range");
    else
        return true;
    return false;
}

/* With values, RESP2 has names and values in turn, and RESP3 has pairs. */
static void reply_draw_header(const draw *draw, size_t count) {
    reply *reply = draw->call->reply;
    reply_array(reply, draw->with_values && reply->protocol == 2 ? 2 * count : count);
}

static void reply_drawn(void *context, const member *member) {
    const draw *draw = context;
    reply *reply = draw->call->reply;
    if (draw->with_values && reply->protocol == 3) reply_array(reply, 2);
    reply_bulk(reply, member->name);
    if (!draw->with_values) return;
    if (draw->type == TYPE_HASH)
        call_reply_field_value(draw->call, member);
    else
        reply_double(reply, member->score);
}

static void draw_with_repeats(draw *draw, const entry *collection, size_t count) {
    call *call = draw->call;
    if (count > REPEATING_DRAW_LIMIT) {
        reply_error(call->reply, "ERR value is out of range, a negative count may ask for at most %d members",
                    REPEATING_DRAW_LIMIT);
        return;
    }
    size_t mark = reply_mark(call->reply);
    reply_draw_header(draw, count);
    live_draw source = start_draw(call, collection, count);
    for (; count && call_reply_fits(call, mark); count--) {
        member drawn;
        live_draw_next(&source, &call->store->generator, &drawn);
        reply_drawn(draw, &drawn);
    }
    live_draw_free(&source);
}

void members_random(call *call, value_type type) {
    draw draw = {call, type};
    key_ref key;
    bool has_count = call->count > 2;
    if ((has_count && !read_draw(&draw)) || !call_find(call, call->args[1], type, &key)) return;
    if (key.entry && draw.count < 0) {
        draw_with_repeats(&draw, key.entry, (size_t)-draw.count);
    } else if (has_count) {
        size_t count = MIN((size_t)draw.count, collection_live_count(key.entry, call->store->now->ms));
        reply_draw_header(&draw, count);
        members_sample(call, key.entry, count, reply_drawn, &draw);
    } else if (key.entry) {
        member drawn;
        live_draw source = start_draw(call, key.entry, 1);
        live_draw_next(&source, &call->store->generator, &drawn);
        reply_bulk(call->reply, drawn.name);
        live_draw_free(&source);
    } else {
        reply_null(call->reply);
    }
}
