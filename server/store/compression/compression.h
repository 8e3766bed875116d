/* Compressed values in a store: their dictionaries, reading them, and changing the form of one.
 *
 * A compressed string is an entry of TYPE_COMPRESSED_STRING, whose bytes are those of compressed_value.h. The value of
 * a hash's field has the same bytes, in a cell that says so (types/cell.h). The store does not decide what to compress:
 * it asks its `encoder`. Replicas take values and dictionaries as they come, and decompress only to answer a read. A
 * dictionary's record comes before those of its values, and it is dropped after the last one. */
#pragma once

#include "proto/record.h"
#include "server/store/compression/dictionary_set.h"

struct entry;
struct key_ref;
struct member;
struct store;

/* What nodes need to hold dictionaries and compressed values: see replication/feature_level.h. */
enum { COMPRESSION_FEATURE_LEVEL = 3 };

typedef struct value_encoder {
    /* Is offered each whole string or field of a compressible length that a primary is about to store, also while there
     * is no dictionary. Returns the result of compress_value, which must last until the next call, or an empty slice to
     * leave the value plain. It must not change the store. NULL while compression is off. */
    slice (*encode)(void *context, slice key, slice plain);
    /* Optional: is told of FLUSHALL, so that it can drop its samples and its training. */
    void (*forget)(void *context);
    void *context;
} value_encoder;

typedef struct store_compression {
    value_encoder encoder;
    dictionary_set dictionaries;
    meter dictionary_memory; /* a part of the store's `used` */
    uint64_t version;        /* grows whenever `dictionaries` changes, also by a record, a full sync or a rollback */

    uint64_t decompressions, decompressed_bytes, decode_failures;
    uint64_t made_plain; /* by a change in place */

    struct plain_copy *plain_copies; /* for the running command, the latest first */
    size_t plain_copy_bytes;
    struct plain_copy *recent_copies; /* of store_decompress_for_part */

    /* A bit for each hash of a key that was lately changed in place; or NULL. It is cleared when too many are set. */
    uint64_t *edited;
    size_t edited_count;
} store_compression;

/* On a primary, outside a group: adds a dictionary and returns its id. Returns -1 if no id is free, zstd refuses the
 * bytes, or some node is too old. Without a dictionary nothing is compressed. It evicts nothing: make room first. */
int store_add_dictionary(struct store *store, slice bytes);

/* On a primary, outside a group: drops the dictionary, unless a value still uses it. Returns whether it did. */
bool store_drop_dictionary(struct store *store, int id);

/* For FLUSHALL, once every database is empty. */
void store_flush_dictionaries(struct store *store);

/* It takes a step for each database that has keys. */
compressed_totals store_compressed_totals(const struct store *store);

/* The id of the dictionary that the entry's value needs, or -1. */
int entry_dictionary_id(const struct entry *entry);

typedef enum recode_result {
    RECODE_UNCHANGED, /* it is no string, it is plain and stays so, or it is being changed in place */
    RECODE_COMPRESSED,
    RECODE_MADE_PLAIN,
    RECODE_NO_ROOM, /* it would grow past `maxmemory`, and stays as it is */
    RECODE_DAMAGED, /* it does not decode, and stays as it is */
} recode_result;

/* On a primary, between commands: gives a key's value the form that `encode` now chooses, which is plain if `encode` is
 * NULL. That is neither a write nor a use, here or on a replica, and evicts nothing. The entry may move, but keeps its
 * place in the table. The reference may come from store_ref_of, and its `key` is not valid afterwards. */
recode_result store_recode(struct key_ref *ref);

/* The same for the value of a hash's field, which may have been read from that hash. */
recode_result store_recode_field(struct key_ref *ref, const struct member *field);

/* What is wrong with a value, in words that follow "the value of key K". */
#define DAMAGED_VALUE "is damaged, and does not decompress"

/* Sets `ref->plain` to a plain copy of the key's compressed value, and returns NULL; or says what is wrong. The copy
 * counts as a client's buffer, and lasts until the command ends. */
const char *store_decompress(struct key_ref *ref);

/* The same for any compressed bytes, which it replaces with the copy. */
const char *store_decompress_value(struct store *store, slice *value);

/* Like store_decompress, for a command that uses a part of one value. The copy lasts at least until the next call, and
 * serves later ones for that value, until store_drop_recent_copies or a change of the dictionaries. */
const char *store_decompress_for_part(struct key_ref *ref);
void store_drop_recent_copies(struct store *store);

/* Whether the running command's copies are within their share of the buffer allowance. If not, it should release one.
 */
bool store_may_keep_plain_copies(const struct store *store);

/* Frees the copies that were made since `plain_copy_bytes` was `kept_bytes`. */
void store_release_plain_copies(struct store *store, size_t kept_bytes);

/* The rest is for the store itself. */

void compression_init(struct store *store);
void compression_free(struct store *store);

/* The compressed form that the encoder chooses for a compressible value, or an empty slice. */
slice store_encode(const struct key_ref *ref, slice plain);

/* For the value of a record. It is not decompressed, so its blocks may be damaged. While loading, a live record can
 * come ahead of the chunk with its dictionary. */
bool store_accepts_compressed(const struct store *store, slice bytes, bool is_loading);

record dictionary_record(const value_dictionary *dictionary, int id);
bool store_apply_dictionary_record(struct store *store, const record *record, bool is_loading);

/* At the end of a full sync: replaces the store's dictionaries with those of the loaded one. */
void store_take_dictionaries(struct store *store, struct store *loaded);

/* store_recode leaves such keys plain. The note may be forgotten, and may be taken for that of another key. */
void key_note_edited(const struct key_ref *ref);
bool key_was_edited(const struct key_ref *ref);
