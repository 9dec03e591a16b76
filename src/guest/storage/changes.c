/* What differs from the image: as a list, or as an OCI layer.
 *
 * The overlay's upper folder says where to look. The files are read through a copy of the root's
 * mount, which has nothing mounted on it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "channel/wire/addresses.h"
#include "channel/wire/tree_disk.h"
#include "guest/container/archive.h"
#include "guest/problem.h"
#include "guest/root.h"
#include "guest/storage/folders.h"
#include "guest/storage/tools.h"
#include "guest/system.h"

#define DEPTH_MAX 256

/* What kosa8 puts in a sandbox is no change of the user's. */
static const char *const never[] = {
    "/dev",
    "/proc",
    "/sys",
    ROOT_OWN_FOLDER,
    "/var/lib/kosa8",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/machine-id",
    "/etc/resolv.conf",
    GUEST_OWN_CERTIFICATES,
    NULL,
};
static const char *const unless_used[] = {
    "/etc",
    "/run",
    "/tmp",
    ROOT_WORKSPACE,
    "/var",
    "/var/lib",
    "/etc/ssl",
    "/etc/ssl/certs",
    "/usr",
    "/usr/local",
    "/usr/local/share",
    "/usr/local/share/ca-certificates",
    NULL,
};

typedef struct Place Place;
struct Place {
    Place *parent;
    const char *base; /* where the files are: "." or the data disk */
    Path path;        /* from the root, which is empty */
    struct stat now, before;
    bool existed;
    bool whole; /* nothing of the image shows through it, or not under the same names */
    bool reported;
    unsigned depth;
};

static bool packing;

static bool is_among(const char *path, const char *const *list)
{
    while (*list && strcmp(*list, path) != 0)
        list++;
    return *list != NULL;
}

static bool list(char kind, const char *path)
{
    return printf("%c %s%c", kind, path, '\0') > 0 || problem_errno("writing the list");
}

static bool report(Place *place) // NOLINT(misc-no-recursion)
{
    if (!place->parent || place->reported)
        return true;
    place->reported = true;
    const char *path = place->path.text;
    return report(place->parent) &&
           (packing
                ? archive_put_file(path_of("%s%s", place->base, path).text, &place->now, &path[1])
                : list(place->existed ? 'C' : 'A', path));
}

static bool report_removal(Place *folder, const char *name, const char *path)
{
    TarEntry entry = { .type = TAR_FILE };
    Path whiteout = path_of("%s/.wh.%s", folder->path.text, name);
    (void)snprintf(entry.path, sizeof entry.path, "%s", &whiteout.text[1]);
    return report(folder) && (packing ? archive_put_header(&entry) : list('D', path));
}

/* An image must not trust this sandbox's authority. False if the bundle does not hold it. */
static bool report_bundle_without_ours(Place *place, bool *ret_ok)
{
    ByteQueue ours = { 0 }, bundle = { 0 }, rest = { 0 };
    system_read(GUEST_OWN_CERTIFICATES, &ours);
    system_read("." GUEST_CERTIFICATE_BUNDLE, &bundle);
    Reader all = byte_queue_view(&bundle), own = byte_queue_view(&ours);
    while (reader_literal(&own, "\n"))
        continue;
    const uint8_t *found = own.left && all.left ? memmem(all.at, all.left, own.at, own.left) : NULL;
    Reader head;
    if (found && reader_take(&all, (size_t)(found - all.at), &head) &&
        reader_skip(&all, own.left)) {
        byte_queue_add(&rest, head.at, head.left);
        byte_queue_add(&rest, all.at, all.left);
        TarEntry entry = { .type = TAR_FILE,
                           .mode = 0644,
                           .size = rest.size,
                           .mtime = (uint64_t)place->now.st_mtime };
        (void)snprintf(entry.path, sizeof entry.path, "%s", &place->path.text[1]);
        /* Ours came after a blank line. */
        bool unchanged = rest.size == (place->existed ? (size_t)place->before.st_size : 0) + 1;
        *ret_ok =
            unchanged ||
            (!packing ? report(place)
                      : report(place->parent) && archive_put_header(&entry) &&
                            fwrite(byte_queue_view(&rest).at, 1, rest.size, stdout) == rest.size &&
                            fwrite(tar_zeros, 1, tar_padding(rest.size), stdout) ==
                                tar_padding(rest.size));
    }
    byte_queue_clear(&ours);
    byte_queue_clear(&bundle);
    byte_queue_clear(&rest);
    return found != NULL;
}

