#include "broker/state.h"

#include "broker/scrub.h"

typedef struct {
    Secret *value, *spellings;
} Held;

static GMutex lock;
static EgressSettings *current;
static EgressNames *names;
static GHashTable *secrets; /* name to Held */
static json_t *spent;       /* route name to count */

static void held_free(void *data)
{
    Held *held = data;
    secret_unref(held->value);
    secret_unref(held->spellings);
    g_free(held);
}

static GMutexLocker *enter(void)
{
    GMutexLocker *locker = g_mutex_locker_new(&lock);
    if (!names) {
        names = egress_names_new();
        secrets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, held_free);
        spent = json_object();
    }
    return locker;
}

EgressSettings *state_settings(void)
{
    g_autoptr(GMutexLocker) locker = enter();
    return current ? egress_settings_ref(current) : NULL;
}

void state_set_settings(EgressSettings *settings)
{
    g_autoptr(GMutexLocker) locker = enter();
    egress_settings_unref(current);
    current = egress_settings_ref(settings);
    /* The daemon knows what earlier brokers spent, and we know what it has yet to hear. */
    for (size_t i = 0; i < settings->route_count; i++) {
        const char *name = settings->routes[i].name;
        int64_t theirs = json_get_integer(json_object_get(settings->json, "spent"), name, 0);
        if (theirs > json_get_integer(spent, name, 0))
            json_object_set_new(spent, name, json_integer(theirs));
    }
}

bool state_set_secret(const char *name, Reader value)
{
    Held *held = g_new0(Held, 1);
    held->value = secret_from(value.at, value.left, NULL);
    held->spellings = held->value ? scrub_spellings(held->value, NULL) : NULL;
    if (!held->spellings) {
        held_free(held);
        return false;
    }
    g_autoptr(GMutexLocker) locker = enter();
    g_hash_table_insert(secrets, g_strdup(name), held);
    return true;
}

static gboolean is_for_routes(void *name, void *held, void *context)
{
    return !g_str_equal(name, EGRESS_PROXY_SECRET);
}

void state_forget_secrets(void)
{
    g_autoptr(GMutexLocker) locker = enter();
    g_hash_table_foreach_remove(secrets, is_for_routes, NULL);
}

Secret *state_secret(const char *name, Secret **ret_spellings)
{
    g_autoptr(GMutexLocker) locker = enter();
    const Held *held = g_hash_table_lookup(secrets, name);
    if (held && ret_spellings)
        *ret_spellings = secret_ref(held->spellings);
    return held ? secret_ref(held->value) : NULL;
}

bool state_spend(const EgressRoute *route)
{
    g_autoptr(GMutexLocker) locker = enter();
    int64_t count = json_get_integer(spent, route->name, 0);
    return count < route->budget &&
           json_object_set_new(spent, route->name, json_integer(count + 1)) == 0;
}

EgressVerdict state_charge_name(const EgressPolicy *policy, const char *name)
{
    g_autoptr(GMutexLocker) locker = enter();
    return egress_names_charge(names, policy, name);
}

void state_bind(const char *name, uint32_t address)
{
    g_autoptr(GMutexLocker) locker = enter();
    egress_names_bind(names, name, address);
}

bool state_bound(const char *name, uint32_t address)
{
    g_autoptr(GMutexLocker) locker = enter();
    return egress_names_bound(names, name, address);
}

EgressVerdict state_judge(const EgressPolicy *policy, const EgressTarget *target,
                          char ret_name[static EGRESS_NAME_SIZE])
{
    g_autoptr(GMutexLocker) locker = enter();
    EgressVerdict verdict = egress_names_judge(names, policy, target);
    g_strlcpy(ret_name, verdict.name ? verdict.name : "", EGRESS_NAME_SIZE);
    verdict.name = verdict.name ? ret_name : NULL;
    return verdict;
}
