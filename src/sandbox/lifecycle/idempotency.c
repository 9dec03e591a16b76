#include "sandbox/lifecycle/idempotency.h"

#include "crypto/digest.h"
#include "govern/caller.h"
#include "sandbox/core/state.h"

#define KEY_MAX_SIZE 255

/* Each caller has keys of its own. */
static char *digest_of_key(const char *key)
{
    const Caller *caller = caller_current();
    g_autofree char *text = g_strconcat(caller ? caller->owner : "", "\n", key, NULL);
    return digest_hex_of(text, strlen(text));
}

/* The key's digest, and then the request's. */
static char *mark_of(const json_t *args)
{
    g_autofree char *key = digest_of_key(json_get_string(args, "idempotency_key"));
    g_autofree char *text = json_canonical(args);
    g_autofree char *request = digest_hex_of(text, strlen(text));
    return g_strconcat(key, request, NULL);
}

void idempotency_mark(json_t *profile, const json_t *args)
{
    json_object_del(profile, "request");
    if (!json_get_string(args, "idempotency_key"))
        return;
    g_autofree char *mark = mark_of(args);
    json_object_set_new(profile, "request", json_string(mark));
}

static json_t *describe_if_same(Sandbox *sandbox, const char *mark, const json_t *args,
                                GError **error)
{
    g_autofree char *wanted = mark_of(args);
    if (!g_str_equal(mark, wanted))
        return fail_null(error, "idempotency.conflict",
                         "that key made %s, with other arguments\nUse a new key, or repeat that "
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

    /* Requests with one key wait for each other, so a repeat sees what the first one made. */
    static GMutex locks[64];
    g_autofree char *digest = digest_of_key(key);
    g_autoptr(GMutexLocker) turn =
        g_mutex_locker_new(&locks[g_str_hash(digest) % G_N_ELEMENTS(locks)]);
    g_autoptr(GPtrArray) sandboxes = engine_visible_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(Record) record = sandbox_record(sandboxes->pdata[i]);
        const char *mark = json_get_string(record->profile, "request");
        /* A clone has only a copy of its parent's mark. */
        if (mark && !record->parent && g_str_has_prefix(mark, digest))
            return describe_if_same(sandboxes->pdata[i], mark, args, error);
    }
    return create(engine, NULL, args, error);
}
