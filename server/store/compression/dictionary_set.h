/* The zstd dictionaries that values are compressed with, by id, and the coding of one value.
 *
 * A dictionary never changes, and is counted by reference: the store's set has one, and so has an undo step or an
 * export that needs it. Only the command thread uses these. compression.h changes the store's set. */
#pragma once

#include "common/containers/buffer.h"
#include "server/store/compression/compressed_value.h"

struct ZSTD_CCtx_s;
struct ZSTD_CDict_s;

typedef struct value_dictionary {
    slice bytes;        /* as trained */
    int64_t created_ms; /* on the cluster clock */
    uint64_t serial;    /* tells it from all others that its store has had under the same id. It is never 0. */
    size_t references, held_bytes;
    struct ZSTD_DDict_s *prepared;
} value_dictionary;

/* Zeroed, it is empty. */
typedef struct dictionary_set {
    value_dictionary *by_id[DICTIONARY_LIMIT]; /* NULL where there is none */
    int count;
    meter *meter;                /* is charged for the dictionaries and the decoder; or NULL */
    struct ZSTD_DCtx_s *decoder; /* while there is a dictionary */
    size_t decoder_bytes;
} dictionary_set;

/* Copies the bytes, and gives the caller one reference. NULL if they are too many, or zstd finds them damaged. */
value_dictionary *value_dictionary_create(slice bytes, int64_t created_ms);
void value_dictionary_release(value_dictionary *dictionary);

/* Puts a dictionary, or none, under the id. The set takes the caller's reference, and returns its own to the old one.
 */
value_dictionary *dictionary_set_exchange(dictionary_set *set, int id, value_dictionary *dictionary);

/* Makes an empty set refer to all the dictionaries of another. */
void dictionary_set_share(dictionary_set *set, const dictionary_set *from);
void dictionary_set_clear(dictionary_set *set);

/* Writes exactly compressed_plain_length() bytes to `plain`, or returns false, having written no more than that. */
bool dictionary_set_decode(const dictionary_set *set, slice compressed, char *plain);

/* Compresses a value of a compressible length with `prepared`, which was made from the dictionary that has this id. The
 * result lies in `output`, whose contents it replaces. It is empty if it would not be shorter than the value. Any
 * thread may call this, with a context and a buffer of its own. */
slice compress_value(struct ZSTD_CCtx_s *context, const struct ZSTD_CDict_s *prepared, int id, slice plain,
                     buffer *output);
