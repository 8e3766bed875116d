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

void *frame_unpack(const ProtobufCMessageDescriptor *type, slice frame) {
    slice body = slice_after(frame, FRAME_HEADER_BYTES);
    size_t left_bytes = UNPACKED_BYTES_PER_BYTE * body.length + UNPACKED_SPARE_BYTES;
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, release, &left_bytes}, body.length,
                                     (const uint8_t *)body.data);
}

void frame_release(void *message) { protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){.free = release}); }
