/* A matcher for Lua's patterns that has a depth limit and checks the budget. */
#include "server/script/pattern.h"

#include <ctype.h>
#include <lauxlib.h>

#include "common/invariant.h"
#include "server/script/budget.h"

enum { MATCH_STEPS_PER_CHECK = 16 * 1024 };

/* What stands for one byte: a literal, `.`, a class such as `%d`, or a set in brackets. */
typedef struct item {
    const char *start, *end;
} item;

/* Each function that matches returns the end of the match, or NULL. `at` is in the subject. */
static const char *match_rest(matcher *matcher, const char *at, const char *pattern);

static void spend(matcher *matcher, size_t steps) {
    matcher->unchecked_steps += steps;
    if (matcher->unchecked_steps < MATCH_STEPS_PER_CHECK) return;
    matcher->unchecked_steps = 0;
    budget_check_time(budget_of(matcher->lua));
}

/* Single bytes. */

/* `name` is what follows a `%`. In upper case it is the complement, and if it names no class it is a literal. */
static inline bool class_has(uint8_t name, uint8_t byte) {
    enum { LOWER_CASE_BIT = 'a' - 'A' };
    bool has;
    switch (name | LOWER_CASE_BIT) {
    case 'a': has = isalpha(byte); break;
    case 'c': has = iscntrl(byte); break;
    case 'd': has = isdigit(byte); break;
    case 'l': has = islower(byte); break;
    case 'p': has = ispunct(byte); break;
    case 's': has = isspace(byte); break;
    case 'u': has = isupper(byte); break;
    case 'w': has = isalnum(byte); break;
    case 'x': has = isxdigit(byte); break;
    case 'z': has = !byte; break;
    default: return name == byte;
    }
    return has == !!(name & LOWER_CASE_BIT);
}

static bool set_has(matcher *matcher, item set, uint8_t byte) {
    spend(matcher, (size_t)(set.end - set.start));
    bool is_complement = set.start[1] == '^', has = false;
    const uint8_t *next = (const uint8_t *)set.start + 1 + is_complement, *last = (const uint8_t *)set.end - 1;
    while (next < last && !has) {
        if (next[0] == '%') {
            has = class_has(next[1], byte);
            next += 2;
        } else if (next[1] == '-' && next + 2 < last) {
            has = byte >= next[0] && byte <= next[2];
            next += 3;
        } else {
            has = byte == *next++;
        }
    }
    return has != is_complement;
}

static inline bool item_accepts(matcher *matcher, item item, const char *at) {
    if (at == matcher->end) return false;
    if (*item.start == '%') return class_has((uint8_t)item.start[1], (uint8_t)*at);
    if (*item.start == '[') return set_has(matcher, item, (uint8_t)*at);
    return *item.start == *at || *item.start == '.';
}

/* The first member of a set may be a `]`. */
static item read_set(matcher *matcher, const char *start) {
    const char *first = start + 1 + (start[1] == '^'), *next = first;
    for (; *next != ']' || next == first; next += next[0] == '%' && next[1] ? 2 : 1)
        if (!*next) luaL_error(matcher->lua, "malformed pattern (missing ']')");
    spend(matcher, (size_t)(next - start));
    return (item){start, next + 1};
}

static inline item read_item(matcher *matcher, const char *start) {
    if (*start == '[') return read_set(matcher, start);
    if (*start != '%') return (item){start, start + 1};
    if (!start[1]) luaL_error(matcher->lua, "malformed pattern (ends with '%%')");
    return (item){start, start + 2};
}

/* Items that may need backtracking. */

static const char *attempt(matcher *matcher, const char *at, const char *pattern) {
    if (!*pattern) return at;
    if (++matcher->depth > PATTERN_DEPTH_LIMIT) luaL_error(matcher->lua, "pattern too complex");
    const char *end = match_rest(matcher, at, pattern);
    matcher->depth--;
    return end;
}

static const char *match_longest(matcher *matcher, const char *least, item item) {
    const char *at = *item.start == '.' ? matcher->end : least;
    while (item_accepts(matcher, item, at)) at++;
    spend(matcher, (size_t)(at - least));
    for (;; at--) {
        const char *end = attempt(matcher, at, item.end + 1);
        if (end || at == least) return end;
    }
}

static const char *match_shortest(matcher *matcher, const char *at, item item) {
    for (;; at++) {
        const char *end = attempt(matcher, at, item.end + 1);
        if (end || !item_accepts(matcher, item, at)) return end;
    }
}

static const char *open_capture(matcher *matcher, const char *at, const char *pattern) {
    if (matcher->capture_count == LUA_MAXCAPTURES) luaL_error(matcher->lua, "too many captures");
    bool is_position = *pattern == ')';
    matcher->captures[matcher->capture_count++] = (capture){is_position ? CAPTURE_POSITION : CAPTURE_OPEN, {at}};
    const char *end = attempt(matcher, at, pattern + is_position);
    if (!end) matcher->capture_count--;
    return end;
}

