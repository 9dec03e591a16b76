#include "sandbox/lifecycle/idempotency.h"

#include "crypto/digest.h"
#include "govern/caller.h"
#include "sandbox/core/state.h"

#define KEY_MAX_SIZE 255

/* The request holds the name, so a clone's copy of the mark never matches. */
static char *digest_of_request(const json_t *args)
{
    g_autofree char *text = json_canonical(args);
    return digest_hex_of(text, strlen(text));
}

void idempotency_mark(json_t *profile, const json_t *args)
{
    json_object_del(profile, "request");
    if (!json_get_string(args, "idempotency_key"))
        return;
    g_autofree char *digest = digest_of_request(args);
    json_object_set_new(profile, "request", json_string(digest));
}

static json_t *name_for(const char *key)
{
    const Caller *caller = caller_current();
    g_autofree char *text = g_strconcat(caller ? caller->owner : "", "\n", key, NULL);
    g_autofree char *digest = digest_hex_of(text, strlen(text));
    return json_sprintf("sandbox-%.16s", digest);
}

static json_t *describe_if_same(Sandbox *sandbox, const json_t *request, GError **error)
{
    g_autoptr(Record) record = sandbox_record(sandbox);
    g_autofree char *digest = digest_of_request(request);
    if (record->parent || g_strcmp0(json_get_string(record->profile, "request"), digest) != 0)
        return fail_null(error, "idempotency.conflict",
                         "%s was made by another request\nUse a new key or name, or repeat that "
                         "request exactly.",
                         sandbox->name);
    json_t *result = sandbox_describe(sandbox);
    json_object_set_new(result, "existed", json_true());
    return result;
}

json_t *idempotency_create(Engine *engine, const json_t *args, Operation *create, GError **error)
{
    const char *key = json_get_string(args, "idempotency_key");
    if (!*key || strlen(key) > KEY_MAX_SIZE)
        return fail_null(error, "request.invalid", "an idempotency key has 1 to %d bytes",
                         KEY_MAX_SIZE);
    g_autoptr(json_t) request = json_deep_copy(args);
    if (!json_get_string(request, "name"))
        json_object_set_new(request, "name", name_for(key));

    /* Requests for one name wait for each other, so a repeat sees what the first one made. */
    static GMutex locks[64];
    const char *name = json_get_string(request, "name");
    g_autoptr(GMutexLocker) turn =
        g_mutex_locker_new(&locks[g_str_hash(name) % G_N_ELEMENTS(locks)]);
    g_autoptr(Sandbox) earlier = sandbox_find(engine, name, NULL);
    return earlier ? describe_if_same(earlier, request, error)
                   : create(engine, NULL, request, error);
}
