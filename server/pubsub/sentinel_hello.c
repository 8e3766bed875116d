#include "server/pubsub/sentinel_hello.h"

#include "common/number.h"

enum { HOST, PORT, RUN_ID, EPOCH, GROUP_NAME, PRIMARY_HOST, PRIMARY_PORT, PRIMARY_EPOCH, FIELD_COUNT };

static bool is_one_word(slice name) {
    for (size_t i = 0; i < name.length; i++)
        if ((unsigned char)name.data[i] <= ' ') return false;
    return name.length < GROUP_NAME_BYTES;
}

bool sentinel_hello_parse(sentinel_hello *hello, slice channel, slice message) {
    if (!slice_equals(channel, SLICE("__sentinel__:hello"))) return false;
    slice fields[FIELD_COUNT];
    for (size_t i = 0; i < PRIMARY_EPOCH; i++) fields[i] = slice_take_until(&message, SLICE(","));
    fields[PRIMARY_EPOCH] = message;

    *hello = (sentinel_hello){0};
    if (is_one_word(fields[GROUP_NAME])) slice_copy(hello->group_name, fields[GROUP_NAME]);
    int64_t epoch;
    return !endpoint_parse(&hello->sentinel, fields[HOST], fields[PORT]) &&
           !endpoint_parse(&(endpoint){0}, fields[PRIMARY_HOST], fields[PRIMARY_PORT]) &&
           parse_integer(fields[EPOCH], &epoch) && parse_integer(fields[PRIMARY_EPOCH], &epoch);
}

void known_sentinels_note(known_sentinels *known, const sentinel_hello *hello) {
    size_t place = 0;
    while (place < known->count && !endpoint_equals(&known->hellos[place].sentinel, &hello->sentinel)) place++;
    place = MIN(place, SENTINEL_LIMIT - 1);
    known->count = MAX(known->count, place + 1);
    memmove(known->hellos + 1, known->hellos, place * sizeof *hello);
    known->hellos[0] = *hello;
}
