/* Redis's format, as a file to import or as a payload for RESTORE or FUNCTION RESTORE. The first byte is a `form`.
 *
 * A RESTORE that is refused must change nothing. One that works must give what importing the same value gives, and what
 * DUMP and RESTORE make of that again. Commands must work on the result, and a replica must arrive at the same. */
#include "proto/reply.h"
#include "server/rdb/crc64.h"
#include "server/rdb/format.h"
#include "server/rdb/import.h"
#include "tests/fuzz/nodes.h"

typedef enum form {
    WHOLE_FILE,
    FILE_WITHOUT_CHECKSUM,
    WHOLE_PAYLOAD,
    BARE_VALUE, /* its kind and its bytes, to which the version and the checksum are added */
    LIBRARIES,  /* the same, for FUNCTION RESTORE */
    FORM_COUNT,
} form;

#define HEADER "REDIS0011"
#define VERSION "\x0b\0"
#define END "\xff"

static void append_checksum(buffer *bytes) {
    uint64_t checksum = htole64(crc64(0, buffer_slice(bytes)));
    buffer_append(bytes, (slice){(const char *)&checksum, sizeof checksum});
}

static bool import_file(cluster *cluster, slice file) {
    importer *importer = import_open_bytes(cluster_node(cluster, PRIMARY)->store, file);
    import_state state = IMPORT_RUNNING;
    while (state == IMPORT_RUNNING) state = import_step(importer);
    import_progress progress = import_progress_of(importer);
    EXPECT(progress.read_bytes <= file.length);
    if (state == IMPORT_DONE)
        ck_assert_uint_eq(progress.keys, cluster_keys_held(cluster, PRIMARY));
    else
        ck_assert_msg(!strpbrk(import_problem(importer), "\n"), "The problem is not one line");
    import_close(importer);
    return state == IMPORT_DONE;
}

static bool is_accepted(cluster *cluster, const slice *words, size_t count) {
    caller *caller = cluster->machines[PRIMARY].caller;
    reply request = {caller->output, 2};
    reply_array(&request, count);
    for (size_t i = 0; i < count; i++) reply_bulk(&request, words[i]);
    caller->output = request.bytes;
    return strcmp(cluster_await_reply(cluster, caller), "OK") == 0;
}

static bool restore(cluster *cluster, slice payload) {
    const slice words[] = {SLICE("RESTORE"), SLICE("k"), SLICE("0"), payload, SLICE("REPLACE")};
    return is_accepted(cluster, words, COUNT_OF(words));
}

static bool restore_libraries(cluster *cluster, slice payload) {
    uint64_t digest = cluster_digest(cluster, PRIMARY);
    const slice words[] = {SLICE("FUNCTION"), SLICE("RESTORE"), payload};
    bool is_restored = is_accepted(cluster, words, COUNT_OF(words));
    if (!is_restored) ck_assert_uint_eq(cluster_digest(cluster, PRIMARY), digest);
    return is_restored;
}

/* A hash whose fields are all dead leaves no key. */
static void expect_to_dump_and_restore(cluster *cluster) {
    if (!cluster_keys_held(cluster, PRIMARY)) return;
    uint64_t digest = cluster_digest(cluster, PRIMARY);
    buffer payload = {0};
    cluster_run(cluster, PRIMARY, "DUMP k");
    buffer_append(&payload, buffer_slice(&cluster->machines[PRIMARY].caller->shown));
    cluster_run(cluster, PRIMARY, "DEL k");
    EXPECT(restore(cluster, buffer_slice(&payload)));
    ck_assert_uint_eq(cluster_digest(cluster, PRIMARY), digest);
    buffer_free(&payload);
}

static void expect_to_import_the_same(cluster *cluster, slice value) {
    uint64_t digest = cluster_digest(cluster, PRIMARY);
    buffer file = {0};
    buffer_print(&file, HEADER "%c\1k", take_byte(&value));
    buffer_append(&file, value);
    buffer_append(&file, SLICE(END));
    append_checksum(&file);
    cluster_run(cluster, PRIMARY, "DEL k");
    EXPECT(import_file(cluster, buffer_slice(&file)));
    cluster_run(cluster, PRIMARY, "EXISTS k"); /* in this turn, fields that were imported dead are reclaimed */
    ck_assert_uint_eq(cluster_digest(cluster, PRIMARY), digest);
    buffer_free(&file);
}

