/* verify.h - the eight steps, on a package in memory. They need no daemon, state or network. */
#pragma once

#include "audit/checkpoint.h"
#include "base/fd.h"
#include "evidence/package.h"
#include "govern/policy.h"

/* A hostile package could ask for hours of signatures. */
#define EVIDENCE_MAX_MINUTES 15

/* Each is optional. */
typedef struct {
    const Key *trusted; /* a signer of the package, or the trust root that lists its signer */
    AuditKey *audit_key;
    const AuditCheckpoint *against;
} EvidenceTrust;

/* A package, and what verifying has learnt of it. */
typedef struct {
    const Package *package;
    EvidenceTrust trust;
    Deadline deadline;
    json_t *steps; /* all eight: {step, name, result: passed, skipped, failed or not run, text} */
    json_t *notes; /* of text: what passes, and that an assessor should still know */

    json_t *manifest, *host;
    uint64_t first, last;
    Key *host_key, *signer_key; /* the second is optional */
    AuditCheckpoint checkpoint;
    GHashTable *policies; /* of Policy, by digest */
    json_t *seals;        /* [{seq, time, key, statement}] */
    /* By ID: {seq, time, request, requester, approvers, needed, spent: {STEP: {seq, time}}} */
    json_t *approvals;
    json_t *licence; /* a report, as govern/licence.h has it, once every step has passed */
} Evidence;

/* Borrows both. */
Evidence *evidence_new(const Package *package, const EvidenceTrust *trust);
void evidence_free(Evidence *evidence);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Evidence, evidence_free)

/* Stops at the first step that fails, and names it in the error. */
MUST_USE bool evidence_verify(Evidence *evidence, GError **error);

/* Borrowed; NULL if `digest` is, or if the package has no such policy. */
const Policy *evidence_policy(const Evidence *evidence, const char *digest);
