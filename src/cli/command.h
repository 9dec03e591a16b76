/* command.h - what a command is, and how it reads its arguments. */
#pragma once

#include "base/json.h"

enum {
    EXIT_USAGE = 2,
    EXIT_TIMED_OUT = 124,
    EXIT_OWN_FAILURE = 125,
};

typedef struct Command Command;

/* One use of a command. All that it points at lasts until the command returns. */
typedef struct {
    const Command *command;
    const char *path;         /* as typed, such as "kosa8 snapshot ls" */
    const char *const *words; /* what followed that */

    /* Set by command_parse(). Both vectors end with NULL. */
    const char *const *args; /* the words that are not options */
    size_t arg_count;
    const char *const *guest_argv; /* if the command `runs_guest_command`; may be empty */
    bool json;

    int exit_status; /* for a command that returns true; 0 unless it sets another */
    GPtrArray *owned;
} Invocation;

struct Command {
    const char *name;
    const char *summary; /* one line, capitalised, with no full stop */
    const char *usage;   /* what follows the name, such as "[OPTIONS] SANDBOX" */
    const char *example; /* whole command lines */
    /* After false, the error is printed and the status is 1, or 2 if its code ends in ".invalid".
     */
    bool (*run)(Invocation *call, GError **error);
    const Command *const *subcommands; /* in place of `run`; ends with NULL */
    bool reports;                      /* takes --json */
    bool gated;                        /* takes --request-approval and --approval */
    /* All after "--", or from the first word beyond `max_args`, is `guest_argv`, and our own
     * failure is status 125 and not 1. */
    bool runs_guest_command;
};

typedef enum {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* const char * */
    OPTION_LIST,     /* const char *const *: repeatable; ends with NULL; empty if never given */
    OPTION_COUNT,    /* uint64_t, at most INT32_MAX */
    OPTION_SIZE,     /* uint64_t bytes, above 0 */
    OPTION_DURATION, /* int64_t milliseconds, above 0 */
} OptionType;

/* A table of these ends with a zeroed row. An option that is not given keeps its value. */
typedef struct {
    const char *name; /* without dashes */
    char letter;      /* or 0 */
    OptionType type;
    void *value;
    const char *placeholder; /* such as "DIR"; NULL for a flag */
    const char *help;
} Option;

#define ANY_NUMBER SIZE_MAX

/* Takes -dit, -n3, -n 3, --name=value and --name value, before or after the other words. On --help
 * it prints the help and exits. `options` may be NULL. */
MUST_USE bool command_parse(Invocation *call, const Option *options, size_t min_args,
                            size_t max_args, GError **error);
/* The same, for several tables; the list ends with NULL. */
MUST_USE bool command_parse_tables(Invocation *call, const Option *const *tables, size_t min_args,
                                   size_t max_args, GError **error);

/* Frees `memory` with g_free() when the command returns. */
void command_keep(Invocation *call, void *memory);

/* Fails with "usage.invalid", and points at the command's --help. */
bool command_misused(const Invocation *call, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

int exit_status_for(const Command *command, const GError *error);