static bool try_payload(cluster *cluster, slice payload) {
    cluster_run(cluster, PRIMARY, "SET k before");
    uint64_t digest = cluster_digest(cluster, PRIMARY);
    bool is_restored = restore(cluster, payload);
    if (is_restored)
        expect_to_dump_and_restore(cluster);
    else
        ck_assert_uint_eq(cluster_digest(cluster, PRIMARY), digest);
    return is_restored;
}

/* Starting nodes takes far longer than reading an input, so the same ones serve all, and are emptied after each. */
void fuzz_try(slice input) {
    static cluster *cluster;
    if (!cluster) cluster = nodes_keep_until_exit(nodes_start(1));
    form form = take_byte(&input) % FORM_COUNT;
    buffer bytes = {0};
    buffer_append(&bytes, input);
    if (form >= BARE_VALUE) buffer_append(&bytes, SLICE(VERSION));
    if (form >= BARE_VALUE || form == FILE_WITHOUT_CHECKSUM) append_checksum(&bytes);
    buffer_shrink(&bytes); /* so that ASan sees a read past the end */

    bool (*try_bytes)(struct cluster *, slice) = form >= WHOLE_PAYLOAD ? try_payload : import_file;
    if (form == LIBRARIES) try_bytes = restore_libraries;
    if (try_bytes(cluster, buffer_slice(&bytes))) {
        if (form == BARE_VALUE) expect_to_import_the_same(cluster, input);
        nodes_exercise(cluster, PRIMARY);
        cluster_expect_same_data(cluster);
    }
    buffer_free(&bytes);
    cluster_run(cluster, PRIMARY, "FLUSHALL\nFUNCTION FLUSH");
    cluster_settle(cluster);
    nodes_expect_agreement(cluster, REPLICA(0), PRIMARY);
    ck_assert_uint_eq(cluster_node(cluster, PRIMARY)->account.data.bytes, 0);
}

/* Each packed one holds a name and a number, so that it serves for any type. */
#define ZIPLIST                                                                                                        \
    "\x16"                                                                                                             \
    "\x16\0\0\0"                                                                                                       \
    "\x13\0\0\0"                                                                                                       \
    "\4\0"                                                                                                             \
    "\0\1x"                                                                                                            \
    "\3\xf2"                                                                                                           \
    "\2\xc0\1\2"                                                                                                       \
    "\4\xf3" END
#define LISTPACK                                                                                                       \
    "\x12"                                                                                                             \
    "\x12\0\0\0"                                                                                                       \
    "\4\0"                                                                                                             \
    "\x81x\2"                                                                                                          \
    "\1\1"                                                                                                             \
    "\xf1\1\2\3"                                                                                                       \
    "\2\1" END

/* One node with the entries 1-0 and 2-0, of which the second has names of its own. Then a group, and a consumer with
 * the pending entry 1-0. */
#define RAW_ID "\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0"
#define UNIX_MS "\0\0\0\0\0\1\0\0"
#define STREAM_NODES                                                                                                   \
    "\1\x10" RAW_ID "\x2c\x2c\0\0\0\x11\0"                                                                             \
    "\2\1\0\1\1\1\x81x\2\0\1"                                                                                          \
    "\2\1\0\1\0\1\7\1\4\1"                                                                                             \
    "\0\1\1\1\0\1\1\1\x81y\2\x81z\2\6\1" END "\2\2\0"
#define STREAM_GROUP                                                                                                   \
    "\1\0\0\0\2"                                                                                                       \
    "\1\1x\1\0\1\1" RAW_ID UNIX_MS "\1\1\1y" UNIX_MS UNIX_MS "\1" RAW_ID

static void offer(form form, slice first, slice second) {
    buffer input = {0};
    buffer_append_byte(&input, (char)form);
    buffer_append(&input, first);
    buffer_append(&input, second);
    fuzz_offer_seed(buffer_slice(&input));
    buffer_free(&input);
}

