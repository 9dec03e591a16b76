#include "sandbox/mounts/mounts.h"

#include "crypto/random.h"
#include "sandbox/images/settings.h"
#include "sandbox/mounts/binds.h"
#include "sandbox/mounts/errand.h"
#include "sandbox/mounts/volumes.h"

#define MOUNTS_MAX 64
#define TARGET_MAX 1024
#define SLOT_BYTES 8

static bool is_type(const json_t *mount, const char *type)
{
    return g_strcmp0(json_get_string(mount, "type"), type) == 0;
}

static char *read_target(const Record *record, const json_t *mounts, const char *given,
                         GError **error)
{
    static const char *const ours[] = { "/proc/", "/sys/", "/run/kosa8/" };
    g_autofree char *target = g_canonicalize_filename(&given[strspn(given, "/")], "/");
    g_autofree char *folder = g_strconcat(target, "/", NULL);
    bool taken =
        g_str_equal(target, "/") || g_str_equal(target, "/dev") || g_str_equal(target, "/run") ||
        (g_str_equal(target, "/workspace") && json_get_bool(record->profile, "has_workspace"));
    for (size_t i = 0; i < G_N_ELEMENTS(ours); i++)
        taken |= g_str_has_prefix(folder, ours[i]);
    for (size_t i = 0; i < json_array_size(mounts); i++)
        taken |= g_str_equal(json_get_string(json_array_get(mounts, i), "target"), target);
    if (given[0] != '/' || strlen(target) > TARGET_MAX || taken)
        return fail_null(error, "mount.invalid",
                         "nothing can be mounted on '%.200s'\nGive an absolute path that no other "
                         "mount has, other than /, /dev, /run, /proc and /sys.",
                         given);
    return g_steal_pointer(&target);
}

static bool read_source(Engine *engine, const Record *record, json_t *mount, GError **error)
{
    const char *source = json_get_string(mount, "source");
    bool sized = json_is_integer(json_object_get(mount, "size"));
    if (is_type(mount, "tmpfs") && !source && json_get_integer(mount, "size", 1) > 0)
        return true;
    if (is_type(mount, "bind") && source && !sized)
        return binds_settle(engine, record, mount, error);
    if (is_type(mount, "volume") && !sized)
        return !source || volumes_check_mount(record, source, error);
    return fail(
        error, "mount.invalid",
        "the mount on %s is not valid\nGive a bind with a source, a volume, or a tmpfs with "
        "no source; only a tmpfs has a size.",
        json_get_string(mount, "target"));
}

static json_t *read_mount(Engine *engine, const Record *record, const json_t *mounts,
                          const json_t *wanted, GError **error)
{
    static const Field fields[] = {
        { "type", FIELD_STRING, true },   { "source", FIELD_STRING },
        { "target", FIELD_STRING, true }, { "read_only", FIELD_BOOLEAN },
        { "size", FIELD_INTEGER },        { 0 }
    };
    g_autofree char *target =
        json_check_fields(wanted, fields, error)
            ? read_target(record, mounts, json_get_string(wanted, "target"), error)
            : NULL;
    if (!target)
        return NULL;
    const json_t *read_only = json_object_get(wanted, "read_only");
    g_autofree char *slot = random_hex(SLOT_BYTES);
    g_autoptr(json_t) mount = json_deep_copy(wanted);
    json_object_update_new(mount, json_pack("{ss sb ss ss}", "target", target, "read_only",
                                            json_is_boolean(read_only) ? json_is_true(read_only)
                                                                       : is_type(wanted, "bind"),
                                            "slot", slot, "for", record->id));
    return read_source(engine, record, mount, error) ? g_steal_pointer(&mount) : NULL;
}

/* A folder is mounted before those inside it. */
static void insert_in_order(json_t *mounts, json_t *mount)
{
    size_t at = 0;
    while (at < json_array_size(mounts) &&
           strcmp(json_get_string(json_array_get(mounts, at), "target"),
                  json_get_string(mount, "target")) < 0)
        at++;
    json_array_insert(mounts, at, mount);
}