static const char *close_capture(matcher *matcher, const char *at, const char *pattern) {
    for (int index = matcher->capture_count - 1; index >= 0; index--) {
        capture *innermost = &matcher->captures[index];
        if (innermost->state != CAPTURE_OPEN) continue;
        innermost->state = CAPTURE_CLOSED;
        innermost->text.length = (size_t)(at - innermost->text.data);
        const char *end = attempt(matcher, at, pattern);
        if (!end) innermost->state = CAPTURE_OPEN;
        return end;
    }
    luaL_error(matcher->lua, "invalid pattern capture");
    return NULL;
}

/* What matches in one way or not at all: `%b`, `%f`, and `%1` to `%9`. */

static const char *match_balanced(matcher *matcher, const char *at, const char *pair) {
    if (!pair[0] || !pair[1]) luaL_error(matcher->lua, "unbalanced pattern");
    if (*at != pair[0]) return NULL;
    const char *next = at + 1;
    size_t open_count = 1;
    for (; open_count && next < matcher->end; next++) {
        if (*next == pair[1])
            open_count--;
        else if (*next == pair[0])
            open_count++;
    }
    spend(matcher, (size_t)(next - at));
    return open_count ? NULL : next;
}

static const char *match_again(matcher *matcher, const char *at, int index) {
    if (index < 0 || index >= matcher->capture_count || matcher->captures[index].state == CAPTURE_OPEN)
        luaL_error(matcher->lua, "invalid capture index");
    capture earlier = matcher->captures[index];
    if (earlier.state == CAPTURE_POSITION) return NULL;
    spend(matcher, earlier.text.length);
    return slice_starts_with((slice){at, (size_t)(matcher->end - at)}, earlier.text) ? at + earlier.text.length : NULL;
}

static bool is_special(const char *pattern) {
    return pattern[0] == '%' && (pattern[1] == 'b' || pattern[1] == 'f' || (pattern[1] >= '0' && pattern[1] <= '9'));
}

/* Moves `*pattern` past it. For a frontier, the subject has a NUL before and after it. */
static const char *match_special(matcher *matcher, const char *at, const char **pattern) {
    char kind = (*pattern)[1];
    const char *operand = *pattern += 2;
    if (kind == 'b') {
        const char *end = match_balanced(matcher, at, operand);
        *pattern += 2;
        return end;
    }
    if (kind != 'f') return match_again(matcher, at, kind - '1');

    if (*operand != '[') luaL_error(matcher->lua, "missing '[' after '%%f' in pattern");
    item set = read_set(matcher, operand);
    *pattern = set.end;
    uint8_t before = at == matcher->start ? 0 : (uint8_t)at[-1];
    return !set_has(matcher, set, before) && set_has(matcher, set, (uint8_t)*at) ? at : NULL;
}

static const char *match_rest(matcher *matcher, const char *at, const char *pattern) {
    while (*pattern) {
        spend(matcher, 1);
        if (*pattern == '(') return open_capture(matcher, at, pattern + 1);
        if (*pattern == ')') return close_capture(matcher, at, pattern + 1);
        if (*pattern == '$' && !pattern[1]) return at == matcher->end ? at : NULL;
        if (is_special(pattern)) {
            at = match_special(matcher, at, &pattern);
            if (!at) return NULL;
            continue;
        }

        item item = read_item(matcher, pattern);
        char suffix = *item.end;
        if (suffix == '*') return match_longest(matcher, at, item);
        if (suffix == '-') return match_shortest(matcher, at, item);
        bool is_accepted = item_accepts(matcher, item, at);
        if (suffix == '?') {
            const char *end = is_accepted ? attempt(matcher, at + 1, item.end + 1) : NULL;
            if (end) return end;
            pattern = item.end + 1;
            continue;
        }
        if (!is_accepted) return NULL;
        if (suffix == '+') return match_longest(matcher, at + 1, item);
        pattern = item.end;
        at++;
    }
    return at;
}

void matcher_init(matcher *matcher, lua_State *lua, slice subject) {
    matcher->lua = lua;
    matcher->start = subject.data;
    matcher->end = subject.data + subject.length;
    matcher->unchecked_steps = 0;
    matcher->depth = matcher->capture_count = 0;
}

/* If each match must begin with a certain item, skips the bytes that it refuses. */
static const char *skip_to_candidate(matcher *matcher, const char *from, const char *pattern) {
    if (*pattern == '(') pattern++;
    if (!*pattern || *pattern == '(' || *pattern == ')' || *pattern == '$' || is_special(pattern)) return from;
    item first = read_item(matcher, pattern);
    if (*first.end == '*' || *first.end == '-' || *first.end == '?') return from;
    const char *at = from;
    while (at < matcher->end && !item_accepts(matcher, first, at)) at++;
    spend(matcher, (size_t)(at - from));
    return at;
}

bool matcher_find(matcher *matcher, const char *from, const char *pattern, bool is_anchored, slice *found) {
    INVARIANT(from);
    for (;; from++) {
        if (!is_anchored) from = skip_to_candidate(matcher, from, pattern);
        matcher->capture_count = 0;
        const char *end = match_rest(matcher, from, pattern);
        if (end) {
            *found = (slice){from, (size_t)(end - from)};
            return true;
        }
        if (is_anchored || from == matcher->end) return false;
    }
}