void fuzz_prepare(void) {
    const struct {
        char kind;
        slice bytes;
    } values[] = {
        {RDB_STRING, SLICE("\4text")},
        {RDB_STRING, SLICE("\xc2\1\2\3\4")},
        {RDB_STRING, SLICE("\xc3\5\x14\0x\xe0\x0a\0")},
        {RDB_LIST, SLICE("\2\1x\xc0\7")},
        {RDB_SET, SLICE("\2\x40\1x\xc1\1\2")},
        {RDB_SORTED_SET_TEXT, SLICE("\2\1x\3"
                                    "1.5\1y\xfe")},
        {RDB_HASH, SLICE("\x80\0\0\0\1\1x\1y")},
        {RDB_SORTED_SET, SLICE("\1\1x\0\0\0\0\0\0\xf0\x3f")},
        {RDB_HASH_ZIPMAP, SLICE("\x08\1\1x\1\1y " END)},
        {RDB_LIST_ZIPLIST, SLICE(ZIPLIST)},
        {RDB_SET_INTSET, SLICE("\x0c\2\0\0\0\2\0\0\0\1\0\2\0")},
        {RDB_SORTED_SET_ZIPLIST, SLICE(ZIPLIST)},
        {RDB_HASH_ZIPLIST, SLICE(ZIPLIST)},
        {RDB_LIST_OF_ZIPLISTS, SLICE("\2" ZIPLIST ZIPLIST)},
        {RDB_HASH_LISTPACK, SLICE(LISTPACK)},
        {RDB_SORTED_SET_LISTPACK, SLICE(LISTPACK)},
        {RDB_LIST_OF_NODES, SLICE("\2\2" LISTPACK "\1\1x")},
        {RDB_SET_LISTPACK, SLICE(LISTPACK)},
        {RDB_EARLY_EXPIRING_HASH, SLICE("\2\0\1x\1y\x81\0\0\2\0\0\0\0\0\1y\1z")},
        {RDB_EXPIRING_HASH, SLICE("\0\0\0\0\0\2\0\0\2\0\1x\1y\5\1y\1z")},
        {RDB_EXPIRING_HASH_LISTPACK, SLICE("\0\0\0\0\0\2\0\0\x0d\x0d\0\0\0\3\0\1\1\2\1\3\1" END)},
        {RDB_STREAM, SLICE(STREAM_NODES "\1\1x\1\0\0\0")},
        {RDB_STREAM_3, SLICE(STREAM_NODES STREAM_GROUP)},
        {RDB_STREAM_5, SLICE(STREAM_NODES STREAM_GROUP "\0\1\1\1\1p\1\1i\1\0\1\0")},
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) offer(BARE_VALUE, (slice){&values[i].kind, 1}, values[i].bytes);

    /* A note, a database with its sizes, and keys with a deadline, an idle time and a frequency. */
    slice items = SLICE("\xfa\4note\xc0\1"
                        "\xfe\1\xfb\3\1"
                        "\xfc\0\0\0\0\0\2\0\0"
                        "\0\1x\1y"
                        "\xf8\5"
                        "\x10\1y" LISTPACK "\xf9\5\xfd\1\0\0\0"
                        "\1\1z\1\1x" END);
    offer(FILE_WITHOUT_CHECKSUM, SLICE(HEADER), items);
    offer(FILE_WITHOUT_CHECKSUM, SLICE("VALKEY080"), items);
    offer(WHOLE_FILE, SLICE("REDIS0004"), items);
    slice library = SLICE("\xf5\x40\x74#!lua name='a'\nredis.register_function{function_name='x',description='y',"
                          "flags={'no-writes'},callback=function()end}");
    offer(LIBRARIES, library, SLICE(""));
    buffer file = {0};
    buffer_append(&file, SLICE(HEADER));
    buffer_append(&file, library);
    offer(FILE_WITHOUT_CHECKSUM, buffer_slice(&file), items);
    buffer_free(&file);
    /* A module's data with a field of each kind, and the mark that ends a diskless sync. */
    offer(WHOLE_FILE, SLICE("REDIS0004\xf7\x3f\2\1\1\7\3four\4eight...\5\1x\0" END),
          SLICE("0123456789abcdef0123456789abcdef01234567"));
    fuzz_offer_words(
        "\xff\xff\xff\xff\xff\xff\xff\x7f \x81\xff\xff\xff\xff\xff\xff\xff\xff \x80\x7f\xff\xff\xff nan inf HYLL");
}
