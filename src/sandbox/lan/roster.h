/* roster.h - all the networks, and who is in each. Any thread may use it, and its lock is taken
 * after every other.
 *
 * Membership is stored with the network, not the sandbox, so no snapshot carries it anywhere. */
#pragma once

#include "sandbox/engine.h"
#include "sandbox/sandbox.h"

typedef struct Roster Roster;

/* Once the sandboxes are loaded. */
Roster *roster_open(Engine *engine, GError **error);

/* Each of these takes a sandbox that is held. */

/* `networks` is a create's, or NULL. */
MUST_USE bool roster_join(Sandbox *sandbox, const json_t *networks, GError **error);
/* The networks of `parent`, without its aliases. */
MUST_USE bool roster_inherit(Sandbox *clone, Sandbox *parent, GError **error);
/* Its networks reach it through `link` from now on, or not at all if that is NULL. */
bool roster_attach(Sandbox *sandbox, const NetworkLink *link, GError **error);
void roster_note_name(Sandbox *sandbox);
void roster_forget(Sandbox *sandbox);

/* For a sandbox's description. */
json_t *roster_memberships(Roster *roster, const char *id);
/* What an approval is bound to. The caller frees it. */
char *identify_network(Engine *engine, const char *name, GError **error);

Operation networks_list, networks_create, networks_inspect, networks_remove, networks_connect,
    networks_disconnect;
