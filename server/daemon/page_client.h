/* Runs a few commands for the page, as a client of the node that has no socket.
 *
 * So the page can see no more than its user could with any other client: the same code checks the password and the
 * rights, writes the ACL log, and forwards from a replica. The commands are sent only after AUTH has succeeded with a
 * password, since a client whose AUTH fails is still the default user. */
#pragma once

#include "common/containers/buffer.h"
#include "common/net/endpoint.h"

struct node;

enum { PAGE_REPLIES_LIMIT_BYTES = MIB };

typedef struct page_client page_client;

typedef enum page_outcome { PAGE_WAITS, PAGE_ANSWERED, PAGE_NOT_SIGNED_IN, PAGE_FAILED } page_outcome;

typedef struct page_request {
    endpoint peer;
    bool is_local;
    slice user, password;
    slice commands; /* in RESP */
} page_request;

/* Appends a command in RESP. */
void page_command_add(buffer *commands, const slice *words, size_t count);

/* Copies the request. `*due_us` is set to 0 whenever page_client_advance has something to do. */
page_client *page_client_open(struct node *node, const page_request *request, int64_t *due_us);

/* Call it between turns, until it returns something other than PAGE_WAITS. */
page_outcome page_client_advance(page_client *page);

/* After PAGE_ANSWERED, the RESP3 replies to HELLO, the commands and QUIT. Otherwise one error reply. */
slice page_client_replies(const page_client *page);

/* At any time. */
void page_client_close(page_client *page);
