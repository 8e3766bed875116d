/* A file is its magic and version, then items that each start with an opcode or a value's kind, then a checksum. */
#include "server/rdb/import.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/number.h"
#include "common/word_list.h"
#include "common/words.h"
#include "server/rdb/value.h"
#include "server/script/sha.h"
#include "server/store/eviction/usage.h"

enum { STEP_ITEMS = 256, STEP_BYTES = 64 * KIB };
enum { HEADER_BYTES = 9, VERSION_OF_REDIS_6 = 9, FIRST_VERSION_WITH_CHECKSUM = 5, SYNC_MARK_BYTES = 40 };
enum { MODULE_NAME_LETTERS = 9, NAMED_MODULES = 32 };

/* A module's own data is a run of fields, each behind one of these. */
typedef enum module_field {
    MODULE_END,
    MODULE_SIGNED,
    MODULE_UNSIGNED,
    MODULE_FLOAT,
    MODULE_DOUBLE,
    MODULE_STRING,
} module_field;

#define SAVE_AGAIN "run SAVE there, and import the new file"

/* What the items in front of a key say about it. */
typedef struct key_attributes {
    int64_t deadline_ms;
    past_usage usage;
} key_attributes;

static const key_attributes no_attributes = {NEVER, {USAGE_UNKNOWN, USAGE_UNKNOWN}};

struct importer {
    store *store;
    import_state state;
    import_progress progress;
    buffer problem; /* starts with the file's name */

    bool keeps_dead_keys, allows_more;
    struct {
        bool is_in_use, awaits_bytes;
        uint64_t retry_size_bytes; /* an item that has run out is read again once this much has come */
        size_t expected_keys;      /* that the database's table is still being sized for */
        buffer libraries;          /* for each, a size_t and that many bytes of code */
    } sync;

    rdb_input input;
    unsigned version; /* 0 until the header has been read */
    int database;
    uint64_t item_offset;

    bool is_in_module_data;
    buffer skipped_modules; /* their names, as a word list */

    key_attributes attributes;
    bool is_in_value, has_parts;
    key_ref ref; /* of the key whose value is being read */
    buffer key, scratch;
    rdb_value value;
};

static void stop(importer *importer, const char *format, ...) PRINTF_LIKE(2);
static void stop(importer *importer, const char *format, ...) {
    buffer *problem = &importer->problem;
    if (importer->version) buffer_print(problem, ", at offset %" PRIu64, importer->item_offset);
    if (importer->is_in_value) {
        buffer_print(problem, ", key ");
        words_quote(problem, slice_first(importer->ref.key, SLICE_QUOTE_BYTES));
        buffer_print(problem, " in database %d", importer->database);
    }
    buffer_print(problem, ": ");
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(problem, format, arguments);
    va_end(arguments);
    slice advice = SLICE(", " SAVE_AGAIN),
          end = slice_after(buffer_slice(problem), problem->length - MIN(problem->length, advice.length));
    if (importer->sync.is_in_use && slice_equals(end, advice)) problem->length -= advice.length;
    importer->state = IMPORT_FAILED;
}

static void stop_at_fault(importer *importer) {
    if (importer->input.read_error)
        stop(importer, "%s. Make the file readable, or move it away to start empty",
             strerror(importer->input.read_error));
    else if (importer->sync.is_in_use)
        stop(importer, "%s", importer->input.fault);
    else
        stop(importer, "%s. The file seems damaged: copy it again, or make a new one with SAVE", importer->input.fault);
}

static importer *create(store *store, const char *name, rdb_input input) {
    importer *created = memory_allocate(NULL, sizeof *created);
    meter *meter = &store->host.account->links;
    *created =
        (importer){store, .input = input, .attributes = no_attributes, .key.meter = meter, .scratch.meter = meter};
    created->value = rdb_value_reader(&created->input, meter);
    buffer_print(&created->problem, "Cannot import %s", name);
    return created;
}

