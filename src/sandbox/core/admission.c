#include "sandbox/core/admission.h"

#include <sys/statvfs.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/text.h"

#define MIB ((uint64_t)1 << 20)
#define DEFAULT_MEMORY_RESERVE (512 * MIB)
#define DEFAULT_DISK_RESERVE (256 * MIB)
#define DEFAULT_OVERCOMMIT 10
#define OVERCOMMIT_MAX 1000
/* About twice what an idle machine and its helpers take. */
#define NEW_MACHINE_MEMORY (80 * MIB)
#define STARTS_PER_CORE 2
#define KERNEL_FILE_MAX 65536
#define CGROUP_ROOT "/sys/fs/cgroup"

struct Admission {
    char *home;
    AdmissionLimits limits;
    GMutex lock;
    GCond turn;
    uint64_t promised;
    unsigned starting, launching;
};

bool admission_decide(const AdmissionLimits *limits, const MemoryUse *use, MemoryNeed need,
                      GError **error)
{
    uint64_t needed = limits->memory_reserve + need.loaded +
                      ((uint64_t)use->starting + need.machines) * NEW_MACHINE_MEMORY;
    if (use->available < needed) {
        g_autofree char *free = text_format_size(use->available), *least = text_format_size(needed);
        return fail(error, "memory.busy",
                    "the host has %s of memory free, and this needs %s with the reserve\nTry again "
                    "later, or make room with `kosa8 suspend` or `kosa8 rm`.",
                    free, least);
    }
    if (use->promised + need.machines * need.size_each > use->total * limits->overcommit)
        return fail(error, "memory.busy",
                    "the sandboxes together would have more than %" G_GUINT64_FORMAT " times the "
                    "host's memory\nTry again later, give a smaller --memory, or make room with "
                    "`kosa8 suspend` or `kosa8 rm`.",
                    limits->overcommit);
    return true;
}

static bool read_size_setting(const char *name, uint64_t *value, GError **error)
{
    const char *text = g_getenv(name);
    return !text || !*text || text_parse_size(name, text, value, error);
}

Admission *admission_new(const char *home, GError **error)
{
    AdmissionLimits limits = { DEFAULT_MEMORY_RESERVE, DEFAULT_DISK_RESERVE, DEFAULT_OVERCOMMIT };
    const char *overcommit = g_getenv("KOSA8_OVERCOMMIT");
    if (!read_size_setting("KOSA8_MEMORY_RESERVE", &limits.memory_reserve, error) ||
        !read_size_setting("KOSA8_DISK_RESERVE", &limits.disk_reserve, error) ||
        (overcommit && *overcommit &&
         !text_parse_count("KOSA8_OVERCOMMIT", overcommit, 1, OVERCOMMIT_MAX, &limits.overcommit,
                           error)))
        return NULL;
    Admission *admission = g_new0(Admission, 1);
    admission->home = g_strdup(home);
    admission->limits = limits;
    return admission;
}

static bool measure_disk(const Admission *admission, uint64_t *ret_available, GError **error)
{
    struct statvfs space;
    if (statvfs(admission->home, &space) < 0)
        return fail_errno(error, "cannot measure the free space in %s", admission->home);
    *ret_available = (uint64_t)space.f_bavail * space.f_frsize;
    return true;
}

uint64_t admission_disk_room(const Admission *admission)
{
    uint64_t available = 0;
    measure_disk(admission, &available, NULL);
    return available - MIN(available, admission->limits.disk_reserve);
}

bool admission_check_disk(const Admission *admission, uint64_t needed, GError **error)
{
    uint64_t available = 0;
    if (!measure_disk(admission, &available, error))
        return false;
    needed += admission->limits.disk_reserve;
    if (available >= needed)
        return true;
    g_autofree char *free = text_format_size(available), *least = text_format_size(needed);
    return fail(error, "disk.full",
                "the disk that holds %s is full: %s is free, and this needs %s with the reserve\n"
                "Free some space; `kosa8 system df` shows what kosa8 holds.",
                admission->home, free, least);
}

