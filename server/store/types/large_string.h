/* A string that is too long to lie in its entry. Replies and records can share its bytes instead of copying them. */
#pragma once

#include "server/store/entry.h"

/* The bytes are the caller's to fill. */
large_string *large_string_create(size_t length);
void large_string_resize(large_string *string, size_t length);

/* A string whose bytes are those of an adoptable blob. */
large_string *large_string_adopt(blob *blob);

/* The string's bytes as a blob. The caller must take a reference at once. */
blob *large_string_share(large_string *string, memory_account *account);

/* Before a change: if the bytes are shared, the string gets a copy of its own. */
void large_string_unshare(large_string *string);

/* For a string that is about to be freed: leaves its shared bytes to those who refer to them. */
void large_string_abandon(blob *shared);

/* The `defragment` and `free` of type_operations.h. A string whose bytes are shared is not moved. */
large_value *large_string_move(large_value *value, mover *mover);
void large_string_free(large_value *value);
