/* `lapsed --preflight`: asks a live Redis or Valkey what it holds and what it is used for, and sends it only commands
 * that read. The verdicts come from an idle node: its registry of options, its table of commands, its parser of ACL
 * rules, its script engine and its store. Whatever the server does not tell is a FINDING_UNKNOWN. */
#pragma once

#include "server/check/conversation.h"
#include "server/config/check.h"
#include "server/dispatch/dispatcher.h"
#include "server/node/settings.h"

/* The settings are those that Lapse is to run with, and have the user and the password for the server. `dispatcher`
 * belongs to an idle node. The facts that are no findings go to `summary`, as lines. */
void preflight_run(conversation *server, const settings *settings, dispatcher *dispatcher, findings *findings,
                   buffer *summary);
