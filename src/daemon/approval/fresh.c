#include "daemon/approval/fresh.h"

#include "base/lock.h"
#include "sandbox/identity.h"

#define MAX_ENTRIES 4096
#define TEMPORARY_FOR G_TIME_SPAN_DAY
#define UNUSED_FOR G_TIME_SPAN_HOUR

typedef struct {
    char *id, *owner, *approval;
    char *image; /* the digest of what it was committed as, or NULL */
    bool temporary;
    int64_t needed; /* approvers for a removal, when it was made */
    int64_t until;
} Entry;

struct Fresh {
    GMutex lock;
    GHashTable *by_name;
};

/* What the CLI does to a sandbox before it calls it made. */
static const char *const furnishing[] = {
    "secret.set", "workspace.load", "workspace.baseline", "sandbox.remove", NULL,
};

static void entry_free(void *data)
{
    Entry *entry = data;
    g_free(entry->id);
    g_free(entry->owner);
    g_free(entry->approval);
    g_free(entry->image);
    g_free(entry);
}

Fresh *fresh_new(void)
{
    Fresh *fresh = g_new0(Fresh, 1);
    fresh->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
    return fresh;
}

static Entry *find_entry(const Fresh *fresh, const Route *route, const Request *request)
{
    return g_str_has_prefix(route->path, "/v1/sandboxes/{name}")
               ? g_hash_table_lookup(fresh->by_name, request->name)
               : NULL;
}

void fresh_before(Fresh *fresh, const Route *route, const Request *request)
{
    LOCK_SCOPE(&fresh->lock);
    const Entry *entry = find_entry(fresh, route, request);
    if (entry && !entry->temporary && !g_strv_contains(furnishing, route->action))
        g_hash_table_remove(fresh->by_name, request->name);
}

static gboolean has_lapsed(void *name, void *entry, void *unused)
{
    return ((Entry *)entry)->until <= g_get_real_time();
}

static int64_t needed_to_remove(const Request *request)
{
    g_autoptr(Policy) policy = engine_policy(request->engine);
    return policy->approvals.destructive;
}

static void add_entry(Fresh *fresh, const Request *request, const char *approval,
                      const json_t *sandbox)
{
    bool temporary = json_get_bool(request->args, "temporary");
    /* One from a snapshot has processes already, and may soon be the only copy. */
    if (!temporary && json_get_string(request->args, "from"))
        return;
    int64_t needed = needed_to_remove(request);
    LOCK_SCOPE(&fresh->lock);
    g_hash_table_foreach_remove(fresh->by_name, has_lapsed, NULL);
    if (g_hash_table_size(fresh->by_name) >= MAX_ENTRIES)
        return;
    const Entry entry = { .id = g_strdup(json_get_string(sandbox, "id")),
                          .owner = g_strdup(request->caller->owner),
                          .approval = g_strdup(approval),
                          .temporary = temporary,
                          .needed = needed,
                          .until = g_get_real_time() + (temporary ? TEMPORARY_FOR : UNUSED_FOR) };
    g_hash_table_insert(fresh->by_name, g_strdup(json_get_string(sandbox, "name")),
                        g_memdup2(&entry, sizeof entry));
}

static void note_commit(Fresh *fresh, const Route *route, const Request *request)
{
    g_autofree char *digest =
        identify_image(request->engine, json_get_string(request->args, "image"), NULL);
    LOCK_SCOPE(&fresh->lock);
    Entry *entry = find_entry(fresh, route, request);
    if (entry && !entry->image)
        entry->image = g_steal_pointer(&digest);
}

static void note_removal(Fresh *fresh, const Route *route, const Request *request)
{
    LOCK_SCOPE(&fresh->lock);
    const Entry *entry = find_entry(fresh, route, request);
    if (entry && !entry->image)
        g_hash_table_remove(fresh->by_name, request->name);
}

void fresh_after(Fresh *fresh, const Route *route, const Request *request, const char *approval,
                 const json_t *result)
{
    const json_t *clones = json_object_get(result, "sandboxes");
    /* A repeated idempotent create answers with a sandbox that may be full of work. */
    if (!result || json_get_bool(result, "existed"))
        return;
    if (g_str_equal(route->action, "sandbox.create"))
        add_entry(fresh, request, approval, result);
    else if (g_str_equal(route->action, "sandbox.commit"))
        note_commit(fresh, route, request);
    else if (g_str_equal(route->action, "sandbox.remove"))
        note_removal(fresh, route, request);
    else if (g_str_equal(route->action, "sandbox.fork") &&
             json_get_bool(request->args, "temporary"))
        for (size_t i = 0; i < json_array_size(clones); i++)
            add_entry(fresh, request, approval, json_array_get(clones, i));
}

bool fresh_covers_removal(Fresh *fresh, const Request *request, const char *id)
{
    int64_t needed = needed_to_remove(request);
    LOCK_SCOPE(&fresh->lock);
    Entry *entry = g_hash_table_lookup(fresh->by_name, request->name);
    return entry && !has_lapsed(NULL, entry, NULL) && g_strcmp0(entry->id, id) == 0 &&
           g_str_equal(entry->owner, request->caller->owner) &&
           (!entry->temporary || needed <= entry->needed);
}

bool fresh_built(Fresh *fresh, const Request *request, const char *approval, const char *digest)
{
    LOCK_SCOPE(&fresh->lock);
    GHashTableIter each;
    Entry *entry;
    g_hash_table_iter_init(&each, fresh->by_name);
    while (g_hash_table_iter_next(&each, NULL, (void **)&entry))
        if (g_strcmp0(entry->approval, approval) == 0 && g_strcmp0(entry->image, digest) == 0 &&
            g_str_equal(entry->owner, request->caller->owner))
            return true;
    return false;
}
