/* disk.h - a machine's data disk: shared layers, and above them numbered files of its own.
 *
 * The files from `first` upwards are part of the disk, and QEMU writes to the last. A checkpoint
 * adds a file before it stores the others as layers, so the disk is whole after a kill at any step.
 */
#pragma once

#include "machine/depot.h"

/* Never changed once shared. */
typedef struct {
    Chain *layers;
    char *folder;
    unsigned first;
} Disk;

/* Its folder appears when a machine first uses it, and stays until disk_remove(). */
Disk *disk_new(const Depot *depot, const Chain *layers);
/* The same disk, now that `layers` also holds its files below `first`. */
Disk *disk_advanced(const Disk *disk, const Chain *layers, unsigned first);
Disk *disk_ref(Disk *disk);
void disk_unref(Disk *disk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Disk, disk_unref)

json_t *disk_to_json(const Disk *disk);
Disk *disk_from_json(const Depot *depot, const json_t *object, GError **error);

char *disk_file_path(const Disk *disk, unsigned number);
/* One past the number of its last file. */
unsigned disk_file_end(const Disk *disk);
MUST_USE bool disk_add_file(const Disk *disk, unsigned number, uint64_t size, GError **error);
/* UINT64_MAX if it cannot be told. */
uint64_t disk_file_size(const Disk *disk, unsigned number);
bool disk_file_is_empty(const Disk *disk, unsigned number, uint64_t size);

/* Its layers, followed by copies of its files below `end`, which nobody writes to any more. */
Chain *disk_store_files(const Depot *depot, const Disk *disk, unsigned end, uint64_t size,
                        GError **error);

/* Removes the files below `first`, by `shredder` unless that is NULL. Call it once this Disk is
 * what the records name. */
void disk_tidy(const Disk *disk, Shredder *shredder, const char *owner);
void disk_remove(const Disk *disk);
