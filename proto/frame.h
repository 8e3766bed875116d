/* A frame is a length in four bytes, little-endian, and then one protobuf message. */
#pragma once

#include "common/containers/buffer.h"
#include "proto/replication.pb-c.h"

enum { FRAME_HEADER_BYTES = 4 };

void frame_append(buffer *output, const ProtobufCMessage *message);

/* The same bytes, in many parts. */
void frame_write(ProtobufCBuffer *sink, const ProtobufCMessage *message);

/* The size, with its header, of the frame that the input starts with; or the header's size if even that is missing. */
size_t frame_bytes(slice input);

/* Returns NULL if the frame does not hold such a message, or takes far more memory than its size. The result owns
 * copies of its bytes, until frame_release. */
void *frame_unpack(const ProtobufCMessageDescriptor *type, slice frame);

/* For a frame of live records, without copying their data: the result's `data` points into the frame, and has to be
 * zeroed before frame_release. Returns NULL for any other frame, and for one that is encoded in an unusual way. */
Wire__Batch *frame_unpack_records(slice frame);

void frame_release(void *message);

static inline slice slice_of_field(ProtobufCBinaryData field) {
    return (slice){field.len ? (const char *)field.data : "", field.len};
}

static inline ProtobufCBinaryData field_of_slice(slice bytes) {
    return (ProtobufCBinaryData){bytes.length, (uint8_t *)bytes.data};
}

/* Initialisers for a Down or an Up message that holds one alternative, as in DOWN(WELCOME, welcome, &welcome). */
#define DOWN(CASE, field, value)                                                                                       \
    { PROTOBUF_C_MESSAGE_INIT(&wire__down__descriptor), WIRE__DOWN__MESSAGE_##CASE, .field = (value) }
#define UP(CASE, field, value)                                                                                         \
    { PROTOBUF_C_MESSAGE_INIT(&wire__up__descriptor), WIRE__UP__MESSAGE_##CASE, .field = (value) }
