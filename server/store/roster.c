#include "server/store/roster.h"

static enrolment *enrolment_of(const roster_topic *topic, const roster_party *party) {
    if (topic->count < party->count) {
        list_each (each, &topic->enrolments, enrolment, in_topic)
            if (each->party == party) return each;
    } else {
        list_each (each, &party->enrolments, enrolment, in_party)
            if (each->topic == topic) return each;
    }
    return NULL;
}

enrolment *roster_find(const roster *roster, const roster_party *party, slice name) {
    roster_topic *topic = roster_topic_named(roster, name);
    return topic ? enrolment_of(topic, party) : NULL;
}

enrolment *roster_join(roster *roster, roster_party *party, slice name) {
    roster_topic *topic = dictionary_add(&roster->topics, name);
    if (!topic->count) list_init(&topic->enrolments);
    if (enrolment_of(topic, party)) return NULL;

    enrolment *joined = memory_allocate(roster->topics.table.meter, sizeof *joined);
    *joined = (enrolment){.topic = topic, .party = party};
    list_append(&topic->enrolments, &joined->in_topic);
    list_append(&party->enrolments, &joined->in_party);
    topic->count++;
    party->count++;
    return joined;
}

void roster_leave(roster *roster, enrolment *enrolment) {
    list_remove(&enrolment->in_topic);
    list_remove(&enrolment->in_party);
    enrolment->party->count--;
    if (--enrolment->topic->count == 0) dictionary_remove(&roster->topics, enrolment->topic);
    memory_free(roster->topics.table.meter, enrolment, sizeof *enrolment);
}

void roster_leave_all(roster *roster, roster_party *party) {
    list_each (each, &party->enrolments, enrolment, in_party) roster_leave(roster, each);
}

static slice name_of_key(key_roster *keys, int database, slice key) {
    buffer_clear(&keys->name);
    *BUFFER_PUSH(&keys->name, int) = database;
    buffer_append(&keys->name, key);
    return buffer_slice(&keys->name);
}

enrolment *key_roster_join(key_roster *keys, roster_party *party, int database, slice key) {
    return roster_join(&keys->roster, party, name_of_key(keys, database, key));
}

roster_topic *key_roster_topic(key_roster *keys, int database, slice key) {
    return roster_topic_named(&keys->roster, name_of_key(keys, database, key));
}

database_key key_roster_key(const key_roster *keys, const roster_topic *topic) {
    slice name = roster_name(&keys->roster, topic);
    database_key found = {.key = slice_after(name, sizeof found.database)};
    memcpy(&found.database, name.data, sizeof found.database);
    return found;
}
