#include "proto/frame.h"

#include <endian.h>

void frame_append(buffer *output, const ProtobufCMessage *message) {
    size_t length = protobuf_c_message_get_packed_size(message);
    uint8_t *frame = buffer_extend(output, FRAME_HEADER_BYTES + length);
    uint32_t header = htole32((uint32_t)length);
    memcpy(frame, &header, sizeof header);
    protobuf_c_message_pack(message, frame + FRAME_HEADER_BYTES);
}

size_t frame_bytes(slice input) {
    uint32_t header = 0;
    if (input.length >= sizeof header) memcpy(&header, input.data, sizeof header);
    return FRAME_HEADER_BYTES + (size_t)le32toh(header);
}

void *frame_unpack(const ProtobufCMessageDescriptor *type, slice frame) {
    slice body = slice_after(frame, FRAME_HEADER_BYTES);
    return protobuf_c_message_unpack(type, NULL, body.length, (const uint8_t *)body.data);
}

void frame_release(void *message) { protobuf_c_message_free_unpacked(message, NULL); }