importer *import_open(store *store, const char *path) {
    struct stat status = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait for its writer */
    int error = file < 0 || fstat(file, &status) < 0 ? errno : 0;
    importer *created =
        create(store, path, rdb_input_of_file(file, (uint64_t)status.st_size, &store->host.account->links));
    created->input.read_error = error;
    if (error) stop_at_fault(created);
    return created;
}

importer *import_open_bytes(store *store, slice bytes) { return create(store, "the data", rdb_input_of_bytes(bytes)); }

importer *import_open_sync(store *store) {
    importer *created = create(store, "its data", rdb_input_of_bytes(SLICE("")));
    created->input.file_bytes.meter = created->sync.libraries.meter = &store->host.account->links;
    created->keeps_dead_keys = created->sync.is_in_use = created->sync.awaits_bytes = true;
    created->state = IMPORT_NEEDS_BYTES;
    return created;
}

void import_add_bytes(importer *importer, slice bytes, bool is_last) {
    rdb_input *input = &importer->input;
    rdb_input_add(input, bytes);
    importer->sync.awaits_bytes = !is_last;
    if (is_last || input->size_bytes >= importer->sync.retry_size_bytes) importer->state = IMPORT_RUNNING;
    if (input->window.length > importer->store->host.account->machine_bytes / 2)
        stop(importer, "a key takes more than half of this machine's memory to read");
}

void import_keep_dead_keys(importer *importer) { importer->keeps_dead_keys = true; }

void import_allow_more(importer *importer) { importer->allows_more = true; }

void import_close(importer *importer) {
    if (importer->input.file >= 0) close(importer->input.file);
    rdb_input_free(&importer->input);
    rdb_value_free(&importer->value);
    buffer_free(&importer->key);
    buffer_free(&importer->scratch);
    buffer_free(&importer->problem);
    buffer_free(&importer->sync.libraries);
    buffer_free(&importer->skipped_modules);
    memory_free(NULL, importer, sizeof *importer);
}

/* The digits behind the magic, or 0. */
static unsigned version_after(slice header, slice magic) {
    if (!slice_starts_with(header, magic)) return 0;
    unsigned version = 0;
    for (size_t i = magic.length; i < header.length; i++) {
        if (header.data[i] < '0' || header.data[i] > '9') return 0;
        version = 10 * version + (unsigned)(header.data[i] - '0');
    }
    return version;
}

static void read_header(importer *importer) {
    slice header = rdb_read_bytes(&importer->input, HEADER_BYTES);
    if (importer->input.fault) return;
    unsigned version = MAX(version_after(header, SLICE("REDIS")), version_after(header, SLICE("VALKEY")));
    if (!version)
        stop(importer, "it is not an RDB file. Set dbfilename to one that SAVE wrote, or move it away to start empty");
    else if (!rdb_version_is_known(version))
        stop(importer, "its RDB version is %u, and Lapse reads Redis's up to %d and Valkey's %d. Upgrade Lapse",
             version, RDB_NEWEST_REDIS_VERSION, RDB_VALKEY_VERSION);
    importer->version = version;
}

/* Takes the hexadecimal mark that ends a diskless sync, which `redis-cli --rdb -` leaves behind the file. */
static bool skip_sync_mark(rdb_input *input) {
    if (input->size_bytes - input->offset != SYNC_MARK_BYTES) return false;
    slice mark = rdb_read_bytes(input, SYNC_MARK_BYTES);
    for (size_t i = 0; i < mark.length; i++)
        if (!isxdigit((uint8_t)mark.data[i])) return false;
    return !input->fault;
}

/* A checksum of 0 is from a server with `rdbchecksum no`. */
static void read_end(importer *importer) {
    rdb_input *input = &importer->input;
    if (importer->sync.awaits_bytes) {
        rdb_read_bytes(input, SIZE_MAX); /* it is read again once the rest has come */
        return;
    }
    if (importer->version >= FIRST_VERSION_WITH_CHECKSUM) {
        uint64_t actual = rdb_checksum(input), stated = rdb_read_unsigned(input, RDB_CHECKSUM_BYTES);
        if (stated && stated != actual) rdb_fail(input, "the checksum is wrong");
    }
    if (input->fault) return;
    if (importer->allows_more || input->offset == input->size_bytes || skip_sync_mark(input))
        importer->state = IMPORT_DONE;
    else
        stop(importer, "more follows the end of the data, as in an append-only log. Load it in Redis, " SAVE_AGAIN);
}

