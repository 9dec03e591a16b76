#include "machine/guest_ram.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

#define PROC_FILE_MAX ((size_t)4 << 20)
#define BATCH_RUNS 1024
#define BATCH_BYTES ((size_t)256 << 20)
#define PAGEMAP_BATCH 8192

/* Bits of a /proc/PID/pagemap entry. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_FROM_FILE (UINT64_C(1) << 61)

struct RamCopy {
    GuestRam ram;
    int pagemap;
    uint8_t *buffer; /* as large as the RAM, but only its start is ever touched */
    GArray *runs;
};

/* Gathers runs into few process_vm_readv or process_vm_writev calls. */
typedef struct {
    const GuestRam *ram;
    bool writing;
    struct iovec ours[BATCH_RUNS], theirs[BATCH_RUNS];
    size_t count, bytes;
} Transfer;

static bool transfer_flush(Transfer *transfer)
{
    ssize_t moved = (transfer->writing ? process_vm_writev : process_vm_readv)(
        transfer->ram->pid, transfer->ours, transfer->count, transfer->theirs, transfer->count, 0);
    bool complete = moved == (ssize_t)transfer->bytes;
    if (moved >= 0 && !complete)
        errno = EFAULT;
    transfer->count = transfer->bytes = 0;
    return complete;
}

static bool transfer_add(Transfer *transfer, const PageRun *run)
{
    bool zeros = run->bytes == page_of_zeros;
    for (size_t done = 0, total = run->count * PAGE_BYTES; done < total;) {
        size_t part = zeros ? PAGE_BYTES : MIN(total - done, BATCH_BYTES);
        uintptr_t theirs = transfer->ram->address + run->first * PAGE_BYTES + done;
        transfer->ours[transfer->count] =
            (struct iovec){ (void *)(run->bytes + (zeros ? 0 : done)), part };
        transfer->theirs[transfer->count++] = (struct iovec){ GSIZE_TO_POINTER(theirs), part };
        transfer->bytes += part;
        done += part;
        if ((transfer->count == BATCH_RUNS || transfer->bytes >= BATCH_BYTES) &&
            !transfer_flush(transfer))
            return false;
    }
    return true;
}

static bool fail_access(GError **error)
{
    if (errno == EPERM || errno == EACCES)
        return fail(error, "host.denied",
                    "the kernel does not let kosa8d into its own QEMU's memory\nSet "
                    "kernel.yama.ptrace_scope to 0 or 1.");
    return fail_errno(error, "cannot reach the machine's memory");
}

static char *read_proc_file(pid_t pid, const char *name, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    return file_read(path, PROC_FILE_MAX, NULL, error);
}

