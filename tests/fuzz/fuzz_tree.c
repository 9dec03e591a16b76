/* Whatever a tree stream says, unpacking it touches nothing beside the destination. */
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "channel/wire/tree_place.h"
#include "cli/workspace/review.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Folders get the modes that the stream asks for, which may forbid removing them. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void unlock(int parent, const char *name)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(info.st_mode))
        return;
    if (fchmodat(parent, name, 0700, 0) < 0)
        g_error("cannot unlock a folder");
    auto_folder folder = tree_open_folder(parent, name);
    for (const struct dirent *item; folder && (item = tree_read_folder(folder));)
        unlock(dirfd(folder), item->d_name);
}

static void unpack_beside_a_folder(Reader source)
{
    TreeIn in;
    TreeEntry first;
    if (!tree_in_begin(&in, tree_source_reader, &source) || !tree_in_next(&in, &first))
        return;
    g_autofree char *top = g_dir_make_tmp("kosa8-fuzz-XXXXXX", NULL);
    auto_fd parent = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (mkdirat(parent, "beside", 0700) < 0)
        g_error("cannot prepare %s", top);
    TreeUnpack unpack = { .parent = parent, .name = "out" };
    bool whole = tree_unpack_rest(&unpack, &in, &first, NULL);

    g_autofree char *out = g_build_filename(top, "out", NULL);
    unlock(parent, "out");
    if (whole && faccessat(parent, "out", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        g_error("a stream succeeded and wrote nothing");
    path_remove(out, NULL);
    if (unlinkat(parent, "beside", AT_REMOVEDIR) < 0 || rmdir(top) < 0)
        g_error("a stream wrote outside its destination");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    unpack_beside_a_folder(reader_of(bytes, size));
    /* An imported snapshot brings its own baseline. */
    g_autoptr(GBytes) record = g_bytes_new_static(bytes, size);
    g_autoptr(Baseline) baseline = baseline_parse(record, NULL);
    if (baseline)
        tree_ignore_pop(baseline_ignored(baseline), NULL);
    review_free(review_parse(record, NULL));
    return 0;
}
