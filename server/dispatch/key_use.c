#include "server/dispatch/key_use.h"

#include "common/number.h"
#include "server/dispatch/dispatcher.h"

const char *const key_flag_names[] = {
    "RO", "RW", "OW", "RM", "access", "update", "insert", "delete", "variable_flags", "incomplete", "not_key"};

key_use command_key_use(const command *row) {
    key_use use = row->key_use;
    if (!use.first) use.first = row->flags & READS ? KEY_READ : KEY_READ_AND_UPDATED;
    if (use.narrow) use.first |= KEY_VARIES;
    return use;
}

static void add_run(request_keys *keys, key_run run) {
    if (run.first && run.first < run.end) keys->runs[keys->run_count++] = run;
}

/* It steps over the values of the other options, since a group or a consumer may be called "streams". */
static key_run keys_after_streams(const slice *args, size_t count, unsigned flags) {
    size_t at = 1;
    while (at < count && !slice_is(args[at], "streams"))
        at += slice_is(args[at], "group") ? 3 : slice_is(args[at], "noack") ? 1 : 2;
    size_t first = MIN(at + 1, count), word_count = count - first;
    return (key_run){first, word_count % 2 ? first : first + word_count / 2, 1, flags};
}

request_keys request_find_keys(const known_command *known, const slice *args, size_t count) {
    key_positions positions = known->row->keys;
    key_use use = known->key_use;
    size_t first = (uint8_t)positions.first, step = (uint8_t)positions.step, counted_at = (uint8_t)positions.counted_at;
    size_t end = MIN(count, (size_t)((positions.last < 0 ? (int64_t)count : 0) + positions.last + 1));
    request_keys keys = {0};
    size_t listed = use.find_key_list ? use.find_key_list(args, count) : 0;
    if (listed) {
        if (!args[first].length) add_run(&keys, (key_run){listed, count, 1, use.first});
        return keys;
    }
    add_run(&keys,
            (key_run){first, use.others ? first + 1 : end, step, use.narrow ? use.narrow(args, count) : use.first});

    int64_t counted;
    if (counted_at) {
        size_t stride = positions.counts_pairs ? 2 : 1, most = (count - counted_at + stride - 2) / stride;
        if (parse_integer(args[counted_at], &counted) && counted > 0 && (size_t)counted <= most)
            add_run(&keys, (key_run){counted_at + 1, counted_at + 2 + ((size_t)counted - 1) * stride, stride,
                                     use.others ? use.others : use.first});
    } else if (positions.streams_from) {
        add_run(&keys, keys_after_streams(args, count, use.first));
    } else if (use.others) {
        size_t second = use.find_other ? use.find_other(args, count) : first + 1;
        add_run(&keys, (key_run){second, use.find_other ? second + 1 : end, 1, use.others});
    }
    return keys;
}
