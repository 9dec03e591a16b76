#include "daemon/approval/clearance.h"

#include "base/lock.h"
#include "daemon/approval/state.h"
#include "daemon/approval/words.h"
#include "daemon/detail.h"
#include "govern/approval/pin.h"
#include "govern/approval/quorum.h"
#include "http/api.h"

#define MAX_REFUSED 128
#define MAX_DISCLOSURE_SIZE (128 << 10)

static Policy *current_policy(void *engine)
{
    return engine_policy(engine);
}

Approvals *approvals_open(Engine *engine, const char *home, AuditLog *audit, GError **error)
{
    const LedgerOptions options = { engine_store(engine), audit, home, current_policy, engine };
    Ledger *ledger = ledger_open(&options, error);
    if (!ledger)
        return NULL;
    Approvals *approvals = g_new0(Approvals, 1);
    approvals->ledger = ledger;
    approvals->fresh = fresh_new();
    approvals->refused = json_array();
    return approvals;
}

static const char *presented(const Request *request)
{
    return request->head ? http_header(request->head, API_APPROVAL_HEADER) : NULL;
}

bool request_wants_description(const Request *request)
{
    return g_strcmp0(presented(request), API_APPROVAL_DESCRIBE) == 0;
}

static char *conceal(const void *ledger, const char *text)
{
    return ledger_conceal(ledger, text);
}

static json_t *arguments_of(const Approvals *approvals, const Request *request)
{
    g_autoptr(json_t) args = json_copy(request->args);
    /* It can only make a call refuse, and depends on whether the CLI is at a terminal. */
    json_object_del(args, "protect_work");
    return detail_of_arguments(args, &(Concealer){ conceal, approvals->ledger });
}

/* What approvers must read and the log must not hold, or NULL. The step has only its digest. */
static char *disclosure_of(const Approvals *approvals, const Request *request)
{
    const json_t *args = request->args;
    g_autoptr(json_t) parts =
        json_pack("{sO* sO* sO*}", "purpose", json_object_get(args, "purpose"), "command",
                  json_object_get(json_object_get(args, "main"), "argv"), "rules",
                  json_object_get(args, "rules"));
    if (json_object_size(parts) == 0)
        return NULL;
    g_autofree char *text = json_canonical(parts);
    g_autofree char *salt = ledger_conceal(approvals->ledger, text);
    json_object_set_new(parts, "salt", json_string(salt + strlen(APPROVAL_CONCEALED_PREFIX)));
    return json_canonical(parts);
}

/* One that is too long is left out, which its approvers are told. */
static json_t *disclose(const Approvals *approvals, const Request *request)
{
    g_autofree char *text = disclosure_of(approvals, request);
    return text && strlen(text) <= MAX_DISCLOSURE_SIZE ? json_string(text) : NULL;
}

static json_t *spell_step(const Approvals *approvals, const Step *step, const json_t *bound)
{
    const Request *request = step->request;
    const Caller *caller = request->caller;
    g_autofree char *disclosure = disclosure_of(approvals, request);
    g_autofree char *digest = disclosure ? digest_hex_of(disclosure, strlen(disclosure)) : NULL;
    return json_pack("{ss++ ss ss ss? ss? ss? so so sO ss*}", "route", step->route->method, " ",
                     step->route->path, "action", step->route->action, "class",
                     route_class_name(step->class), "name", request->name, "item", request->item,
                     "agent", caller->kind == CALLER_AGENT ? caller->name : NULL, "arguments",
                     arguments_of(approvals, request), "bound", json_deep_copy(bound), "effects",
                     step->effects, "disclosure", digest);
}

static int64_t needed_for(const Policy *policy, const Step *step, bool *ret_waived)
{
    g_autoptr(json_t) outline = json_pack("{sO}", "effects", step->effects);
    if (ret_waived)
        *ret_waived = quorum_is_waived(policy, outline);
    return quorum_for_step(policy, outline);
}

/* A kit's image may be built by the very command that is to be approved. */
static const char *image_of_kit(const Request *request)
{
    const char *image = json_get_string(request->args, "image");
    return image && g_str_has_prefix(image, "kit-") ? image : NULL;
}

json_t *approvals_describe(Approvals *approvals, const Route *route, const Request *request,
                           GError **error)
{
    if (route->class == CLASS_READ)
        return json_pack("{ss si}", "class", route_class_name(CLASS_READ), "needed", 0);
    g_autoptr(Policy) policy = engine_policy(request->engine);
    g_autoptr(Step) step = step_new(route, request);
    int64_t needed = needed_for(policy, step, NULL);
    g_autoptr(json_t) bound = needed ? step_identify(step, image_of_kit(request), error) : NULL;
    if (needed && !bound)
        return NULL;
    return json_pack("{ss sI so* so*}", "class", route_class_name(step->class), "needed",
                     (json_int_t)needed, "step", bound ? spell_step(approvals, step, bound) : NULL,
                     "disclosure", bound ? disclose(approvals, request) : NULL);
}

/* So that a person can ask for approval of a call that an agent or a Docker client made. */
static char *remember_refusal(Approvals *approvals, const Request *request, const json_t *step,
                              int64_t needed)
{
    const Caller *caller = request->caller;
    g_autofree char *text = json_canonical(step);
    g_autofree char *owned = g_strconcat(caller->owner, " ", text, NULL);
    g_autofree char *digest = digest_hex_of(owned, strlen(owned));
    char *reference = g_strndup(digest, REFERENCE_LENGTH);
    if (strlen(text) > APPROVAL_MAX_REQUEST_SIZE)
        return reference;
    LOCK_SCOPE(&approvals->lock);
    json_t *refused = approvals->refused;
    for (size_t i = json_array_size(refused); i-- > 0;)
        if (g_str_equal(json_get_string(json_array_get(refused, i), "reference"), reference))
            json_array_remove(refused, i);
    if (json_array_size(refused) >= MAX_REFUSED)
        json_array_remove(refused, 0);
    json_array_append_new(refused, json_pack("{ss ss so sI so*}", "reference", reference, "owner",
                                             caller->owner, "step", json_deep_copy(step), "needed",
                                             (json_int_t)needed, "disclosure",
                                             disclose(approvals, request)));
    return reference;
}