static void select_database(importer *importer) {
    uint64_t database = rdb_read_length(&importer->input);
    if (database < (uint64_t)importer->store->database_count)
        importer->database = (int)database;
    else
        stop(importer, "it has a database %" PRIu64 ", and `databases` is %d. Raise that", database,
             importer->store->database_count);
}

/* Its code starts with a line such as "#!lua name=mine", by which a failure names it. */
static void load_library(importer *importer, slice code) {
    const library_hooks *hooks = &importer->store->libraries.hooks;
    buffer cause = {0}, quoted = {0};
    if (!hooks->load || !hooks->load(hooks->context, code, &cause)) {
        words_quote(&quoted, slice_first(slice_take_until(&code, SLICE("\r\n")), SLICE_QUOTE_BYTES));
        buffer_print(&quoted, " does not load: ");
        words_quote(&quoted, slice_first(buffer_slice(&cause), KIB));
        stop(importer, "the function library %s. Remove it from Redis with FUNCTION DELETE, " SAVE_AGAIN,
             buffer_text(&quoted));
    }
    buffer_free(&cause);
    buffer_free(&quoted);
}

static void read_library(importer *importer) {
    slice code = rdb_read_string(&importer->input, &importer->scratch, STRING_LIMIT_BYTES);
    if (importer->input.fault) return;
    importer->progress.feature_level = MAX(importer->progress.feature_level, LIBRARY_FEATURE_LEVEL);
    if (!importer->sync.is_in_use) {
        load_library(importer, code);
        return;
    }
    buffer_append(&importer->sync.libraries, (slice){(const char *)&code.length, sizeof code.length});
    buffer_append(&importer->sync.libraries, code);
    if (importer->sync.libraries.length > STRING_LIMIT_BYTES) stop(importer, "its libraries take over 512 MB");
}

import_state import_finish_sync(importer *importer, store *store) {
    importer->store = store;
    importer->version = 0; /* a failure has no offset */
    for (slice rest = buffer_slice(&importer->sync.libraries); rest.length && importer->state == IMPORT_DONE;) {
        slice code = slice_after(rest, sizeof code.length);
        memcpy(&code.length, rest.data, sizeof code.length);
        load_library(importer, code);
        rest = slice_after(rest, sizeof code.length + code.length);
    }
    store_commit(store);
    return importer->state;
}

static void read_auxiliary(importer *importer) {
    slice name = rdb_keep_string(&importer->input, &importer->key);
    slice value = rdb_read_string(&importer->input, &importer->scratch, STRING_LIMIT_BYTES);
    if (importer->input.fault || !importer->sync.is_in_use) return;
    char sha[SHA_TEXT_BYTES];
    EVP_MD_CTX *hasher = NULL;
    if (slice_is(name, "lua")) store_load_script(importer->store, sha_of(&hasher, sha, value), value, true);
    EVP_MD_CTX_free(hasher);
    if (slice_is(name, "repl-stream-db")) parse_integer(value, &importer->progress.selected_database);
}

static void read_table_sizes(importer *importer) {
    uint64_t keys = rdb_read_length(&importer->input);
    rdb_read_length(&importer->input);
    if (importer->sync.is_in_use && !importer->input.fault) importer->sync.expected_keys = MIN(keys, UINT32_MAX);
}

/* The count is only a claim. The table of any data that fits takes less than a quarter of the memory. */
static void size_table(importer *importer) {
    store *store = importer->store;
    table *table = &store->keyspaces[importer->database]->table;
    size_t limit_bytes = (size_t)store->host.options->maxmemory_bytes;
    if (table->count || store->used.bytes >= (limit_bytes ? limit_bytes : store->host.account->machine_bytes) / 4 ||
        !table_reserve(table, importer->sync.expected_keys))
        importer->sync.expected_keys = 0;
}

