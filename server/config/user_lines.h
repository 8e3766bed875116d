/* The lines that declare users: the `user` directives of the configuration, or the lines of an `aclfile`. They are only
 * kept here, as words. What those mean depends on the commands, which are not known yet when the files are read. */
#pragma once

#include "common/containers/list.h"
#include "server/config/config.h"
#include "server/config/findings.h"

typedef struct user_line {
    list_node node;
    const char *origin;                                        /* "path:line", or "command line" */
    enum { USER_UNCHANGED, USER_CHANGED, USER_DELETED } state; /* set by a user_reviser */
    size_t size, count;
    slice words[]; /* the user's name, and then its rules. Their bytes follow. */
} user_line;

typedef struct user_lines {
    list_node all; /* in the order of reading */
} user_lines;

static inline void user_lines_init(user_lines *lines) { list_init(&lines->all); }

void user_lines_free(user_lines *lines);

/* Copies its arguments. */
user_line *user_lines_add(user_lines *lines, const char *origin, const slice *words, size_t count);

/* Adds the lines of an `aclfile`. As in Redis, a quote means nothing there. If it fails, `problem` says where and why.
 * `origin` is the line that names the file. With `findings`, it goes on behind a line that is wrong. */
bool user_lines_read(user_lines *lines, const char *path, const char *origin, buffer *problem, findings *findings);

/* The `user` directives that config_load has read. */
const user_lines *config_user_lines(const config *config);

/* The `rename-command` directives, kept in the same form until the commands are known. Each has two words. */
const user_lines *config_renamings(const config *config);

/* CONFIG REWRITE calls this with the lines that the files have now. It marks each line as unchanged, changed or
 * deleted, and appends a line to `additions` for each user that is new or has changed: the name and the rules,
 * separated by single spaces. */
typedef bool user_reviser(void *context, user_lines *lines, buffer *additions, buffer *problem);
void config_on_user_rewrite(config *config, user_reviser *revise, void *context);
