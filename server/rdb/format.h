/* The numbers of Redis's RDB format, which its files and its DUMP payloads share. */
#pragma once

#include "common/basics.h"

/* Valkey left Redis's line of versions after 11, and from there the two give new numbers different meanings. */
enum { RDB_NEWEST_REDIS_VERSION = 14, RDB_VALKEY_VERSION = 80 };

static inline bool rdb_version_is_known(uint64_t version) {
    return version <= RDB_NEWEST_REDIS_VERSION || version == RDB_VALKEY_VERSION;
}

enum { RDB_CHECKSUM_BYTES = 8 };

/* The first versions with each of these. Every server from Redis 5 on reads the plain one. */
enum { RDB_PLAIN_VERSION = 9, RDB_LIBRARY_VERSION = 10, RDB_STREAM_3_VERSION = 11, RDB_EXPIRING_HASH_VERSION = 12 };

/* The server that a file is written for. It matters only to hashes whose fields have deadlines. */
typedef enum rdb_target { FOR_REDIS, FOR_VALKEY } rdb_target;

/* The auxiliary field by which Lapse knows its own exports, and the one with the time of writing, in Unix seconds. */
#define RDB_LAPSE_FIELD "lapse-ver"
#define RDB_TIME_FIELD "ctime"

/* The byte in front of a value: its type and encoding. */
typedef enum rdb_kind {
    RDB_STRING = 0,
    RDB_LIST = 1,
    RDB_SET = 2,
    RDB_SORTED_SET_TEXT = 3,
    RDB_HASH = 4,
    RDB_SORTED_SET = 5,
    RDB_HASH_ZIPMAP = 9,
    RDB_LIST_ZIPLIST = 10,
    RDB_SET_INTSET = 11,
    RDB_SORTED_SET_ZIPLIST = 12,
    RDB_HASH_ZIPLIST = 13,
    RDB_LIST_OF_ZIPLISTS = 14,
    RDB_STREAM = 15,
    RDB_HASH_LISTPACK = 16,
    RDB_SORTED_SET_LISTPACK = 17,
    RDB_LIST_OF_NODES = 18,
    RDB_STREAM_2 = 19,
    RDB_SET_LISTPACK = 20,
    RDB_STREAM_3 = 21,
    /* Hashes whose fields have deadlines. The first is Valkey's too, in another layout. In Redis, the first two are of
     * the release candidates of 7.4. */
    RDB_EARLY_EXPIRING_HASH = 22,
    RDB_EARLY_EXPIRING_HASH_LISTPACK = 23,
    RDB_EXPIRING_HASH = 24,
    RDB_EXPIRING_HASH_LISTPACK = 25,
    RDB_STREAM_4 = 26,
    RDB_STREAM_5 = 27,
} rdb_kind;

/* A node of a list is one element or a listpack. */
enum { RDB_PLAIN_NODE = 1, RDB_PACKED_NODE = 2 };

/* The version that DUMP states for a kind. */
static inline unsigned rdb_version_for(uint8_t kind) {
    return kind == RDB_EXPIRING_HASH ? RDB_EXPIRING_HASH_VERSION
           : kind == RDB_STREAM_3    ? RDB_STREAM_3_VERSION
                                     : RDB_PLAIN_VERSION;
}

/* The byte in front of a library's code. The second is of the release candidates of Redis 7.0. */
enum { RDB_LIBRARY = 245, RDB_EARLY_LIBRARY = 246 };

/* The byte in front of an item of a file that is not a key. */
typedef enum opcode {
    OP_KEY_METADATA = 243, /* in Valkey: a slot that is being imported */
    OP_SLOT_SIZES,
    OP_LIBRARY = RDB_LIBRARY,
    OP_EARLY_LIBRARY = RDB_EARLY_LIBRARY,
    OP_MODULE_DATA,
    OP_IDLE_SECONDS,
    OP_FREQUENCY,
    OP_AUXILIARY,
    OP_TABLE_SIZES,
    OP_DEADLINE_MS,
    OP_DEADLINE_SECONDS,
    OP_DATABASE,
    OP_END,
} opcode;

/* A length's first byte. A byte below 0x40 is the length itself. The last four mark a string that is an integer or
 * compressed. */
enum {
    RDB_LENGTH_14_BITS = 0x40,
    RDB_LENGTH_32_BITS = 0x80,
    RDB_LENGTH_64_BITS = 0x81,
    RDB_INTEGER_8_BITS = 0xc0,
    RDB_INTEGER_16_BITS = 0xc1,
    RDB_INTEGER_32_BITS = 0xc2,
    RDB_COMPRESSED = 0xc3,
};
