/* Parses `notify-keyspace-events`, and publishes the events that it selects. */
#include "server/pubsub/notifications.h"

#include "common/number.h"

/* A letter's position is its bit, and its place in CONFIG GET. `A` stands for the first ten. */
static const char letters[] = "g$lshzxetdnKEm";
enum { ALL_CLASSES = (1 << 10) - 1 };

static unsigned bits_of(char letter) {
    const char *found = letter ? strchr(letters, letter) : NULL;
    return found ? 1U << (found - letters) : letter == 'A' ? ALL_CLASSES : 0;
}

const char *notifications_parse(void *value, slice text) {
    unsigned enabled = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!bits_of(text.data[i])) return "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.";
        enabled |= bits_of(text.data[i]);
    }
    *(unsigned *)value = enabled;
    return NULL;
}

void notifications_format(const void *value, buffer *text) {
    unsigned enabled = *(const unsigned *)value;
    if ((enabled & ALL_CLASSES) == ALL_CLASSES) {
        buffer_append_byte(text, 'A');
        enabled &= ~(unsigned)ALL_CLASSES;
    }
    for (const char *letter = letters; *letter; letter++)
        if (enabled & bits_of(*letter)) buffer_append_byte(text, *letter);
}

static inline void publish_on(pubsub *pubsub, slice prefix, int database, slice name, slice message) {
    char usual[256];
    buffer longer = {0};
    size_t room = prefix.length + INTEGER_TEXT_BYTES + sizeof "__:" + name.length;
    char *channel = room <= sizeof usual ? usual : buffer_reserve(&longer, room);
    char *end = slice_copy(channel, prefix);
    end = slice_copy(slice_copy(end + format_integer(end, database).length, SLICE("__:")), name);
    pubsub_deliver(pubsub, TO_CHANNEL, (slice){channel, (size_t)(end - channel)}, message, NULL);
    if (longer.data) buffer_free(&longer);
}

static void publish_event(pubsub *pubsub, unsigned enabled, const record *notice, event event) {
    if (!(enabled & bits_of(event_descriptions[event].class))) return;
    slice name = slice_of(event_descriptions[event].name);
    if (enabled & bits_of('K')) publish_on(pubsub, SLICE("__keyspace@"), notice->database, notice->key, name);
    if (enabled & bits_of('E')) publish_on(pubsub, SLICE("__keyevent@"), notice->database, name, notice->key);
}

void notifications_publish(pubsub *pubsub, unsigned enabled, const record *notice) {
    if (!enabled) return;
    publish_event(pubsub, enabled, notice, notice->event);
    if (notice->event == EVENT_SET_EXPIRING) publish_event(pubsub, enabled, notice, EVENT_EXPIRE);
}
