/* The directives of Redis 6 to 8 and Valkey 7 to 9 that are not options of Lapse.
 *
 * The registry holds their values, so their rows have no offset. CONFIG GET shows those that have a default, because
 * clients and exporters read them. A module's option of the same name takes a row's place. */
#pragma once

#include "common/option.h"

/* Their values are checked and kept, and have no effect. */
extern const option ignored_directives[];

/* These ask for safety or a feature that Lapse lacks. Only the default is accepted, if there is one. `help` says why.
 */
extern const option refused_directives[];
