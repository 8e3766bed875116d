/* The registry of options. Modules register their tables; files, flags and CONFIG SET all go through it. */
#pragma once

#include "common/log.h"
#include "common/option.h"

typedef struct config config;

config *config_create(void);

/* Also frees the text values in the modules' structs. */
void config_destroy(config *config);

/* Sets each option of the table to its default. `values` is the module's struct, zeroed, and outlives the registry.
 * Names with `replica`, `master` or `listpack` get their `slave`, `primary` and `ziplist` spellings without an alias.
 */
void config_register(config *config, const option *table, void *values);

/* Reads `[FILE] [-] [--directive value…]…`, without the program's name. The dash is standard input, and may also come
 * last. If it fails, `problem` says where and why. */
bool config_load(config *config, int count, char **arguments, buffer *problem);

/* Names, in one line, the directives that were loaded but have no effect. */
void config_log_ignored(const config *config, const logger *logger);

/* Modules read their options live, so most changes need nothing more. For the rest, `apply` is called after each
 * CONFIG SET. If it fails, having said why in `problem`, the old values come back and it is called again. */
void config_on_change(config *config, bool (*apply)(void *context, buffer *problem), void *context);

/* For `apply`: whether the CONFIG SET names an option of the table, even if only to give it the value that it had. */
bool config_is_setting(const config *config, const option *table);

/* For effects that cannot be undone: `follow` is called after each CONFIG SET that has succeeded. */
void config_on_commit(config *config, void (*follow)(void *context), void *context);

/* Resets an option to its default, without calling the listeners. */
void config_reset(config *config, const char *name);

/* Sets all of `count` pairs of name and value, or none. If it fails, `problem` holds the error reply, without "ERR ".
 */
bool config_set(config *config, const slice *pairs, size_t count, buffer *problem);

/* Calls `visit` once for each spelling of a directive that one of the glob patterns matches, in any letter case. */
typedef void config_visitor(void *context, slice name, slice value);
void config_get(const config *config, const slice *patterns, size_t count, config_visitor *visit, void *context);

/* CONFIG REWRITE: edits the loaded file, which must exist, so that it gives the running values. If it fails, `problem`
 * says why, and the file is as replace_file leaves it. */
bool config_rewrite(const config *running, buffer *problem);

/* Whether a file of this size could be loaded again. If not, `problem` says so. */
bool config_text_fits(size_t bytes, buffer *problem);

/* Whether the name is that of a directive whose value must not be shown. */
bool config_is_secret(const config *config, slice name);

/* The file that was loaded, as an absolute path, or "". */
const char *config_file_path(const config *config);

/* Every option with its default and help line: as plain text for --help, and as Markdown for the reference. */
void config_print_help(const config *config, buffer *text);
void config_print_reference(const config *config, buffer *text);
