/* The list of value types. A row gives a type's constant, its operations (see server/store/type_operations.h) and its
 * RDB codec (see server/rdb/value.h). Each of those layers builds its table from this list, so a type that lacks either
 * does not link.
 *
 * A row's position is the type's number on the wire and in files: add at the end. */
#pragma once

#define VALUE_TYPES(ROW)                                                                                               \
    ROW(TYPE_STRING, string_operations, string_codec)                                                                  \
    ROW(TYPE_LIST, list_operations, list_codec)                                                                        \
    ROW(TYPE_SET, set_operations, set_codec)                                                                           \
    ROW(TYPE_SORTED_SET, sorted_set_operations, sorted_set_codec)                                                      \
    ROW(TYPE_HASH, hash_operations, hash_codec)                                                                        \
    ROW(TYPE_STREAM, stream_operations, stream_codec)

#define TYPE_CONSTANT(constant, operations, codec) constant,
typedef enum value_type { VALUE_TYPES(TYPE_CONSTANT) TYPE_COUNT } value_type;
#undef TYPE_CONSTANT
