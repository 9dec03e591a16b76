/* Linked into the programs of a sanitized build. A helper has no variables, no standard error and
 * no right to open a file, so its options are compiled in, and what a sanitizer prints also goes to
 * a file that was mapped before main(). scripts/test-sanitized.sh makes and reads that file. */
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
const char *__asan_default_options(void);
const char *__tsan_default_options(void);
void __sanitizer_on_print(const char *text);

static struct {
    uint64_t used;
    char text[];
} * reports;
static size_t capacity;

/* The leak checker needs ptrace, which confinement forbids. Unit tests do check for leaks. */
UNCHECKED const char *__asan_default_options(void)
{
    return "detect_leaks=0:handle_abort=1";
}

/* Threads are never joined, and a handler of ours only writes to a descriptor. */
UNCHECKED const char *__tsan_default_options(void)
{
    return "report_thread_leaks=0:exitcode=0";
}

/* It runs inside a report, so it may call nothing that a sanitizer intercepts. */
UNCHECKED void __sanitizer_on_print(const char *text)
{
    const volatile char *from = text;
    size_t size = 0;
    while (reports && from[size])
        size++;
    uint64_t at = size ? __atomic_fetch_add(&reports->used, size, __ATOMIC_RELAXED) : capacity;
    for (size_t i = 0; i < size && at + i < capacity; i++)
        reports->text[at + i] = from[i];
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Before 2.76, GLib would reuse small blocks out of a sanitizer's sight. */
__attribute__((constructor(101))) static void show_every_block(void)
{
    setenv("G_SLICE", "always-malloc", 1);
}

__attribute__((constructor)) static void map_reports(void)
{
    char program[PATH_MAX] = "", path[2 * PATH_MAX];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return;
    snprintf(path, sizeof path, "%.*s/../sanitizer-reports", (int)(strrchr(program, '/') - program),
             program);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    struct stat status;
    void *mapped = fstat(fd, &status) == 0 ? mmap(NULL, (size_t)status.st_size,
                                                  PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                                           : MAP_FAILED;
    close(fd);
    if (mapped != MAP_FAILED) {
        capacity = (size_t)status.st_size - sizeof *reports;
        reports = mapped;
    }
}

/* The shadow memory alone is far past any limit on data. */
int setrlimit(__rlimit_resource_t resource, const struct rlimit *rlimits)
{
    return resource == RLIMIT_DATA ? 0 : prlimit(0, resource, rlimits, NULL);
}
