/* The libraries of FUNCTION LOAD: the code of each, and the functions that it has registered. They are part of the
 * data, but of no database. The functions are in the records too, so a replica or a file is loaded without running any
 * Lua.
 *
 * No change to them can be undone, so the commands that make one are not allowed in scripts. */
#pragma once

#include "common/containers/list.h"
#include "proto/batch.h"
#include "server/store/dictionary.h"

struct store;

enum { LIBRARY_COUNT_LIMIT = 10000, LIBRARIES_LIMIT_BYTES = 64 * MIB, LIBRARY_NAME_LIMIT_BYTES = KIB };
#define LIBRARIES_FULL_PROBLEM "There would be over 10000 libraries, or over 64 MB of them. Use FUNCTION DELETE"

/* What a node needs to apply their records: see replication/feature_level.h. */
enum { LIBRARY_FEATURE_LEVEL = 2 };

typedef struct library {
    list_node node;
    slice name, code;
    list_node functions; /* in the order of registration */
    size_t function_count;
    size_t bytes; /* what counts towards LIBRARIES_LIMIT_BYTES */
} library;

typedef struct function_declaration {
    slice name, description;
    bool has_description;
    unsigned flags; /* of script/shebang.h */
} function_declaration;

typedef struct library_function {
    list_node node;
    library *library;
    function_declaration declared;
    int compiled; /* the function engine's handle to its callback; starts as 0 */
} library_function;

/* What the function engine does for a set. Both are NULL without one. */
typedef struct library_hooks {
    /* Frees a `compiled` whose function is being removed. */
    void (*forget)(void *context, int compiled);
    /* For the import: runs the code, and adds its library to the store. If it fails, it appends why to `problem`. */
    bool (*load)(void *context, slice code, buffer *problem);
    void *context;
} library_hooks;

/* It must not be moved. Libraries' names are case-sensitive, and functions' names are not. */
typedef struct library_set {
    list_node libraries; /* oldest first */
    dictionary libraries_by_name, functions_by_name;
    size_t bytes;
    meter meter;
    library_hooks hooks;
} library_set;

void library_set_init(library_set *set, const hash_secret *secret, meter *parent);

/* Removes all libraries, which frees all of its memory. */
void library_set_clear(library_set *set);

static inline size_t library_set_count(const library_set *set) { return dictionary_count(&set->libraries_by_name); }

static inline library *library_set_find(const library_set *set, slice name) {
    return dictionary_find(&set->libraries_by_name, name);
}

library_function *library_set_find_function(const library_set *set, slice name);

/* Adds a library with no functions yet, in place of any with that name. These three copy what they are given. */
library *library_set_put(library_set *set, slice name, slice code);

/* Returns NULL if the name is taken or too long. */
library_function *library_set_add_function(library_set *set, library *library, function_declaration declared);

/* The source is in another set, and no other library of this one may have any of its functions' names. */
void library_set_copy(library_set *set, const library *source);

/* Appends the records that make the library. */
void library_write(const library *library, batch *records);

/* The changes to a store's own set, which are recorded. The first is as library_set_copy. */
void store_put_library(struct store *store, const library *source);
void store_drop_library(struct store *store, library *library);
void store_flush_libraries(struct store *store);

/* Applies one of the three kinds of record about libraries. Returns false if it does not fit. */
bool store_apply_library_record(struct store *store, const record *record);
