/* Authenticates connections, and enforces their users' rights through the dispatcher's ACL hooks.
 *
 * For speed, each session caches whether its user is restricted at all, and the hooks are skipped if not. So every
 * change to a user must visit all connections. That visit also closes those that are doing something no longer allowed:
 * a subscription, MONITOR, or replication. */
#pragma once

#include "server/acl/denial_log.h"
#include "server/acl/users.h"

struct client;
struct clients;

typedef struct access_control {
    acl_hooks acl;
    users users;
    user *default_user;
    user nobody;             /* has no rights; a deleted user's connections have it until they close */
    buffer applied_password; /* the value of `requirepass` that was last applied */
    buffer refusal;          /* the latest error reply of acl_hooks.check */
    denial_log log;
} access_control;

/* There is only the default user at first. */
void access_init(struct clients *clients);
void access_free(access_control *access);

/* Replaces all users with those of `aclfile`, or else of the `user` lines. Each connection continues as the new user of
 * the same name. If it fails, nothing has changed, and `problem` says where and why. */
bool access_load(struct clients *clients, buffer *problem);

/* Adds all that would make access_load fail to the findings, and changes nothing. */
void access_check(const struct clients *clients, findings *findings);

/* Writes `aclfile`. */
bool access_save(const struct clients *clients, buffer *problem);

/* Like users_set, and applies the change to the user's connections. */
bool access_set_user(struct clients *clients, const slice *words, size_t count, buffer *problem);

/* Deletes the user and closes its connections. */
void access_delete_user(struct clients *clients, user *deleted);

/* Makes a client the default user. The client is authenticated if that user needs no password. */
void access_reset_client(struct client *client);

/* For AUTH and HELLO. If it fails, it has replied. */
bool access_authenticate(call *call, slice name, slice password);

/* Makes a proxy the user of this name, if there is one. The replica has checked the password. */
bool access_become(struct client *proxy, slice name);

/* Whether the user may have a replication link. */
bool access_may_replicate(const struct clients *clients, const user *user);

/* Whether the user of this name may have a forwarding link. */
bool access_may_forward(const struct clients *clients, slice name);

/* The ACL command. Register it with the `clients` as its context. */
extern const command_family acl_commands;
