/* Who each connection is, and holding it to that user's rights.
 *
 * A session notes whether its user is restricted at all, and only then does the dispatcher ask the ACL hooks. So
 * whatever changes a user goes through all connections. That also ends what a connection began earlier and may no
 * longer do: a subscription, MONITOR, or a replication link. */
#pragma once

#include "server/acl/denial_log.h"
#include "server/acl/users.h"

struct client;
struct clients;

typedef struct access_control {
    acl_hooks acl;
    users users;
    user *default_user;
    user nobody;              /* for a connection whose user has gone, until it is closed */
    buffer followed_password; /* `requirepass`, as it was last seen */
    buffer refusal;           /* the ACL hooks's latest */
    denial_log log;
} access_control;

/* There is only the default user at first. */
void access_init(struct clients *clients);
void access_free(access_control *access);

/* Replaces all users with those of `aclfile`, or else of the `user` lines. A connection goes on as the user of the same
 * name. If it fails, nothing has changed, and `problem` says where and why. */
bool access_load(struct clients *clients, buffer *problem);

/* Writes `aclfile`. */
bool access_save(const struct clients *clients, buffer *problem);

/* As users_set. */
bool access_set_user(struct clients *clients, const slice *words, size_t count, buffer *problem);

/* Closes its connections too. */
void access_delete_user(struct clients *clients, user *deleted);

/* Makes a client the default user, and authenticated if that takes no password. */
void access_reset_client(struct client *client);

/* For AUTH and HELLO. If it fails, it has replied. */
bool access_authenticate(call *call, slice name, slice password);

/* Its context is the clients. */
extern const command_family acl_commands;
