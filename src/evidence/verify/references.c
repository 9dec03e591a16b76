/* Step 7: what an entry refers to is there, and is what the entry says. */
#include "evidence/verify/steps.h"

/* The daemon checks the time and the policy, and then writes the entry. */
#define SLACK G_TIME_SPAN_MINUTE

typedef struct {
    uint8_t *is_intent; /* for each entry of the run */
    json_t *unused;     /* by SEQ, the spendings that no action has followed: [ID, action, name] */
    const Policy *policy, *former_policy;
    int64_t installed;
    uint64_t references, retired, unapproved, first_unapproved;
} Tracing;

static bool has_retired(const Evidence *evidence)
{
    return package_has(evidence->package, PACKAGE_ANCHOR);
}

/* In microseconds; INT64_MAX if it is not a time. */
static int64_t time_of(const AuditEntry *entry)
{
    g_autofree char *time = entry_text(entry, ENTRY_TIME);
    g_autoptr(GDateTime) when = g_date_time_new_from_iso8601(time, NULL);
    return when ? g_date_time_to_unix(when) * G_USEC_PER_SEC : INT64_MAX;
}

static const json_t *step_spent(const json_t *approval, const json_t *detail)
{
    const json_t *steps = json_object_get(json_object_get(approval, "request"), "steps");
    return json_array_get(steps, (size_t)json_get_integer(detail, "step", -1));
}

static bool check_step(json_t *approval, const AuditEntry *entry, const json_t *detail,
                       GError **error)
{
    int64_t index = json_get_integer(detail, "step", -1);
    if (!json_equal(json_object_get(step_spent(approval, detail), "action"),
                    json_object_get(detail, "action")))
        return fail(error, DAMAGED, "it spends an approval on an action that was not approved");
    g_autofree char *time = entry_text(entry, ENTRY_TIME);
    if (time_of(entry) - SLACK > json_get_integer(approval, "expires", 0))
        return fail(error, DAMAGED, "it spends an approval that had expired");
    json_t *spent = json_object_get(approval, "spent");
    g_autofree char *key = g_strdup_printf("%" PRId64, index);
    if (json_object_get(spent, key))
        return fail(error, DAMAGED, "it spends an approval a second time");
    json_object_set_new(spent, key,
                        json_pack("{sI ss}", "seq", (json_int_t)entry->sequence, "time", time));
    return true;
}

static bool trace_spending(Evidence *evidence, const AuditEntry *entry, Tracing *tracing,
                           GError **error)
{
    g_autoptr(json_t) detail = entry_object(entry, ENTRY_DETAIL);
    g_autofree char *id = entry_text(entry, ENTRY_TARGET);
    json_t *approval = json_object_get(evidence->approvals, id);
    if (!approval && has_retired(evidence))
        tracing->retired++;
    else if ((uint64_t)json_get_integer(approval, "seq", INT64_MAX) > entry->sequence)
        return fail(error, DAMAGED, "it spends an approval that had not been granted");
    else if (!check_step(approval, entry, detail, error))
        return false;
    g_autofree char *key = g_strdup_printf("%" PRIu64, entry->sequence);
    json_object_set_new(tracing->unused, key,
                        json_pack("[s s? s?]", id, json_get_string(detail, "action"),
                                  json_get_string(step_spent(approval, detail), "name")));
    tracing->references++;
    return true;
}

static bool needs_approval(const Policy *policy, const AuditEntry *entry)
{
    g_autoptr(json_t) detail = policy ? entry_object(entry, ENTRY_DETAIL) : NULL;
    const char *class = json_get_string(detail, "class");
    return (g_strcmp0(class, "destructive") == 0 && policy->approvals.destructive > 0) ||
           (g_strcmp0(class, "escalating") == 0 && policy->approvals.escalating > 0);
}

static bool trace_intent(Evidence *evidence, const AuditEntry *entry, const json_t *refs,
                         Tracing *tracing, GError **error)
{
    tracing->is_intent[entry->sequence - evidence->first] = true;
    const char *id = json_get_string(refs, "approval");
    if (!id) {
        if (!json_object_get(refs, "approved_in_advance") &&
            needs_approval(tracing->policy, entry) && tracing->unapproved++ == 0)
            tracing->first_unapproved = entry->sequence;
        return true;
    }
    int64_t consumed = json_get_integer(refs, "consumed", 0);
    if (consumed > 0 && (uint64_t)consumed < evidence->checkpoint.first)
        return true;
    g_autofree char *key = g_strdup_printf("%" PRId64, consumed);
    g_autofree char *action = entry_text(entry, ENTRY_ACTION);
    g_autofree char *target = entry_text(entry, ENTRY_TARGET);
    bool named = json_is_string(json_array_get(json_object_get(tracing->unused, key), 2));
    g_autoptr(json_t) expected = json_pack("[s s s?]", id, action, named ? target : NULL);
    tracing->references++;
    return (json_equal(json_object_get(tracing->unused, key), expected) &&
            json_object_del(tracing->unused, key) == 0) ||
           fail(error, DAMAGED, "it claims an approval that was not spent on it");
}

