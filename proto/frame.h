/* A frame is a length in four bytes, little-endian, and then one protobuf message. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/buffer.h"

enum { FRAME_HEADER_BYTES = 4 };

void frame_append(buffer *output, const ProtobufCMessage *message);

/* The size, with its header, of the frame that the input starts with; or the header's size if even that is missing. */
size_t frame_bytes(slice input);

/* Returns NULL if the frame does not hold such a message. The result owns copies of its bytes, until frame_release. */
void *frame_unpack(const ProtobufCMessageDescriptor *type, slice frame);
void frame_release(void *message);

static inline slice slice_of_field(ProtobufCBinaryData field) {
    return (slice){field.len ? (const char *)field.data : "", field.len};
}

static inline ProtobufCBinaryData field_of_slice(slice bytes) {
    return (ProtobufCBinaryData){bytes.length, (uint8_t *)bytes.data};
}
