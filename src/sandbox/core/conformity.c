#include "sandbox/core/conformity.h"

#include <sys/stat.h>

#include "govern/grant.h"
#include "govern/limits.h"
#include "sandbox/core/classification.h"
#include "sandbox/kit.h"

static bool is_agent(const Caller *caller)
{
    return caller && caller->kind == CALLER_AGENT;
}

static bool check_policy(Engine *engine, const json_t *profile, const json_t *network,
                         GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return policy_check_egress(policy, network, error) &&
           policy_check_kit(policy, json_get_string(profile, "kit"),
                            json_get_string(profile, "kit_signer"), error) &&
           policy_check_kit_image(policy, json_get_string(profile, "image"),
                                  json_get_string(profile, "image_signer"), error) &&
           classification_check_listed(engine, json_get_string(profile, "classification"), error);
}

bool conformity_check_sandbox(Sandbox *sandbox, const json_t *profile, GError **error)
{
    g_autoptr(json_t) network = network_settings(sandbox->network);
    return check_policy(sandbox->engine, profile, network, error);
}

bool conformity_check_hypervisor(Engine *engine, const Hypervisor *hypervisor, GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return !policy->require_kvm || (hypervisor && hypervisor->kvm) ||
           fail(error, "kvm.required",
                "the policy requires KVM, and this daemon would emulate the machine\n"
                "Run `kosa8 doctor` to see why.");
}

/* The daemon opens the folder with its own rights, which on a shared server are not the caller's.
 */
static bool check_share(const Caller *caller, const char *folder, GError **error)
{
    struct stat status;
    if (!folder || !caller)
        return true;
    if (is_agent(caller) && !grant_check_path(grant_current(), folder, error))
        return false;
    return !caller_is_tenant(caller) ||
           (stat(folder, &status) == 0 && status.st_uid == caller->uid) ||
           fail(error, "share.denied",
                "cannot share %s: it is not yours\nLeave out --live to work on a copy.", folder);
}

/* The gate saw the paths as they were asked for; by now their links are resolved. */
static bool check_granted(const json_t *profile, const json_t *network, GError **error)
{
    const json_t *mounts = json_object_get(profile, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        if (g_strcmp0(json_get_string(mount, "type"), "bind") == 0 &&
            !grant_check_path(grant_current(), json_get_string(mount, "source"), error))
            return false;
    }
    return grant_check_network(grant_current(), network, error);
}

bool conformity_admit(Engine *engine, json_t *profile, const json_t *network, GError **error)
{
    const Caller *caller = caller_current();
    profile_mark_owner(profile);
    const json_t *mounts = json_object_get(profile, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (g_strcmp0(json_get_string(json_array_get(mounts, i), "type"), "bind") == 0 &&
            !check_share(caller, json_get_string(json_array_get(mounts, i), "source"), error))
            return false;
    return (!is_agent(caller) || check_granted(profile, network, error)) &&
           check_share(caller, json_get_string(profile, "live"), error) &&
           check_policy(engine, profile, network, error);
}

bool conformity_check_egress(Engine *engine, const json_t *network, GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return (!is_agent(caller_current()) || grant_check_network(grant_current(), network, error)) &&
           policy_check_egress(policy, network, error);
}

json_t *conformity_default_network(Engine *engine)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return policy->default_egress && !is_agent(caller_current())
               ? json_pack("{ss}", "egress", policy->default_egress)
               : NULL;
}

/* A signature must not vouch for an image that the kit never named. */
static bool is_image_of(const Kit *kit, const char *image)
{
    const char *base = json_get_string(kit_document(kit), "image");
    g_autofree char *built = g_strdup_printf("kit-%s-", kit_name(kit));
    return g_str_equal(image, base ? base : KIT_DEFAULT_IMAGE) ||
           (json_object_get(kit_document(kit), "build") && g_str_has_prefix(image, built));
}

void conformity_note_kit(Engine *engine, json_t *profile, const json_t *args)
{
    const char *name = json_get_string(args, "kit");
    if (!name)
        return;
    json_object_del(profile, "kit_signer");
    const json_t *proof = json_object_get(args, "kit_proof");
    const json_t *envelope = json_object_get(proof, "signature");
    const char *text = json_get_string(proof, "text");
    g_autoptr(Policy) policy = engine_policy(engine);
    const Key *signer = policy_kit_signer(policy, envelope_claimed_signer(envelope));
    /* Only what a trusted key has signed is parsed. */
    if (!signer || !text ||
        !envelope_verify(envelope, signer, PURPOSE_KIT, text, strlen(text), NULL))
        return;
    g_autoptr(Kit) kit = kit_parse("kit", text, NULL);
    if (kit && g_str_equal(kit_name(kit), name) &&
        is_image_of(kit, json_get_string(profile, "image")) &&
        g_strcmp0(kit_digest(kit), json_get_string(args, "kit_digest")) == 0)
        json_object_set_new(profile, "kit_signer", json_string(key_id(signer)));
}
