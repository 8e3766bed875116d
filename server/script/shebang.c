/* Parses the flags on a script's first line. */
#include "server/script/shebang.h"

static const struct {
    const char *name;
    unsigned flag;
} known_flags[] = {
    {"no-writes", SCRIPT_NO_WRITES},
    {"allow-oom", SCRIPT_ALLOWS_OOM},
    {"allow-stale", SCRIPT_ALLOWS_STALE},
    {"no-cluster", SCRIPT_NO_CLUSTER},
    {"allow-cross-slot-keys", SCRIPT_ALLOWS_CROSS_SLOT_KEYS},
};

unsigned script_flag_named(slice name) {
    for (size_t i = 0; i < COUNT_OF(known_flags); i++)
        if (slice_is(name, known_flags[i].name)) return known_flags[i].flag;
    return 0;
}

void script_flags_reply(reply *reply, unsigned flags) {
    size_t mark = reply_mark(reply), count = 0;
    for (size_t i = 0; i < COUNT_OF(known_flags); i++) {
        if (!(flags & known_flags[i].flag)) continue;
        reply_status(reply, slice_of(known_flags[i].name));
        count++;
    }
    reply_header_at(reply, mark, reply_set, count);
}

static bool add_flag(slice name, unsigned *flags, reply *reply) {
    unsigned flag = script_flag_named(name);
    if (!flag) reply_error(reply, "ERR Unexpected flag in script shebang: %.*s", SLICE_QUOTE(name));
    *flags |= flag;
    return flag;
}

static bool add_option(slice word, unsigned *flags, reply *reply) {
    slice names = word;
    if (!slice_is(slice_take_until(&names, SLICE("=")), "flags")) {
        reply_error(reply, "ERR Unknown lua shebang option: %.*s", SLICE_QUOTE(word));
        return false;
    }
    while (names.length)
        if (!add_flag(slice_take_until(&names, SLICE(",")), flags, reply)) return false;
    return true;
}

bool shebang_parse(slice text, unsigned *flags, reply *reply) {
    text = slice_without_byte_order_mark(text);

    *flags = 0;
    if (!slice_starts_with(text, SLICE("#!"))) return true;
    if (!memchr(text.data, '\n', text.length)) {
        reply_error(reply, "ERR Invalid script shebang");
        return false;
    }
    slice line = slice_take_until(&text, SLICE("\r\n")), engine = slice_take_until(&line, SLICE(" \t"));
    if (!slice_is(engine, "#!lua")) {
        reply_error(reply, "ERR Unexpected engine in script shebang: %.*s", SLICE_QUOTE(engine));
        return false;
    }
    *flags = SCRIPT_HAS_SHEBANG;
    while (line.length) {
        slice word = slice_take_until(&line, SLICE(" \t"));
        if (word.length && !add_option(word, flags, reply)) return false;
    }
    return true;
}

slice shebang_skip(slice text) {
    text = slice_without_byte_order_mark(text);
    const char *end = slice_starts_with(text, SLICE("#!")) ? memchr(text.data, '\n', text.length) : NULL;
    return end ? slice_after(text, (size_t)(end - text.data)) : text;
}
