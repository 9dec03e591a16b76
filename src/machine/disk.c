#include "machine/disk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "crypto/random.h"
#include "machine/qcow2.h"

/* Takes `layers` and `folder`. */
static Disk *disk_of(Chain *layers, char *folder, unsigned first)
{
    Disk *disk = g_atomic_rc_box_new(Disk);
    *disk = (Disk){ layers, folder, first };
    return disk;
}

Disk *disk_new(const Depot *depot, const Chain *layers)
{
    g_autofree char *id = random_hex(8);
    return disk_of(layers ? chain_with(layers, NULL) : chain_new(),
                   g_build_filename(depot->disks_folder, id, NULL), 0);
}

Disk *disk_advanced(const Disk *disk, const Chain *layers, unsigned first)
{
    return disk_of(chain_with(layers, NULL), g_strdup(disk->folder), first);
}

Disk *disk_ref(Disk *disk)
{
    return disk ? g_atomic_rc_box_acquire(disk) : NULL;
}

static void disk_clear(void *data)
{
    Disk *disk = data;
    chain_unref(disk->layers);
    g_free(disk->folder);
}

void disk_unref(Disk *disk)
{
    if (disk)
        g_atomic_rc_box_release_full(disk, disk_clear);
}

json_t *disk_to_json(const Disk *disk)
{
    return json_pack("{so ss si}", "layers", chain_to_json(disk->layers), "folder",
                     strrchr(disk->folder, '/') + 1, "first", (int)disk->first);
}

Disk *disk_from_json(const Depot *depot, const json_t *object, GError **error)
{
    const char *id = json_get_string(object, "folder");
    int64_t first = json_get_integer(object, "first", -1);
    g_autoptr(Chain) layers = chain_from_json(depot->layers, json_object_get(object, "layers"));
    if (!layers || !id || !text_check_name("folder", id, NULL) || first < 0 || first > G_MAXINT)
        return fail_null(error, "store.damaged", "the record of a disk is not valid");
    return disk_of(g_steal_pointer(&layers), g_build_filename(depot->disks_folder, id, NULL),
                   (unsigned)first);
}

char *disk_file_path(const Disk *disk, unsigned number)
{
    return g_strdup_printf("%s/%u.qcow2", disk->folder, number);
}

unsigned disk_file_end(const Disk *disk)
{
    for (unsigned number = disk->first;; number++) {
        g_autofree char *path = disk_file_path(disk, number);
        if (access(path, F_OK) < 0)
            return number;
    }
}

static bool make_folder(const Disk *disk, GError **error)
{
    if (access(disk->folder, F_OK) == 0)
        return true;
    g_autofree char *parent = g_path_get_dirname(disk->folder);
    return folder_make(disk->folder, error) && folder_sync(parent, error);
}

bool disk_add_file(const Disk *disk, unsigned number, uint64_t size, GError **error)
{
    if (!make_folder(disk, error))
        return false;
    g_autofree char *draft = g_build_filename(disk->folder, "draft", NULL);
    g_autofree char *path = disk_file_path(disk, number);
    auto_fd fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !qcow2_write_empty(fd, size) || fdatasync(fd) < 0 || rename(draft, path) < 0) {
        fail_errno(error, "cannot write %s", path);
        unlink(draft);
        return false;
    }
    return folder_sync(disk->folder, error);
}

uint64_t disk_file_size(const Disk *disk, unsigned number)
{
    g_autofree char *path = disk_file_path(disk, number);
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : UINT64_MAX;
}

bool disk_file_is_empty(const Disk *disk, unsigned number, uint64_t size)
{
    return qcow2_is_empty(disk_file_size(disk, number), size);
}

Chain *disk_store_files(const Depot *depot, const Disk *disk, unsigned end, uint64_t size,
                        GError **error)
{
    g_autoptr(Chain) layers = chain_with(disk->layers, NULL);
    for (unsigned number = disk->first; number < end; number++) {
        if (disk_file_is_empty(disk, number, size))
            continue;
        /* A copy, since the QEMU that froze the file may still hold it open for writing. */
        g_autofree char *path = disk_file_path(disk, number);
        Layer *layer = layer_from_file(depot->layers, path, error);
        if (!layer)
            return NULL;
        g_ptr_array_add(layers, layer);
    }
    return g_steal_pointer(&layers);
}

void disk_tidy(const Disk *disk, Shredder *shredder, const char *owner)
{
    g_auto(GStrv) names = folder_list(disk->folder);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(disk->folder, *name, NULL);
        if (g_ascii_isdigit(**name) && g_ascii_strtoull(*name, NULL, 10) < disk->first &&
            (!shredder || !shredder_take(shredder, path, owner, NULL)))
            unlink(path);
    }
}

void disk_remove(const Disk *disk)
{
    if (disk)
        path_remove(disk->folder, NULL);
}
