/* approval_support.h - a host with a ledger, its people, and requests that they have signed. */
#pragma once

#include "base/file.h"
#include "govern/approval/ledger.h"
#include "govern/approval/pin.h"
#include "govern/approval/quorum.h"

#define HOUR_MS 3600000

/* The requester and the first approver have two keys each. The stranger is not listed. */
enum {
    REQUESTER,
    REQUESTER_AGAIN,
    FIRST,
    FIRST_AGAIN,
    SECOND,
    THIRD,
    BYSTANDER,
    STRANGER,
    KEY_COUNT,
    END = -1
};
static Key *keys[KEY_COUNT];

typedef struct {
    char *folder;
    Store *store;
    AuditLog *audit;
    Policy *policy;
    Ledger *ledger;
} Host;

static const Caller operator_ = { .is_operator = true, .name = "operator" };

static inline json_t *parse(const char *text)
{
    json_t *json = json_parse(text, strlen(text), NULL);
    g_assert_nonnull(json);
    return json;
}

static inline json_t *person(const char *email, bool approver, int first_key, int last_key)
{
    json_t *pems = json_array();
    for (int i = first_key; i <= last_key; i++) {
        g_autofree char *pem = key_public_pem(keys[i]);
        json_array_append_new(pems, json_string(pem));
    }
    return json_pack("{ss sb so}", "email", email, "approver", approver, "keys", pems);
}

/* `changes` replace members of the usual policy. */
static inline Policy *new_policy(const char *changes, bool with_second)
{
    g_autoptr(json_t) json = json_pack(
        "{si si s{si si} s[oooo]}", "version", 1, "serial", 1, "approvals", "destructive", 2,
        "escalating", 1, "people", person("Me@example.test", true, REQUESTER, REQUESTER_AGAIN),
        person("first@example.test", true, FIRST, FIRST_AGAIN),
        person("third@example.test", true, THIRD, THIRD),
        person("bystander@example.test", false, BYSTANDER, BYSTANDER));
    if (with_second)
        json_array_append_new(json_object_get(json, "people"),
                              person("second@example.test", true, SECOND, SECOND));
    json_object_update_new(json, parse(changes));
    g_autofree char *text = json_canonical(json);
    g_autoptr(GError) error = NULL;
    Policy *policy = policy_parse("test", text, &error);
    g_assert_no_error(error);
    return policy;
}

static inline void set_policy(Host *host, const char *changes, bool with_second)
{
    g_clear_pointer(&host->policy, policy_unref);
    host->policy = new_policy(changes, with_second);
}

static inline Policy *policy_of(void *host)
{
    return policy_ref(((Host *)host)->policy);
}

static inline Ledger *open_ledger(Host *host, const char *home)
{
    return ledger_open(&(LedgerOptions){ host->store, host->audit, home, policy_of, host }, NULL);
}

static inline void set_up(Host *host, const void *unused)
{
    host->folder = g_dir_make_tmp("kosa8-approval-XXXXXX", NULL);
    g_autofree char *audit = g_build_filename(host->folder, "audit", NULL);
    g_autofree char *database = g_build_filename(host->folder, "state.db", NULL);
    host->audit = audit_log_open(audit, NULL);
    host->store = store_open(database, NULL);
    set_policy(host, "{}", true);
    host->ledger = open_ledger(host, host->folder);
    g_assert_nonnull(host->ledger);
}

static inline void tear_down(Host *host, const void *unused)
{
    ledger_free(host->ledger);
    policy_unref(host->policy);
    store_free(host->store);
    audit_log_free(host->audit);
    path_remove(host->folder, NULL);
    g_free(host->folder);
}

static inline json_t *removal_of(const char *name)
{
    return json_pack("{sn sn ss ss ss ss s{} s[{ss ss ss}] s[{ss ss s[s] ss}]}", "item", "agent",
                     "route", "DELETE /v1/sandboxes/{name}", "action", "sandbox.remove", "class",
                     "destructive", "name", name, "arguments", "bound", "kind", "sandbox", "name",
                     name, "identity", "1", "effects", "action", "sandbox.remove", "class",
                     "destructive", "values", name, "text", "Remove it.");
}

/* For removing "a" and "b". `signers` ends with END. */
static inline ApprovalRecord *new_record(const Host *host, int64_t valid_ms, const int *signers)
{
    g_autoptr(json_t) steps = json_pack("[oo]", removal_of("a"), removal_of("b"));
    const ApprovalDraft draft = { ledger_host(host->ledger), steps, "me@example.test", NULL,
                                  valid_ms };
    ApprovalRecord *record = approval_record_new(&draft, keys[REQUESTER], NULL);
    g_assert_nonnull(record);
    for (; *signers != END; signers++)
        g_assert_true(approval_record_sign(record, keys[*signers], NULL));
    return record;
}

static inline void expect_refusal(GError *error, const char *code, const char *words)
{
    g_assert_nonnull(error);
    g_test_message("%s", error->message);
    g_assert_cmpstr(error_code(error), ==, code);
    g_assert_nonnull(strstr(error->message, words));
    g_error_free(error);
}

/* Each returns the refusal, or NULL. */
static inline GError *grant(const Host *host, const ApprovalRecord *record)
{
    GError *error = NULL;
    g_autoptr(json_t) summary = ledger_grant(host->ledger, &operator_, record->json, &error);
    g_assert_true(!summary != !error);
    return error;
}

static inline GError *spend_as(const Host *host, const Caller *caller, const char *id,
                               const json_t *step)
{
    GError *error = NULL;
    uint64_t sequence;
    bool spent = ledger_spend(host->ledger, caller, id, step, &sequence, &error);
    g_assert_true(spent == !error);
    return error;
}

static inline GError *spend(const Host *host, const ApprovalRecord *record, const char *name)
{
    g_autoptr(json_t) step = removal_of(name);
    return spend_as(host, &operator_, record->id, step);
}

static inline ApprovalRecord *granted(const Host *host)
{
    ApprovalRecord *record = new_record(host, HOUR_MS, (const int[]){ FIRST, SECOND, END });
    g_assert_null(grant(host, record));
    return record;
}

static inline unsigned count_in_log(const Host *host, const char *text)
{
    g_autofree char *path = g_build_filename(host->folder, "audit", "audit.jsonl", NULL);
    g_autofree char *log = file_read(path, 1 << 20, NULL, NULL);
    unsigned count = 0;
    for (const char *at = log; (at = strstr(at, text)); at++)
        count++;
    return count;
}

static inline void generate_keys(void)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        keys[i] = key_generate((KeyType)(i % 3), NULL);
}
