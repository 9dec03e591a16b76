#include "rules/history.h"

#include <fcntl.h>
#include <sqlite3.h>

#include "base/fd.h"
#include "base/text.h"

#define BUSY_WAIT_MS 3000
#define ROW_OVERHEAD 256 /* about what a call costs in the file, besides its arguments */

struct History {
    sqlite3 *db;
    GHashTable *statements; /* by the address of their SQL */
    GError *failure;
};

/* The cache can hold a million calls with their marks, and takes memory only as it fills. The
 * kernel's would not do: it lets go of idle pages, and each history test then waits for the disk.
 */
static const char settings[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                               "PRAGMA cache_size = -262144; PRAGMA secure_delete = ON";

static const char schema[] =
    "CREATE TABLE calls (entry INTEGER PRIMARY KEY, time INTEGER NOT NULL,"
    " outcome INTEGER NOT NULL, caller TEXT NOT NULL, own_tool TEXT, own_arguments TEXT,"
    " policy_tool TEXT, policy_arguments TEXT, lineage TEXT NOT NULL, name TEXT NOT NULL,"
    " rule TEXT NOT NULL);"
    "CREATE INDEX calls_by_lineage ON calls (lineage);"
    "CREATE TABLE lineages (lineage TEXT PRIMARY KEY, calls INTEGER, size INTEGER) WITHOUT ROWID;"
    "CREATE TABLE views (view INTEGER PRIMARY KEY, name TEXT UNIQUE, seen INTEGER NOT NULL);"
    "CREATE TABLE marks (view INTEGER, key BLOB, outcome INTEGER, time INTEGER, entry INTEGER,"
    " amount REAL, PRIMARY KEY (view, key, outcome, time, entry)) WITHOUT ROWID;"
    "CREATE INDEX pending_marks ON marks (entry) WHERE outcome = 0;"
    "PRAGMA user_version = " G_STRINGIFY(HISTORY_VERSION);
G_STATIC_ASSERT(OUTCOME_PENDING == 0);

/* A prepared statement, which is reset for its next use. */
typedef sqlite3_stmt Rows;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rows, sqlite3_reset)

static bool check(History *history, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return true;
    if (!history->failure)
        fail(&history->failure, result == SQLITE_FULL ? "disk.full" : "history.failed",
             "cannot use the call history: %s\nCheck %s and its disk.", sqlite3_errmsg(history->db),
             sqlite3_db_filename(history->db, "main"));
    return false;
}

/* `types` has a letter for each value: i int64_t, d double, s text or NULL, k a key. Text must
 * outlive the rows. NULL after any failure. */
static Rows *query(History *history, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = g_hash_table_lookup(history->statements, sql);
    if (history->failure ||
        (!statement && !check(history, sqlite3_prepare_v2(history->db, sql, -1, &statement, NULL))))
        return NULL;
    if (!g_hash_table_contains(history->statements, sql))
        g_hash_table_insert(history->statements, (char *)sql, statement);

    va_list values;
    va_start(values, types);
    for (int i = 1; *types; types++, i++) {
        if (*types == 'i')
            sqlite3_bind_int64(statement, i, va_arg(values, int64_t));
        else if (*types == 'd')
            sqlite3_bind_double(statement, i, va_arg(values, double));
        else if (*types == 'k')
            sqlite3_bind_blob(statement, i, va_arg(values, void *), HISTORY_KEY_SIZE,
                              SQLITE_STATIC);
        else
            sqlite3_bind_text(statement, i, va_arg(values, char *), -1, SQLITE_STATIC);
    }
    va_end(values);
    return statement;
}

static bool next(History *history, Rows *rows)
{
    int result = rows ? sqlite3_step(rows) : SQLITE_DONE;
    return check(history, result) && result == SQLITE_ROW;
}

static void run(History *history, Rows *rows)
{
    while (next(history, rows))
        continue;
    sqlite3_reset(rows);
}

static const char *text_at(Rows *rows, int column)
{
    return (const char *)sqlite3_column_text(rows, column);
}

static Reader bytes_at(Rows *rows, int column)
{
    const void *bytes = sqlite3_column_text(rows, column);
    return reader_of(bytes, (size_t)sqlite3_column_bytes(rows, column));
}

static RuleOutcome outcome_at(Rows *rows, int column)
{
    int outcome = sqlite3_column_int(rows, column);
    return outcome >= 0 && outcome < OUTCOME_COUNT ? (RuleOutcome)outcome : OUTCOME_UNKNOWN;
}

void history_begin(History *history)
{
    run(history, query(history, "BEGIN IMMEDIATE", ""));
}

static bool take_failure(History *history, GError **error)
{
    if (!history->failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&history->failure));
    return false;
}

bool history_end(History *history, GError **error)
{
    run(history, query(history, "COMMIT", ""));
    if (!sqlite3_get_autocommit(history->db))
        sqlite3_exec(history->db, "ROLLBACK", NULL, NULL, NULL);
    return take_failure(history, error);
}

