/* conformity.h - whether the policy and the caller's grant allow a sandbox. */
#pragma once

#include "sandbox/core/state.h"

/* For each time that it is given a machine. `profile` is the one that it will then have. */
MUST_USE bool conformity_check_sandbox(Sandbox *sandbox, const json_t *profile, GError **error);
MUST_USE bool conformity_check_hypervisor(Engine *engine, const Hypervisor *hypervisor,
                                          GError **error);
/* For a sandbox about to be made, however. It also marks the profile as the caller's. */
MUST_USE bool conformity_admit(Engine *engine, json_t *profile, const json_t *network,
                               GError **error);
/* `network` is whole settings, or a change to them. */
MUST_USE bool conformity_check_egress(Engine *engine, const json_t *network, GError **error);

/* The network for a create that asks for none, as a new request, or NULL for the usual one. */
json_t *conformity_default_network(Engine *engine);
/* Notes in `profile` who signed the kit that a create request names, if the policy trusts them. */
void conformity_note_kit(Engine *engine, json_t *profile, const json_t *args);
