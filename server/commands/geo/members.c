/* The geo commands that name members: adding them, and their positions and distances. */
#include "server/commands/data.h"
#include "server/commands/geo/text.h"
#include "server/commands/shared/member_results.h"
#include "server/dispatch/command_memory.h"

enum { WORDS_PER_MEMBER = 3 };

typedef struct add_options {
    bool if_absent, if_present, counts_changed;
    size_t first;          /* the position of the first longitude */
    geo_point first_point; /* kept, so that the usual GEOADD of one member parses it only once */
} add_options;

static bool read_additions(const call *call, add_options *options, buffer *problem) {
    for (*options = (add_options){.first = 2}; options->first < call->count; options->first++) {
        slice word = call->args[options->first];
        bool *option = slice_is(word, "nx")   ? &options->if_absent
                       : slice_is(word, "xx") ? &options->if_present
                       : slice_is(word, "ch") ? &options->counts_changed
                                              : NULL;
        if (!option) break;
        *option = true;
    }
    size_t count = call->count - options->first;
    if (!count || count % WORDS_PER_MEMBER || (options->if_absent && options->if_present))
        return geo_fail(problem, "syntax error");
    geo_point point;
    for (size_t at = options->first; at < call->count; at += WORDS_PER_MEMBER)
        if (!geo_parse_point(call->args + at, at == options->first ? &options->first_point : &point, problem))
            return false;
    return true;
}

static bool has_options(const add_options *options) {
    return options->if_absent || options->if_present || options->counts_changed;
}

/* Returns whether the member counts in the reply. */
static bool add_member(key_ref *key, const add_options *options, slice name, double score) {
    member old;
    bool exists = has_options(options) && collection_find(key->entry, name, &old);
    if (exists ? options->if_absent || old.score == score : options->if_present) return false;
    return put_score(key, name, score) || options->counts_changed;
}

static void geoadd(call *call) {
    add_options options;
    buffer problem = {0};
    if (!read_additions(call, &options, &problem)) {
        geo_reply_problem(call->reply, &problem);
        return;
    }
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_SORTED_SET, &key)) return;
    bool is_built = !has_options(&options) && is_built_at_once(&key, (call->count - options.first) / WORDS_PER_MEMBER);
    member_list members = result_make(call);
    int64_t counted = 0;
    for (size_t at = options.first; at < call->count; at += WORDS_PER_MEMBER) {
        geo_point point = options.first_point;
        if (at > options.first) geo_parse_point(call->args + at, &point, &problem);
        if (is_built)
            member_list_add(&members, listed_member_of(call->args[at + 2], geo_score_of(point)));
        else
            counted += add_member(&key, &options, call->args[at + 2], geo_score_of(point));
    }
    if (is_built)
        result_create(&members, call, &key, TYPE_SORTED_SET);
    else
        reply_integer(call->reply, counted);
}

/* The names are every third argument, counting from the end. Pi stands for a score that takes the most space. */
static size_t geoadd_growth_bytes(const call *call) {
    size_t bytes = new_key_bytes(call->args[1]);
    for (size_t at = call->count - 1; at > WORDS_PER_MEMBER; at -= WORDS_PER_MEMBER)
        bytes += collection_scored_bytes(call->args[at], M_PI);
    return bytes;
}

static void reply_position(reply *reply, double score) {
    if (isnan(score))
        reply_null_array(reply);
    else
        geo_reply_point(reply, geo_point_of(score));
}

static void geopos(call *call) { reply_for_each_name(call, TYPE_SORTED_SET, reply_position); }

static void reply_hash(reply *reply, double score) {
    char text[GEOHASH_TEXT_BYTES];
    if (isnan(score))
        reply_null(reply);
    else
        reply_bulk(reply, geo_format_hash(text, geo_point_of(score)));
}

static void geohash(call *call) { reply_for_each_name(call, TYPE_SORTED_SET, reply_hash); }

static void reply_distance_between(call *call, const entry *set, double unit_m) {
    member from, to;
    if (!collection_find(set, call->args[2], &from) || !collection_find(set, call->args[3], &to)) {
        reply_null(call->reply);
        return;
    }
    geo_origin origin = geo_origin_at(geo_point_of(from.score));
    geo_reply_distance(call->reply, geo_distance_m(&origin, geo_point_of(to.score)) / unit_m);
}

static void geodist(call *call) {
    double unit_m = 1;
    buffer problem = {0};
    key_ref key;
    if (call->count > 5)
        call_syntax_error(call);
    else if (call->count == 5 && !geo_parse_unit(call->args[4], &unit_m, &problem))
        geo_reply_problem(call->reply, &problem);
    else if (call_find(call, call->args[1], TYPE_SORTED_SET, &key))
        reply_distance_between(call, key.entry, unit_m);
}

static const command rows[] = {
    {"geoadd", geoadd, .arity = -5, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_ZADD, .growth_bytes = geoadd_growth_bytes, .not_categories = ACL_FAST,
     .summary = "Add members to a sorted set with positions as their scores, or move them."},
    {"geodist", geodist, .arity = -4, .keys = KEY_AT(1), .flags = READS | FAST, .not_categories = ACL_FAST,
     .summary = "Get the distance between two members."},
    {"geohash", geohash, .arity = -2, .keys = KEY_AT(1), .flags = READS | FAST, .not_categories = ACL_FAST,
     .summary = "Get the positions of members as standard geohashes."},
    {"geopos", geopos, .arity = -2, .keys = KEY_AT(1), .flags = READS | FAST, .not_categories = ACL_FAST,
     .summary = "Get the longitudes and latitudes of members."},
    {0},
};

const command_family geo_member_commands = {GROUP_GEO, rows};