bool history_empty_journal(History *history, GError **error)
{
    check(history,
          sqlite3_wal_checkpoint_v2(history->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL));
    return take_failure(history, error);
}

static void migrate(History *history)
{
    Rows *rows = query(history, "PRAGMA user_version", "");
    int version = next(history, rows) ? sqlite3_column_int(rows, 0) : -1;
    sqlite3_reset(rows);
    if (version == 0)
        check(history, sqlite3_exec(history->db, schema, NULL, NULL, NULL));
    else if (version > HISTORY_VERSION)
        fail(&history->failure, "history.incompatible",
             "a newer kosa8 wrote the call history in %s\nUpgrade kosa8.",
             sqlite3_db_filename(history->db, "main"));
}

History *history_open(const char *path, GError **error)
{
    /* SQLite would make it readable by all, and gives its journals the same mode. */
    auto_fd made = path ? open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    fd_close(&made);
    History *history = g_new0(History, 1);
    history->statements =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)(void (*)(void))sqlite3_finalize);
    if (sqlite3_open(path ? path : ":memory:", &history->db) != SQLITE_OK)
        fail(&history->failure, "history.failed",
             "cannot open the call history %s\nCheck that file and its folder.", path);
    else if (check(history, sqlite3_busy_timeout(history->db, BUSY_WAIT_MS)))
        check(history, sqlite3_exec(history->db, settings, NULL, NULL, NULL));
    history_begin(history);
    migrate(history);
    if (!history_end(history, error))
        g_clear_pointer(&history, history_free);
    return history;
}

void history_free(History *history)
{
    if (!history)
        return;
    g_hash_table_unref(history->statements);
    sqlite3_close(history->db);
    g_free(history);
}

static int64_t charge(History *history, const char *lineage, int64_t size)
{
    g_autoptr(Rows) totals = query(history,
                                   "INSERT INTO lineages VALUES (?1, 1, ?2) ON CONFLICT DO UPDATE"
                                   " SET calls = calls + 1, size = size + ?2 RETURNING calls, size",
                                   "si", lineage, size);
    if (!next(history, totals))
        return 0;
    if (sqlite3_column_int64(totals, 1) > HISTORY_MAX_LINEAGE_SIZE)
        fail(&history->failure, "history.full",
             "this lineage's call history has reached %d MiB\nGo on in a new sandbox.",
             (int)(HISTORY_MAX_LINEAGE_SIZE >> 20));
    return sqlite3_column_int64(totals, 0);
}

int64_t history_add(History *history, const RuleCaller *caller, const RuleReading as[LAYER_COUNT],
                    const char *rule, int64_t time, int64_t *ret_count)
{
    g_autofree char *own = as[LAYER_OWN].tool ? json_canonical(as[LAYER_OWN].arguments) : NULL;
    g_autofree char *policy =
        as[LAYER_POLICY].tool ? json_canonical(as[LAYER_POLICY].arguments) : NULL;
    size_t size = ROW_OVERHEAD + (own ? strlen(own) : 0) + (policy ? strlen(policy) : 0);
    *ret_count = charge(history, caller->lineage, (int64_t)size);
    run(history, query(history, "INSERT INTO calls VALUES (NULL, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
                       "issssssss", time, caller->id, as[LAYER_OWN].tool, own,
                       as[LAYER_POLICY].tool, policy, caller->lineage, caller->name, rule));
    return sqlite3_last_insert_rowid(history->db);
}

void history_settle(History *history, const char *caller_id, int64_t entry, RuleOutcome outcome)
{
    run(history,
        query(history,
              "UPDATE calls SET outcome = ? WHERE entry = ? AND caller = ? AND outcome = 0", "iis",
              (int64_t)outcome, entry, caller_id));
    if (sqlite3_changes(history->db))
        run(history, query(history, "UPDATE marks SET outcome = ? WHERE entry = ? AND outcome = 0",
                           "ii", (int64_t)outcome, entry));
}

json_t *history_list(History *history, const char *lineage, int64_t before, unsigned limit)
{
    g_autoptr(Rows) rows =
        query(history,
              "SELECT entry, time, name, ifnull(own_tool, policy_tool),"
              " ifnull(own_arguments, policy_arguments), rule, outcome FROM calls"
              " WHERE lineage = ? AND entry < ? ORDER BY entry DESC LIMIT ?",
              "sii", lineage, before ? before : INT64_MAX, (int64_t)limit);
    json_t *calls = json_array();
    for (size_t size = 0; size < HISTORY_MAX_PAGE_SIZE && next(history, rows);) {
        g_autofree char *time = text_format_time(sqlite3_column_int64(rows, 1));
        Reader arguments = bytes_at(rows, 4);
        size += ROW_OVERHEAD + arguments.left;
        json_array_insert_new(
            calls, 0,
            json_pack("{sI ss ss ss so? ss ss}", "entry", sqlite3_column_int64(rows, 0), "time",
                      time, "sandbox", text_at(rows, 2), "tool", text_at(rows, 3), "arguments",
                      json_parse(arguments.at, arguments.left, NULL), "rule", text_at(rows, 5),
                      "outcome", rule_outcome_word(outcome_at(rows, 6))));
    }
    return calls;
}

