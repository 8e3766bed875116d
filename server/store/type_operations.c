#include "server/store/type_operations.h"

#define OPERATIONS_ROW(constant, operations, codec) [constant] = &(operations),

const type_operations *const operations_by_type[TYPE_COUNT] = {VALUE_TYPES(OPERATIONS_ROW)};
