#include "sandbox/identity.h"

#include <stdlib.h>

#include "crypto/digest.h"
#include "govern/approval/pin.h"
#include "govern/caller.h"
#include "sandbox/core/state.h"

/* Takes `json`. */
static char *digest_of(json_t *json)
{
    g_autofree char *text = json_canonical(json);
    g_autofree char *digest = digest_hex_of(text, strlen(text));
    json_decref(json);
    return g_strconcat("sha256:", digest, NULL);
}

static char *snapshot_digest(const Snapshot *snapshot)
{
    return digest_of(snapshot_to_json(snapshot));
}

bool snapshot_check_pin(const Snapshot *snapshot, GError **error)
{
    g_autofree char *digest =
        pin_exists("snapshot", snapshot->name) ? snapshot_digest(snapshot) : NULL;
    return pin_check("snapshot", snapshot->name, digest, error);
}

bool image_check_pin(const Image *image, const char *name, GError **error)
{
    return pin_check("image", name, image->id, error);
}

char *identify_sandbox(Engine *engine, const char *name, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    g_autoptr(Record) record = sandbox ? sandbox_record(sandbox) : NULL;
    return record ? g_strdup(record->id) : NULL;
}

char *identify_snapshot(Engine *engine, const char *name, GError **error)
{
    g_autoptr(Snapshot) snapshot = engine_find_snapshot(engine, name, error);
    return snapshot ? snapshot_digest(snapshot) : NULL;
}

char *image_own_name(const char *name)
{
    const Caller *caller = caller_current();
    if (!caller || !caller_is_tenant(caller))
        return g_strdup(name);
    g_autofree char *person = digest_hex_of(caller->owner, strcspn(caller->owner, "/"));
    return g_strdup_printf("%s/of-%.24s", name, person);
}

Image *image_find(Engine *engine, const char *name, GError **error)
{
    g_autofree char *own_name = image_own_name(name);
    g_autoptr(Image) own =
        g_str_equal(own_name, name) ? NULL : images_find(engine->images, own_name, NULL);
    /* Anyone could pull an image of that name, but only a commit gives one files. */
    return own && own->files ? g_steal_pointer(&own) : images_find(engine->images, name, error);
}

char *identify_image(Engine *engine, const char *name, GError **error)
{
    g_autoptr(Image) image = image_find(engine, name, error);
    return image ? g_strdup(image->id) : NULL;
}

char *identify_folder(Engine *engine, const char *name, GError **error)
{
    char *path = realpath(name, NULL);
    if (path && g_utf8_validate(path, -1, NULL))
        return path;
    free(path);
    return fail_null(error, "folder.not_found", "the daemon cannot find %s\nCheck the path.", name);
}

json_t *snapshot_network(Engine *engine, const char *name)
{
    g_autoptr(Snapshot) snapshot = engine_find_snapshot(engine, name, NULL);
    return snapshot ? json_deep_copy(snapshot->network) : NULL;
}

Store *engine_store(Engine *engine)
{
    return engine->depot->store;
}
