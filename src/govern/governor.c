#include "govern/governor.h"

#include "base/lock.h"
#include "crypto/provider.h"
#include "govern/policy_folder.h"

#define KIND "in-force"
#define MEMORY_VERSION 1
#define LOAD_ATTEMPTS 8

struct Governor {
    GovernorSetup setup;

    GMutex refreshing; /* guards the next two */
    char *stamp;
    GError *failure;

    GMutex lock;
    Policy *policy;
    const char *source;
};

Governor *governor_new(const GovernorSetup *setup)
{
    Governor *governor = g_new0(Governor, 1);
    governor->setup = *setup;
    governor->setup.system_folder = g_strdup(setup->system_folder);
    governor->setup.home_folder = g_strdup(setup->home_folder);
    governor->policy = policy_blank();
    return governor;
}

void governor_free(Governor *governor)
{
    g_free((char *)governor->setup.system_folder);
    g_free((char *)governor->setup.home_folder);
    g_free(governor->stamp);
    g_clear_error(&governor->failure);
    policy_unref(governor->policy);
    g_free(governor);
}

static char *take_stamp(const GovernorSetup *setup)
{
    g_autofree char *system = policy_folder_stamp(setup->system_folder);
    g_autofree char *home = policy_folder_stamp(setup->home_folder);
    return g_strconcat(system, home, NULL);
}

static const char *key_for(const GovernorSetup *setup, const char *folder)
{
    return folder == setup->system_folder ? "system" : "home";
}

/* The first folder that holds a policy or ever did, or NULL. */
static const char *choose_folder(const GovernorSetup *setup, const json_t *memories)
{
    const char *const folders[] = { setup->system_folder, setup->home_folder };
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        if (json_object_get(memories, key_for(setup, folders[i])) ||
            policy_folder_is_used(folders[i]))
            return folders[i];
    return NULL;
}

static Policy *load(const char *folder, const json_t *memory, GError **error)
{
    if (!folder)
        return policy_blank();
    int64_t serial = json_get_integer(memory, "serial", 0);
    const char *root = json_get_string(memory, "root");
    if (memory && (json_get_integer(memory, "version", 0) != MEMORY_VERSION || !root))
        return fail_null(error, "store.incompatible",
                         "the note of the last policy cannot be read\nUpgrade kosa8.");
    if (!policy_folder_is_used(folder))
        return fail_null(error, "policy.damaged",
                         "the policy with serial %" G_GINT64_FORMAT " has vanished from %s\n"
                         "Install it, or a later one, with `kosa8 policy install`.",
                         serial, folder);
    g_autoptr(Policy) policy = policy_folder_load(folder, root, error);
    return policy && (!memory || policy_check_follows(policy, serial,
                                                      json_get_string(memory, "sha256"), error))
               ? g_steal_pointer(&policy)
               : NULL;
}

static bool remember(const GovernorSetup *setup, const char *folder, const json_t *before,
                     const Policy *policy, GError **error)
{
    g_autoptr(json_t) memory =
        json_pack("{si sI ss ss}", "version", MEMORY_VERSION, "serial", (json_int_t)policy->serial,
                  "sha256", policy->digest, "root", key_id(policy->root));
    return json_equal(memory, before) ||
           (setup->witness(setup->context, policy, folder, error) &&
            store_put(setup->store, KIND, key_for(setup, folder), memory, error));
}

/* Helpers get no variables, so only the host's own configuration speaks for them too. */
static bool check_fips(const Policy *policy, GError **error)
{
    if (!policy->require_fips)
        return true;
    if (g_getenv("OPENSSL_CONF") || g_getenv("OPENSSL_MODULES"))
        return fail(error, "fips.required",
                    "the policy requires FIPS, from the host's own OpenSSL configuration\n"
                    "Unset OPENSSL_CONF and OPENSSL_MODULES.");
    return provider_is_fips() ||
           fail(error, "fips.required",
                "the policy requires FIPS, and OpenSSL is not confined to its FIPS provider\n"
                "Activate that provider, and set default_properties = fips=yes in openssl.cnf.");
}

static bool reload(Governor *governor, GError **error)
{
    const GovernorSetup *setup = &governor->setup;
    g_autoptr(json_t) memories = store_list(setup->store, KIND, error);
    if (!memories)
        return false;
    const char *folder = choose_folder(setup, memories);
    const json_t *memory = folder ? json_object_get(memories, key_for(setup, folder)) : NULL;
    g_autoptr(Policy) policy = load(folder, memory, error);
    if (!policy || (folder && !remember(setup, folder, memory, policy, error)) ||
        !check_fips(policy, error))
        return false;

    LOCK_SCOPE(&governor->lock);
    if (folder != governor->source || g_strcmp0(policy->digest, governor->policy->digest) != 0) {
        policy_unref(governor->policy);
        governor->policy = g_steal_pointer(&policy);
        governor->source = folder;
    }
    return true;
}

bool governor_refresh(Governor *governor, GError **error)
{
    LOCK_SCOPE(&governor->refreshing);
    bool settled = governor->failure != NULL;
    /* An install may be under way, so a result counts once the files have stood still for it. */
    for (int attempt = 0; !settled && attempt < LOAD_ATTEMPTS; attempt++) {
        g_autofree char *stamp = take_stamp(&governor->setup);
        settled = g_strcmp0(stamp, governor->stamp) == 0;
        if (!settled) {
            g_free(governor->stamp);
            governor->stamp = g_steal_pointer(&stamp);
            g_clear_error(&governor->failure);
            reload(governor, &governor->failure);
        }
    }
    if (governor->failure)
        g_propagate_error(error, g_error_copy(governor->failure));
    return !governor->failure;
}

Policy *governor_policy(Governor *governor)
{
    LOCK_SCOPE(&governor->lock);
    return policy_ref(governor->policy);
}

const char *governor_source(Governor *governor)
{
    LOCK_SCOPE(&governor->lock);
    return governor->source;
}
