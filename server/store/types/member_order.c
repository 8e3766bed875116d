#include "server/store/types/member_order.h"

#include <stdlib.h>

#include "common/containers/key_sort.h"

/* Members with one score are sorted by eight bytes of their names at a time. Names that this many rounds have not told
 * apart are compared whole, so that no input can make the work quadratic. */
enum { NAME_ROUND_LIMIT = 6 };

typedef struct sorting {
    member_list *list;
    size_t count;
    sort_key *keys, *spare;
} sorting;

static sorting begin_sorting(member_list *list) {
    size_t count = member_list_count(list);
    sort_key *keys = memory_allocate(list->members.meter, 2 * count * sizeof *keys);
    return (sorting){list, count, keys, keys + count};
}

/* Moves the members into the order of the keys. */
static void end_sorting(sorting *sorting) {
    member_list *list = sorting->list;
    member_list_drop_index(list);
    size_t first = 0;
    while (first < sorting->count && sorting->keys[first].index == first) first++;
    if (first < sorting->count) {
        buffer sorted = {.meter = list->members.meter};
        listed_member *members = buffer_extend(&sorted, list->members.length);
        for (size_t i = 0; i < sorting->count; i++) members[i] = *member_list_at(list, sorting->keys[i].index);
        buffer_free(&list->members);
        list->members = sorted;
    }
    memory_free(list->members.meter, sorting->keys, 2 * sorting->count * sizeof(sort_key));
}

static slice name_at(const member_list *list, const sort_key *key, char digits[static INTEGER_TEXT_BYTES]) {
    return listed_name(member_list_at(list, key->index), digits);
}

static int compare_names(const void *left, const void *right, void *list) {
    char digits[2][INTEGER_TEXT_BYTES];
    return slice_compare(name_at(list, left, digits[0]), name_at(list, right, digits[1]));
}

/* How many bytes all of the names start with. Integers are short, so it is not worth formatting them for this. */
static size_t shared_length(const member_list *list, const sort_key *keys, size_t count) {
    const listed_member *first = member_list_at(list, keys[0].index);
    size_t shared = first->length;
    for (size_t i = 1; i < count && shared; i++) {
        const listed_member *other = member_list_at(list, keys[i].index);
        size_t limit = MIN(shared, other->length);
        if (limit && memcmp(first->text, other->text, limit) != 0)
            for (limit = 0; first->text[limit] == other->text[limit];) limit++;
        shared = limit;
    }
    return shared;
}

static void sort_ties(sorting *sorting, sort_key *keys, size_t count, size_t skipped, int round);

/* The names agree in their first `skipped` bytes, as far as they have that many. */
static void sort_by_name(sorting *sorting, sort_key *keys, size_t count, size_t skipped, int round) {
    if (count == 2) {
        sort_key first = keys[0];
        if (compare_names(&keys[0], &keys[1], sorting->list) < 0) return;
        keys[0] = keys[1];
        keys[1] = first;
    } else if (round == NAME_ROUND_LIMIT) {
        qsort_r(keys, count, sizeof *keys, compare_names, sorting->list);
    } else {
        size_t shared = shared_length(sorting->list, keys, count);
        skipped = MAX(skipped, shared);
        for (size_t i = 0; i < count; i++) {
            char digits[INTEGER_TEXT_BYTES];
            slice name = name_at(sorting->list, &keys[i], digits);
            keys[i].key = key_of_text(slice_after(name, MIN(skipped, name.length)));
        }
        sort_ties(sorting, keys, count, skipped + sizeof keys->key, round + 1);
    }
}

/* Sorts the keys, and then each group of equal ones by name. */
static void sort_ties(sorting *sorting, sort_key *keys, size_t count, size_t skipped, int round) {
    key_sort(keys, sorting->spare, count);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && keys[end].key == keys[start].key;) end++;
        if (end - start > 1) sort_by_name(sorting, keys + start, end - start, skipped, round);
    }
}

void member_list_sort_by_score(member_list *list) {
    if (member_list_count(list) < 2) return;
    sorting sorting = begin_sorting(list);
    for (size_t i = 0; i < sorting.count; i++)
        sorting.keys[i] = (sort_key){key_of_double(member_list_at(list, i)->score), i};
    sort_ties(&sorting, sorting.keys, sorting.count, 0, 0);
    end_sorting(&sorting);
}

static bool have_integers_in_order(const member_list *list) {
    int64_t last = INT64_MIN;
    for (size_t i = 0, count = member_list_count(list); i < count; i++) {
        const listed_member *each = member_list_at(list, i);
        if (!each->is_integer) continue;
        if (each->integer < last) return false;
        last = each->integer;
    }
    return true;
}

void member_list_sort_integers(member_list *list) {
    if (have_integers_in_order(list)) return;
    sorting sorting = begin_sorting(list);
    size_t integer_count = 0;
    for (size_t i = 0; i < sorting.count; i++)
        if (member_list_at(list, i)->is_integer)
            sorting.keys[integer_count++] = (sort_key){key_of_integer(member_list_at(list, i)->integer), i};
    key_sort(sorting.keys, sorting.spare, integer_count);
    for (size_t i = sorting.count; i--;)
        sorting.keys[i] = member_list_at(list, i)->is_integer ? sorting.keys[--integer_count] : (sort_key){0, i};
    end_sorting(&sorting);
}
