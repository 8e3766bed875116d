/* Finds the few topics of a roster that a name may fit, among any number of patterns or prefixes.
 *
 * A topic's stem is what every name that fits it starts with, cut to a limit. A search looks the name's own start up
 * once for each length that some stem has. */
#pragma once

#include "server/store/roster.h"

enum { STEM_LIMIT_BYTES = 63 };

typedef struct stems {
    roster roster;                       /* its parties are the other roster's topics */
    size_t counts[STEM_LIMIT_BYTES + 1]; /* of those, by the length of their stem */
    uint64_t lengths;                    /* a bit for each count that is not 0 */
} stems;

/* The kind of roster whose topics can have stems. */
roster stemmed_roster_make(const hash_secret *secret, meter *meter);

/* After a party has joined that roster, and before one leaves it. */
void stems_note_joining(stems *stems, const enrolment *enrolment, slice stem);
void stems_note_leaving(stems *stems, const enrolment *enrolment);

typedef struct stem_search {
    const stems *stems;
    slice name;
    uint64_t lengths; /* still to be looked up */
    const list_node *next;
    size_t left; /* under the stem that was found last */
} stem_search;

static inline stem_search stems_search(const stems *stems, slice name) {
    return (stem_search){stems, name, stems->lengths};
}

/* The next topic whose stem the name starts with, or NULL. */
const roster_topic *stems_next(stem_search *search);
