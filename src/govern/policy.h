/* policy.h - an organisation's policy, parsed. It never changes, so threads may share one.
 *
 * docs/policy.md describes each field. */
#pragma once

#include "crypto/envelope.h"

#define POLICY_MAX_SIZE (1 << 20)

typedef struct {
    char *email; /* in lower case; no two people share an email, a user or a key */
    char *user;  /* on a shared server: a login name or a user ID. Optional. */
    bool approver, auditor;
    GPtrArray *keys; /* of Key */
} Person;

typedef struct {
    bool installed; /* false for the blank policy, which asks for nothing and lists nobody */
    int64_t serial;
    char *text;   /* what is signed; NULL if blank */
    char *digest; /* the SHA-256 of `text`, as hex */
    json_t *json; /* all of it. The JSON and constant strings below are borrowed from here. */

    /* Set once it has been verified: the trust root, and an array of envelopes over `text`. */
    Key *root;
    json_t *signatures;
    Key *named_root; /* the `trust_root` field, or NULL */

    GPtrArray *people;     /* of Person */
    char **denied_signers; /* emails and key IDs, in lower case */
    struct {
        int64_t escalating, destructive; /* approvers needed besides the requester */
        int64_t valid_ms;                /* the longest life of a request */
    } approvals;

    /* A list that is NULL sets no limit; one that is empty permits nothing. */
    char **permitted_registries;
    char **permitted_egress;    /* egress rules, and perhaps "any" */
    const char *default_egress; /* "deny", "any", "fakenet" or NULL */
    char **classifications;     /* the lowest first; never NULL */
    GPtrArray *kit_signers;     /* of Key, trusted for kits besides the root */
    bool require_sandbox, require_kvm, require_fips, require_signed_kits;

    /* Each is NULL if absent, and has the shape that policy_format.c gives it. */
    const json_t *approved_in_advance, *evidence, *audit, *tools, *rules;
} Policy;

Policy *policy_blank(void);
/* Checks no signature. `text` is as file_read_text() gives it. Fails with "policy.invalid". */
Policy *policy_parse(const char *source, const char *text, GError **error);
Policy *policy_ref(Policy *policy);
void policy_unref(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_unref)

/* Each is borrowed, or NULL. An email matches in any case. */
const Person *policy_person(const Policy *policy, const char *email);
const Person *policy_person_with_key(const Policy *policy, const char *id);
/* Whether `denied_signers` names the key or its holder. */
bool policy_denies_key(const Policy *policy, const char *id);

/* The listed person who made this signature. Fails with "signer.denied" for a key that is unlisted
 * or denied, and otherwise as envelope_verify() does. */
const Person *policy_check_signer(const Policy *policy, const json_t *envelope, Purpose purpose,
                                  const void *payload, size_t size, GError **error);
