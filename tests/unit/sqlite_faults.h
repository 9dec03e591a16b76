/* sqlite_faults.h - replaces SQLite's fallible calls, so that the nth of them fails. */
#pragma once

#include <dlfcn.h>
#include <sqlite3.h>
#include <stdbool.h>

static struct {
    int countdown; /* 0 once it has failed */
    int result;
    int depth; /* SQLite may come here for its own calls, and those do not count */
} sqlite_fault;

static inline void sqlite_fail_at(int call, int result)
{
    sqlite_fault.countdown = call;
    sqlite_fault.result = result;
}

/* Whether the call was reached. No later one fails. */
static inline bool sqlite_has_failed(void)
{
    bool has_failed = sqlite_fault.countdown == 0;
    sqlite_fault.countdown = 0;
    return has_failed;
}

#define FAIL_OR_CALL(name, ...)                                                                    \
    if (sqlite_fault.depth == 0 && sqlite_fault.countdown > 0 && --sqlite_fault.countdown == 0)    \
        return sqlite_fault.result;                                                                \
    static typeof(name) *real;                                                                     \
    if (!real)                                                                                     \
        real = dlsym(RTLD_NEXT, #name);                                                            \
    sqlite_fault.depth++;                                                                          \
    int result = real(__VA_ARGS__);                                                                \
    sqlite_fault.depth--;                                                                          \
    return result

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int sqlite3_busy_timeout(sqlite3 *db, int milliseconds)
{
    FAIL_OR_CALL(sqlite3_busy_timeout, db, milliseconds);
}

int sqlite3_exec(sqlite3 *db, const char *sql, int (*row)(void *, int, char **, char **),
                 void *data, char **message)
{
    FAIL_OR_CALL(sqlite3_exec, db, sql, row, data, message);
}

int sqlite3_prepare_v2(sqlite3 *db, const char *sql, int size, sqlite3_stmt **ret,
                       const char **rest)
{
    FAIL_OR_CALL(sqlite3_prepare_v2, db, sql, size, ret, rest);
}

int sqlite3_step(sqlite3_stmt *statement)
{
    FAIL_OR_CALL(sqlite3_step, statement);
}

int sqlite3_wal_checkpoint_v2(sqlite3 *db, const char *name, int mode, int *size, int *done)
{
    FAIL_OR_CALL(sqlite3_wal_checkpoint_v2, db, name, mode, size, done);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
