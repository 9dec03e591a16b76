/* The tools that say what runs, and what it uses. */
#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/account.h"
#include "guest/container/tools.h"
#include "guest/problem.h"
#include "guest/system.h"

#define TEXT_SIZE 8192
#define MAX_COMMAND_LENGTH 1024

/* The start of a file, with a NUL after it. Returns its length. */
static size_t read_text(const char *path, char ret[static TEXT_SIZE])
{
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(ret, 1, TEXT_SIZE - 1, file) : 0;
    ret[size] = '\0';
    if (file)
        (void)fclose(file);
    return size;
}

/* The word at `index` after `label`, as a number; or 0. */
static unsigned long long number_after(const char *text, const char *label, unsigned index)
{
    const char *at = text ? strstr(text, label) : NULL;
    if (!at)
        return 0;
    at += strlen(label);
    for (; index > 0; index--) {
        at += strspn(at, " ");
        at += strcspn(at, " ");
    }
    return strtoull(at, NULL, 10);
}

static void print_process(const char *pid)
{
    char path[300], command[TEXT_SIZE], status[TEXT_SIZE], uid[16];
    struct stat folder;
    (void)snprintf(path, sizeof path, "/proc/%s/cmdline", pid);
    size_t length = read_text(path, command);
    (void)snprintf(path, sizeof path, "/proc/%s/stat", pid);
    if (length == 0 || read_text(path, status) == 0 || stat(path, &folder) < 0)
        return;
    for (size_t i = 0; i + 1 < length; i++)
        command[i] = (uint8_t)command[i] < ' ' ? ' ' : command[i];
    Account account;
    (void)snprintf(uid, sizeof uid, "%u", folder.st_uid);
    const char *fields = strrchr(status, ')');
    unsigned long long ticks = number_after(fields, ")", 11) + number_after(fields, ")", 12);
    unsigned long long seconds = ticks / (unsigned long long)sysconf(_SC_CLK_TCK);
    printf("%s\t%s\t%llu\t%02llu:%02llu:%02llu\t%.*s\n",
           account_find(uid, &account) ? account.name : uid, pid, number_after(fields, ")", 1),
           seconds / 3600, seconds / 60 % 60, seconds % 60, MAX_COMMAND_LENGTH, command);
}

/* Calls `visit`, if there is one, for each process of the user's. Returns their number. */
static unsigned each_process(void (*visit)(const char *pid))
{
    DIR *folder = opendir("/proc");
    unsigned count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (*entry->d_name < '1' || *entry->d_name > '9' || !container_is_workload(entry->d_name))
            continue;
        count++;
        if (visit)
            visit(entry->d_name);
    }
    if (folder)
        closedir(folder);
    return count;
}

/* processes: a line for each, with its user, ID, parent, CPU time and command between tabs. */
bool tool_processes(int argc, char **argv)
{
    each_process(print_process);
    return true;
}

static bool print_usage(void)
{
    char cpu[TEXT_SIZE], memory[TEXT_SIZE], network[TEXT_SIZE], disks[TEXT_SIZE], clock[TEXT_SIZE];
    read_text("/sys/fs/cgroup/workload/cpu.stat", cpu);
    read_text("/proc/meminfo", memory);
    read_text("/proc/net/dev", network);
    read_text("/proc/vmstat", disks);
    read_text("/proc/uptime", clock);
    unsigned long long total = number_after(memory, "MemTotal:", 0) * 1024;
    return printf("%llu %llu %llu %llu %u %llu %llu %llu %llu %llu %llu\n",
                  number_after(cpu, "usage_usec", 0),
                  (unsigned long long)(strtod(clock, NULL) * 1e6),
                  total - number_after(memory, "MemAvailable:", 0) * 1024, total,
                  each_process(NULL), number_after(network, "eth0:", 0),
                  number_after(network, "eth0:", 1), number_after(network, "eth0:", 8),
                  number_after(network, "eth0:", 9), number_after(disks, "pgpgin", 0) * 1024,
                  number_after(disks, "pgpgout", 0) * 1024) > 0 &&
           fflush(stdout) == 0;
}

/* usage: a line of counters each second, until its input ends. */
bool tool_usage(int argc, char **argv)
{
    while (print_usage())
        if (fd_wait(STDIN_FILENO, POLLIN, deadline_in(1000)))
            return true;
    return problem_errno("reporting usage");
}
