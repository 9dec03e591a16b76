#include "cli/bundle/install.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "cli/bundle/manifest.h"

#define ANOTHER_PREFIX "\nUse sudo, or try --prefix ~/.local."

/* The kernel takes a program's loader only by a whole path. scripts/bundle/ leaves room for it. */
static bool set_loader(int fd, const char *name, const char *loader, GError **error)
{
    Elf64_Ehdr file;
    if (pread(fd, &file, sizeof file, 0) != sizeof file ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return true;
    for (size_t i = 0; i < file.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t at = (off_t)(file.e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, at) != sizeof segment)
            return fail(error, "bundle.damaged", "the bundle's %s is not a whole program", name);
        if (segment.p_type != PT_INTERP)
            continue;
        char padded[PATH_MAX] = "";
        size_t room = MIN(segment.p_filesz, sizeof padded);
        if (g_strlcpy(padded, loader, room) >= room)
            return fail(error, "prefix.invalid", "the prefix is too long\nChoose a shorter one.");
        if (pwrite(fd, padded, room, (off_t)segment.p_offset) != (ssize_t)room)
            return fail_errno(error, "cannot write %s", name);
    }
    return true;
}

static bool copy_file(const char *folder, const char *name, const json_t *entry, const char *stage,
                      const char *loader, GError **error)
{
    g_autofree char *path = g_build_filename(stage, name, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    mode_t mode = json_get_bool(entry, "executable") ? 0755 : 0644;
    auto_fd fd = g_mkdir_with_parents(parent, 0755) == 0
                     ? open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode)
                     : -1;
    if (fd < 0)
        return fail_errno(error, "cannot write %s", path);
    bool is_program = g_str_has_prefix(name, "bin/") || g_str_has_prefix(name, "libexec/");
    return bundle_read_file(folder, name, entry, fd, error) &&
           (!is_program || set_loader(fd, name, loader, error));
}

static bool fill_stage(const char *folder, const json_t *manifest, const char *stage,
                       const char *target, GError **error)
{
    g_autofree char *loader = g_build_filename(target, PATHS_BUNDLE_LOADER, NULL);
    const char *name;
    json_t *entry;
    json_object_foreach (json_object_get(manifest, "files"), name, entry)
        if (!copy_file(folder, name, entry, stage, loader, error))
            return false;

    g_autofree char *path = g_build_filename(stage, PATHS_BUNDLE_MANIFEST, NULL);
    g_autofree char *text = json_canonical(manifest);
    auto_fd top = open(stage, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return file_replace(path, text, strlen(text), error) &&
           ((chmod(path, 0644) == 0 && fchmod(top, 0755) == 0 && syncfs(top) == 0) ||
            fail_errno(error, "cannot write %s", stage));
}

/* What was installed before ends up at `stage`. */
static bool swap_in(const char *stage, const char *target, GError **error)
{
    return rename(stage, target) == 0 ||
           renameat2(AT_FDCWD, stage, AT_FDCWD, target, RENAME_EXCHANGE) == 0 ||
           fail_errno(error, "cannot replace %s\nRemove it, and try again.", target);
}

static bool link_program(const char *prefix, const char *name, GError **error)
{
    g_autofree char *bin = g_build_filename(prefix, "bin", NULL);
    g_autofree char *path = g_build_filename(bin, name, NULL);
    g_autofree char *target = g_build_filename(prefix, "lib/kosa8/bin", name, NULL);
    return (g_mkdir_with_parents(bin, 0755) == 0 && (unlink(path) == 0 || errno == ENOENT) &&
            symlink(target, path) == 0) ||
           fail_errno(error, "cannot write %s" ANOTHER_PREFIX, path);
}

bool bundle_install(const char *folder, const json_t *manifest, const char *prefix, GError **error)
{
    g_autofree char *lib = g_build_filename(prefix, "lib", NULL);
    g_autofree char *target = g_build_filename(lib, "kosa8", NULL);
    g_autofree char *program = g_build_filename(target, "bin/kosa8", NULL);
    g_autofree char *stage = g_build_filename(lib, ".kosa8-XXXXXX", NULL);
    if (access(target, F_OK) == 0 && access(program, F_OK) < 0)
        return fail(error, "prefix.conflict",
                    "%s is not an installed kosa8\nMove it away, or choose another --prefix.",
                    target);
    umask(022);
    if (g_mkdir_with_parents(lib, 0755) < 0 || !g_mkdtemp(stage))
        return fail_errno(error, "cannot write to %s" ANOTHER_PREFIX, lib);
    bool placed =
        fill_stage(folder, manifest, stage, target, error) && swap_in(stage, target, error);
    path_remove(stage, NULL);
    return placed && link_program(prefix, "kosa8", error) && link_program(prefix, "kosa8d", error);
}
