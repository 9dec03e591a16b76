/* brood.h - new sandboxes that come into being together, or not at all. */
#pragma once

#include "sandbox/core/state.h"

typedef struct {
    Engine *engine;
    GPtrArray *members; /* of HeldSandbox, each with its name reserved */
    bool published;
} Brood;

Brood *brood_new(Engine *engine);
/* Unless it was published, this leaves no machine, name or file of any member. */
void brood_free(Brood *brood);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Brood, brood_free)

/* Fails with "sandbox.exists" if the name is taken. The result is borrowed. */
HeldSandbox *brood_add(Brood *brood, const char *name, Record *record, const json_t *network,
                       const json_t *ports, GError **error);
/* Stores them all, and lets others find them. */
MUST_USE bool brood_publish(Brood *brood, GError **error);
