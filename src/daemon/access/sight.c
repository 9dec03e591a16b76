#include "daemon/access/sight.h"

#include "sandbox/core/state.h"

struct Sight {
    const Caller *caller;
    GHashTable *created; /* in microseconds, by the name of a sandbox that it sees */
};

Sight *sight_new(const Request *request)
{
    GHashTable *created = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GPtrArray) sandboxes = engine_visible_sandboxes(request->engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = g_ptr_array_index(sandboxes, i);
        g_autoptr(Record) record = sandbox_record(sandbox);
        g_hash_table_insert(created, g_strdup(sandbox_name(sandbox)),
                            g_memdup2(&record->created, sizeof record->created));
    }
    return g_memdup2(&(Sight){ request->caller, created }, sizeof(Sight));
}

void sight_free(Sight *sight)
{
    g_hash_table_unref(sight->created);
    g_free(sight);
}

/* What kosa8 does to a sandbox by itself carries only a name, which another may have had before. */
static bool befell_own_sandbox(const Sight *sight, const json_t *entry)
{
    const char *target = json_get_string(entry, "target"), *time = json_get_string(entry, "time");
    const char *action = json_get_string(entry, "action");
    const int64_t *since = target ? g_hash_table_lookup(sight->created, target) : NULL;
    if (!since || !time || !action || !g_str_has_prefix(action, "sandbox.") ||
        g_strcmp0(json_get_string(entry, "actor_kind"), "policy") != 0)
        return false;
    g_autoptr(GDateTime) when = g_date_time_new_from_iso8601(time, NULL);
    return when &&
           g_date_time_to_unix(when) * G_USEC_PER_SEC + g_date_time_get_microsecond(when) >= *since;
}

bool sight_shows(const Sight *sight, const json_t *entry)
{
    const char *owner = json_get_string(json_object_get(entry, "refs"), "owner");
    return caller_sees(sight->caller, owner) || (!owner && befell_own_sandbox(sight, entry));
}
