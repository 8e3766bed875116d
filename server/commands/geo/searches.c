/* GEOSEARCH, GEORADIUS and their kin. */
#include "server/commands/data.h"
#include "server/commands/geo/query.h"
#include "server/commands/geo/text.h"
#include "server/commands/shared/member_results.h"

/* Nodes below this feature level refuse a record whose event they do not know, as those of the STORE forms. */
enum { STORE_FEATURE_LEVEL = 1 };

static void reply_hits(reply *reply, const geo_query *query, const geo_hits *hits) {
    size_t detail_count = (size_t)query->with_distance + query->with_hash + query->with_point;
    reply_array(reply, hits_count(hits));
    for (size_t i = 0; i < hits_count(hits); i++) {
        const geo_hit *hit = hits_at(hits, i);
        if (detail_count) reply_array(reply, 1 + detail_count);
        reply_bulk(reply, hits_name(hits, hit));
        if (query->with_distance) geo_reply_distance(reply, hit->distance_m / query->search.shape.unit_m);
        if (query->with_hash) reply_integer(reply, (int64_t)hit->score);
        if (query->with_point) geo_reply_point(reply, geo_point_of(hit->score));
    }
}

/* The result borrows the hits' names. */
static member_list gather(const call *call, const geo_query *query, const geo_hits *hits) {
    member_list result = result_make(call);
    for (size_t i = 0; i < hits_count(hits); i++) {
        const geo_hit *hit = hits_at(hits, i);
        double score = query->stores_distance ? hit->distance_m / query->search.shape.unit_m : hit->score;
        member_list_add(&result, listed_member_of(hits_name(hits, hit), score));
    }
    return result;
}

static void store_hits(call *call, const geo_query *query, const geo_hits *hits) {
    member_list result = gather(call, query, hits);
    member_list_sort_by_score(&result);
    result_store(&result, call, *query->target, TYPE_SORTED_SET);
}

static void search(call *call, query_form form) {
    key_ref source;
    if (!call_find_to_read(call, geo_query_source(call, form), TYPE_SORTED_SET, &source)) return;
    geo_query query;
    if (!geo_query_read(&query, call, form, source.entry)) {
        geo_reply_problem(call->reply, &query.problem);
    } else {
        geo_hits hits = geo_search_run(&query.search, source.entry);
        if (query.target)
            store_hits(call, &query, &hits);
        else
            reply_hits(call->reply, &query, &hits);
        hits_free(&hits);
    }
    geo_query_free(&query);
}

static size_t growth_bytes(const call *call, query_form form) {
    const entry *set = call_inspect(call, geo_query_source(call, form));
    if (!set || set->type != TYPE_SORTED_SET) return 0;
    geo_query query;
    size_t bytes = 0;
    if (geo_query_read(&query, call, form, set) && query.target) {
        geo_hits hits = geo_search_run(&query.search, set);
        member_list result = gather(call, &query, &hits);
        bytes = result_growth_bytes(&result, *query.target, TYPE_SORTED_SET);
        hits_free(&hits);
    }
    geo_query_free(&query);
    return bytes;
}

static void georadius(call *call) { search(call, AROUND_POINT); }

static void georadiusbymember(call *call) { search(call, AROUND_MEMBER); }

static void geosearch(call *call) { search(call, IN_OPTIONS); }

static size_t georadius_growth_bytes(const call *call) { return growth_bytes(call, AROUND_POINT); }

static size_t georadiusbymember_growth_bytes(const call *call) { return growth_bytes(call, AROUND_MEMBER); }

static size_t geosearchstore_growth_bytes(const call *call) { return growth_bytes(call, IN_OPTIONS); }

/* Of several targets only the last is written, so that is the one that a user needs the right to. */
static size_t find_target(const slice *args, size_t count, size_t first_option) {
    size_t target = 0;
    for (size_t at = first_option; at + 1 < count; at++)
        if (slice_is(args[at], "store") || slice_is(args[at], "storedist")) target = ++at;
    return target;
}

static size_t target_after_point(const slice *args, size_t count) {
    return find_target(args, count, OPTIONS_AFTER_POINT);
}

static size_t target_after_member(const slice *args, size_t count) {
    return find_target(args, count, OPTIONS_AFTER_MEMBER);
}

static const char *const store_keywords[] = {"STORE", "STOREDIST", NULL};

#define STORES .flags = WRITES | GROWS, .feature_level = STORE_FEATURE_LEVEL
#define MAY_STORE_AFTER(position, find)                                                                                \
    .keys = KEY_AT(1),                                                                                                 \
    .key_use = {KEY_READ, KEY_REPLACED, .find_other = (find), .keywords = store_keywords,                              \
                .keywords_from = (position)},                                                                          \
    STORES, .event = EVENT_GEORADIUSSTORE

static const command rows[] = {
    {"georadius", georadius, .arity = -OPTIONS_AFTER_POINT, MAY_STORE_AFTER(OPTIONS_AFTER_POINT, target_after_point),
     .growth_bytes = georadius_growth_bytes, .summary = "Get or store the members near a point."},
    {"georadius_ro", georadius, .arity = -OPTIONS_AFTER_POINT, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members near a point."},
    {"georadiusbymember", georadiusbymember, .arity = -OPTIONS_AFTER_MEMBER,
     MAY_STORE_AFTER(OPTIONS_AFTER_MEMBER, target_after_member), .growth_bytes = georadiusbymember_growth_bytes,
     .summary = "Get or store the members near a member."},
    {"georadiusbymember_ro", georadiusbymember, .arity = -OPTIONS_AFTER_MEMBER, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members near a member."},
    {"geosearch", geosearch, .arity = -7, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members within a circle, a box or a polygon."},
    {"geosearchstore", geosearch, .arity = -8, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_REPLACED, KEY_READ}, STORES,
     .event = EVENT_GEOSEARCHSTORE, .growth_bytes = geosearchstore_growth_bytes,
     .summary = "Store the members within a circle, a box or a polygon in another key."},
    {0},
};

const command_family geo_search_commands = {GROUP_GEO, rows};