static bool trace_policy(Evidence *evidence, const AuditEntry *entry, Tracing *tracing,
                         GError **error)
{
    g_autoptr(json_t) detail = entry_object(entry, ENTRY_DETAIL);
    const Policy *former = tracing->former_policy = tracing->policy;
    tracing->policy = evidence_policy(evidence, json_get_string(detail, "sha256"));
    tracing->installed = time_of(entry);
    if (former && tracing->policy && tracing->policy->serial < former->serial)
        evidence_note(evidence,
                      "Entry %" PRIu64
                      " installs a policy with a lower serial than the one before.",
                      entry->sequence);
    tracing->references++;
    return tracing->policy || fail(error, DAMAGED, "the package lacks the policy that it installs");
}

/* An older policy is just as well signed, and may list an approver who has since been removed. */
static bool check_in_force(const Evidence *evidence, const AuditEntry *entry,
                           const Tracing *tracing, GError **error)
{
    g_autoptr(json_t) detail = entry_object(entry, ENTRY_DETAIL);
    const Policy *named = evidence_policy(evidence, json_get_string(detail, "policy"));
    return !tracing->policy || !named || named == tracing->policy ||
           (named == tracing->former_policy && time_of(entry) - SLACK <= tracing->installed) ||
           fail(error, DAMAGED, "it counts approvers under a policy that was not in force");
}

static bool trace(Evidence *evidence, const AuditEntry *entry, void *data, GError **error)
{
    Tracing *tracing = data;
    if (entry->sequence >= evidence->first &&
        (entry_is(entry, ACTION_GRANTED) || entry_is(entry, ACTION_CONSUMED)) &&
        !check_in_force(evidence, entry, tracing, error))
        return false;
    if (entry_is(entry, ACTION_CONSUMED))
        return trace_spending(evidence, entry, tracing, error);
    if (entry->sequence < evidence->first)
        return true;
    if (entry_is(entry, ACTION_INSTALLED) && entry_has_status(entry, "ok"))
        return trace_policy(evidence, entry, tracing, error);
    g_autoptr(json_t) refs = entry_object(entry, ENTRY_REFS);
    if (!refs)
        return fail(error, DAMAGED, "its references are not JSON");
    if (entry_has_status(entry, "intent"))
        return trace_intent(evidence, entry, refs, tracing, error);
    uint64_t intent = (uint64_t)json_get_integer(refs, "intent", 0);
    if (intent < evidence->first)
        return true;
    tracing->references++;
    return (intent < entry->sequence && tracing->is_intent[intent - evidence->first]) ||
           fail(error, DAMAGED, "it is the result of entry %" PRIu64 ", which is no earlier intent",
                intent);
}

char *step_references(Evidence *evidence, GError **error)
{
    static const char *const keys[] = { "opening_policy", "policy" };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *digest = json_get_string(evidence->manifest, keys[i]);
        if (digest && !evidence_policy(evidence, digest))
            return fail_null(error, DAMAGED, "the package lacks a policy that its manifest names");
    }
    g_autofree uint8_t *is_intent = g_malloc0(evidence->last - evidence->first + 1);
    g_autoptr(json_t) unused = json_object();
    const char *opening = json_get_string(evidence->manifest, "opening_policy");
    Tracing tracing = { is_intent, unused, evidence_policy(evidence, opening) };
    if (!evidence_check_entries(evidence, trace, &tracing, error))
        return NULL;
    if (tracing.retired)
        evidence_note(evidence,
                      "Approvals whose signatures could not be checked, since the entries that "
                      "granted them were retired: %" PRIu64 ".",
                      tracing.retired);
    if (tracing.unapproved)
        evidence_note(evidence,
                      "Actions that show no approval, though the policy asked for one: %" PRIu64
                      ". The first is entry %" PRIu64 ".",
                      tracing.unapproved, tracing.first_unapproved);
    return g_strdup_printf("Every reference holds (%" PRIu64 "): each result has its intent, and "
                           "no approval was spent twice, late or on another action.",
                           tracing.references);
}
