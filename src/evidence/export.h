/* export.h - gathers and signs an evidence package. */
#pragma once

#include "evidence/package.h"
#include "govern/policy.h"

/* In the state folder. Its public half has ".pub" after that. */
#define EVIDENCE_KEY_PATH "keys/evidence"
#define EVIDENCE_VERSION 1

typedef struct {
    const char *home;
    const json_t *scope; /* {sandbox?, since?, until?} */
    const char *exporter;
    const Key *signer; /* the person who will sign it too, or NULL */
    const Policy *policy;
    const json_t *policy_history; /* each that has been in force, by digest */
    const json_t *host;           /* the version and the state of compliance */
    const json_t *licence;        /* the installed record, verified or not; or NULL */
} ExportRequest;

/* It lacks only the signer's signature. */
Package *evidence_export(const ExportRequest *request, GError **error);

/* What the policy's `evidence.signers` asks of a package's `signer`, which may be NULL. */
MUST_USE bool evidence_check_signer(const Policy *policy, const Key *signer, GError **error);
/* Adds the signature over the manifest, as the file `name`. */
MUST_USE bool evidence_sign(Package *package, const Key *key, const char *name, GError **error);
