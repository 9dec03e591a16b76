#include "cli/kit/recipe.h"

#include "base/fd.h"
#include "cli/kit/cache.h"
#include "cli/print.h"
#include "cli/session.h"

#define STEP_TIMEOUT_MS (60 * 60 * 1000)

/* A kit's values reach these as arguments, never as part of the script. */
#define INSTALL_SCRIPT                                                                             \
    "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qqy install \"$@\"; "             \
    "apt-get clean"
#define UNPACK_SCRIPT "mkdir -p \"$1\"; tar -xzof - -C \"$1\" --strip-components=1"
#define WRITE_SCRIPT "mkdir -p \"${1%/*}/\"; cat >\"$1\"; chmod \"$2\" \"$1\""

GArray *kit_recipe_fetch(const json_t *recipe, GError **error)
{
    g_autoptr(GArray) tarballs = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(tarballs, (GDestroyNotify)fd_close);
    size_t i;
    json_t *package;
    json_array_foreach (json_object_get(recipe, "npm"), i, package) {
        int fd = kit_cache_open(package, error);
        if (fd < 0)
            return NULL;
        g_array_append_val(tarballs, fd);
    }
    return g_steal_pointer(&tarballs);
}

/* Runs `script` as root. Takes `args`. All its output is kept as errors, for a failure to quote. */
static Session *start(const char *sandbox, const char *script, json_t *args, GError **error)
{
    json_t *argv = json_pack("[sss+s]", "sh", "-ec", "exec >&2; ", script, "kit");
    json_array_extend(argv, args);
    json_decref(args);
    g_autoptr(json_t) request = json_pack("{so ss sb si}", "argv", argv, "user", "root", "stdin",
                                          true, "timeout_ms", STEP_TIMEOUT_MS);
    return session_open(sandbox, "/exec", request, error);
}

static bool finish(Session *session, GError **error)
{
    return session && session_close_input(session, error) && session_succeed(session, error);
}

static bool install_packages(const json_t *recipe, const char *sandbox, GError **error)
{
    json_t *names = json_object_get(recipe, "apt");
    if (json_array_size(names) == 0)
        return true;
    print_notice("installing Debian packages");
    g_autoptr(Session) session = start(sandbox, INSTALL_SCRIPT, json_incref(names), error);
    return finish(session, error);
}

static bool unpack(const json_t *package, int tarball, const char *sandbox, GError **error)
{
    print_notice("unpacking %s", json_get_string(package, "name"));
    g_autoptr(Session) session =
        start(sandbox, UNPACK_SCRIPT, json_pack("[s]", json_get_string(package, "into")), error);
    if (!session)
        return false;
    uint8_t buffer[1 << 16];
    ssize_t size;
    while ((size = fd_read_some(tarball, buffer, sizeof buffer, DEADLINE_NEVER)) > 0)
        if (!session_write(session, buffer, (size_t)size, error))
            return false;
    return size == 0 ? finish(session, error) : fail_errno(error, "cannot read a cached package");
}

static bool write_file(const json_t *file, const char *sandbox, GError **error)
{
    const char *mode = json_get_string(file, "mode"), *content = json_get_string(file, "content");
    json_t *args = json_pack("[ss]", json_get_string(file, "path"), mode ? mode : "644");
    g_autoptr(Session) session = start(sandbox, WRITE_SCRIPT, args, error);
    return session && session_write(session, content, strlen(content), error) &&
           finish(session, error);
}

static bool set_up(const char *script, const char *sandbox, GError **error)
{
    print_notice("running %.*s", (int)strcspn(script, "\n"), script);
    g_autoptr(Session) session = start(sandbox, script, NULL, error);
    return finish(session, error);
}

bool kit_recipe_run(const json_t *recipe, const GArray *tarballs, const char *sandbox,
                    GError **error)
{
    size_t i;
    json_t *item;
    if (!install_packages(recipe, sandbox, error))
        return false;
    json_array_foreach (json_object_get(recipe, "npm"), i, item)
        if (!unpack(item, g_array_index(tarballs, int, i), sandbox, error))
            return false;
    json_array_foreach (json_object_get(recipe, "files"), i, item)
        if (!write_file(item, sandbox, error))
            return false;
    json_array_foreach (json_object_get(recipe, "setup"), i, item)
        if (!set_up(json_string_value(item), sandbox, error))
            return false;
    return true;
}
