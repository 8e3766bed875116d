/* A registry with one option of each kind, in a scratch directory that is the current one. */
#pragma once

#include "server/config/config.h"
#include "tests/unit/runner.h"

typedef struct sample_options {
    bool serves_stale;
    int policy;
    int64_t hz, maxmemory_bytes;
    buffer password, addresses, directory;
    char quotas[2]; /* a digit for each of the subjects a and b */
} sample_options;

extern sample_options sample;
extern config *registry;

void sample_start(void);
void sample_stop(void);

void write_file(const char *path, const char *text);

/* These return the problem, or "" if there is none. The text lasts until the next call. */
#define load(...) sample_load((char *[]){__VA_ARGS__, NULL})
#define set(...) sample_set((char *[]){__VA_ARGS__, NULL})
const char *sample_load(char **arguments);
const char *sample_set(char **words);
const char *load_text(const char *text);

/* What the pattern matches, as "name=value;" for each. */
const char *get(const char *pattern);

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        const char *whole = (text);                                                                                    \
        ck_assert_msg(strstr(whole, (part)), "\"%s\" lacks \"%s\"", whole, (part));                                    \
    } while (0)
