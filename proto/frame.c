/* Packs and unpacks the length-prefixed protobuf frames of replication links and data files. */
#include "proto/frame.h"

#include <endian.h>
#include <stdlib.h>

/* protobuf-c takes about 60 bytes for each field that it meets, known or not, and copies a message's arrays each time
 * that it occurs again. So both memory and time are bounded by what it may allocate in all. A packed number can grow
 * from one byte to eight, and the spare bytes cover the messages that have many small fields. */
enum { UNPACKED_BYTES_PER_BYTE = 8, UNPACKED_SPARE_BYTES = 16 * MIB, BYTES_PER_ALLOCATION = 16 };

void frame_append(buffer *output, const ProtobufCMessage *message) {
    size_t length = protobuf_c_message_get_packed_size(message);
    uint8_t *frame = buffer_extend(output, FRAME_HEADER_BYTES + length);
    uint32_t header = htole32((uint32_t)length);
    memcpy(frame, &header, sizeof header);
    protobuf_c_message_pack(message, frame + FRAME_HEADER_BYTES);
}

void frame_write(ProtobufCBuffer *sink, const ProtobufCMessage *message) {
    uint32_t header = htole32((uint32_t)protobuf_c_message_get_packed_size(message));
    sink->append(sink, sizeof header, (const uint8_t *)&header);
    protobuf_c_message_pack_to_buffer(message, sink);
}

size_t frame_bytes(slice input) {
    uint32_t header = 0;
    if (input.length >= sizeof header) memcpy(&header, input.data, sizeof header);
    return FRAME_HEADER_BYTES + (size_t)le32toh(header);
}

static void *allocate(void *context, size_t size) {
    size_t *left_bytes = context;
    if (size + BYTES_PER_ALLOCATION > *left_bytes) return NULL;
    *left_bytes -= size + BYTES_PER_ALLOCATION;
    return malloc(size);
}

static void release(void *context, void *block) {
    (void)context;
    free(block);
}

static void *unpack(const ProtobufCMessageDescriptor *type, slice body) {
    size_t left_bytes = UNPACKED_BYTES_PER_BYTE * body.length + UNPACKED_SPARE_BYTES;
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, release, &left_bytes}, body.length,
                                     (const uint8_t *)body.data);
}

void *frame_unpack(const ProtobufCMessageDescriptor *type, slice frame) {
    return unpack(type, slice_after(frame, FRAME_HEADER_BYTES));
}

/* protobuf-c copies every field that it unpacks, so the one that must not be copied is cut out beforehand. */

static bool take_varint(slice *bytes, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; bytes->length && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)bytes->data[0];
        *bytes = slice_after(*bytes, 1);
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

/* Takes one length-delimited field. All fields up to a batch's `data` are of that kind. */
static bool take_field(slice *bytes, uint64_t *number, slice *content) {
    uint64_t tag, length;
    if (!take_varint(bytes, &tag) || (tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) return false;
    if (!take_varint(bytes, &length) || length > bytes->length) return false;
    *number = tag >> 3;
    *content = slice_first(*bytes, length);
    *bytes = slice_after(*bytes, length);
    return true;
}

Wire__Batch *frame_unpack_records(slice frame) {
    slice rest = slice_after(frame, FRAME_HEADER_BYTES), body, data;
    uint64_t number,
        data_number = protobuf_c_message_descriptor_get_field_by_name(&wire__batch__descriptor, "data")->id;
    if (!take_field(&rest, &number, &body) || number != WIRE__DOWN__MESSAGE_RECORDS || rest.length) return NULL;
    slice before;
    rest = body;
    do {
        before = slice_first(body, body.length - rest.length);
        if (!take_field(&rest, &number, &data)) return NULL;
    } while (number != data_number);

    buffer others = {0};
    buffer_append(&others, before);
    buffer_append(&others, rest);
    Wire__Batch *records = unpack(&wire__batch__descriptor, buffer_slice(&others));
    buffer_free(&others);
    if (!records || records->data.data) {
        frame_release(records);
        return NULL;
    }
    records->data = field_of_slice(data);
    return records;
}

void frame_release(void *message) { protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){.free = release}); }
