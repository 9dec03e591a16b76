/* report.h - the shapes that many commands share. */
#pragma once

#include "cli/command.h"
#include "cli/table.h"

/* Sets `key` unless `text` is NULL. Refuses anything but UTF-8, which JSON cannot carry. */
MUST_USE bool args_set_text(json_t *args, const char *key, const char *text, GError **error);
/* Sets `key` only if `flag` is true. */
void args_set_flag(json_t *args, const char *key, bool flag);

/* Prints `result` as JSON, or else its text under `key`. False if `result` is NULL. */
bool report_result(const Invocation *call, const json_t *result, const char *key);

typedef struct {
    const char *list; /* the result's array */
    const char *key;  /* what --quiet prints of each */
    Table *(*new_table)(void);
    void (*add_row)(Table *table, const json_t *entry);
} Listing;

/* Parses --quiet, GETs `path_format` with the command's `arg_count` (0 or 1) names, and prints. */
MUST_USE bool report_listing(Invocation *call, const char *path_format, size_t arg_count,
                             const Listing *listing, GError **error);

typedef json_t *NamedAction(const char *name, const json_t *args, GError **error);

/* Parses one or more names and acts on each, even after a failure, which it prints and makes the
 * exit status. Prints each name that is done, or with --json each result. `flag` is the command's
 * one option, or NULL; if it is given, `args` has `flag_key` set. */
MUST_USE bool report_each(Invocation *call, NamedAction *action, const Option *flag,
                          const char *flag_key, GError **error);
/* The same, with --force and --wipe. */
MUST_USE bool report_removals(Invocation *call, NamedAction *action, const char *force_help,
                              GError **error);

/* Parses one name, GETs `path_format` with it, and prints the JSON. */
MUST_USE bool report_inspection(Invocation *call, const char *path_format, GError **error);
/* Writes a raw answer to the file `output`, or to standard output if that is NULL or "-". */
MUST_USE bool report_download(const Invocation *call, const char *method, const char *route,
                              const json_t *args, const char *output, GError **error);
