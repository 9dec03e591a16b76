/* record.h - a signed request with its approvers' signatures, as docs/formats.md specifies it.
 *
 * Nothing here needs a daemon, a state folder or a network. */
#pragma once

#include "crypto/envelope.h"

#define APPROVAL_MAX_FILE_SIZE (512 << 10)
#define APPROVAL_MAX_REQUEST_SIZE (256 << 10)
#define APPROVAL_MAX_STEPS 64
#define APPROVAL_MAX_APPROVERS 64
/* Begins the digest that stands for an argument which may be sensitive. */
#define APPROVAL_CONCEALED_PREFIX "hmac-sha256:"

typedef struct {
    json_t *json;     /* all of it, as it is stored */
    const char *text; /* the request, as it is signed */
    json_t *request;  /* the same, parsed */
    char *id;
    int64_t created, expires; /* microseconds since 1970 */
} ApprovalRecord;

typedef struct {
    const json_t *host, *steps; /* as the daemon described them */
    const char *requester, *reason;
    int64_t valid_ms;
    const json_t *disclosures; /* of the steps: strings, or NULL */
} ApprovalDraft;

/* A new request, signed with the requester's key. */
ApprovalRecord *approval_record_new(const ApprovalDraft *draft, const Key *key, GError **error);
/* Checks the shape of hostile JSON, and each signature against the key beside it. That says nothing
 * of who signed: see quorum.h. Fails with "approval.damaged" or "approval.incompatible". */
ApprovalRecord *approval_record_parse(const json_t *json, GError **error);
void approval_record_free(ApprovalRecord *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ApprovalRecord, approval_record_free)

/* The parsed text whose digest is the step's "disclosure", or NULL if the record lacks it. */
json_t *approval_record_disclosure(const ApprovalRecord *record, const json_t *step);

/* The ID of the key in a "requester", or in a member of "approvers". */
const char *approval_signer_key(const json_t *signer);
/* Adds an approver's signature. Refuses the requester's own key. */
MUST_USE bool approval_record_sign(ApprovalRecord *record, const Key *key, GError **error);
/* Adds the approvers of another copy of the same request. */
MUST_USE bool approval_record_merge(ApprovalRecord *record, const ApprovalRecord *copy,
                                    GError **error);
