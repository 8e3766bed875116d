#include "server/rdb/library_payload.h"

#include "server/rdb/footer.h"
#include "server/rdb/input.h"
#include "server/rdb/output.h"

void rdb_write_libraries(buffer *payload, const library_set *libraries) {
    list_each (each, &libraries->libraries, library, node) {
        buffer_append_byte(payload, (char)RDB_LIBRARY);
        rdb_write_string(payload, each->code);
    }
}

void library_payload_write(buffer *payload, const library_set *libraries) {
    rdb_write_libraries(payload, libraries);
    rdb_append_footer(payload, 0, RDB_LIBRARY_VERSION);
}

static bool prepare_next(rdb_input *input, function_engine *engine, buffer *scratch, buffer *problem) {
    uint8_t kind = rdb_read_byte(input);
    if (kind != RDB_LIBRARY) {
        buffer_print(problem, kind == RDB_EARLY_LIBRARY ? "Pre-GA function format not supported"
                                                        : "given type is not a function");
        return false;
    }
    slice code = rdb_read_string(input, scratch, LIBRARIES_LIMIT_BYTES);
    if (input->fault) buffer_print(problem, "Failed loading library payload");
    return !input->fault && functions_prepare(engine, code, RELOAD_LIMIT_MS, false, problem);
}

bool library_payload_prepare(slice payload, function_engine *engine, meter *meter, buffer *problem) {
    unsigned version;
    if (!rdb_take_footer(&payload, &version)) {
        buffer_print(problem, BAD_FOOTER_PROBLEM);
        return false;
    }
    rdb_input input = rdb_input_of_bytes(payload);
    buffer scratch = {.meter = meter};
    bool is_good = true;
    while (is_good && input.offset < input.size_bytes) is_good = prepare_next(&input, engine, &scratch, problem);
    buffer_free(&scratch);
    return is_good;
}
