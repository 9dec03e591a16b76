/* Crashes, failing disks and concurrent writers: no acknowledged entry lost, no false alarm. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "audit/keeper/retention.h"
#include "audit_support.h"

#define WRITERS 16
#define APPENDS_EACH 20
#define CRASHED 77

/* The calls below replace libc's, so that the nth of them can fail or crash. */
static struct {
    int countdown;
    bool crashes;
    bool truncation_fails, failed_to_close;
    unsigned long sync_delay;
    atomic_int syncs;
    GString *trace;
} disk;

static bool disk_fails(char call, int fd)
{
    struct stat status;
    if (disk.trace && fstat(fd, &status) == 0)
        g_string_append_printf(disk.trace, "%c:%s ", call, status.st_size == 512 ? "tip" : "log");
    if (disk.countdown == 0 || --disk.countdown > 0)
        return false;
    if (disk.crashes)
        _exit(CRASHED);
    errno = EIO;
    return true;
}

int fsync(int fd)
{
    return disk_fails('s', fd) ? -1 : 0;
}

/* Only a power cut could tell that these reach no disk. */
int fdatasync(int fd)
{
    disk.syncs++;
    if (disk.sync_delay)
        g_usleep(disk.sync_delay);
    return fsync(fd);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return disk_fails('w', fd) ? -1 : syscall(SYS_pwrite64, fd, bytes, size, offset);
}

int ftruncate(int fd, off_t size)
{
    errno = EIO;
    return disk.truncation_fails ? -1 : (int)syscall(SYS_ftruncate, fd, size);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    if (!disk_fails('r', -1))
        return (int)syscall(SYS_renameat, from_folder, from, to_folder, to);
    disk.failed_to_close = g_str_equal(from, AUDIT_LOG_FILE);
    return -1;
}

static void test_entry_is_synced_before_its_tip(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_log(&scratch);
    g_autoptr(GString) trace = g_string_new(NULL);
    disk.trace = trace;
    append(log, "dev");
    disk.trace = NULL;
    g_assert_cmpstr(trace->str, ==, "s:log w:tip s:tip ");
}

static void assert_no_alarm(const Scratch *scratch)
{
    if (!audit_folder_is_unused(scratch->folder))
        assert_sound(scratch);
    add_entries(scratch, 1);
    AuditReport report = assert_sound(scratch);
    g_assert_cmpuint(report.tip.sequence, ==, report.end.sequence);
    g_assert_cmpuint(report.unfinished_size, ==, 0);
}

/* Each entry closes a segment, and then all that can be is retired. */
static bool work(AuditLog *log, const Scratch *scratch)
{
    audit_log_set_segment_size(log, 1);
    for (int i = 0; i < 2; i++)
        if (!try_append(log, "dev", NULL, NULL))
            return false;
    return retention_apply(log, scratch->folder, 1000, UINT64_MAX, INT64_MAX / 2, NULL);
}

static bool crashes_at(const Scratch *scratch, int call, bool works)
{
    pid_t child = fork();
    if (child == 0) {
        disk.countdown = call;
        disk.crashes = true;
        AuditLog *log = open_log(scratch);
        _exit(works && !work(log, scratch));
    }
    int status = 0;
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    g_assert_true(status == 0 || WEXITSTATUS(status) == CRASHED);
    return status != 0;
}

/* From first creation on; and then again at each call of the recovery. */
static void test_crash_at_each_call(void)
{
    int call = 1;
    for (bool crashed = true; crashed; call++) {
        bool crashed_again = true;
        for (int second_call = 1; crashed_again; second_call++) {
            g_auto(Scratch) scratch = scratch_new();
            crashed = crashes_at(&scratch, call, true);
            crashed_again = crashes_at(&scratch, second_call, false);
            assert_no_alarm(&scratch);
        }
    }
    g_assert_cmpint(call, >, 30);
}

static void test_failure_at_each_call(void)
{
    int call = 1;
    for (bool failed = true; failed; call++) {
        g_auto(Scratch) scratch = scratch_new();
        disk.countdown = call;
        g_autoptr(AuditLog) log = audit_log_open(scratch.folder, NULL);
        bool worked = log && work(log, &scratch);
        failed = disk.countdown == 0;
        /* A segment that cannot be closed only grows. */
        g_assert_cmpint(worked, ==, !failed || disk.failed_to_close);
        disk.failed_to_close = false;
        disk.countdown = 0;

        if (log) {
            assert_sound(&scratch);
            uint64_t sequence = append(log, "dev");
            g_assert_cmpuint(assert_sound(&scratch).tip.sequence, ==, sequence);
        }
        g_clear_pointer(&log, audit_log_free);
        assert_no_alarm(&scratch);
    }
    g_assert_cmpint(call, >, 30);
}

static void test_short_write(const void *cleanup_fails)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 3);
    g_autoptr(AuditLog) log = open_log(&scratch);
    g_autofree char *long_name = g_strnfill(2000, 'a');

    struct rlimit normal;
    g_assert_cmpint(getrlimit(RLIMIT_FSIZE, &normal), ==, 0);
    struct rlimit tight = { assert_sound(&scratch).end.offset + 1000, normal.rlim_max };
    signal(SIGXFSZ, SIG_IGN);
    disk.truncation_fails = cleanup_fails;
    g_assert_cmpint(setrlimit(RLIMIT_FSIZE, &tight), ==, 0);
    bool appended = try_append(log, long_name, NULL, NULL);
    g_assert_cmpint(setrlimit(RLIMIT_FSIZE, &normal), ==, 0);
    disk.truncation_fails = false;

    g_assert_false(appended);
    g_assert_cmpuint(assert_sound(&scratch).unfinished_size, ==, cleanup_fails ? 1000 : 0);
    g_assert_cmpuint(append(log, "dev"), ==, 4);
    g_assert_cmpuint(assert_sound(&scratch).unfinished_size, ==, 0);
}

