/* A set of rights: commands, and the keys and channels that they may be used on. A user has one or more of these, and a
 * request must be within one of them as a whole. */
#pragma once

#include "server/dispatch/dispatcher.h"

enum { GRANT_LIMIT_BYTES = 4 * KIB };
enum { MAY_READ = 1, MAY_WRITE = 2 };

/* A pattern, or a rule about commands. */
typedef struct grant {
    buffer text;     /* without its sign; a command rule's is in lower case */
    unsigned rights; /* to a key pattern */

    /* What a command rule is about. It has neither for a command that Lapse lacks. */
    const known_command *command;
    unsigned category;
    size_t argument_at; /* in "select|1": where the only first argument that it allows begins */
    bool allows;
} grant;

/* Zeroed, it allows nothing. */
typedef struct selector {
    bool has_all_keys, has_all_channels;
    bool has_all_commands;           /* before its command rules, of which the last that applies decides */
    buffer keys, channels, commands; /* of `grant` */
} selector;

/* In the order of how far a request has come. */
typedef enum denial_reason { NOT_DENIED, DENIED_COMMAND, DENIED_KEY, DENIED_CHANNEL, DENIED_AUTH } denial_reason;

typedef struct denial {
    denial_reason reason;
    size_t at; /* the argument that is the key or the channel */
} denial;

selector selector_copy(const selector *original);
void selector_free(selector *selector);

/* Applies one rule, such as "+get" or "~cache:*". Returns NULL, or what is wrong with it. */
const char *selector_apply(selector *selector, dispatcher *dispatcher, slice rule);

size_t selector_grant_count(const selector *selector);

/* Each appends rules, with a space in front of each. The last gives all the rules that it takes to make the selector.
 */
void selector_print_keys(const selector *selector, buffer *text);
void selector_print_channels(const selector *selector, buffer *text);
void selector_print_commands(const selector *selector, buffer *text);
void selector_print(const selector *selector, buffer *text);

/* Whether the text can stand in a line of rules as one word. */
bool is_one_rule_word(slice text);

bool selector_is_unrestricted(const selector *selector);
bool selector_reads_all_keys(const selector *selector);

/* With no rights asked for, any will do. */
bool selector_allows_key(const selector *selector, slice key, unsigned rights);

/* A pattern must be one of the selector's own, letter for letter. */
bool selector_allows_channel(const selector *selector, slice channel, bool is_pattern);

/* For a request of the right arity. */
denial selector_judge(const selector *selector, const known_command *known, const slice *args, size_t count);
