/* Stop, start, suspend, resume, remove and commit. Asking for the state it is in does nothing. */
#include "govern/caller.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/identity.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/operations.h"

static const Field no_fields[] = { { 0 } };

json_t *sandbox_stop(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, no_fields, error);
    return sandbox && power_stop(sandbox, error) ? sandbox_describe(sandbox) : NULL;
}

json_t *sandbox_suspend(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, no_fields, error);
    if (sandbox)
        habits_stay_down(sandbox);
    return sandbox && (sandbox->record->suspension || power_suspend(sandbox, error))
               ? sandbox_describe(sandbox)
               : NULL;
}

/* A person also sees what their agents made, and the operator what anyone did. */
static bool check_own(const HeldSandbox *sandbox, GError **error)
{
    const Caller *caller = caller_current();
    const char *owner = json_get_string(sandbox->record->profile, "owner");
    return !caller || g_str_equal(caller->owner, owner ? owner : "") ||
           fail(error, "sandbox.conflict",
                "%s exists, and was made by an agent or another person\nChoose another name, or "
                "use it with `kosa8 start` and `kosa8 exec`.",
                sandbox->name);
}

json_t *sandbox_start(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "disk_only", FIELD_BOOLEAN },
                                    { "own_only", FIELD_BOOLEAN },
                                    { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    return sandbox && (!json_get_bool(args, "own_only") || check_own(sandbox, error)) &&
                   main_start(sandbox, json_get_bool(args, "disk_only"), error)
               ? sandbox_describe(sandbox)
               : NULL;
}

json_t *sandbox_resume(Engine *engine, const char *name, const json_t *args, GError **error)
{
    return sandbox_start(engine, name, args, error);
}

static bool check_nothing_lost(HeldSandbox *sandbox, GError **error)
{
    const char *name = sandbox->name;
    if (record_has_sealed_checkpoint(sandbox->record))
        return fail(
            error, "checkpoint.conflict",
            "sandbox %s has sealed checkpoints\nRun `kosa8 rm -f %s` to remove them with it.", name,
            name);
    if (!power_has_unapplied_work(sandbox))
        return true;
    if (sandbox->instance)
        return fail(error, "workspace.conflict",
                    "sandbox %s has work that was not applied\nRun `kosa8 diff %s` to see it, or "
                    "`kosa8 rm -f %s` to discard it.",
                    name, name, name);
    return fail(
        error, "workspace.conflict",
        "sandbox %s may have work that was not applied\nRun `kosa8 start %s` and `kosa8 diff "
        "%s` to see it, or `kosa8 rm -f %s` to discard it.",
        name, name, name, name);
}

json_t *sandbox_remove(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "force", FIELD_BOOLEAN },
                                    { "clean_up", FIELD_BOOLEAN }, /* for the gate */
                                    { "wipe", FIELD_BOOLEAN },
                                    { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    if (!sandbox || (!json_get_bool(args, "force") && !check_nothing_lost(sandbox, error)))
        return NULL;
    g_autoptr(json_t) result = json_pack("{ss}", "name", name);
    bool removed = json_get_bool(args, "wipe") ? power_wipe(sandbox, result, error)
                                               : power_remove(sandbox, error);
    return removed ? g_steal_pointer(&result) : NULL;
}

json_t *sandbox_commit(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "image", FIELD_STRING, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    const char *image_name = json_get_string(args, "image");
    g_autofree char *kept_as = sandbox ? image_own_name(image_name) : NULL;
    if (!sandbox || !images_check_new_name(image_name, error) ||
        !images_check_new_name(kept_as, error))
        return NULL;
    if (json_get_string(sandbox->record->profile, "classification"))
        return fail_null(error, "classification.denied",
                         "an image would lose the classification of %s\nMake a snapshot instead.",
                         name);
    /* A policy may encrypt even a kit's builder, which holds nothing private. */
    if (at_rest_encrypts(sandbox->record->profile) &&
        !json_get_string(sandbox->record->profile, "kit"))
        return fail_null(error, "encryption.denied",
                         "%s is encrypted, and an image would outlast its wiping\n"
                         "Make a snapshot instead.",
                         name);
    if (!power_stop(sandbox, error))
        return NULL;

    const Record *record = sandbox->record;
    g_autoptr(Chain) files =
        disk_store_files(at_rest_depot(engine, record->profile), record->disk,
                         disk_file_end(record->disk), record->shape.disk, error);
    g_autoptr(Chain) short_files =
        files ? merger_shorten(engine->depot->merger, CHAIN_OF_DISK, files, &record->shape, error)
              : NULL;
    Image image = { .root = record->image,
                    .files = short_files,
                    .disk_size = record->shape.disk,
                    .settings = json_object_get(record->profile, "image_config"),
                    .signer = (char *)json_get_string(record->profile, "kit_signer") };
    return short_files && images_add(engine->images, kept_as, &image, error)
               ? json_pack("{ss}", "image", image_name)
               : NULL;
}
