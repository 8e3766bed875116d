/* Keeps the words of `user` and `rename-command` directives until the commands are known. */
#include "server/config/user_lines.h"

#include "server/config/registry.h"

void user_lines_free(user_lines *lines) {
    list_each (each, &lines->all, user_line, node) memory_free(NULL, each, each->size);
    user_lines_init(lines);
}

user_line *user_lines_add(user_lines *lines, const char *origin, const slice *words, size_t count) {
    slice terminated = {origin, strlen(origin) + 1};
    size_t size = sizeof(user_line) + count * sizeof(slice) + terminated.length;
    for (size_t i = 0; i < count; i++) size += words[i].length;
    user_line *added = memory_allocate(NULL, size);
    char *bytes = (char *)(added->words + count);
    *added = (user_line){.origin = bytes, .size = size, .count = count};
    bytes = slice_copy(bytes, terminated);
    for (size_t i = 0; i < count; i++) {
        added->words[i] = (slice){bytes, words[i].length};
        bytes = slice_copy(bytes, words[i]);
    }
    list_append(&lines->all, &added->node);
    return added;
}

const user_lines *config_user_lines(const config *config) { return &config->user_lines; }

const user_lines *config_renamings(const config *config) { return &config->renamings; }

void config_on_user_rewrite(config *config, user_reviser *revise, void *context) {
    config->revise_users = revise;
    config->reviser_context = context;
}
