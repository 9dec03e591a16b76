#include "sandbox/governance.h"

#include "base/lock.h"
#include "govern/limits.h"
#include "govern/policy_folder.h"
#include "sandbox/audit.h"
#include "sandbox/core/conformity.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/rules.h"

#define HISTORY_KIND "policy"
#define HISTORY_VERSION 1

static bool witness(void *context, const Policy *policy, const char *folder, GError **error)
{
    Engine *engine = context;
    g_autofree char *root = key_public_pem(policy->root);
    g_autoptr(json_t) kept =
        json_pack("{si ss sO ss}", "version", HISTORY_VERSION, "policy", policy->text, "signatures",
                  policy->signatures, "root", root);
    json_t *detail = json_pack("{sI ss ss sb}", "serial", (json_int_t)policy->serial, "sha256",
                               policy->digest, "root", key_id(policy->root), "system",
                               g_str_equal(folder, POLICY_SYSTEM_FOLDER));
    return engine_log(engine, "policy.install", "policy", "ok", detail, error) &&
           store_put(engine->depot->store, HISTORY_KIND, policy->digest, kept, error);
}

static bool refresh(Engine *engine, GError **error)
{
    static gint refusal_logged;
    g_autoptr(GError) problem = NULL;
    if (governor_refresh(engine->governor, &problem))
        return true;
    if (g_atomic_int_compare_and_exchange(&refusal_logged, 0, 1))
        engine_log(engine, "policy.refuse", "policy", "denied",
                   json_pack("{ss}", "error", error_code(problem)), NULL);
    g_propagate_prefixed_error(error, g_steal_pointer(&problem), "the daemon cannot run: ");
    return false;
}

bool governance_open(Engine *engine, GError **error)
{
    g_autofree char *own = g_build_filename(engine->home, POLICY_HOME_FOLDER, NULL);
    engine->governor = governor_new(
        &(GovernorSetup){ POLICY_SYSTEM_FOLDER, own, engine->depot->store, witness, engine });
    return refresh(engine, error) && engine_configure_audit(engine, error);
}

static bool conforms(Sandbox *sandbox, GError **error)
{
    Engine *engine = sandbox->engine;
    g_autoptr(Record) record = sandbox_record(sandbox);
    return record->state != STATE_RUNNING ||
           (conformity_check_sandbox(sandbox, record->profile, error) &&
            conformity_check_hypervisor(engine, g_atomic_pointer_get(&engine->hypervisor), error));
}

static void put_to_rest(Sandbox *sandbox, const GError *reason)
{
    g_autoptr(HeldSandbox) held = sandbox_hold_handle(sandbox, true);
    if (!held || !held->instance)
        return;
    bool suspended = power_suspend(held, NULL);
    bool done = suspended || power_stop(held, NULL);
    engine_log(held->engine, suspended ? "sandbox.suspend" : "sandbox.stop", held->name,
               done ? "ok" : "failed",
               json_pack("{ss ss}", "reason", "policy", "error", error_code(reason)), NULL);
}

void governance_sweep(Engine *engine)
{
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(GError) reason = NULL;
        if (!conforms(g_ptr_array_index(sandboxes, i), &reason))
            put_to_rest(g_ptr_array_index(sandboxes, i), reason);
    }
}

/* Once for each policy that takes force while the daemon runs, before any request is served under
 * it. */
static void policy_changed(Engine *engine)
{
    engine_rules_changed(engine);
    governance_sweep(engine);
}

bool governance_refresh(Engine *engine, GError **error)
{
    static GMutex changing;
    LOCK_SCOPE(&changing);
    g_autoptr(Policy) before = engine_policy(engine);
    if (!refresh(engine, error))
        return false;
    g_autoptr(Policy) after = engine_policy(engine);
    if (after == before)
        return true;
    policy_changed(engine);
    return engine_configure_audit(engine, error);
}

json_t *governance_history(Engine *engine, GError **error)
{
    return store_list(engine->depot->store, HISTORY_KIND, error);
}

static json_t *list_forbidden(Engine *engine)
{
    json_t *list = json_array();
    g_autoptr(GPtrArray) sandboxes = engine_visible_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = g_ptr_array_index(sandboxes, i);
        g_autoptr(Record) record = sandbox_record(sandbox);
        g_autoptr(GError) reason = NULL;
        if (conformity_check_sandbox(sandbox, record->profile, &reason))
            continue;
        g_autofree char *cause = error_cause(reason);
        json_array_append_new(list, json_pack("{ss ss}", "name", sandbox->name, "reason", cause));
    }
    return list;
}

json_t *engine_show_policy(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    if (!policy->installed)
        return json_pack("{sb}", "installed", false);
    g_autofree char *folder = g_utf8_make_valid(governor_source(engine->governor), -1);
    json_t *result = policy_describe(policy);
    json_object_update_new(result,
                           json_pack("{sb ss ss so}", "installed", true, "folder", folder, "text",
                                     policy->text, "forbidden_sandboxes", list_forbidden(engine)));
    return result;
}