bool admission_check_folder(const char *folder, uint64_t needed, GError **error)
{
    Admission admission = { (char *)folder, { .disk_reserve = DEFAULT_DISK_RESERVE } };
    return read_size_setting("KOSA8_DISK_RESERVE", &admission.limits.disk_reserve, error) &&
           admission_check_disk(&admission, needed, error);
}

/* The number after `label` in a kernel file, or 0. */
static uint64_t read_number(const char *folder, const char *name, const char *label)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *text = file_read(path, KERNEL_FILE_MAX, NULL, NULL);
    const char *field = text ? strstr(text, label) : NULL;
    return field ? g_ascii_strtoull(field + strlen(label), NULL, 10) : 0;
}

/* In a container or a limited service, the cgroup runs out before the host does. */
static void apply_cgroup_limits(MemoryUse *use)
{
    g_autofree char *membership = file_read("/proc/self/cgroup", KERNEL_FILE_MAX, NULL, NULL);
    char *own = membership ? strstr(membership, "0::/") : NULL;
    if (!own)
        return;
    own[strcspn(own, "\n")] = '\0';
    g_autofree char *folder = g_build_filename(CGROUP_ROOT, own + strlen("0::/"), NULL);
    for (; g_str_has_prefix(folder, CGROUP_ROOT); *strrchr(folder, '/') = '\0') {
        uint64_t limit = read_number(folder, "memory.max", "");
        if (limit == 0)
            continue;
        uint64_t room = limit + read_number(folder, "memory.stat", "\ninactive_file ") +
                        read_number(folder, "memory.stat", "\nactive_file ");
        uint64_t used = read_number(folder, "memory.current", "");
        use->total = MIN(use->total, limit);
        use->available = MIN(use->available, room - MIN(used, room));
    }
}

static MemoryUse measure_memory(void)
{
    MemoryUse use = { .total = read_number("/proc", "meminfo", "MemTotal:") * 1024,
                      .available = read_number("/proc", "meminfo", "MemAvailable:") * 1024 };
    apply_cgroup_limits(&use);
    return use;
}

static bool decide_locked(Admission *admission, MemoryNeed need, GError **error)
{
    MemoryUse use = measure_memory();
    use.promised = admission->promised;
    use.starting = admission->starting;
    return admission_decide(&admission->limits, &use, need, error);
}

bool admission_check_copy(uint64_t size, GError **error)
{
    if (size <= measure_memory().available)
        return true;
    g_autofree char *least = text_format_size(size);
    return fail(error, "memory.busy",
                "saving this sandbox takes %s of memory for a moment, and the host has less "
                "free\nTry again later, or make room with `kosa8 stop` or `kosa8 rm`.",
                least);
}

bool admission_check_memory(Admission *admission, MemoryNeed need, GError **error)
{
    LOCK_SCOPE(&admission->lock);
    return decide_locked(admission, need, error);
}

bool admission_enter(Admission *admission, MemoryNeed need, bool replacing, GError **error)
{
    LOCK_SCOPE(&admission->lock);
    if (!replacing && !decide_locked(admission, need, error))
        return false;
    admission->promised += need.size_each;
    admission->starting++;
    /* Starting is all CPU work, so a crowd only makes each of them miss its deadline. */
    while (admission->launching >= STARTS_PER_CORE * g_get_num_processors())
        g_cond_wait(&admission->turn, &admission->lock);
    admission->launching++;
    return true;
}

void admission_started(Admission *admission)
{
    LOCK_SCOPE(&admission->lock);
    admission->starting--;
    admission->launching--;
    g_cond_signal(&admission->turn);
}

void admission_leave(Admission *admission, uint64_t memory)
{
    LOCK_SCOPE(&admission->lock);
    admission->promised -= memory;
}
