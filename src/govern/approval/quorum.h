/* quorum.h - how many people must approve, and how many have. Pure decisions. */
#pragma once

#include "govern/approval/record.h"
#include "govern/policy.h"

/* The approvers that a step needs besides its requester: the most that any of its effects does. */
int64_t quorum_for_step(const Policy *policy, const json_t *step);
int64_t quorum_for_steps(const Policy *policy, const json_t *steps);
/* Whether the step would need approvers, were it not for `approved_in_advance`. */
bool quorum_is_waived(const Policy *policy, const json_t *step);

/* "2 approvers, of a, b, c": all but for those in `excluded`, an array of emails or NULL. The
 * caller frees it. */
char *quorum_name_missing(const Policy *policy, int64_t count, const json_t *excluded);

/* Counts distinct listed approvers, and never the requester or a denied signer. It does not look at
 * the time. Returns {"requester": EMAIL, "approvers": [EMAIL], "needed": N, "record": RECORD},
 * whose record has only the signatures that counted. Fails with "approval.required" if they are too
 * few, and with "signer.denied" if the policy does not know the requester. */
json_t *quorum_check(const Policy *policy, const ApprovalRecord *record, GError **error);
