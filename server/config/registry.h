/* The inside of the registry, for the files of this folder. */
#pragma once

#include "common/containers/list.h"
#include "server/config/user_lines.h"

typedef enum treatment {
    HONOURED, /* a module's option */
    IGNORED,  /* a row of ignored_directives */
    REFUSED,  /* a row of refused_directives */
} treatment;

/* A directive with its current value. */
typedef struct setting {
    list_node node;
    const option *row;
    treatment treatment;
    buffer spellings; /* of `spelling`; the row's name comes first */
    buffer origin;    /* the file and line, or the flag, that set it last; empty if none did */

    void *value;       /* in its module's struct, or else held by the setting */
    size_t held_bytes; /* 0 if it is a module's */
} setting;

typedef struct spelling {
    size_t length;
    char text[64];
    setting *setting;
    struct spelling *next; /* in its chain */
} spelling;

static inline slice spelling_text(const spelling *spelling) { return (slice){spelling->text, spelling->length}; }

enum { SPELLING_CHAINS = 512 };

struct config {
    list_node settings;
    spelling *chains[SPELLING_CHAINS]; /* all spellings, by their hash */
    buffer listeners;
    buffer changes; /* of the CONFIG SET that is under way */
    user_lines user_lines, renamings;
    user_reviser *revise_users;
    void *reviser_context;
    buffer file_path;
    buffer start_directory; /* what the files' relative paths began from; the process has moved on to `dir` */
};

/* A registry of the same directives and file, which holds all values itself, at their defaults. */
config *config_create_blank(const config *model);

/* By any spelling, in any letter case. NULL if there is none. */
setting *config_find(const config *config, slice name);
const spelling *config_find_spelling(const config *config, slice name);

/* Appends "; did you mean 'name'?" if the word is close to one. */
void config_suggest(const config *config, slice word, buffer *problem);

/* False, with the reason in `problem`, if the value asks for something that Lapse lacks. */
bool setting_is_supported(const setting *setting, buffer *problem);

static inline size_t setting_spelling_count(const setting *setting) {
    return BUFFER_COUNT(&setting->spellings, spelling);
}

static inline const char *setting_spelling(const setting *setting, size_t index) {
    return BUFFER_ITEMS(&setting->spellings, spelling)[index].text;
}