/* Only those that are why it needs approval. */
static char *name_gated_effects(const Policy *policy, const Step *step)
{
    g_autoptr(json_t) actions = json_array();
    g_autoptr(json_t) seen = json_object();
    for (size_t i = 0; i < json_array_size(step->effects); i++) {
        json_t *effect = json_array_get(step->effects, i);
        const char *action = json_get_string(effect, "action");
        g_autoptr(json_t) alone = json_pack("{s[O]}", "effects", effect);
        if (quorum_for_step(policy, alone) == 0 || json_object_get(seen, action))
            continue;
        json_object_set_new(seen, action, json_true());
        json_array_append_new(actions,
                              json_sprintf("%s is %s", action, json_get_string(effect, "class")));
    }
    return words_join(actions);
}

static bool fail_unapproved(Approvals *approvals, const Policy *policy, const Step *step,
                            const json_t *bound, GError **error)
{
    const Caller *caller = step->request->caller;
    int64_t needed = needed_for(policy, step, NULL);
    g_autoptr(json_t) spelled = spell_step(approvals, step, bound);
    g_autoptr(json_t) requester = json_pack("[s]", caller->email);
    g_autofree char *reference = remember_refusal(approvals, step->request, spelled, needed);
    g_autofree char *why = name_gated_effects(policy, step);
    g_autofree char *missing = quorum_name_missing(policy, needed, requester);
    return fail(error, "approval.required",
                "%s, so besides its requester this needs %s\n"
                "Repeat the command with `--request-approval FILE --key KEY`. For a call by an "
                "agent or Docker, a person runs `kosa8 approval request %s FILE --key KEY`.",
                why, missing, reference);
}

/* The request said "to be built" of an image that its own command has built since. */
static json_t *as_requested(Approvals *approvals, const Request *request, const json_t *bound)
{
    json_t *copy = json_deep_copy(bound), *thing;
    size_t i;
    json_array_foreach (copy, i, thing)
        if (image_of_kit(request) && g_str_equal(json_get_string(thing, "kind"), "image") &&
            fresh_built(approvals->fresh, request, presented(request),
                        json_get_string(thing, "identity")))
            json_object_set_new(thing, "identity", json_string(IDENTITY_UNBUILT));
    return copy;
}

static bool spend(Approvals *approvals, const Policy *policy, const Step *step,
                  Clearance *clearance, GError **error)
{
    const Request *request = step->request;
    const char *id = presented(request);
    /* First, so that a replay is called one even though its target has gone. */
    if (id && !ledger_check_unspent(approvals->ledger, id, error))
        return false;
    clearance->bound = step_identify(step, NULL, error);
    if (!clearance->bound)
        return false;
    if (!id)
        return fail_unapproved(approvals, policy, step, clearance->bound, error);

    g_autoptr(json_t) bound = as_requested(approvals, request, clearance->bound);
    g_autoptr(json_t) spelled = spell_step(approvals, step, bound);
    uint64_t consumed;
    if (!ledger_spend(approvals->ledger, request->caller, id, spelled, &consumed, error))
        return false;
    clearance->refs = json_pack("{ss sI}", "approval", id, "consumed", (json_int_t)consumed);
    return true;
}

static bool clear_as_clean_up(Approvals *approvals, const Step *step, Clearance *clearance)
{
    if (!g_str_equal(step->route->action, "sandbox.remove") ||
        !json_get_bool(step->request->args, "clean_up"))
        return false;
    g_autoptr(json_t) bound = step_identify(step, NULL, NULL);
    const char *id = json_get_string(json_array_get(bound, 0), "identity");
    if (!id || !fresh_covers_removal(approvals->fresh, step->request, id))
        return false;
    clearance->class = CLASS_CONTAINED;
    clearance->bound = g_steal_pointer(&bound);
    return true;
}

bool clearance_obtain(Approvals *approvals, const Route *route, const Request *request,
                      Clearance *ret, GError **error)
{
    *ret = (Clearance){ .class = route->class };
    if (!approvals)
        return true;
    g_autoptr(Policy) policy = engine_policy(request->engine);
    g_autoptr(Step) step = step_new(route, request);
    ret->class = step->class;
    bool waived;
    int64_t needed = needed_for(policy, step, &waived);
    if (!clear_as_clean_up(approvals, step, ret)) {
        if (waived)
            ret->refs = json_pack("{sI}", "approved_in_advance", (json_int_t)policy->serial);
        if (needed > 0 && !spend(approvals, policy, step, ret, error))
            return false;
    }
    if (!ret->bound)
        ret->bound = step_pins(step);
    fresh_before(approvals->fresh, route, request);
    pins_set(ret->bound);
    return true;
}

void clearance_report(Approvals *approvals, const Route *route, const Request *request,
                      const json_t *result)
{
    pins_set(NULL);
    if (approvals)
        fresh_after(approvals->fresh, route, request, presented(request), result);
}

void clearance_clear(Clearance *clearance)
{
    pins_set(NULL);
    json_decref(clearance->refs);
    json_decref(clearance->bound);
}
