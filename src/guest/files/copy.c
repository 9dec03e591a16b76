#include "guest/files/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "channel/wire/tree_notes.h"
#include "channel/wire/tree_place.h"

#define DEFAULT_USER 1000

int files_complain(const char *top, const char *path)
{
    fprintf(stderr, "%s%s%s: %s\n", top, *path ? "/" : "", path, tree_strerror(errno));
    return 2;
}

int copy_out(const char *path, bool follow_link)
{
    char resolved[PATH_MAX];
    if (follow_link && !realpath(path, resolved))
        return files_complain(path, "");
    int output = STDOUT_FILENO;
    TreeOut out;
    tree_out_begin(&out, tree_sink_fd, &output);
    TreePack pack = { .out = &out };
    if (!tree_pack(&pack, AT_FDCWD, follow_link ? resolved : path) ||
        (pack.skipped && !tree_out_note(&out, NOTE_SKIPPED, "")) || !tree_out_end(&out))
        return files_complain(path, pack.path.text);
    return 0;
}

/* New files belong to whoever has the folder; in one like /tmp, to the default user. */
static bool choose_owner(TreeUnpack *unpack)
{
    struct stat folder;
    if (fstat(unpack->parent, &folder) < 0)
        return false;
    bool shared = folder.st_mode & S_IWOTH;
    unpack->set_owner = geteuid() == 0;
    unpack->owner = shared ? DEFAULT_USER : folder.st_uid;
    unpack->group = shared ? DEFAULT_USER : folder.st_gid;
    return true;
}

int copy_in(const char *path, const char *name)
{
    int input = STDIN_FILENO;
    TreeIn in;
    TreeEntry entry;
    TreePlace place;
    if (!tree_in_begin(&in, tree_source_fd, &input) || !tree_in_next(&in, &entry) ||
        !tree_place(path, name, entry.kind == TREE_FOLDER, true, &place))
        return files_complain(path, "");
    auto_fd parent = open(place.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TreeUnpack unpack = { .parent = parent, .name = place.name };
    if (parent < 0 || !choose_owner(&unpack))
        return files_complain(place.folder, "");
    umask(0);
    return tree_unpack_rest(&unpack, &in, &entry, NULL) ? 0 : files_complain(path, in.path);
}
