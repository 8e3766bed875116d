/* Who is interested in which names: subscribers in channels, or sessions in the keys that they watch.
 * Listing a name's parties, or a party's names, takes time in proportion to the answer. */
#pragma once

#include "common/buffer.h"
#include "common/list.h"
#include "server/store/dictionary.h"

/* A party embeds one of these for each roster that it may be on. */
typedef struct roster_party {
    list_node enrolments;
    size_t count;
} roster_party;

typedef struct roster_topic {
    list_node enrolments; /* oldest first; a topic exists only while it has some */
    size_t count;
} roster_topic;

typedef struct enrolment {
    list_node in_topic, in_party;
    roster_topic *topic;
    roster_party *party;
    uint64_t note; /* the roster's owner's to use; starts as 0 */
} enrolment;

typedef struct roster {
    dictionary topics;
} roster;

static inline roster roster_make(const hash_secret *secret, meter *meter) {
    return (roster){dictionary_make(sizeof(roster_topic), secret, meter)};
}

static inline void roster_party_init(roster_party *party) {
    party->count = 0;
    list_init(&party->enrolments);
}

static inline bool roster_is_empty(const roster *roster) { return dictionary_count(&roster->topics) == 0; }

static inline roster_topic *roster_topic_named(const roster *roster, slice name) {
    return dictionary_find(&roster->topics, name);
}

static inline slice roster_name(const roster *roster, const roster_topic *topic) {
    return dictionary_name(&roster->topics, topic);
}

enrolment *roster_find(const roster *roster, const roster_party *party, slice name);

/* Returns NULL if the party is already enrolled under that name. */
enrolment *roster_join(roster *roster, roster_party *party, slice name);

/* A roster that everyone has left holds no memory. */
void roster_leave(roster *roster, enrolment *enrolment);
void roster_leave_all(roster *roster, roster_party *party);

/* A roster whose names are keys in databases. */
typedef struct key_roster {
    roster roster;
    buffer name; /* for putting one together */
} key_roster;

typedef struct database_key {
    int database;
    slice key;
} database_key;

static inline key_roster key_roster_make(const hash_secret *secret, meter *meter) {
    return (key_roster){roster_make(secret, meter), {.meter = meter}};
}

/* Once everyone has left. */
static inline void key_roster_free(key_roster *keys) { buffer_free(&keys->name); }

enrolment *key_roster_join(key_roster *keys, roster_party *party, int database, slice key);
roster_topic *key_roster_topic(key_roster *keys, int database, slice key);
database_key key_roster_key(const key_roster *keys, const roster_topic *topic);
