#include "store/store.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lock.h"

#define SCHEMA_VERSION 1
#define BALLAST_SIZE (2 << 20)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct Store {
    GMutex lock;
    sqlite3 *db;
    char
        *ballast; /* a file to give up when the disk is full, since removing a record takes space */
};

static const char settings[] = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                               "PRAGMA synchronous = FULL; PRAGMA cache_size = -256;"
                               "PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 256";

static const char schema[] = "BEGIN; CREATE TABLE records (kind TEXT, key TEXT, body TEXT NOT "
                             "NULL, PRIMARY KEY (kind, key));"
                             "PRAGMA user_version = " G_STRINGIFY(SCHEMA_VERSION) "; COMMIT";

static bool fail_sqlite(Store *store, GError **error)
{
    const char *path = sqlite3_db_filename(store->db, "main");
    if (sqlite3_errcode(store->db) == SQLITE_FULL)
        return fail(error, "disk.full", "cannot write %s: the disk is full\nFree some disk space.",
                    path);
    return fail(error, "store.failed", "cannot use %s: %s\nCheck that file and its disk.",
                path ? path : "the state database", sqlite3_errmsg(store->db));
}

static bool execute(Store *store, const char *sql, GError **error)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK || fail_sqlite(store, error);
}

/* `values` ends with NULL and outlives the statement. */
static sqlite3_stmt *prepare(Store *store, const char *sql, const char *const *values)
{
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL);
    for (int i = 0; statement && values[i]; i++)
        sqlite3_bind_text(statement, i + 1, values[i], -1, SQLITE_STATIC);
    return statement;
}

static bool migrate(Store *store, GError **error)
{
    g_autoptr(sqlite3_stmt) query = prepare(store, "PRAGMA user_version", (const char *[]){ NULL });
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail_sqlite(store, error);
    int version = sqlite3_column_int(query, 0);
    sqlite3_reset(query);
    if (version > SCHEMA_VERSION)
        return fail(error, "store.incompatible",
                    "%s was written by a newer kosa8 (format %d)\nUpgrade kosa8.",
                    sqlite3_db_filename(store->db, "main"), version);
    return version == SCHEMA_VERSION || execute(store, schema, error);
}

static void keep_ballast(const Store *store)
{
    auto_fd fd = open(store->ballast, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && posix_fallocate(fd, 0, BALLAST_SIZE) != 0)
        unlink(store->ballast);
}

Store *store_open(const char *path, GError **error)
{
    g_autoptr(Store) store = g_new0(Store, 1);
    g_mutex_init(&store->lock);
    if (sqlite3_open(path, &store->db) != SQLITE_OK)
        return fail_null(error, "store.failed", "cannot open %s: %s\nCheck that file and its disk.",
                         path, sqlite3_errmsg(store->db));
    if (!execute(store, settings, error) || !migrate(store, error))
        return NULL;
    store->ballast = g_strconcat(path, STORE_RESERVE_SUFFIX, NULL);
    keep_ballast(store);
    return g_steal_pointer(&store);
}

void store_free(Store *store)
{
    if (!store)
        return;
    sqlite3_close(store->db);
    g_free(store->ballast);
    g_mutex_clear(&store->lock);
    g_free(store);
}

static json_t *read_body(sqlite3_stmt *row, GError **error)
{
    const void *body = sqlite3_column_blob(row, 0);
    return json_parse(body, (size_t)sqlite3_column_bytes(row, 0), error);
}

json_t *store_list(Store *store, const char *kind, GError **error)
{
    LOCK_SCOPE(&store->lock);
    g_autoptr(sqlite3_stmt) query = prepare(store, "SELECT body, key FROM records WHERE kind = ?",
                                            (const char *[]){ kind, NULL });
    g_autoptr(json_t) records = json_object();
    int result = SQLITE_ERROR;
    while (query && (result = sqlite3_step(query)) == SQLITE_ROW) {
        const char *key = (const char *)sqlite3_column_text(query, 1);
        if (json_object_set_new(records, key, read_body(query, NULL)) < 0)
            return fail_null(error, "store.damaged",
                             "the record of %s %s is damaged\nRestore %s from a backup.", kind, key,
                             sqlite3_db_filename(store->db, "main"));
    }
    if (result != SQLITE_DONE) {
        fail_sqlite(store, error);
        return NULL;
    }
    return g_steal_pointer(&records);
}

json_t *store_peek(Store *store, const char *kind, const char *key)
{
    LOCK_SCOPE(&store->lock);
    g_autoptr(sqlite3_stmt) query =
        prepare(store, "SELECT body FROM records WHERE kind = ? AND key = ?",
                (const char *[]){ kind, key, NULL });
    return query && sqlite3_step(query) == SQLITE_ROW ? read_body(query, NULL) : NULL;
}

static bool write_record(Store *store, const char *kind, const char *key, const json_t *record,
                         GError **error)
{
    bool removed = !record || json_is_null(record);
    g_autofree char *body = removed ? NULL : json_canonical(record);
    g_autoptr(sqlite3_stmt) change =
        prepare(store,
                removed ? "DELETE FROM records WHERE kind = ? AND key = ?"
                        : "INSERT OR REPLACE INTO records VALUES (?, ?, ?)",
                (const char *[]){ kind, key, body, NULL });
    return (change && sqlite3_step(change) == SQLITE_DONE) || fail_sqlite(store, error);
}

bool store_put(Store *store, const char *kind, const char *key, const json_t *record,
               GError **error)
{
    LOCK_SCOPE(&store->lock);
    if (record) {
        bool written = write_record(store, kind, key, record, error);
        if (written)
            keep_ballast(store);
        return written;
    }
    if (write_record(store, kind, key, NULL, NULL))
        return true;
    unlink(store->ballast);
    return write_record(store, kind, key, NULL, error);
}

bool store_put_all(Store *store, const char *kind, const json_t *records, GError **error)
{
    LOCK_SCOPE(&store->lock);
    bool written = execute(store, "BEGIN", error);
    const char *key;
    json_t *record;
    json_object_foreach ((json_t *)records, key, record)
        written = written && write_record(store, kind, key, record, error);
    if (written && execute(store, "COMMIT", error))
        return true;
    execute(store, "ROLLBACK", NULL);
    return false;
}

bool store_forget_history(Store *store, GError **error)
{
    LOCK_SCOPE(&store->lock);
    return execute(store, "PRAGMA wal_checkpoint(TRUNCATE)", error);
}
