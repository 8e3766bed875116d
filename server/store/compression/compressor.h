/* The store's encoder on a primary with `value-compression`: compresses each value with the newest dictionary of its
 * kind, learns which values do not shrink, and notices when a kind needs a new dictionary. trainer.h makes those, and
 * recoder.h deals with the values that are already there.
 *
 * All that it needs follows from the store's dictionaries, so a promoted replica or a restarted node carries on. */
#pragma once

#include "server/store/compression/training.h"
#include "server/store/store.h"

/* A dictionary's ages: a successor is trained, then its values are recoded, and by the last it must be gone. */
enum {
    DICTIONARY_REPLACED_MS = 22 * 3600 * 1000,
    DICTIONARY_RETIRED_MS = 23 * 3600 * 1000,
    DICTIONARY_OVERDUE_MS = 24 * 3600 * 1000,
};

/* After several values in a row that did not shrink, more and more of a group's values are skipped between tries. */
typedef struct value_group {
    uint8_t failures, skips_left;
} value_group;

typedef struct kind_state {
    /* The dictionary in use, if `prepared` is set. */
    struct ZSTD_CDict_s *prepared;
    int id;
    uint64_t serial;

    /* Stored size over plain size, as the last training measured it. It is 0 if there has been none on this node. */
    size_t expected_permille;
    /* If the dictionary came from a small sample: how much more is to be written before it is trained again. Else 0. */
    size_t provisional_bytes;
    struct {
        size_t values, plain_bytes, stored_bytes;
    } window; /* the latest writes */
    value_group groups[GROUPS_PER_KIND];
} kind_state;

typedef struct compressor {
    store *store;
    const cluster_clock *clock;

    bool is_active;        /* the option is on, and the node is a primary */
    uint64_t seen_version; /* of the store's dictionaries */
    uint64_t resets;       /* grows when all is forgotten, which outdates a training under way */
    kind_state kinds[VALUE_KINDS];
    struct ZSTD_CCtx_s *context;
    size_t context_bytes;
    buffer output;

    /* Its part in the work of the other two. */
    uint32_t needy_kinds;      /* a bit for each that needs a training */
    training *sampling;        /* is offered the values that are written; or NULL */
    uint32_t retiring;         /* a bit for each dictionary whose values must all be recoded */
    bool has_values_to_recode; /* some may shrink, or shrink further */
    bool is_recoding;          /* the value on offer is an old one */

    uint64_t attempts, failures, skips, spent_us;
} compressor;

/* It must not move afterwards. */
void compressor_init(compressor *compressor, store *store, const cluster_clock *clock);

/* Frees all that it holds. It can be used again. */
void compressor_reset(compressor *compressor);

/* Between commands: follows the option, the role, and the store's dictionaries. */
void compressor_follow(compressor *compressor);

/* The same, several times a second, with the dictionaries' ages too. */
void compressor_review(compressor *compressor);

static inline int64_t dictionary_age_ms(const store *store, int id) {
    return store->now->ms - store->compression.dictionaries.by_id[id]->created_ms;
}

/* Whether new values are compressed with this dictionary, which must exist. */
bool compressor_uses(const compressor *compressor, int id);

/* Whether values of this kind that are held in so many bytes have gained much less than expected. */
bool compressor_finds_poor(const compressor *compressor, int kind, size_t plain_bytes, size_t stored_bytes);

/* Compresses with the kind's dictionary, and learns nothing. The result lasts until the next call. It is empty if there
 * is no dictionary, or the gain is not worth decompressing for. */
slice compressor_try(compressor *compressor, int kind, slice plain);

/* The plain bytes of a compressed value, in `plain`, whose contents they replace. Empty if it does not decode. */
slice compressor_decode(const compressor *compressor, slice compressed, buffer *plain);
