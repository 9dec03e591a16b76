#include "daemon/approval/handlers.h"

#include "base/lock.h"
#include "daemon/approval/state.h"
#include "daemon/serve.h"

static Approvals *approvals_of(const Request *request)
{
    return request->service->gate.approvals;
}

json_t *serve_approvals(Request *request, GError **error)
{
    json_t *list = ledger_list(approvals_of(request)->ledger, request->caller, error);
    return list ? json_pack("{so}", "approvals", list) : NULL;
}

json_t *serve_approval_terms(Request *request, GError **error)
{
    g_autoptr(Policy) policy = engine_policy(request->engine);
    const Person *person = policy_person_with_key(policy, request->item);
    if (!person || policy_denies_key(policy, request->item))
        return fail_null(error, "signer.denied",
                         "the policy %s the key %.16s, so it cannot sign a request\n"
                         "Use a key that is listed under your email in `kosa8 policy show`.",
                         person ? "denies" : "does not list", request->item);
    return json_pack("{so ss sI}", "host",
                     json_deep_copy(ledger_host(approvals_of(request)->ledger)), "requester",
                     person->email, "valid_ms", (json_int_t)policy->approvals.valid_ms);
}

json_t *serve_refused_call(Request *request, GError **error)
{
    Approvals *approvals = approvals_of(request);
    LOCK_SCOPE(&approvals->lock);
    size_t i;
    json_t *call;
    json_array_foreach (approvals->refused, i, call)
        if (g_str_equal(json_get_string(call, "reference"), request->item) &&
            caller_sees(request->caller, json_get_string(call, "owner")))
            return json_deep_copy(call);
    return fail_null(error, "approval.not_found",
                     "the daemon remembers no refused call '%.80s'\n"
                     "Make the call again, and use the reference in its error.",
                     request->item);
}

json_t *serve_approval_submit(Request *request, GError **error)
{
    static const Field fields[] = { { "record", FIELD_OBJECT, true }, { 0 } };
    if (!json_check_fields(request->args, fields, error))
        return NULL;
    return ledger_grant(approvals_of(request)->ledger, request->caller,
                        json_object_get(request->args, "record"), error);
}