/* A module's id is nine letters of six bits, and then ten bits of version. */
static void begin_module_data(importer *importer) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint64_t id = rdb_read_length(&importer->input);
    if (importer->input.fault) return;
    char name[MODULE_NAME_LETTERS + 1] = "";
    for (int i = 0; i < MODULE_NAME_LETTERS; i++) name[i] = letters[id >> (58 - 6 * i) & 63];
    buffer *names = &importer->skipped_modules;
    if ((names->length + 1) / sizeof name < NAMED_MODULES &&
        !word_list_has(buffer_text(names), (slice){name, MODULE_NAME_LETTERS}))
        buffer_print(names, "%s%s", names->length ? " " : "", name);
    importer->is_in_module_data = true;
}

static void skip_module_field(importer *importer) {
    rdb_input *input = &importer->input;
    if (importer->sync.is_in_use) importer->item_offset = input->offset;
    switch (rdb_read_length(input)) {
    case MODULE_END: importer->is_in_module_data = input->fault; break;
    case MODULE_SIGNED:
    case MODULE_UNSIGNED: rdb_read_length(input); break;
    case MODULE_FLOAT: rdb_read_bytes(input, sizeof(float)); break;
    case MODULE_DOUBLE: rdb_read_bytes(input, sizeof(double)); break;
    case MODULE_STRING: rdb_read_string(input, &importer->scratch, STRING_LIMIT_BYTES); break;
    default: rdb_fail(input, "a module's data has a field of an unknown kind");
    }
}

static void note_deadline(importer *importer, size_t bytes, int64_t unit_ms) {
    int64_t unix_ms = rdb_read_signed(&importer->input, bytes) * unit_ms;
    importer->attributes.deadline_ms = MAX(moment_from_unix_ms(importer->store->now, unix_ms), ALREADY_PAST);
}

static void begin_key(importer *importer, uint8_t kind) {
    slice key = rdb_keep_string(&importer->input, &importer->key);
    if (importer->input.fault) return;
    importer->ref = store_locate(importer->store, importer->database, key);
    importer->is_in_value = true;
    importer->has_parts = false;
    const char *unsupported = rdb_unsupported_kind(kind, importer->version);
    if (unsupported)
        stop(importer, "it is %s, which Lapse does not support. Delete the key from Redis, " SAVE_AGAIN, unsupported);
    else if (importer->ref.entry)
        rdb_fail(&importer->input, "the key occurs twice");
    else
        rdb_value_begin(&importer->value, kind, importer->version);
}

static void skip_lengths(rdb_input *input, int count) {
    while (count--) rdb_read_length(input);
}

static void read_item(importer *importer) {
    rdb_input *input = &importer->input;
    importer->item_offset = input->offset;
    uint8_t first = rdb_read_byte(input);
    switch (first) {
    case OP_END: read_end(importer); break;
    case OP_DATABASE: select_database(importer); break;
    case OP_DEADLINE_SECONDS: note_deadline(importer, 4, 1000); break;
    case OP_DEADLINE_MS: note_deadline(importer, 8, 1); break;
    case OP_IDLE_SECONDS:
        importer->attributes.usage.idle_seconds = (int64_t)(rdb_read_length(input) & INT64_MAX);
        break;
    case OP_FREQUENCY: importer->attributes.usage.frequency = rdb_read_byte(input); break;
    case OP_TABLE_SIZES: read_table_sizes(importer); break;
    case OP_SLOT_SIZES: skip_lengths(input, 3); break;
    case OP_AUXILIARY: read_auxiliary(importer); break;
    case OP_LIBRARY: read_library(importer); break;
    case OP_EARLY_LIBRARY:
        stop(importer, "it has a function of a release candidate of Redis 7.0. Remove it there, " SAVE_AGAIN);
        break;
    case OP_MODULE_DATA: begin_module_data(importer); break;
    case OP_KEY_METADATA:
        if (importer->version == RDB_VALKEY_VERSION)
            stop(importer, "it was saved in the middle of a slot migration. Let that end in Valkey, " SAVE_AGAIN);
        else
            stop(importer, "a key has a module's metadata, and Lapse does not support modules. "
                           "Remove that data from Redis, " SAVE_AGAIN);
        break;
    default: begin_key(importer, first);
    }
}

