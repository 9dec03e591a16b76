#include "cli/kit/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/offline.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/npm_registry.h"
#include "cli/print.h"
#include "sandbox/kit.h"

#define MAX_TARBALL_SIZE "2G"
#define MAX_SILENT_SECONDS "60"
#define DOWNLOAD_TIMEOUT_MS ((int64_t)2 * 60 * 60 * 1000)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

/* Makes the folder. */
static char *cache_path(const char *folder, const char *name, GError **error)
{
    const char *set = g_getenv("KOSA8_CACHE");
    g_autofree char *parent = set && *set
                                  ? g_build_filename(set, folder, NULL)
                                  : g_build_filename(g_get_user_cache_dir(), "kosa8", folder, NULL);
    return folder_make(parent, error) ? g_build_filename(parent, name, NULL) : NULL;
}

int kit_cache_lock(const char *name, GError **error)
{
    g_autofree char *path = cache_path("locks", name, error);
    if (!path)
        return -1;
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd_steal(&fd);
    if (fd >= 0 && errno == EWOULDBLOCK) {
        print_notice("waiting for another kosa8 that is building the same kit");
        if (flock(fd, LOCK_EX) == 0)
            return fd_steal(&fd);
    }
    fail_errno(error, "cannot lock %s", path);
    return -1;
}

static int open_if_intact(const char *path, const uint8_t pinned[static KIT_INTEGRITY_SIZE])
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    if (fd < 0 || !context || !EVP_DigestInit(context, EVP_sha512()))
        return -1;
    uint8_t buffer[1 << 16], actual[KIT_INTEGRITY_SIZE];
    ssize_t size;
    while ((size = fd_read_some(fd, buffer, sizeof buffer, DEADLINE_NEVER)) > 0)
        if (!EVP_DigestUpdate(context, buffer, (size_t)size))
            return -1;
    bool intact = size == 0 && EVP_DigestFinal(context, actual, NULL) &&
                  memcmp(actual, pinned, sizeof actual) == 0;
    return intact && lseek(fd, 0, SEEK_SET) == 0 ? fd_steal(&fd) : -1;
}

/* The URL goes to curl in a file, since the registry's may hold credentials. */
static int curl_configuration(const json_t *package, GError **error)
{
    g_autofree char *registry = npm_registry(error);
    if (!registry)
        return -1;
    const char *name = json_get_string(package, "name"), *slash = strchr(name, '/');
    g_autofree char *quoted = g_strescape(registry, NULL);
    auto_fd fd = memfd_create("curl", MFD_CLOEXEC);
    if (fd >= 0 &&
        dprintf(fd, "url = \"%s%s%s/-/%s-%s.tgz\"\n", quoted,
                g_str_has_suffix(registry, "/") ? "" : "/", name, slash ? slash + 1 : name,
                json_get_string(package, "version")) > 0 &&
        lseek(fd, 0, SEEK_SET) == 0)
        return fd_steal(&fd);
    fail_errno(error, "cannot prepare a download");
    return -1;
}

static bool download(const json_t *package, const char *path, GError **error)
{
    const char *name = json_get_string(package, "name");
    g_autofree char *action = g_strconcat("download ", name, NULL);
    if (!offline_check(action, error))
        return false;
    g_autofree char *curl = g_find_program_in_path("curl");
    if (!curl)
        return fail(error, "program.not_found", "downloading %s needs curl\nInstall curl.", name);
    auto_fd configuration = curl_configuration(package, error);
    if (configuration < 0)
        return false;

    print_notice("downloading %s %s", name, json_get_string(package, "version"));
    const char *const argv[] = { curl,
                                 "--disable",
                                 "--config",
                                 "-",
                                 "--globoff",
                                 "--fail",
                                 "--location",
                                 "--silent",
                                 "--show-error",
                                 "--proto",
                                 "=http,https",
                                 "--retry",
                                 "2",
                                 "--max-filesize",
                                 MAX_TARBALL_SIZE,
                                 "--speed-time",
                                 MAX_SILENT_SECONDS,
                                 "--output",
                                 path,
                                 NULL };
    g_auto(GStrv) environment = g_get_environ();
    const int fds[] = { configuration, -1, -1 };
    const ChildOptions options = { argv, (const char *const *)environment, fds, G_N_ELEMENTS(fds) };
    g_autoptr(GError) problem = NULL;
    if (child_run(&options, deadline_in(DOWNLOAD_TIMEOUT_MS), NULL, &problem))
        return true;
    g_autofree char *cause = error_cause(problem);
    return fail(error, "download.failed",
                "cannot download %s: %s\n"
                "Check the network, and that `npm config get registry` has this version.",
                name, cause);
}

int kit_cache_open(const json_t *package, GError **error)
{
    uint8_t pinned[KIT_INTEGRITY_SIZE];
    if (!kit_parse_integrity(json_get_string(package, "integrity"), pinned)) {
        fail(error, "kit.invalid", "a package has no SHA-512");
        return -1;
    }
    g_autofree char *hex = text_hex(pinned, sizeof pinned);
    g_autofree char *name = g_strconcat(hex, ".tgz", NULL);
    g_autofree char *assets = paths_asset("npm"), *bundled = g_build_filename(assets, name, NULL);
    auto_fd fd = open_if_intact(bundled, pinned);
    if (fd >= 0)
        return fd_steal(&fd);

    g_autofree char *path = cache_path("npm", name, error);
    auto_fd lock = path ? kit_cache_lock(hex, error) : -1;
    if (lock < 0)
        return -1;
    fd = open_if_intact(path, pinned);
    if (fd >= 0)
        return fd_steal(&fd);

    g_autofree char *partial = g_strconcat(path, ".partial", NULL);
    if (download(package, partial, error)) {
        fd = open_if_intact(partial, pinned);
        if (fd < 0)
            fail(error, "package.damaged",
                 "the registry's %s %s does not have the SHA-512 that the kit pins\n"
                 "Nothing was unpacked. Check the kit's integrity line and the registry.",
                 json_get_string(package, "name"), json_get_string(package, "version"));
        else if (rename(partial, path) == 0)
            return fd_steal(&fd);
        else
            fail_errno(error, "cannot keep %s", path);
    }
    path_remove(partial, NULL);
    return -1;
}
