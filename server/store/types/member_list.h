/* Members of sets and sorted sets, gathered for one command: the result of a union, say, on its way to a reply or to
 * builder.h.
 *
 * The list copies no names and formats no integers. It points into the collections that it was read from, so none of
 * them may change while it is in use. Its operations take a whole collection at a time. That lets them scan a packed
 * run once instead of once for each member, and prefetch the buckets of a large collection. A plain set's members have
 * the score 1. */
#pragma once

#include "common/containers/buffer.h"
#include "server/store/table.h"
#include "server/store/types/collection.h"

typedef struct listed_member {
    union {
        const char *text;
        int64_t integer; /* if the name is the canonical form of one */
    };
    uint32_t length; /* of the text; 0 for an integer */
    bool is_integer;
    bool is_marked; /* for the caller's use, and false at first */
    double score;
} listed_member;

/* It borrows the name. */
static inline listed_member listed_member_of(slice name, double score) {
    int64_t integer;
    if (parse_integer(name, &integer)) return (listed_member){.integer = integer, .is_integer = true, .score = score};
    return (listed_member){.text = name.data, (uint32_t)name.length, .score = score};
}

static inline slice listed_name(const listed_member *member, char digits[static INTEGER_TEXT_BYTES]) {
    return member->is_integer ? format_integer(digits, member->integer) : (slice){member->text, member->length};
}

/* Its members have distinct names. */
typedef struct member_list {
    buffer members; /* listed_member */
    const hash_secret *secret;

    /* A hash table of the first `indexed` members, which is made when it is first needed. */
    uint64_t *slots;
    size_t slot_count, indexed;
} member_list;

static inline member_list member_list_make(const hash_secret *secret, meter *meter) {
    return (member_list){.members.meter = meter, .secret = secret};
}

void member_list_free(member_list *list);

static inline size_t member_list_count(const member_list *list) { return BUFFER_COUNT(&list->members, listed_member); }

static inline listed_member *member_list_at(const member_list *list, size_t index) {
    return BUFFER_ITEMS(&list->members, listed_member) + index;
}

static inline void member_list_reserve(member_list *list, size_t count) {
    buffer_reserve(&list->members, count * sizeof(listed_member));
}

static inline void member_list_add(member_list *list, listed_member member) {
    *BUFFER_PUSH(&list->members, listed_member) = member;
}

/* Makes the names distinct, if those that were added may not be. Each keeps its first place and its last score. */
void member_list_remove_repeats(member_list *list);

/* Adds the walker's next members, at most `count`. The list must not have their names yet. */
void member_list_read(member_list *list, walker *walker, size_t count);

/* The same for all members of a collection, which may be NULL. */
void member_list_read_all(member_list *list, const entry *collection);

/* Called with a member of the list, and the score that a collection has for its name. */
typedef void match_visitor(void *context, listed_member *member, double score);

/* Visits the members that the collection has too, in any order. The cost follows the shorter of the two. */
void member_list_match(member_list *list, const entry *collection, match_visitor *visit, void *context);

/* Adds the members of the collection that the list lacks, and visits all members of the collection. */
void member_list_merge(member_list *list, const entry *collection, match_visitor *visit, void *context);

/* Keeps only the marked members, or only the others, in their order and without marks. */
void member_list_keep(member_list *list, bool is_marked);

/* Sets `scores[i]` to the collection's score for `names[i]`, or to NaN if it has none. Names may repeat. */
void collection_find_scores(const entry *collection, const hash_secret *secret, const slice *names, size_t count,
                            double *scores);

/* Fetches the buckets in which the first PREFETCHED_NAMES of these names would lie. They are `stride` slices apart. */
enum { PREFETCHED_NAMES = 16 };
void collection_prefetch(const entry *collection, const slice *names, size_t count, size_t stride);

/* For member_order.h, which moves the members. */
void member_list_drop_index(member_list *list);