static bool exists(History *history, const char *sql, const char *lineage)
{
    g_autoptr(Rows) rows = query(history, sql, "s", lineage);
    return next(history, rows);
}

/* A view's name ends in a slash and its lineage, and has no slash if it is the whole host's. */
#define VIEWS_OF_LINEAGE "FROM views WHERE substr(name, instr(name, '/') + 1) = ?1"

bool history_erase(History *history, const char *lineage, bool may)
{
    static const char *const steps[] = {
        "DELETE FROM marks WHERE view IN (SELECT view " VIEWS_OF_LINEAGE ")",
        "DELETE " VIEWS_OF_LINEAGE,
        "DELETE FROM calls WHERE lineage = ?",
        "DELETE FROM lineages WHERE lineage = ?",
    };
    if (!may || exists(history,
                       "SELECT 1 FROM views WHERE instr(name, '/') = 0"
                       " UNION ALL SELECT 1 FROM calls WHERE lineage = ?1 AND caller = ?1",
                       lineage))
        return exists(history, "SELECT 1 FROM calls WHERE lineage = ?", lineage);
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++)
        run(history, query(history, steps[i], "s", lineage));
    return false;
}

HistoryView history_view(History *history, const char *identity, const char *lineage,
                         RuleLayer layer)
{
    HistoryView view = { .lineage = lineage, .layer = layer };
    g_autofree char *name =
        g_strdup_printf("%s %u %s%s", identity, layer, lineage ? "/" : "", lineage ? lineage : "");
    g_autoptr(Rows) found =
        query(history, "SELECT view, seen FROM views WHERE name = ?", "s", name);
    if (next(history, found)) {
        view.id = sqlite3_column_int64(found, 0);
        view.seen = sqlite3_column_int64(found, 1);
    } else {
        run(history, query(history, "INSERT INTO views VALUES (NULL, ?, 0)", "s", name));
        view.id = sqlite3_last_insert_rowid(history->db);
    }
    return view;
}

#define UNSEEN_CALLS                                                                               \
    "SELECT entry, time, outcome, caller, own_tool, own_arguments, policy_tool, policy_arguments"  \
    " FROM calls WHERE entry > ?"

bool history_advance(History *history, HistoryView *view,
                     bool (*consider)(void *context, const HistoryCall *call), void *context)
{
    int64_t from = view->seen;
    g_autoptr(Rows) rows = view->lineage
                               ? query(history, UNSEEN_CALLS " AND lineage = ? ORDER BY entry",
                                       "is", from, view->lineage)
                               : query(history, UNSEEN_CALLS " ORDER BY entry", "i", from);
    int tool_column = view->layer == LAYER_OWN ? 4 : 6;
    bool going = true;
    while (going && next(history, rows)) {
        HistoryCall call = {
            .entry = sqlite3_column_int64(rows, 0),
            .time = sqlite3_column_int64(rows, 1),
            .outcome = outcome_at(rows, 2),
            .caller_id = text_at(rows, 3),
            .tool = text_at(rows, tool_column),
            .arguments = bytes_at(rows, tool_column + 1),
        };
        going = consider(context, &call);
        view->seen = call.entry;
    }
    if (view->seen != from)
        run(history,
            query(history, "UPDATE views SET seen = ? WHERE view = ?", "ii", view->seen, view->id));
    return going;
}

void history_mark(History *history, const HistoryView *view,
                  const uint8_t key[static HISTORY_KEY_SIZE], const HistoryCall *call,
                  double amount)
{
    run(history, query(history, "INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?)", "ikiiid", view->id,
                       key, (int64_t)call->outcome, call->time, call->entry, amount));
}

void history_search(History *history, const HistoryView *view,
                    const uint8_t key[static HISTORY_KEY_SIZE], HistorySearch *search)
{
    for (int64_t outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        if (!(search->outcomes & 1U << outcome))
            continue;
        g_autoptr(Rows) rows = query(history,
                                     "SELECT amount FROM marks WHERE view = ? AND key = ?"
                                     " AND outcome = ? AND time > ? AND time <= ?",
                                     "ikiii", view->id, key, outcome, search->after, search->until);
        for (; search->count != search->enough && next(history, rows); search->count++)
            search->sum += sqlite3_column_double(rows, 0);
    }
}

const char *rule_outcome_word(RuleOutcome outcome)
{
    static const char *const words[OUTCOME_COUNT] = { "pending", "succeeded", "failed", "unknown",
                                                      "unsent" };
    return words[outcome];
}
