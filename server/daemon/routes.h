/* What a node answers over HTTP. No route changes anything or shows a value, and only those that need a sign-in
 * show keys. */
#pragma once

#include "common/containers/buffer.h"

struct node;

typedef struct http_route {
    const char *path, *content_type;
    /* Appends the body. Returns false for "503 Service Unavailable". It is called between turns, also while the node
     * loads its files, and from inside a script that has made the node busy. */
    bool (*fill)(const struct node *node, buffer *body);
    const char *constant; /* the body, if there is no `fill` */
    /* In place of both: the route needs a sign-in (sign_in.h), and its body is the replies to these commands. */
    void (*add_commands)(slice key, buffer *commands);
} http_route;

/* NULL if there is none. */
const http_route *route_find(const char *path);
