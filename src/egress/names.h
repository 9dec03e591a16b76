/* names.h - which names the guest was told have which addresses. Not thread-safe.
 *
 * kosa8-net and kosa8-broker each keep their own, so neither takes the other's word for a name. */
#pragma once

#include "egress/policy.h"

#define EGRESS_MAX_ANSWERS 16
#define EGRESS_MAX_BINDINGS 4096 /* pairs of name and address; the stalest makes way */
#define EGRESS_WILDCARD_BUDGET 256

typedef struct EgressNames EgressNames;

EgressNames *egress_names_new(void);
void egress_names_free(EgressNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EgressNames, egress_names_free)

/* egress_judge_name(), but a new name that only a wildcard admits is charged to that rule's budget.
 * Call it before asking any resolver. */
EgressVerdict egress_names_charge(EgressNames *names, const EgressPolicy *policy, const char *name);

void egress_names_bind(EgressNames *names, const char *name, uint32_t address);
bool egress_names_bound(const EgressNames *names, const char *name, uint32_t address);

/* egress_judge() under each name bound to the target's address, freshest first; target->name is
 * ignored. The verdict's name lasts until the next egress_names_bind(). */
EgressVerdict egress_names_judge(const EgressNames *names, const EgressPolicy *policy,
                                 const EgressTarget *target);
