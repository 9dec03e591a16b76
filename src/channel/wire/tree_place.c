#include "channel/wire/tree_place.h"

#include <errno.h>

#include "channel/wire/tree_notes.h"

static bool keep(const char *text, size_t length, char *ret, size_t capacity)
{
    errno = ENAMETOOLONG;
    return reader_to_string(reader_of(text, length), ret, capacity);
}

/* Where the last name starts and ends, trailing slashes apart. */
static Reader last_name(const char *path)
{
    size_t end = strlen(path), start;
    while (end && path[end - 1] == '/')
        end--;
    for (start = end; start && path[start - 1] != '/';)
        start--;
    return reader_of(path + start, end - start);
}

bool tree_source_name(const char *source, char ret[static NAME_MAX + 1])
{
    Reader name = last_name(source);
    if (name.left == 0 || reader_equals(name, ".."))
        name = reader_of(".", 1);
    return keep((const char *)name.at, name.left, ret, NAME_MAX + 1);
}

bool tree_place(const char *destination, const char *source_name, bool is_folder, bool follow_link,
                TreePlace *ret)
{
    struct stat target, link;
    bool exists = stat(destination, &target) == 0;
    if (!exists && errno != ENOENT)
        return false;
    if (exists && S_ISDIR(target.st_mode)) {
        if (!follow_link && lstat(destination, &link) == 0 && S_ISLNK(link.st_mode)) {
            errno = ELOOP;
            return false;
        }
        return keep(destination, strlen(destination), ret->folder, sizeof ret->folder) &&
               keep(source_name, strlen(source_name), ret->name, sizeof ret->name);
    }

    Reader name = last_name(destination);
    size_t start = (size_t)((const char *)name.at - destination);
    bool wants_folder = destination[start + name.left] == '/';
    if (exists && (is_folder || !S_ISREG(target.st_mode))) {
        errno = is_folder ? ENOTDIR : ENOTSUP;
        return false;
    }
    if (name.left == 0 || (wants_folder && !is_folder)) {
        errno = ENOENT;
        return false;
    }
    return keep(start ? destination : ".", start ? start : 1, ret->folder, sizeof ret->folder) &&
           keep((const char *)name.at, name.left, ret->name, sizeof ret->name);
}

bool tree_unpack_rest(TreeUnpack *unpack, TreeIn *in, const TreeEntry *first, bool *ret_skipped)
{
    TreeEntry entry = *first;
    while (entry.kind != TREE_END) {
        if (ret_skipped && entry.kind == TREE_NOTE && strcmp(entry.path, NOTE_SKIPPED) == 0)
            *ret_skipped = true;
        bool wanted = !unpack->wants || unpack->wants(unpack->context, &entry);
        if ((wanted && !tree_unpack(unpack, in, &entry, NULL)) || !tree_in_next(in, &entry)) {
            int cause = errno;
            tree_unpack_finish(unpack);
            errno = cause;
            return false;
        }
    }
    errno = EBADMSG;
    return unpack->begun && tree_unpack_finish(unpack);
}
