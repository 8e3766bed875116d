/* What Redis calls a command's flags and its ACL categories. Both follow from its row and its family, but for a few
 * categories that are a matter of judgement. Users' rules rely on those being Redis's. */
#pragma once

#include "server/dispatch/dispatcher.h"

enum { TRAIT_LIMIT = 24 };

typedef struct traits {
    const char *names[TRAIT_LIMIT];
    size_t count;
} traits;

/* A set of categories has a bit for each of these. */
enum { CATEGORY_COUNT = 21 };
extern const char *const category_names[CATEGORY_COUNT]; /* "@keyspace", "@read"… */

/* The bit of a name without its "@", in any letter case, or 0. */
unsigned category_named(slice name);

/* For `known_command.categories`. */
unsigned command_classify(const known_command *known);

/* "write", "fast"… */
traits command_flags(const known_command *known);

/* The names of the bits that are set. */
traits traits_named(unsigned bits, const char *const *names);

/* Whether the name, in any letter case, is one of a list of lower-case ones with a space between each two. */
bool name_is_among(slice name, const char *list);
