/* state.h - what the broker knows of its one sandbox. Any thread may call these. */
#pragma once

#include "base/secret.h"
#include "egress/names.h"
#include "egress/settings.h"

/* A new reference, or NULL until the daemon has sent any. */
EgressSettings *state_settings(void);
void state_set_settings(EgressSettings *settings);

MUST_USE bool state_set_secret(const char *name, Reader value);
void state_forget_secrets(void);
/* New references to the value and, if wanted, its scrub_spellings(); or NULL. */
Secret *state_secret(const char *name, Secret **ret_spellings);

/* Counts one request against the route's budget, if there is any left. */
MUST_USE bool state_spend(const EgressRoute *route);

/* The functions of egress/names.h, on the broker's own table. */
EgressVerdict state_charge_name(const EgressPolicy *policy, const char *name);
void state_bind(const char *name, uint32_t address);
bool state_bound(const char *name, uint32_t address);
/* The verdict's name, if it has one, is `ret_name`. */
EgressVerdict state_judge(const EgressPolicy *policy, const EgressTarget *target,
                          char ret_name[static EGRESS_NAME_SIZE]);
