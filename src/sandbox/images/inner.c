#include "sandbox/images/inner.h"

#include "image/oci.h"
#include "image/squash.h"
#include "sandbox/images/keep.h"
#include "sandbox/images/settings.h"
#include "sandbox/lifecycle/habits.h"
#include "sandbox/mounts/errand.h"

/* guestd's own program, which needs nothing from the sandbox's files. */
#define GUEST_PROGRAM "/proc/1/exe"

static bool feed_files(void *root, WorkSink *sink, void *context, GError **error)
{
    return squash_unpack(root, sink, context, error);
}

json_t *sandbox_add_image(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "image", FIELD_STRING, true }, { 0 } };
    g_autoptr(Sandbox) sandbox =
        json_check_fields(args, fields, error) ? sandbox_find(engine, name, error) : NULL;
    g_autoptr(Channel) channel = sandbox ? habits_use(sandbox, error) : NULL;
    const char *image_name = json_get_string(args, "image");
    g_autoptr(Image) image = channel ? image_find_flattened(engine, image_name, error) : NULL;
    if (!image)
        return NULL;
    if (image->files)
        return fail_null(error, "image.incompatible",
                         "a kit's image runs only as a sandbox of its own\nUse --image.");
    Errand errand = { (const char *[]){ "image-add", oci_digest_hex(image->id), NULL },
                      .feed = feed_files, .context = image->root };
    return errand_run(channel, &errand, error)
               ? json_pack("{ss ss ss}", "name", name, "image", image_name, "digest", image->id)
               : NULL;
}

static void add_words(json_t *argv, const json_t *words)
{
    json_array_extend(argv, (json_t *)words);
}

json_t *inner_command(Sandbox *sandbox, const json_t *args, GError **error)
{
    const char *name = json_get_string(args, "image");
    g_autoptr(Image) image = images_find(sandbox->engine->images, name, error);
    g_autoptr(json_t) config = image ? image_config(image, error) : NULL;
    if (!config)
        return NULL;
    const json_t *settings = json_object_get(config, "config");
    const json_t *given = json_object_get(args, "argv");
    g_autoptr(json_t) command = json_array();
    add_words(command, json_object_get(settings, "Entrypoint"));
    add_words(command, json_array_size(given) ? given : json_object_get(settings, "Cmd"));
    if (json_array_size(command) == 0)
        return fail_null(error, "exec.invalid", "image %s has no command\nName a program to run.",
                         name);

    const char *user = json_get_string(args, "user"), *folder = json_get_string(args, "workdir");
    const char *own = json_get_string(settings, "WorkingDir");
    json_t *argv = json_pack("[sssss]", GUEST_PROGRAM, "image-run", oci_digest_hex(image->id),
                             user ? user : settings_user(settings),
                             folder ? folder
                             : own  ? own
                                    : "");
    add_words(argv, command);
    json_t *variables = oci_environment(settings);
    json_object_update_new(variables, network_environment(sandbox->network));
    json_object_update(variables, json_object_get(args, "env"));

    json_t *completed = json_deep_copy(args);
    json_object_update_new(completed, json_pack("{so so ss ss}", "argv", argv, "env", variables,
                                                "user", "0", "workdir", "/"));
    return completed;
}
