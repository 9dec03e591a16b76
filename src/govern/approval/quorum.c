#include "govern/approval/quorum.h"

#include "govern/approval/advance.h"

#define MAX_NAMED_APPROVERS 12

static int64_t needed_for_class(const Policy *policy, const char *class)
{
    if (g_str_equal(class, "escalating"))
        return policy->approvals.escalating;
    return g_str_equal(class, "destructive") ? policy->approvals.destructive : 0;
}

static int64_t most_needed(const Policy *policy, const json_t *step, const json_t *waivers)
{
    const json_t *effects = json_object_get(step, "effects");
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(effects); i++) {
        const json_t *effect = json_array_get(effects, i);
        int64_t needed = needed_for_class(policy, json_get_string(effect, "class"));
        if (needed > most && !advance_covers(waivers, effect))
            most = needed;
    }
    return most;
}

int64_t quorum_for_step(const Policy *policy, const json_t *step)
{
    return most_needed(policy, step, policy->approved_in_advance);
}

int64_t quorum_for_steps(const Policy *policy, const json_t *steps)
{
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(steps); i++)
        most = MAX(most, quorum_for_step(policy, json_array_get(steps, i)));
    return most;
}

bool quorum_is_waived(const Policy *policy, const json_t *step)
{
    return most_needed(policy, step, NULL) > 0 && quorum_for_step(policy, step) == 0;
}

static bool lists(const json_t *emails, const char *email)
{
    for (size_t i = 0; i < json_array_size(emails); i++)
        if (g_str_equal(json_string_value(json_array_get(emails, i)), email))
            return true;
    return false;
}

static bool can_approve(const Policy *policy, const Person *person)
{
    for (unsigned i = 0; person->approver && i < person->keys->len; i++)
        if (!policy_denies_key(policy, key_id(g_ptr_array_index(person->keys, i))))
            return true;
    return false;
}

char *quorum_name_missing(const Policy *policy, int64_t count, const json_t *excluded)
{
    g_autoptr(GString) names = g_string_new(NULL);
    unsigned found = 0;
    for (unsigned i = 0; i < policy->people->len; i++) {
        const Person *person = g_ptr_array_index(policy->people, i);
        if (can_approve(policy, person) && !lists(excluded, person->email) &&
            found++ < MAX_NAMED_APPROVERS)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", person->email);
    }
    if (found > MAX_NAMED_APPROVERS)
        g_string_append_printf(names, " and %u others", found - MAX_NAMED_APPROVERS);
    if (found < count)
        g_string_append(names, found ? ", who are too few" : "whom the policy lists no more");
    return g_strdup_printf("%d %s, of %s", (int)count, count == 1 ? "approver" : "approvers",
                           names->str);
}

static const Person *check_signer(const Policy *policy, const json_t *signer, Purpose purpose,
                                  const char *payload, GError **error)
{
    return policy_check_signer(policy, json_object_get(signer, "envelope"), purpose, payload,
                               strlen(payload), error);
}

static const Person *find_requester(const Policy *policy, const ApprovalRecord *record,
                                    GError **error)
{
    const Person *person = check_signer(policy, json_object_get(record->json, "requester"),
                                        PURPOSE_REQUEST, record->text, error);
    const char *claimed = json_get_string(record->request, "requester");
    if (person && !g_str_equal(person->email, claimed))
        return fail_null(error, "signer.denied",
                         "the request says that it is from %.80s, but %s signed it\nAsk again.",
                         claimed, person->email);
    return person;
}

/* NULL, with the reason added to `passed_over`, if the signature does not count. */
static const Person *count_signer(const Policy *policy, const ApprovalRecord *record,
                                  const json_t *signer, const json_t *counted, GString *passed_over)
{
    g_autoptr(GError) refusal = NULL;
    const Person *person = check_signer(policy, signer, PURPOSE_APPROVAL, record->id, &refusal);
    if (!person) {
        g_autofree char *cause = error_cause(refusal);
        g_string_append_printf(passed_over, "; %s", cause);
    } else if (g_str_equal(person->email, json_get_string(record->request, "requester"))) {
        g_string_append_printf(passed_over, "; %s is the requester", person->email);
    } else if (!person->approver) {
        g_string_append_printf(passed_over, "; %s is not an approver", person->email);
    } else if (lists(counted, person->email)) {
        g_string_append_printf(passed_over, "; %s counts only once", person->email);
    } else {
        return person;
    }
    return NULL;
}

json_t *quorum_check(const Policy *policy, const ApprovalRecord *record, GError **error)
{
    const Person *requester = find_requester(policy, record, error);
    if (!requester)
        return NULL;
    const json_t *signers = json_object_get(record->json, "approvers");
    g_autoptr(json_t) emails = json_array(), kept = json_array();
    g_autoptr(GString) passed_over = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(signers); i++) {
        json_t *signer = json_array_get(signers, i);
        const Person *person = count_signer(policy, record, signer, emails, passed_over);
        if (person) {
            json_array_append_new(emails, json_string(person->email));
            json_array_append(kept, signer);
        }
    }

    /* Whatever the steps claim, nothing is called approved on its requester's word alone. */
    int64_t needed = MAX(quorum_for_steps(policy, json_object_get(record->request, "steps")), 1);
    int64_t count = (int64_t)json_array_size(emails);
    if (count < needed) {
        json_array_append_new(emails, json_string(requester->email));
        g_autofree char *missing = quorum_name_missing(policy, needed - count, emails);
        return fail_null(error, "approval.required",
                         "the request has %d of %d approvals%s. It still needs %s\n"
                         "Each runs `kosa8 approval sign REQUEST --key KEY`; then submit it.",
                         (int)count, (int)needed, passed_over->str, missing);
    }
    json_t *counted = json_copy(record->json);
    json_object_set(counted, "approvers", kept);
    /* It goes into the log, which holds no command's arguments. */
    json_object_del(counted, "disclosures");
    return json_pack("{ss sO sI so}", "requester", requester->email, "approvers", emails, "needed",
                     (json_int_t)needed, "record", counted);
}