static void assert_recovers(const Scratch *scratch, size_t kept, size_t dropped)
{
    AuditReport before = assert_sound(scratch);
    g_assert_cmpuint(before.end.sequence - before.tip.sequence, ==, kept);
    g_assert_cmpuint(before.unfinished_size, ==, dropped);
    add_entries(scratch, 0);

    g_autoptr(GString) text = load(scratch->log);
    g_autofree char *record =
        g_strdup_printf("{\"dropped_bytes\":%zu,\"kept_entries\":%zu}", dropped, kept);
    g_assert_nonnull(strstr(text->str + before.end.offset, record));
    g_assert_cmpuint(assert_sound(scratch).tip.sequence, ==, before.end.sequence + 1);
}

static void test_power_cut_anywhere_in_a_batch(void)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 1);
    g_autoptr(GString) tip = load(scratch.tip);
    add_entries(&scratch, 2);
    g_autoptr(GString) whole = load(scratch.log);
    size_t line = whole->len / 3;

    for (size_t size = line + 1; size <= whole->len; size++) {
        g_autoptr(GString) text = g_string_new_len(whole->str, (gssize)size);
        store(scratch.log, text);
        store(scratch.tip, tip);
        assert_recovers(&scratch, size / line - 1, size % line);
    }

    /* A later block reached the disk, and an earlier one did not. */
    memset(whole->str + line + 10, 0, 100);
    store(scratch.log, whole);
    store(scratch.tip, tip);
    assert_recovers(&scratch, 0, 2 * line);
}

typedef struct {
    AuditLog *log;
    _Atomic uint64_t *acknowledged;
} Victim;

static void *append_for_ever(void *data)
{
    const Victim *victim = data;
    for (;;) {
        uint64_t sequence = append(victim->log, "dev"), highest = *victim->acknowledged;
        while (sequence > highest &&
               !atomic_compare_exchange_weak(victim->acknowledged, &highest, sequence)) {
        }
    }
    return NULL;
}

static void test_kills_lose_nothing(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    _Atomic uint64_t *acknowledged =
        mmap(NULL, sizeof *acknowledged, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_assert_true(acknowledged != MAP_FAILED);

    for (int round = 0; round < 200; round++) {
        uint64_t before = *acknowledged;
        pid_t child = fork();
        if (child == 0) {
            disk.sync_delay = 100;
            Victim victim = { open_log(&scratch), acknowledged };
            audit_log_set_segment_size(victim.log, 8192);
            g_thread_new("writer", append_for_ever, &victim);
            append_for_ever(&victim);
        }
        int status = 0;
        while (*acknowledged == before) {
            g_assert_cmpint(waitpid(child, &status, WNOHANG), ==, 0);
            g_usleep(100);
        }
        g_usleep((unsigned)g_rand_int_range(random, 0, 500));
        g_assert_cmpint(kill(child, SIGKILL), ==, 0);
        g_assert_cmpint(waitpid(child, &status, 0), ==, child);
        g_assert_cmpint(WTERMSIG(status), ==, SIGKILL);
        g_assert_cmpuint(assert_sound(&scratch).tip.sequence, >=, *acknowledged);
    }
    munmap(acknowledged, sizeof *acknowledged);
}

static atomic_int times_given[WRITERS * APPENDS_EACH + 1];

static void *append_some(void *log)
{
    for (int i = 0; i < APPENDS_EACH; i++)
        times_given[append(log, "dev")]++;
    return NULL;
}

static void test_writers_share_syncs_while_a_reader_verifies(void)
{
    const int total = WRITERS * APPENDS_EACH;
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_log(&scratch);
    audit_log_set_segment_size(log, 1);
    disk.syncs = 0;
    disk.sync_delay = 5000;

    GThread *threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        threads[i] = g_thread_new("writer", append_some, log);
    while (assert_sound(&scratch).tip.sequence < (uint64_t)total)
        g_usleep(200);
    for (int i = 0; i < WRITERS; i++)
        g_thread_join(threads[i]);
    disk.sync_delay = 0;

    for (int sequence = 1; sequence <= total; sequence++)
        g_assert_cmpint(times_given[sequence], ==, 1);
    /* Alone, each append would take two. */
    g_assert_cmpint(disk.syncs, <, total);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/audit/sync-order", test_entry_is_synced_before_its_tip);
    g_test_add_func("/audit/crash/each-call", test_crash_at_each_call);
    g_test_add_func("/audit/crash/power-cut", test_power_cut_anywhere_in_a_batch);
    g_test_add_func("/audit/crash/kills", test_kills_lose_nothing);
    g_test_add_func("/audit/failure/each-call", test_failure_at_each_call);
    g_test_add_data_func("/audit/failure/short-write", NULL, test_short_write);
    g_test_add_data_func("/audit/failure/short-write-and-cleanup", "fails", test_short_write);
    g_test_add_func("/audit/concurrent", test_writers_share_syncs_while_a_reader_verifies);
    return g_test_run();
}
