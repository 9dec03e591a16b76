#include "cli/bundle/manifest.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "crypto/digest.h"
#include "crypto/envelope.h"

#define VERSION 1
#define MAX_SIGNATURE_SIZE 4096
#define GET_ANOTHER "\nGet an unchanged copy of the bundle."

/* Adds each file's size and mode to `files`, by its path from `top`. */
static bool survey(const char *top, const char *within, int depth, json_t *files, GError **error)
{
    g_autofree char *folder = g_build_filename(top, within, NULL);
    g_auto(GStrv) names = folder_list(folder);
    for (char **each = names; *each; each++) {
        g_autofree char *name = g_build_filename(within, *each, NULL);
        g_autofree char *path = g_build_filename(top, name, NULL);
        struct stat status;
        if (lstat(path, &status) < 0)
            return fail_errno(error, "cannot read %s", path);
        if (depth > BUNDLE_MAX_DEPTH || json_object_size(files) >= BUNDLE_MAX_FILES)
            return fail(error, "bundle.too_large", "a bundle has at most %d files, %d folders deep",
                        BUNDLE_MAX_FILES, BUNDLE_MAX_DEPTH);
        if (S_ISDIR(status.st_mode)) {
            if (!survey(top, name, depth + 1, files, error))
                return false;
        } else if (!S_ISREG(status.st_mode) ||
                   json_object_set_new(files, name,
                                       json_pack("{sI sb}", "size", (json_int_t)status.st_size,
                                                 "executable", (status.st_mode & S_IXUSR) != 0))) {
            return fail(error, "bundle.damaged",
                        "%s is not a plain file with a UTF-8 name" GET_ANOTHER, path);
        }
    }
    return true;
}

static json_t *list_files(const char *folder, GError **error)
{
    g_autoptr(json_t) files = json_object();
    if (!survey(folder, "", 0, files, error))
        return NULL;
    json_object_del(files, PATHS_BUNDLE_MANIFEST);
    json_object_del(files, BUNDLE_SIGNATURE_NAME);
    return g_steal_pointer(&files);
}

/* Of at most `size` bytes and one more, which is enough to tell that there are too many. */
static char *hash_file(const char *folder, const char *name, int64_t size, int copy, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    auto_fd fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail_errno_null(error, "cannot read %s", path);
    g_autoptr(Digest) digest = digest_new();
    uint8_t buffer[1 << 16];
    for (uint64_t left = (uint64_t)MAX(size, 0) + 1; left > 0;) {
        ssize_t got = fd_read_some(fd, buffer, MIN(left, sizeof buffer), DEADLINE_NEVER);
        if (got < 0)
            return fail_errno_null(error, "cannot read %s", path);
        if (got == 0)
            break;
        if (copy >= 0 && !fd_write_all(copy, buffer, (size_t)got, DEADLINE_NEVER))
            return fail_errno_null(error, "cannot copy %s", path);
        digest_add(digest, buffer, (size_t)got);
        left -= (uint64_t)got;
    }
    return digest_finish_hex(digest);
}

bool bundle_read_file(const char *folder, const char *name, const json_t *entry, int copy,
                      GError **error)
{
    g_autofree char *digest =
        hash_file(folder, name, json_get_integer(entry, "size", 0), copy, error);
    return digest && (g_strcmp0(digest, json_get_string(entry, "sha256")) == 0 ||
                      fail(error, "bundle.damaged",
                           "the bundle's %s was changed after signing" GET_ANOTHER, name));
}

static bool write_in(const char *folder, const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return file_replace(path, text, strlen(text), error) &&
           (chmod(path, 0644) == 0 || fail_errno(error, "cannot write %s", path));
}

json_t *bundle_sign(const char *folder, const Key *key, GError **error)
{
    g_autoptr(json_t) files = list_files(folder, error);
    if (!files)
        return NULL;
    if (json_object_size(files) == 0)
        return fail_null(error, "bundle.not_found", "%s holds no file\n`make bundle` makes one.",
                         folder);
    const char *name;
    json_t *entry;
    json_object_foreach (files, name, entry) {
        g_autofree char *digest =
            hash_file(folder, name, json_get_integer(entry, "size", 0), -1, error);
        if (!digest)
            return NULL;
        json_object_set_new(entry, "sha256", json_string(digest));
    }
    g_autoptr(json_t) manifest =
        json_pack("{si ss sO}", "v", VERSION, "kosa8", KOSA8_VERSION, "files", files);
    g_autofree char *text = json_canonical(manifest);
    g_autoptr(json_t) envelope = envelope_sign(key, PURPOSE_BUNDLE, text, strlen(text), error);
    g_autofree char *signature = envelope ? json_canonical(envelope) : NULL;
    return signature && write_in(folder, PATHS_BUNDLE_MANIFEST, text, error) &&
                   write_in(folder, BUNDLE_SIGNATURE_NAME, signature, error)
               ? g_steal_pointer(&manifest)
               : NULL;
}

static char *read_in(const char *folder, const char *name, size_t max_size, size_t *ret_size,
                     GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return fail_null(error, "bundle.not_found",
                         "%s has no %s\nName the folder that the bundle's archive unpacks to.",
                         folder, name);
    return file_read(path, max_size, ret_size, error);
}

static json_t *read_signed(const char *folder, const Key *trusted, GError **error)
{
    size_t size = 0, signature_size = 0;
    g_autofree char *text =
        read_in(folder, PATHS_BUNDLE_MANIFEST, BUNDLE_MAX_MANIFEST_SIZE, &size, error);
    g_autofree char *signature =
        text ? read_in(folder, BUNDLE_SIGNATURE_NAME, MAX_SIGNATURE_SIZE, &signature_size, error)
             : NULL;
    if (!signature)
        return NULL;
    g_autoptr(json_t) envelope = json_parse(signature, signature_size, NULL);
    if (!envelope_verify(envelope, trusted, PURPOSE_BUNDLE, text, size, error))
        return NULL;
    g_autoptr(json_t) manifest = json_parse(text, size, NULL);
    if (json_get_integer(manifest, "v", 0) != VERSION || !json_get_string(manifest, "kosa8") ||
        !json_is_object(json_object_get(manifest, "files")))
        return fail_null(error, "bundle.incompatible",
                         "this kosa8 does not know the bundle's format\nUse its own install.sh.");
    return g_steal_pointer(&manifest);
}

/* Since each listed name must have been found in the folder, none can lead out of it. */
json_t *bundle_open(const char *folder, const Key *trusted, GError **error)
{
    g_autoptr(json_t) manifest = read_signed(folder, trusted, error);
    g_autoptr(json_t) found = manifest ? list_files(folder, error) : NULL;
    if (!found)
        return NULL;
    json_t *listed = json_object_get(manifest, "files"), *entry;
    const char *name;
    json_object_foreach (listed, name, entry)
        if (!json_object_get(found, name))
            return fail_null(error, "bundle.damaged", "the bundle lacks %s" GET_ANOTHER, name);
    json_object_foreach (found, name, entry)
        if (!json_object_get(listed, name))
            return fail_null(error, "bundle.damaged",
                             "%s was added to the bundle after signing" GET_ANOTHER, name);
    return g_steal_pointer(&manifest);
}
