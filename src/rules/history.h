/* history.h - allowed calls in SQLite, and the indexes that keep a decision from reading them all.
 *
 * A view is one history test's index within one scope: a mark for each call that it picks out,
 * under a key made from the arguments that must be the same. Views are rebuilt from the calls at
 * need. For one thread at a time. A failure sticks until history_end(), which reports it. */
#pragma once

#include "rules/engine.h"

#define HISTORY_VERSION 1
#define HISTORY_KEY_SIZE 16
#define HISTORY_MAX_LINEAGE_SIZE (INT64_C(1) << 30)
#define HISTORY_MAX_PAGE_SIZE (4 << 20)

typedef struct History History;

History *history_open(const char *path, GError **error);
void history_free(History *history);

/* All else happens between these two, and is undone if anything failed. */
void history_begin(History *history);
MUST_USE bool history_end(History *history, GError **error);

/* Returns the new entry. *ret_count is how many calls the lineage now has. */
int64_t history_add(History *history, const RuleCaller *caller, const RuleReading as[LAYER_COUNT],
                    const char *rule, int64_t time, int64_t *ret_count);
void history_settle(History *history, const char *caller_id, int64_t entry, RuleOutcome outcome);
json_t *history_list(History *history, const char *lineage, int64_t before, unsigned limit);
/* As rule_engine_erase(). Returns whether any of its calls stay. */
bool history_erase(History *history, const char *lineage, bool may);
/* After history_end(). What was erased can be read in the write-ahead log until then. */
MUST_USE bool history_empty_journal(History *history, GError **error);

typedef struct {
    int64_t id, seen;    /* every call up to the entry `seen` has been considered */
    const char *lineage; /* NULL for the whole host */
    RuleLayer layer;
} HistoryView;

typedef struct {
    int64_t entry, time;
    RuleOutcome outcome;
    const char *caller_id;
    const char *tool; /* NULL if the view's layer had no say */
    Reader arguments;
} HistoryCall;

HistoryView history_view(History *history, const char *identity, const char *lineage,
                         RuleLayer layer);
/* Shows `consider` each call that the view has not seen, until it returns false. Whether that was
 * all of them. */
bool history_advance(History *history, HistoryView *view,
                     bool (*consider)(void *context, const HistoryCall *call), void *context);
void history_mark(History *history, const HistoryView *view,
                  const uint8_t key[static HISTORY_KEY_SIZE], const HistoryCall *call,
                  double amount);

typedef struct {
    unsigned outcomes;    /* a bit for each */
    int64_t after, until; /* microseconds since 1970 */
    int64_t enough;       /* counting may stop here; -1 for never */
    int64_t count;        /* the results, which each search adds to */
    long double sum;
} HistorySearch;

void history_search(History *history, const HistoryView *view,
                    const uint8_t key[static HISTORY_KEY_SIZE], HistorySearch *search);
