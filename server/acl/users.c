#include "server/acl/users.h"

/* The index at which the name is, or would be inserted. */
static size_t position_of(const users *users, slice name) {
    size_t low = 0, high = users_count(users);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slice_compare(buffer_slice(&users_at(users, middle)->name), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

user *users_find(const users *users, slice name) {
    size_t position = position_of(users, name);
    user *found = position < users_count(users) ? users_at(users, position) : NULL;
    return found && slice_equals(buffer_slice(&found->name), name) ? found : NULL;
}

static void destroy(user *user) {
    user_free(user);
    memory_free(NULL, user, sizeof *user);
}

user *users_set(users *users, rule_context context, const slice *words, size_t count, buffer *problem) {
    user *found = users_find(users, words[0]);
    const char *reason = user_name_problem(words[0]);
    if (!found && users_count(users) == USER_LIMIT) reason = "There may be at most 65536 users";
    if (reason) {
        buffer_print(problem, "%s", reason);
        return NULL;
    }
    user *changed = found;
    if (!found) {
        changed = memory_allocate(NULL, sizeof *changed);
        *changed = user_make(words[0], context);
    }
    if (!user_apply(changed, context, words + 1, count - 1, problem)) {
        if (!found) destroy(changed);
        return NULL;
    }
    if (!found)
        buffer_insert(&users->sorted, position_of(users, words[0]) * sizeof(user *),
                      (slice){(const char *)&changed, sizeof(user *)});
    return changed;
}

void users_remove(users *users, user *removed) {
    user **sorted = BUFFER_ITEMS(&users->sorted, user *);
    size_t position = position_of(users, buffer_slice(&removed->name));
    users->sorted.length -= sizeof(user *);
    memmove((void *)&sorted[position], (void *)&sorted[position + 1], (users_count(users) - position) * sizeof(user *));
    destroy(removed);
}

void users_free(users *users) {
    for (size_t i = 0; i < users_count(users); i++) destroy(users_at(users, i));
    buffer_free(&users->sorted);
}

static bool load_line(users *users, rule_context context, const user_line *line, bool allows_repeats, buffer *reason) {
    user *earlier = users_find(users, line->words[0]);
    if (earlier && !allows_repeats) {
        buffer_print(reason, "Duplicate user '%.*s'", SLICE_QUOTE(line->words[0]));
        return false;
    }
    if (earlier) users_remove(users, earlier);
    return users_set(users, context, line->words, line->count, reason);
}

bool users_load(users *users, rule_context context, const user_lines *lines, bool allows_repeats, slice password,
                buffer *problem, findings *findings) {
    buffer reason = {0};
    list_each (line, &lines->all, user_line, node) {
        if (load_line(users, context, line, allows_repeats, &reason)) continue;
        buffer_print(problem, "%s: %s", line->origin, buffer_text(&reason));
        buffer_free(&reason);
        if (!findings_take(findings, problem)) return false;
    }
    const slice built_in[] = {DEFAULT_USER_NAME, SLICE("on"), SLICE("nopass"),
                              SLICE("~*"),       SLICE("&*"), SLICE("+@all")};
    user *found = users_find(users, DEFAULT_USER_NAME);
    if (!found) found = users_set(users, context, built_in, COUNT_OF(built_in), problem);
    if (found && found->takes_any_password) user_set_password(found, password);
    return found;
}

static bool is_same(const user *one, const user *other) {
    if (!one || !other) return false;
    buffer texts[2] = {0};
    user_print(one, &texts[0]);
    user_print(other, &texts[1]);
    bool is_equal = slice_equals(buffer_slice(&texts[0]), buffer_slice(&texts[1]));
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
    return is_equal;
}

void users_revise(const users *running, const users *filed, user_lines *lines, buffer *additions) {
    list_each (line, &lines->all, user_line, node) {
        const user *current = users_find(running, line->words[0]);
        if (!is_same(current, users_find(filed, line->words[0]))) line->state = current ? USER_CHANGED : USER_DELETED;
    }
    for (size_t i = 0; i < users_count(running); i++) {
        const user *current = users_at(running, i);
        if (is_same(current, users_find(filed, buffer_slice(&current->name)))) continue;
        user_print(current, additions);
        buffer_append_byte(additions, '\n');
    }
}