bool mounts_settle(Engine *engine, Record *record, const json_t *wanted, GError **error)
{
    if (json_array_size(wanted) == 0)
        return true;
    if (json_array_size(wanted) > MOUNTS_MAX)
        return fail(error, "mount.too_large", "a sandbox may have at most %d mounts", MOUNTS_MAX);
    g_autoptr(json_t) mounts = json_array();
    g_autoptr(json_t) named = json_object();
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        g_autoptr(json_t) mount =
            read_mount(engine, record, mounts, json_array_get(wanted, i), error);
        if (!mount)
            return false;
        const char *name = mount_volume_name(record, mount);
        if (name && json_object_get(named, name))
            return fail(error, "mount.invalid", "volume %s is mounted twice\nMount it once.", name);
        json_object_set(named, name, mount);
        insert_in_order(mounts, mount);
    }
    const char *name;
    json_t *mount;
    json_object_foreach (named, name, mount)
        if (!volumes_ensure(engine, name, error))
            return false;
    return json_object_set(record->profile, "mounts", mounts) == 0;
}

const char *mount_volume_name(const Record *record, const json_t *mount)
{
    return is_type(mount, "volume") && g_strcmp0(json_get_string(mount, "for"), record->id) == 0
               ? json_get_string(mount, "source")
               : NULL;
}

json_t *mounts_describe(const Record *record)
{
    json_t *list = json_array(), *mount;
    size_t index;
    json_array_foreach (json_object_get(record->profile, "mounts"), index, mount) {
        const char *source = is_type(mount, "bind") ? json_get_string(mount, "source")
                                                    : mount_volume_name(record, mount);
        json_array_append_new(
            list, json_pack("{ss ss? ss sb so*}", "type", json_get_string(mount, "type"), "source",
                            source, "target", json_get_string(mount, "target"), "read_only",
                            json_get_bool(mount, "read_only"), "size",
                            json_deep_copy(json_object_get(mount, "size"))));
    }
    return list;
}

void mounts_add_notices(Engine *engine, const Record *record, json_t *result)
{
    json_t *mount;
    size_t index;
    json_array_foreach (json_object_get(record->profile, "mounts"), index, mount) {
        const char *name = mount_volume_name(record, mount);
        if (name && json_get_bool(mount, "read_only") && volumes_has_writer(engine, name))
            add_notice(result,
                       "A read-only volume is a copy: %s shows what is written to %s only "
                       "after each start.",
                       json_get_string(mount, "target"), name);
    }
}

static bool attach(HeldSandbox *sandbox, Channel *channel, const json_t *mount, GError **error)
{
    if (mount_volume_name(sandbox->record, mount))
        return volumes_attach(sandbox, channel, mount, error);
    g_autofree char *tool = g_strconcat("mount-", json_get_string(mount, "type"), NULL);
    int64_t size = json_get_integer(mount, "size", 0);
    g_autofree char *options =
        size ? g_strdup_printf("mode=1777,size=%" G_GINT64_FORMAT, size) : g_strdup("mode=1777");
    const char *argv[] = { tool,
                           json_get_string(mount, "slot"),
                           json_get_string(mount, "target"),
                           json_get_bool(mount, "read_only") ? "ro" : "rw",
                           is_type(mount, "tmpfs") ? options : "own",
                           NULL };
    return errand_run(channel, &(Errand){ argv }, error);
}

static bool furnish_for_image(HeldSandbox *sandbox, Channel *channel, GError **error)
{
    const json_t *profile = sandbox->record->profile;
    const json_t *settings = json_object_get(profile, "image_config");
    const char *folder = json_get_string(settings, "WorkingDir");
    const char *for_workspace[] = { "mount-workspace", settings_user(settings), NULL };
    const char *for_folder[] = { "make-folder", folder, NULL };
    if (settings && json_get_bool(profile, "has_workspace"))
        return errand_run(channel, &(Errand){ for_workspace }, error);
    return !folder || folder[0] != '/' || !folder[1] ||
           errand_run(channel, &(Errand){ for_folder }, error);
}

bool mounts_attach(HeldSandbox *sandbox, Channel *channel, GError **error)
{
    const json_t *mounts = json_object_get(sandbox->record->profile, "mounts");
    if (!sandbox->stored && !sandbox->record->parent && !furnish_for_image(sandbox, channel, error))
        return false;
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (!attach(sandbox, channel, json_array_get(mounts, i), error))
            return false;
    return true;
}
