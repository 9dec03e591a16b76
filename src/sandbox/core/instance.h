/* instance.h - one running machine with its network helpers, whether or not a sandbox has it yet.
 */
#pragma once

#include "machine/machine.h"
#include "sandbox/core/admission.h"
#include "sandbox/network.h"

typedef struct {
    Admission *admission;
    uint64_t memory;
    NetworkLink *link;
    Machine *machine;
    int share_fd; /* or -1. Bind mounts come apart when their last descriptor closes. */
} Instance;

/* Sets options->frames_fd itself. */
Instance *instance_start(Admission *admission, RestoreOptions *options, bool replacing,
                         GError **error);
/* Ends it at once. */
void instance_free(Instance *instance);
/* The same, and removes its disk. */
void instance_destroy(Instance *instance);

/* Makes the guest unique, sets its clock, and lets its workload run. */
MUST_USE bool instance_wake(Instance *instance, const char *hostname, const char *machine_id,
                            GError **error);
/* Whether QEMU has gone, or the guest has broken the protocol. */
bool instance_has_ended(const Instance *instance);
