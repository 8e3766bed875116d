#include "server/rdb/value.h"

#include <stdio.h>

#include "server/rdb/output.h"

#define CODEC_ROW(constant, operations, codec) [constant] = &(codec),

static const rdb_codec *const codecs[TYPE_COUNT] = {VALUE_TYPES(CODEC_ROW)};

static const rdb_codec *codec_of_kind(uint8_t kind, unsigned version) {
    for (value_type type = 0; type < TYPE_COUNT; type++)
        if (codecs[type]->reads(type, kind, version)) return codecs[type];
    return NULL;
}

const char *rdb_unsupported_kind(uint8_t kind, unsigned version) {
    static const char *const names[] = {
        [6] = "a module's value",
        [7] = "a module's value",
        [28] = "an array",
    };
    enum { VALKEY_KINDS = 23 };
    if (codec_of_kind(kind, version)) return NULL;
    bool is_named = kind < (version == RDB_VALKEY_VERSION ? VALKEY_KINDS : COUNT_OF(names)) && names[kind];
    return is_named ? names[kind] : "a value of an unknown kind";
}

rdb_value rdb_value_reader(rdb_input *input, meter *meter) {
    return (rdb_value){input, .name.meter = meter, .scratch.meter = meter, .notes.meter = meter,
                       .state_memory.meter = meter};
}

void rdb_value_free(rdb_value *value) {
    buffer_free(&value->name);
    buffer_free(&value->scratch);
    buffer_free(&value->notes);
    buffer_free(&value->state_memory);
}

void rdb_value_begin(rdb_value *value, uint8_t kind, unsigned version) {
    value->codec = codec_of_kind(kind, version);
    value->kind = kind;
    value->version = version;
    value->feature_level = value->codec->feature_level ? value->codec->feature_level(kind, version) : 0;
    value->parts_read = 0;
    size_t state_bytes = value->codec->state_bytes;
    value->state = memset(buffer_reserve(&value->state_memory, state_bytes), 0, state_bytes);
}

bool rdb_value_next(rdb_value *value) {
    if (!value->codec || !value->codec->read_part(value) || value->input->fault) return false;
    value->parts_read++;
    return true;
}

key_ref *whole_target_claim(const whole_target *target) {
    journal *journal = &target->ref->store->journal;
    if (!target->ref->entry) return target->ref;
    event label = journal->label;
    journal_label(journal, EVENT_NEW);
    store_announce(target->ref);
    journal_label(journal, label);
    return target->ref;
}

void rdb_write_kind(buffer *payload, rdb_kind kind, const entry *entry, const rdb_style *style) {
    buffer_append_byte(payload, (char)kind);
    if (style->has_key) rdb_write_string(payload, entry_key(entry));
}

void rdb_write_decompressed(buffer *payload, const entry *entry, slice value, const rdb_style *style) {
    size_t length = compressed_plain_length(value);
    rdb_write_length(payload, length);
    if (dictionary_set_decode(style->dictionaries, value, buffer_reserve(payload, length)))
        payload->length += length;
    else
        snprintf(style->damage, RDB_DAMAGE_BYTES, "the value of key '%.*s' " DAMAGED_VALUE,
                 SLICE_QUOTE(entry_key(entry)));
}

void rdb_value_write(buffer *payload, const entry *entry, const rdb_style *style) {
    if (entry_is_compressed(entry)) {
        rdb_write_kind(payload, RDB_STRING, entry, style);
        rdb_write_decompressed(payload, entry, entry_string(entry), style);
        return;
    }
    codecs[entry->type]->write(payload, entry, style);
}
