/* The payloads of FUNCTION DUMP and FUNCTION RESTORE: the code of each library, as in an RDB file, and a footer. */
#pragma once

#include "server/script/functions.h"

/* Without the footer. */
void rdb_write_libraries(buffer *payload, const library_set *libraries);

void library_payload_write(buffer *payload, const library_set *libraries);

/* Calls functions_prepare for each library. If it fails, it appends why to `problem`. */
bool library_payload_prepare(slice payload, function_engine *engine, meter *meter, buffer *problem);
