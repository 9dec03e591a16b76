#include "sandbox/mounts/binds.h"

#include "govern/approval/pin.h"
#include "http/api.h"
#include "image/job.h"
#include "sandbox/images/operations.h"
#include "sandbox/lifecycle/live.h"

#define WRITABLE ":rw"

bool binds_check_allowed(const char *allowed, const char *path, bool read_only, GError **error)
{
    g_auto(GStrv) folders = g_strsplit(allowed ? allowed : "", ",", -1);
    bool readable = false;
    for (char **folder = folders; *folder; folder++) {
        bool writable = g_str_has_suffix(*folder, WRITABLE);
        (*folder)[strlen(*folder) - (writable ? strlen(WRITABLE) : 0)] = '\0';
        g_autofree char *clean = g_canonicalize_filename(*folder, "/");
        if (!g_path_is_absolute(*folder) || !live_is_within(path, clean))
            continue;
        if (read_only || writable)
            return true;
        readable = true;
    }
    if (readable)
        return fail(error, "share.denied",
                    "%s may be mounted only read-only\nAdd :ro to the mount, or run `kosa8 daemon "
                    "stop` and `kosa8 daemon start --allow-mount DIR" WRITABLE "`.",
                    path);
    return fail(
        error, "share.denied",
        "%s is in no folder that may be mounted\nRun `kosa8 daemon stop`, then `kosa8 daemon "
        "start --allow-mount DIR`.",
        path);
}

static int open_source(Engine *engine, const json_t *mount, char **ret_path, GError **error)
{
    auto_fd fd = live_open_file(json_get_string(mount, "source"), engine->home, ret_path, error);
    return fd >= 0 && binds_check_allowed(g_getenv(API_ALLOW_MOUNT_VARIABLE), *ret_path,
                                          json_get_bool(mount, "read_only"), error)
               ? fd_steal(&fd)
               : -1;
}

bool binds_settle(Engine *engine, const Record *record, json_t *mount, GError **error)
{
    if (json_get_string(record->profile, "live"))
        return fail(error, "mount.invalid",
                    "a sandbox cannot have both a live share and a bind mount\nMount the folder on "
                    "/workspace instead of --live.");
    g_autofree char *real = NULL;
    auto_fd fd = open_source(engine, mount, &real, error);
    return fd >= 0 && pin_check("folder", json_get_string(mount, "source"), real, error) &&
           json_object_set_new(mount, "source", json_string(real)) == 0;
}

static bool is_bind(const json_t *mount)
{
    return g_strcmp0(json_get_string(mount, "type"), "bind") == 0;
}

bool binds_any(const json_t *profile)
{
    const json_t *mounts = json_object_get(profile, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (is_bind(json_array_get(mounts, i)))
            return true;
    return false;
}

static bool add_bind(Engine *engine, const json_t *mount, json_t *binds, GArray *fds,
                     GError **error)
{
    g_autofree char *real = NULL;
    int fd = open_source(engine, mount, &real, error);
    if (fd < 0)
        return false;
    g_array_append_val(fds, fd);
    json_array_append_new(binds,
                          json_pack("{ss ss sb}", "name", json_get_string(mount, "slot"), "path",
                                    real, "read_only", json_get_bool(mount, "read_only")));
    return live_check_unmoved(json_get_string(mount, "source"), real, error);
}

int binds_gather(Engine *engine, const json_t *profile, GError **error)
{
    const json_t *mounts = json_object_get(profile, "mounts");
    g_autoptr(json_t) binds = json_array();
    g_autoptr(GArray) fds = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(fds, (GDestroyNotify)fd_close);
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (is_bind(json_array_get(mounts, i)) &&
            !add_bind(engine, json_array_get(mounts, i), binds, fds, error))
            return -1;
    Work work = engine_work(engine);
    JobOptions options = { json_pack("{ss sO}", "job", "share", "binds", binds), .fds = fds };
    g_autoptr(Job) job = job_start(&work, &options, error);
    g_autoptr(json_t) result = job ? job_finish(job, error) : NULL;
    int folder = result ? job_take_descriptor(job) : -1;
    if (result && folder < 0)
        fail(error, "imager.failed", "kosa8-image sent no folder");
    return folder;
}
