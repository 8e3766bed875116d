#include "server/store/type_operations.h"

#define OPERATIONS_ROW(constant, operations, codec) [constant] = &(operations),

const type_operations *const operations_by_type[ENTRY_TYPE_COUNT] = {
    [TYPE_COMPRESSED_STRING] = &compressed_string_operations, VALUE_TYPES(OPERATIONS_ROW)};
