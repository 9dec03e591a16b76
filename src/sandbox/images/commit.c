/* A sandbox's changes, as one more layer on its image. */
#include "govern/caller.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/images/keep.h"
#include "sandbox/mounts/errand.h"

/* Its image may have been removed since, or never have had layers. Its squashfs is always there. */
static Image *find_parent(Engine *engine, const Record *record, GError **error)
{
    const char *id = json_get_string(record->profile, "image_id");
    g_autoptr(Image) image = id ? images_find(engine->images, id, NULL) : NULL;
    if (!image && g_strcmp0(json_get_string(record->profile, "image"), IMAGE_EMPTY) == 0)
        image = images_find(engine->images, IMAGE_EMPTY, NULL);
    if (image && image->config)
        return g_steal_pointer(&image);
    Work work = engine_work(engine);
    return compose_from_root(engine->images, &work, record->image,
                             json_object_get(record->profile, "image_config"), error);
}

static bool check_may_commit(const HeldSandbox *sandbox, GError **error)
{
    const Caller *caller = caller_current();
    if (caller && !caller->is_operator)
        return fail(error, "image.denied",
                    "all who use this daemon share its images, so only its own user makes "
                    "them\nMake a snapshot instead.");
    if (at_rest_encrypts(sandbox->record->profile))
        return fail(error, "encryption.denied",
                    "%s is encrypted, and an image is not\nMake a snapshot instead.",
                    sandbox->name);
    return !json_get_string(sandbox->record->profile, "classification") ||
           fail(error, "classification.denied",
                "an image would lose the classification of %s\nMake a snapshot instead.",
                sandbox->name);
}

json_t *sandbox_commit_layer(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autofree char *tag = NULL;
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, image_step_fields, error);
    if (!sandbox || !check_may_commit(sandbox, error) || !image_read_tag(args, &tag, error))
        return NULL;
    g_autoptr(Record) record = record_ref(sandbox->record);
    const char *argv[] = { "changes-pack", sandbox_has_workspace(sandbox) ? NULL : "--workspace",
                           NULL };
    g_autoptr(Layer) layer = errand_fetch(sandbox, argv, error);
    g_clear_pointer(&sandbox, sandbox_release);
    g_autoptr(Image) parent = layer ? find_parent(engine, record, error) : NULL;
    return parent ? image_keep_step(engine, parent, layer, args, error) : NULL;
}
