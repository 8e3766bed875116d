#include "server/store/compression/dictionary_set.h"

#include <zstd.h>

/* RFC 8878, 3.1.1: the magic number; no content size, checksum or dictionary id; a window of 2 MB. */
static const char frame_header[] = {'\x28', '\xb5', '\x2f', '\xfd', 0, 0x58};

enum { MAGIC_BYTES = 4, STACK_FRAME_BYTES = 8 * KIB };

value_dictionary *value_dictionary_create(slice bytes, int64_t created_ms) {
    if (!bytes.length || bytes.length > DICTIONARY_LIMIT_BYTES) return NULL;
    ZSTD_DDict *prepared = ZSTD_createDDict(bytes.data, bytes.length);
    if (!prepared) return NULL;
    size_t size = sizeof(value_dictionary) + bytes.length;
    value_dictionary *created = memory_allocate(NULL, size);
    *created = (value_dictionary){
        .bytes = {memcpy(created + 1, bytes.data, bytes.length), bytes.length},
        .created_ms = created_ms,
        .references = 1,
        .held_bytes = memory_footprint(size) + ZSTD_sizeof_DDict(prepared),
        .prepared = prepared,
    };
    return created;
}

void value_dictionary_release(value_dictionary *dictionary) {
    if (!dictionary || --dictionary->references) return;
    ZSTD_freeDDict(dictionary->prepared);
    memory_free(NULL, dictionary, sizeof *dictionary + dictionary->bytes.length);
}

static void fit_decoder(dictionary_set *set) {
    if (set->count && !set->decoder) {
        set->decoder = ZSTD_createDCtx();
        set->decoder_bytes = ZSTD_sizeof_DCtx(set->decoder);
        meter_add(set->meter, set->decoder_bytes);
    } else if (!set->count && set->decoder) {
        ZSTD_freeDCtx(set->decoder);
        set->decoder = NULL;
        meter_subtract(set->meter, set->decoder_bytes);
    }
}

value_dictionary *dictionary_set_exchange(dictionary_set *set, int id, value_dictionary *dictionary) {
    value_dictionary *old = set->by_id[id];
    set->by_id[id] = dictionary;
    set->count += (dictionary != NULL) - (old != NULL);
    if (old) meter_subtract(set->meter, old->held_bytes);
    if (dictionary) meter_add(set->meter, dictionary->held_bytes);
    fit_decoder(set);
    return old;
}

void dictionary_set_share(dictionary_set *set, const dictionary_set *from) {
    for (int id = 0; id < DICTIONARY_LIMIT; id++) {
        if (from->by_id[id]) from->by_id[id]->references++;
        dictionary_set_exchange(set, id, from->by_id[id]);
    }
}

void dictionary_set_clear(dictionary_set *set) {
    for (int id = 0; id < DICTIONARY_LIMIT; id++) value_dictionary_release(dictionary_set_exchange(set, id, NULL));
}

bool dictionary_set_decode(const dictionary_set *set, slice compressed, char *plain) {
    const value_dictionary *dictionary = set->by_id[compressed_dictionary_id(compressed)];
    if (!dictionary || !set->decoder) return false;
    slice blocks = slice_after(compressed, COMPRESSED_HEADER_BYTES);
    size_t length = compressed_plain_length(compressed), size = sizeof frame_header + blocks.length;
    char on_stack[STACK_FRAME_BYTES], *frame = size <= sizeof on_stack ? on_stack : memory_allocate(NULL, size);
    slice_copy(mempcpy(frame, frame_header, sizeof frame_header), blocks);
    /* zstd would go on to a second frame, and even to one in a format of its early releases. */
    bool is_sound =
        ZSTD_findFrameCompressedSize(frame, size) == size &&
        ZSTD_decompress_usingDDict(set->decoder, plain, length, frame, size, dictionary->prepared) == length;
    if (frame != on_stack) memory_free(NULL, frame, size);
    return is_sound;
}

/* The descriptor says which of the header's fields there are. */
static size_t frame_header_bytes(const char *frame) {
    static const uint8_t id_bytes[] = {0, 1, 2, 4}, size_bytes[] = {0, 2, 4, 8};
    uint8_t descriptor = (uint8_t)frame[MAGIC_BYTES];
    bool is_single_segment = descriptor & 0x20;
    size_t content_size_bytes = MAX((size_t)size_bytes[descriptor >> 6], (size_t)is_single_segment);
    return MAGIC_BYTES + 1 + (size_t)!is_single_segment + id_bytes[descriptor & 3] + content_size_bytes;
}

slice compress_value(ZSTD_CCtx *context, const ZSTD_CDict *prepared, int id, slice plain, buffer *output) {
    output->length = 0;
    size_t room = ZSTD_compressBound(plain.length);
    char *frame = buffer_reserve(output, room);
    size_t size = ZSTD_compress_usingCDict(context, frame, room, plain.data, plain.length, prepared);
    if (ZSTD_isError(size)) return SLICE("");
    size_t start = frame_header_bytes(frame) - COMPRESSED_HEADER_BYTES;
    size_t header = (plain.length - 1) | (size_t)id << COMPRESSED_LENGTH_BITS;
    for (size_t i = 0; i < COMPRESSED_HEADER_BYTES; i++) frame[start + i] = (char)(header >> 8 * i);
    return size - start < plain.length ? (slice){frame + start, size - start} : SLICE("");
}