static void end_key(importer *importer) {
    if (importer->ref.entry) {
        usage_adopt(importer->store, importer->ref.entry, importer->attributes.usage);
        importer->progress.keys++;
        importer->progress.feature_level = MAX(importer->progress.feature_level, importer->value.feature_level);
    } else if (importer->has_parts) {
        importer->progress.dead_keys++;
    } else {
        importer->progress.empty_keys++;
    }
    importer->is_in_value = false;
    importer->attributes = no_attributes;
}

/* A key that dies while it is being filled is deleted, if expiry has not done that, and the rest is skipped. */
static void read_part(importer *importer) {
    store *store = importer->store;
    if (!rdb_value_next(&importer->value)) {
        if (!importer->input.fault) end_key(importer);
        return;
    }
    importer->has_parts = true;
    if (importer->keeps_dead_keys || importer->attributes.deadline_ms > store->now->ms)
        rdb_value_put(&importer->value, &importer->ref, importer->attributes.deadline_ms);
    else if (importer->ref.entry)
        store_delete(&importer->ref, DELETED_BY_EXPIRY);

    int64_t limit_bytes = store->host.options->maxmemory_bytes;
    if (limit_bytes && store->used.bytes > (size_t)limit_bytes)
        stop(importer,
             "the data does not fit into the %" PRId64 " bytes of maxmemory. Raise that for the import; "
             "lowering it afterwards evicts by the policy",
             limit_bytes);
}

/* A codec cannot go on from the middle of a part, so the whole item is read again. Waiting for twice its bytes bounds
 * that work by the item's own. */
static void wait_for_bytes(importer *importer) {
    rdb_input *input = &importer->input;
    if (importer->is_in_value && importer->ref.entry) store_delete(&importer->ref, DELETED_BY_COMMAND);
    importer->is_in_value = false;
    rdb_input_rewind(input, importer->item_offset);
    importer->sync.retry_size_bytes = input->size_bytes + (input->size_bytes - input->offset);
    importer->state = IMPORT_NEEDS_BYTES;
}

import_state import_step(importer *importer) {
    if (importer->sync.expected_keys) {
        size_table(importer);
        return importer->state;
    }
    /* Since the last step, the entry may have moved or expired. */
    if (importer->is_in_value) importer->ref = store_locate(importer->store, importer->database, importer->ref.key);
    uint64_t end = importer->input.offset + STEP_BYTES;
    for (int i = 0; i < STEP_ITEMS && importer->input.offset < end && importer->state == IMPORT_RUNNING; i++) {
        if (importer->is_in_value)
            read_part(importer);
        else if (importer->is_in_module_data)
            skip_module_field(importer);
        else if (importer->version)
            read_item(importer);
        else
            read_header(importer);
        if (importer->sync.expected_keys) break;
        if (!importer->input.fault || importer->state != IMPORT_RUNNING) continue;
        if (importer->input.has_run_out && importer->sync.awaits_bytes)
            wait_for_bytes(importer);
        else
            stop_at_fault(importer);
    }
    store_commit(importer->store);
    return importer->state;
}

import_progress import_progress_of(const importer *importer) {
    import_progress progress = importer->progress;
    progress.read_bytes = importer->input.offset;
    progress.total_bytes = importer->input.size_bytes;
    progress.is_of_redis_6 = importer->version <= VERSION_OF_REDIS_6;
    return progress;
}

const char *import_skipped_modules(importer *importer) { return buffer_text(&importer->skipped_modules); }

const char *import_problem(importer *importer) { return buffer_text(&importer->problem); }
