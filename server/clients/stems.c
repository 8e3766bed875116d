#include "server/clients/stems.h"

typedef struct stemmed_topic {
    roster_topic topic;
    roster_party stem;
    size_t stem_bytes;
} stemmed_topic;

roster stemmed_roster_make(const hash_secret *secret, meter *meter) {
    return (roster){dictionary_make(sizeof(stemmed_topic), secret, meter)};
}

void stems_note_joining(stems *stems, const enrolment *enrolment, slice stem) {
    if (enrolment->topic->count > 1) return;
    stemmed_topic *added = CONTAINER_OF(enrolment->topic, stemmed_topic, topic);
    added->stem_bytes = MIN(stem.length, STEM_LIMIT_BYTES);
    roster_party_init(&added->stem);
    roster_join(&stems->roster, &added->stem, slice_first(stem, added->stem_bytes));
    stems->counts[added->stem_bytes]++;
    stems->lengths |= UINT64_C(1) << added->stem_bytes;
}

void stems_note_leaving(stems *stems, const enrolment *enrolment) {
    if (enrolment->topic->count > 1) return;
    stemmed_topic *ending = CONTAINER_OF(enrolment->topic, stemmed_topic, topic);
    roster_leave_all(&stems->roster, &ending->stem);
    if (--stems->counts[ending->stem_bytes] == 0) stems->lengths ^= UINT64_C(1) << ending->stem_bytes;
}

const roster_topic *stems_next(stem_search *search) {
    for (; !search->left; search->lengths &= search->lengths - 1) {
        size_t length = search->lengths ? (size_t)__builtin_ctzll(search->lengths) : SIZE_MAX;
        if (length > search->name.length) return NULL;
        const roster_topic *stem = roster_topic_named(&search->stems->roster, slice_first(search->name, length));
        if (!stem) continue;
        search->next = stem->enrolments.next;
        search->left = stem->count;
    }
    const enrolment *found = CONTAINER_OF(search->next, enrolment, in_topic);
    search->next = search->next->next;
    search->left--;
    return &CONTAINER_OF(found->party, stemmed_topic, stem)->topic;
}
