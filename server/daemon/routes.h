/* What a node answers over HTTP. No route changes anything, or shows a key or a value. */
#pragma once

#include "common/containers/buffer.h"

struct node;

typedef struct route {
    const char *path, *content_type;
    /* Appends the body. Returns false for "503 Service Unavailable". It is called between turns, also while the node
     * loads its files, and from inside a script that has made the node busy. */
    bool (*fill)(const struct node *node, buffer *body);
    const char *constant; /* the body, if there is no `fill` */
} route;

/* NULL if there is none. */
const route *route_find(const char *path);
