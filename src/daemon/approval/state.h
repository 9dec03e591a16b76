/* state.h - the insides of Approvals. */
#pragma once

#include "daemon/approval/clearance.h"
#include "daemon/approval/fresh.h"
#include "govern/approval/ledger.h"

#define REFERENCE_LENGTH 20

struct Approvals {
    Ledger *ledger;
    Fresh *fresh;

    GMutex lock;
    /* The latest calls that lacked an approval, oldest first: {reference, owner, step, needed}. */
    json_t *refused;
};
