/* Steps 5 and 6: the signed records that entries carry, and the policies that they rest on. */
#include "evidence/verify/steps.h"
#include "govern/approval/quorum.h"
#include "govern/policy_folder.h"

static json_t *place_of(const AuditEntry *entry)
{
    g_autofree char *time = entry_text(entry, ENTRY_TIME);
    return json_pack("{sI ss}", "seq", (json_int_t)entry->sequence, "time", time);
}

static bool check_seal(Evidence *evidence, const AuditEntry *entry, void *unused, GError **error)
{
    if (!entry_is(entry, ACTION_SEALED))
        return true;
    g_autoptr(json_t) detail = entry_object(entry, ENTRY_DETAIL);
    const char *text = json_get_string(detail, "statement");
    const char *pem = json_get_string(detail, "public_key");
    g_autoptr(Key) key = text && pem ? key_parse_public(pem, NULL) : NULL;
    if (!key || !envelope_verify(json_object_get(detail, "envelope"), key, PURPOSE_SEAL, text,
                                 strlen(text), NULL))
        return fail(error, DAMAGED, "its seal does not hold");
    g_autoptr(json_t) statement = json_parse(text, strlen(text), NULL);
    const char *sandbox = json_get_string(statement, "sandbox");
    if (!sandbox || !reader_equals(entry->fields[ENTRY_TARGET], sandbox))
        return fail(error, DAMAGED, "its seal is of another sandbox");
    json_t *seal = place_of(entry);
    json_object_update_new(seal, json_pack("{ss sO}", "key", key_id(key), "statement", statement));
    json_array_append_new(evidence->seals, seal);
    return true;
}

char *step_seals(Evidence *evidence, GError **error)
{
    if (!evidence_check_entries(evidence, check_seal, NULL, error))
        return NULL;
    size_t count = json_array_size(evidence->seals);
    return count ? g_strdup_printf("Every seal holds (%zu).", count)
                 : g_strdup("Nothing was sealed in these entries.");
}

static bool load_policy(Evidence *evidence, const char *name, GError **error)
{
    g_autoptr(json_t) kept = package_json(evidence->package, name);
    const char *text = json_get_string(kept, "policy"), *pem = json_get_string(kept, "root");
    if (!text || !pem || strlen(text) > POLICY_MAX_SIZE)
        return fail(error, DAMAGED, "%s is not a signed policy", name);
    g_autoptr(Key) root = key_parse_public(pem, error);
    g_autoptr(Policy) policy = root ? policy_parse(name, text, error) : NULL;
    if (!policy || !policy_verify(policy, json_object_get(kept, "signatures"), root, error))
        return false;
    g_autofree char *expected = g_strconcat(PACKAGE_POLICY_PREFIX, policy->digest, ".json", NULL);
    if (!g_str_equal(name, expected))
        return fail(error, DAMAGED, "%s holds another policy", name);
    g_hash_table_insert(evidence->policies, policy->digest, policy_ref(policy));
    return true;
}

/* Counts again what the entry says was counted, under the policy that it names. */
static json_t *recount(const Evidence *evidence, const json_t *detail, const ApprovalRecord *record,
                       GError **error)
{
    const Policy *policy = evidence_policy(evidence, json_get_string(detail, "policy"));
    if (!policy)
        return fail_null(error, DAMAGED, "the package lacks the policy that it names");
    g_autoptr(json_t) verdict = quorum_check(policy, record, error);
    if (!verdict)
        return NULL;
    if (!json_equal(json_object_get(verdict, "approvers"), json_object_get(detail, "approvers")) ||
        !json_equal(json_object_get(verdict, "requester"), json_object_get(detail, "requester")))
        return fail_null(error, DAMAGED, "it names other people than those who signed");
    return g_steal_pointer(&verdict);
}

static bool check_approval(Evidence *evidence, const AuditEntry *entry, void *unused,
                           GError **error)
{
    bool grants = entry_is(entry, ACTION_GRANTED);
    if (!grants && !entry_is(entry, ACTION_CONSUMED))
        return true;
    g_autoptr(json_t) detail = entry_object(entry, ENTRY_DETAIL);
    g_autofree char *id = entry_text(entry, ENTRY_TARGET);
    const json_t *known = json_object_get(evidence->approvals, id);
    if (!grants && !known)
        return true; /* for step 7 to judge */
    g_autoptr(ApprovalRecord) record =
        approval_record_parse(json_object_get(grants ? detail : known, "record"), error);
    if (!record)
        return false;
    if (!g_str_equal(record->id, id))
        return fail(error, DAMAGED, "it carries another request than the one that it names");
    g_autoptr(json_t) verdict = recount(evidence, detail, record, error);
    if (!verdict || !grants)
        return verdict != NULL;
    json_object_update_new(verdict, place_of(entry));
    json_object_update_new(verdict, json_pack("{sO sI s{}}", "request", record->request, "expires",
                                              (json_int_t)record->expires, "spent"));
    json_object_set(evidence->approvals, id, verdict);
    return true;
}

char *step_approvals(Evidence *evidence, GError **error)
{
    for (GTreeNode *node = g_tree_node_first((Package *)evidence->package); node;
         node = g_tree_node_next(node))
        if (g_str_has_prefix(g_tree_node_key(node), PACKAGE_POLICY_PREFIX) &&
            !load_policy(evidence, g_tree_node_key(node), error))
            return NULL;
    if (!evidence_check_entries(evidence, check_approval, NULL, error))
        return NULL;
    size_t count = json_object_size(evidence->approvals);
    return count ? g_strdup_printf("Every approval (%zu) is signed by enough people whom the "
                                   "signed policy of its time lists, over the exact request.",
                                   count)
                 : g_strdup("Nothing was approved in these entries.");
}
