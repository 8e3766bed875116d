/* How a receiver opens a link. It sends AUTH and REPLICATE as any client would, and once those have been answered the
 * connection carries frames. A replica's first frame is its hello, which says how far it is.
 *
 * A node without voters may be pointed at a Redis or Valkey, which is to get only what its own replicas send. So such a
 * node first asks what its primary is, with a setting of REPLCONF that changes nothing there. */
#pragma once

#include "replication/receiver.h"

#define LAPSE_TEST_SETTING "rdb-channel"
#define LAPSE_TEST_ANSWER "Lapse"

/* `port` is the one that this node listens on. */
void handshake_begin(receiver *receiver, transport *transport, int port);

/* Reads the answers to those commands. It may disconnect the receiver, or set its `is_redis`. */
void handshake_take_replies(receiver *receiver);

/* Asks for the other end's stream. A replica does so by itself, and a candidate when it has to catch up. */
void handshake_say_hello(receiver *receiver);

/* The parts of that which any outgoing connection needs. */

void handshake_queue_command(frame_link *link, const slice *words, size_t count);

/* Returns whether there was a user or a password to send. */
bool handshake_queue_auth(frame_link *link, const buffer *user, const buffer *password);

/* Takes a reply of one line, without its end. Returns false if none has come whole. */
bool handshake_take_line(frame_link *link, slice *line);