bool guest_ram_locate(pid_t pid, int ram_fd, uint64_t size, GuestRam *ret, GError **error)
{
    struct stat status;
    if (fstat(ram_fd, &status) < 0)
        return fail_access(error);
    g_autofree char *maps = read_proc_file(pid, "maps", error);
    if (!maps)
        return false;

    /* A line is: START-END rw-p OFFSET DEVICE INODE NAME. */
    g_autofree char *inode = g_strdup_printf(" %ju ", (uintmax_t)status.st_ino);
    char *rest = NULL;
    for (char *line = strtok_r(maps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (!strstr(line, inode) || !strstr(line, "/memfd:"))
            continue;
        char *dash;
        uint64_t start = g_ascii_strtoull(line, &dash, 16);
        if (g_ascii_strtoull(dash + 1, NULL, 16) - start == size) {
            *ret = (GuestRam){ pid, start, size };
            return true;
        }
    }
    return fail(error, "machine.failed", "QEMU has not mapped the machine's memory");
}

bool guest_ram_write(const GuestRam *ram, const PageTable *pages, GError **error)
{
    g_autofree Transfer *transfer = g_new0(Transfer, 1);
    transfer->ram = ram;
    transfer->writing = true;
    for (PageRun run = { 0 }; page_table_next_run(pages, &run);)
        if (!transfer_add(transfer, &run))
            return fail_access(error);
    return transfer_flush(transfer) || fail_access(error);
}

uint64_t guest_ram_written_size(const GuestRam *ram)
{
    g_autofree char *status = read_proc_file(ram->pid, "status", NULL);
    const char *field = status ? strstr(status, "\nRssAnon:") : NULL;
    uint64_t size = field ? g_ascii_strtoull(field + strlen("\nRssAnon:"), NULL, 10) * 1024 : 0;
    return MIN(size, ram->size);
}

RamCopy *ram_copy_prepare(const GuestRam *ram, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", ram->pid);
    auto_fd pagemap = open(path, O_RDONLY | O_CLOEXEC);
    if (pagemap < 0) {
        fail_access(error);
        return NULL;
    }
    uint8_t *buffer = mmap(NULL, ram->size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (buffer == MAP_FAILED)
        return fail_errno_null(error, "cannot make room for a copy of the machine's memory");
    /* Both only shorten the pause. */
    madvise(buffer, ram->size, MADV_HUGEPAGE);
    madvise(buffer, guest_ram_written_size(ram), MADV_POPULATE_WRITE);

    RamCopy *copy = g_new(RamCopy, 1);
    *copy =
        (RamCopy){ *ram, fd_steal(&pagemap), buffer, g_array_new(FALSE, FALSE, sizeof(PageRun)) };
    return copy;
}

void ram_copy_free(RamCopy *copy)
{
    if (!copy)
        return;
    munmap(copy->buffer, copy->ram.size);
    fd_close(&copy->pagemap);
    g_array_unref(copy->runs);
    g_free(copy);
}

static void note_written(RamCopy *copy, size_t page)
{
    GArray *runs = copy->runs;
    PageRun *last = runs->len ? &g_array_index(runs, PageRun, runs->len - 1) : NULL;
    if (last && last->first + last->count == page) {
        last->count++;
        return;
    }
    PageRun run = { page, 1, last ? last->bytes + last->count * PAGE_BYTES : copy->buffer };
    g_array_append_val(runs, run);
}

/* A page that the kernel is moving shows as swapped. Copying one too many does no harm. */
static bool may_be_written(uint64_t entry)
{
    return entry & PAGE_SWAPPED || (entry & (PAGE_PRESENT | PAGE_FROM_FILE)) == PAGE_PRESENT;
}

static bool find_written(RamCopy *copy)
{
    g_autofree uint64_t *entries = g_new(uint64_t, PAGEMAP_BATCH);
    size_t total = copy->ram.size / PAGE_BYTES;
    if (lseek(copy->pagemap, (off_t)(copy->ram.address / PAGE_BYTES * sizeof *entries), SEEK_SET) <
        0)
        return false;
    for (size_t first = 0; first < total; first += PAGEMAP_BATCH) {
        size_t count = MIN(PAGEMAP_BATCH, total - first);
        if (!fd_read_all(copy->pagemap, entries, count * sizeof *entries, DEADLINE_NEVER))
            return false;
        for (size_t i = 0; i < count; i++)
            if (may_be_written(entries[i]))
                note_written(copy, first + i);
    }
    return true;
}

bool ram_copy_take(RamCopy *copy, GError **error)
{
    g_array_set_size(copy->runs, 0);
    if (!find_written(copy))
        return fail_access(error);
    g_autofree Transfer *transfer = g_new0(Transfer, 1);
    transfer->ram = &copy->ram;
    for (unsigned i = 0; i < copy->runs->len; i++)
        if (!transfer_add(transfer, &g_array_index(copy->runs, PageRun, i)))
            return fail_access(error);
    return transfer_flush(transfer) || fail_access(error);
}

PageTable *ram_copy_changes(const RamCopy *copy, const PageTable *before)
{
    PageTable *changes = page_table_new(copy->ram.size);
    for (unsigned i = 0; i < copy->runs->len; i++) {
        const PageRun *run = &g_array_index(copy->runs, PageRun, i);
        for (size_t n = 0; n < run->count; n++)
            page_table_note_change(changes, before, run->first + n, run->bytes + n * PAGE_BYTES);
    }
    return changes;
}
