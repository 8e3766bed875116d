/* An ACL selector: a set of commands, and the databases, keys and channels that they may be used on. A user has one or
 * more selectors, and a single one of them must allow the whole request. */
#pragma once

#include "server/dispatch/dispatcher.h"

enum { GRANT_LIMIT_BYTES = 4 * KIB };
enum { MAY_READ = 1, MAY_WRITE = 2 };

/* One entry of a selector: a key pattern, a channel pattern, or a command rule such as "+get" or "-@admin". */
typedef struct grant {
    buffer text;     /* without its sign; a command rule's is in lower case */
    unsigned rights; /* of a key pattern: MAY_READ, MAY_WRITE or both */

    /* A command rule has a `command` or a `category`, or neither if it names something that Lapse lacks. */
    const known_command *command;
    unsigned category;
    size_t argument_at; /* in "select|1", the offset in `text` of the allowed first argument; else 0 */
    bool allows;
} grant;

/* Zeroed, it allows nothing. */
typedef struct selector {
    bool has_all_keys, has_all_channels;
    bool has_all_commands;           /* the default; the last matching command rule overrides it */
    buffer keys, channels, commands; /* of `grant` */
    bool limits_databases;
    buffer databases; /* then the only ones that it allows: of int64_t, in ascending order */
} selector;

/* In the order of the checks, so a higher reason means that the request passed more of them. */
typedef enum denial_reason {
    NOT_DENIED,
    DENIED_DATABASE,
    DENIED_COMMAND,
    DENIED_KEY,
    DENIED_CHANNEL,
    DENIED_AUTH
} denial_reason;

typedef struct denial {
    denial_reason reason;
    size_t at; /* the position of the denied database, key or channel, or 0 if no argument names it */
} denial;

/* A request with the right arity, and the database that it would run in. */
typedef struct acl_request {
    const known_command *known;
    const slice *args;
    size_t count;
    int64_t database;
} acl_request;

/* For qsort and bsearch on a selector's databases. */
int compare_databases(const void *left, const void *right);

selector selector_copy(const selector *original);
void selector_free(selector *selector);

/* Applies one rule, such as "+get" or "~cache:*". Returns NULL, or what is wrong with it. */
const char *selector_apply(selector *selector, dispatcher *dispatcher, slice rule);

size_t selector_grant_count(const selector *selector);

/* Each appends rules, with a space before each rule. selector_print gives all the rules that recreate the selector. */
void selector_print_keys(const selector *selector, buffer *text);
void selector_print_channels(const selector *selector, buffer *text);
void selector_print_databases(const selector *selector, buffer *text);
void selector_print_commands(const selector *selector, buffer *text);
void selector_print(const selector *selector, buffer *text);

/* Whether the text can stand in a line of rules as one word. */
bool is_one_rule_word(slice text);

bool selector_is_unrestricted(const selector *selector);
bool selector_reads_all_keys(const selector *selector);
bool selector_allows_database(const selector *selector, int64_t database);

/* If `rights` is 0, any matching pattern allows the key. */
bool selector_allows_key(const selector *selector, slice key, unsigned rights);

/* A PSUBSCRIBE pattern is allowed only if it equals one of the selector's patterns. */
bool selector_allows_channel(const selector *selector, slice channel, bool is_pattern);

/* Checks the databases, then the command, its keys and its channels. */
denial selector_check(const selector *selector, const acl_request *request);