static bool is_cut_off(const char *path)
{
    Path upper = path_of(ROOT_DATA "/upper%s", path);
    return lgetxattr(upper.text, "trusted.overlay.opaque", NULL, 0) > 0 ||
           lgetxattr(upper.text, "trusted.overlay.redirect", NULL, 0) > 0;
}

static bool was_folder(const Place *place)
{
    return place->existed && S_ISDIR(place->before.st_mode);
}

static bool visit(Place *folder, const char *name, bool only_if_gone);

// NOLINTNEXTLINE(misc-no-recursion)
static bool visit_names_in(Place *place, const char *base, bool only_if_gone)
{
    auto_folder names = opendir(path_of("%s%s", base, place->path.text).text);
    if (!names)
        return problem_errno("reading %s", place->path.text);
    for (const struct dirent *entry; (entry = tree_read_folder(names));)
        if (!visit(place, entry->d_name, only_if_gone))
            return false;
    return true;
}

static bool visit_folder(Place *place) // NOLINT(misc-no-recursion)
{
    const struct stat *now = &place->now, *before = &place->before;
    bool differs = place->existed
                       ? now->st_mode != before->st_mode || now->st_uid != before->st_uid ||
                             now->st_gid != before->st_gid
                       : !is_among(place->path.text, unless_used);
    if (differs && !report(place))
        return false;
    if (!place->whole && !is_cut_off(place->path.text))
        return visit_names_in(place, ROOT_DATA "/upper", false);
    place->whole = true;
    return (!was_folder(place) || visit_names_in(place, ROOT_IMAGE, true)) &&
           visit_names_in(place, place->base, false);
}

static bool visit(Place *folder, const char *name, bool only_if_gone) // NOLINT(misc-no-recursion)
{
    Place place = { folder, folder->base, path_of("%s/%s", folder->path.text, name),
                    .whole = folder->whole, .depth = folder->depth + 1 };
    const char *path = place.path.text;
    if (place.depth > DEPTH_MAX || strlen(folder->path.text) + NAME_MAX * 2 > PATH_MAX)
        return problem("%.200s holds too deep a tree for a layer", folder->path.text);
    if (is_among(path, never))
        return true;
    place.existed =
        was_folder(folder) && lstat(path_of(ROOT_IMAGE "%s", path).text, &place.before) == 0;
    if (lstat(path_of("%s%s", place.base, path).text, &place.now) < 0)
        return !place.existed || report_removal(folder, name, path);
    if (only_if_gone)
        return true;
    if (packing && strncmp(name, ".wh.", strlen(".wh.")) == 0)
        return problem("%.200s cannot be in a layer, where that name removes a file", path);
    bool ok = false;
    if (strcmp(path, GUEST_CERTIFICATE_BUNDLE) == 0 && report_bundle_without_ours(&place, &ok))
        return ok;
    return S_ISDIR(place.now.st_mode) ? visit_folder(&place) : report(&place);
}

/* With --workspace, what is in /workspace counts too. */
static bool visit_all(int argc, char **argv)
{
    auto_fd merged = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE);
    if (merged < 0 || fchdir(merged) < 0)
        return problem_errno("reading the root");
    Place root = { .base = ".", .existed = true, .before.st_mode = S_IFDIR };
    Place data = { .base = ROOT_DATA, .whole = true, .existed = true, .before.st_mode = S_IFDIR };
    bool with_workspace = argc > 1 && access(ROOT_DATA ROOT_WORKSPACE, F_OK) == 0 &&
                          !folder_is_empty(ROOT_DATA ROOT_WORKSPACE);
    return visit_names_in(&root, ROOT_DATA "/upper", false) &&
           (!with_workspace || visit(&data, &ROOT_WORKSPACE[1], false));
}

bool tool_changes_list(int argc, char **argv)
{
    return visit_all(argc, argv);
}

bool tool_changes_pack(int argc, char **argv)
{
    packing = true;
    return visit_all(argc, argv) && archive_end();
}
