#include "sandbox/lifecycle/disk_growth.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/lock.h"
#include "sandbox/mounts/binds.h"

#define LEFT_FOR_OTHERS_MAX ((uint64_t)2 << 30)
/* The limit is on every file that QEMU writes, and so on its device state too. */
#define FILE_LIMIT_MIN ((uint64_t)4 * DEVICE_STATE_MAX)
/* Others use the same room, so the limit is set again before a fast disk could have filled it. */
#define FILLED_BYTES_PER_MS ((uint64_t)4 << 20)
#define MIN_GAP_MS 1000
#define MAX_GAP_MS 60000

/* A guest leaves as much room as it has taken, so the one that wrote the most is stopped first. */
static uint64_t growth_allowed(uint64_t room, uint64_t taken)
{
    return MAX((room - MIN(room, taken)) / 2, room - MIN(room, LEFT_FOR_OTHERS_MAX));
}

/* During a checkpoint there are several, and QEMU may be writing to any. */
static uint64_t largest_file(const Disk *disk)
{
    uint64_t largest = 0;
    for (unsigned number = disk->first;; number++) {
        uint64_t size = disk_file_size(disk, number);
        if (size == UINT64_MAX)
            return largest;
        largest = MAX(largest, size);
    }
}

Deadline disk_growth_limit(Sandbox *sandbox)
{
    /* Under this lock, its process ID cannot pass to another. */
    LOCK_SCOPE(&sandbox->lock);
    const Record *record = sandbox->record;
    /* The limit would also fall on the files of a shared folder, which may be on another disk. */
    if (!sandbox->pid || json_get_string(record->profile, "live") || binds_any(record->profile))
        return DEADLINE_NEVER;

    uint64_t room = admission_disk_room(sandbox->engine->admission);
    uint64_t taken = largest_file(record->disk);
    uint64_t allowed = MAX(taken + growth_allowed(room, taken), FILE_LIMIT_MIN);
    struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(limit.rlim_cur, allowed);
    if (prlimit(sandbox->pid, RLIMIT_FSIZE, &limit, NULL) < 0 && errno != ESRCH)
        g_message("cannot limit the disk of %s: %s", sandbox->name, g_strerror(errno));
    return deadline_in((int64_t)CLAMP(room / FILLED_BYTES_PER_MS, MIN_GAP_MS, MAX_GAP_MS));
}
