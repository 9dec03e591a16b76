/* ledger.h - the approvals that this host has granted, and what is left of each. Any thread may use
 * it. */
#pragma once

#include "audit/log.h"
#include "govern/caller.h"
#include "govern/policy.h"
#include "store/store.h"

typedef struct Ledger Ledger;

typedef struct {
    Store *store;
    AuditLog *audit;
    const char *home;
    /* A new reference to the policy in force. It is called under the ledger's lock. */
    Policy *(*policy)(void *context);
    void *context;
} LedgerOptions;

Ledger *ledger_open(const LedgerOptions *options, GError **error);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* {"id", "name"}, borrowed. A copy of the state folder, here or elsewhere, is another host. */
const json_t *ledger_host(const Ledger *ledger);
/* A digest that nobody off this host can test a guess against. The caller frees it. */
char *ledger_conceal(const Ledger *ledger, const char *text);

/* Checks a hostile record, logs approval.granted and keeps it. Returns its summary. */
json_t *ledger_grant(Ledger *ledger, const Caller *caller, const json_t *json, GError **error);
/* Summaries of those that the caller may see: id, requester, expires, actions, unspent, state. */
json_t *ledger_list(Ledger *ledger, const Caller *caller, GError **error);

/* Whether the approval is granted and has a step left. Spending checks this again. */
MUST_USE bool ledger_check_unspent(Ledger *ledger, const char *id, GError **error);
/* Spends the approval's step that is exactly `step`. When this returns true, approval.consumed is
 * durable as entry *ret_sequence, and no other call can spend that step. */
MUST_USE bool ledger_spend(Ledger *ledger, const Caller *caller, const char *id, const json_t *step,
                           uint64_t *ret_sequence, GError **error);
