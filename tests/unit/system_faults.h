/* system_faults.h - replaces libc's fallible calls, so that the nth of them fails.
 *
 * Include it first: it must see libc's plain declarations. */
#pragma once

#undef _FORTIFY_SOURCE // NOLINT(bugprone-reserved-identifier)

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    const char *only; /* the one function whose calls count, or NULL */
    int number;
    _Atomic int countdown; /* 0 once it has failed */
} system_fault;

static inline void system_fail_at(int call, const char *only, int number)
{
    system_fault.only = only;
    system_fault.number = number;
    system_fault.countdown = call;
}

/* Whether the call was reached. No later one fails. */
static inline bool system_has_failed(void)
{
    bool has_failed = system_fault.countdown == 0;
    system_fault.countdown = 0;
    return has_failed;
}

static inline bool system_fails(const char *name)
{
    if (system_fault.countdown == 0 || (system_fault.only && strcmp(system_fault.only, name) != 0))
        return false;
    if (--system_fault.countdown > 0)
        return false;
    errno = system_fault.number;
    return true;
}

#define FAIL_OR(call) (system_fails(__func__) ? -1 : (call))

static inline int open_with(int folder, const char *path, int flags, va_list rest)
{
    return (int)syscall(SYS_openat, folder, path, flags, flags & O_CREAT ? va_arg(rest, int) : 0);
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = FAIL_OR(open_with(AT_FDCWD, path, flags, rest));
    va_end(rest);
    return fd;
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = FAIL_OR(open_with(folder, path, flags, rest));
    va_end(rest);
    return fd;
}

DIR *opendir(const char *path)
{
    int fd = FAIL_OR((int)syscall(SYS_openat, AT_FDCWD, path, O_DIRECTORY | O_CLOEXEC));
    return fd < 0 ? NULL : fdopendir(fd);
}

struct dirent *readdir(DIR *folder)
{
    struct dirent *(*real)(DIR *) = dlsym(RTLD_NEXT, "readdir64");
    return system_fails(__func__) ? NULL : real(folder);
}

int fstat(int fd, struct stat *ret)
{
    return FAIL_OR((int)syscall(SYS_fstat, fd, ret));
}

int lstat(const char *path, struct stat *ret)
{
    return FAIL_OR((int)syscall(SYS_newfstatat, AT_FDCWD, path, ret, AT_SYMLINK_NOFOLLOW));
}

int fstatat(int folder, const char *path, struct stat *ret, int flags)
{
    return FAIL_OR((int)syscall(SYS_newfstatat, folder, path, ret, flags));
}

ssize_t read(int fd, void *bytes, size_t size)
{
    return FAIL_OR(syscall(SYS_read, fd, bytes, size));
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    return FAIL_OR(syscall(SYS_pread64, fd, bytes, size, offset));
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    return FAIL_OR(syscall(SYS_write, fd, bytes, size));
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return FAIL_OR(syscall(SYS_pwrite64, fd, bytes, size, offset));
}

off_t lseek(int fd, off_t offset, int whence)
{
    return FAIL_OR(syscall(SYS_lseek, fd, offset, whence));
}

int ftruncate(int fd, off_t size)
{
    return FAIL_OR((int)syscall(SYS_ftruncate, fd, size));
}

int flock(int fd, int operation)
{
    return FAIL_OR((int)syscall(SYS_flock, fd, operation));
}

int rename(const char *from, const char *to)
{
    return FAIL_OR((int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0));
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return FAIL_OR((int)syscall(SYS_renameat2, from_folder, from, to_folder, to, 0));
}

int remove(const char *path)
{
    return FAIL_OR(unlink(path) == 0 ? 0 : rmdir(path));
}

int eventfd(unsigned count, int flags)
{
    return FAIL_OR((int)syscall(SYS_eventfd2, count, flags));
}

int memfd_create(const char *name, unsigned flags)
{
    return FAIL_OR((int)syscall(SYS_memfd_create, name, flags));
}

/* Only a power cut or a full disk could tell that these three do nothing. */
int fsync(int fd)
{
    return FAIL_OR(0);
}

int fdatasync(int fd)
{
    return FAIL_OR(0);
}

int fallocate(int fd, int mode, off_t offset, off_t size)
{
    return FAIL_OR(0);
}
