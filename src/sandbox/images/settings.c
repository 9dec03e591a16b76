#include "sandbox/images/settings.h"

#include "image/oci.h"
#include "sandbox/core/state.h"
#include "sandbox/images/inner.h"

bool settings_adopt(json_t *profile, const Image *image, GError **error)
{
    json_object_set_new(profile, "image_id", json_string(image->id));
    if (image->files)
        json_object_set_new(profile, "image_signer",
                            json_string(image->signer ? image->signer : ""));
    if (!image->config && !image->settings)
        return true;
    g_autoptr(json_t) config = image_config(image, error);
    json_t *settings = json_object_get(config, "config");
    json_object_set_new(profile, "image_config",
                        json_is_object(settings) ? json_incref(settings) : json_object());
    return config != NULL;
}

void settings_inherit(json_t *profile, const json_t *from)
{
    static const char *const keys[] = { "image_id", "image_config", "image_signer" };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        json_object_del(profile, keys[i]);
        json_object_set_new(profile, keys[i], json_deep_copy(json_object_get(from, keys[i])));
    }
}

const char *settings_user(const json_t *settings)
{
    const char *user = json_get_string(settings, "User");
    return user && *user ? user : "0";
}

json_t *settings_complete_exec(Sandbox *sandbox, const json_t *args, GError **error)
{
    if (json_get_string(args, "image"))
        return inner_command(sandbox, args, error);
    g_autoptr(Record) record = sandbox_record(sandbox);
    const json_t *settings = json_object_get(record->profile, "image_config");
    json_t *completed = json_deep_copy(args);
    if (!settings)
        return completed;
    const char *user = json_get_string(args, "user"), *folder = json_get_string(args, "workdir");
    const char *own = json_get_string(settings, "WorkingDir");
    if (!user || !*user)
        json_object_set_new(completed, "user", json_string(settings_user(settings)));
    if (!sandbox_has_workspace(sandbox) && !(folder && g_path_is_absolute(folder))) {
        g_autofree char *path = g_build_filename("/", own ? own : "", folder, NULL);
        json_object_set_new(completed, "workdir", json_string(path));
    }
    return completed;
}
