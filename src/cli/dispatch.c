#include "cli/dispatch.h"

#include <stdlib.h>

#include "cli/approval.h"
#include "cli/help.h"
#include "cli/print.h"

/* What other tools call our commands. */
static const struct {
    const char *theirs, *ours;
} habits[] = {
    { "list", "ls" },   { "ps", "ls" },    { "remove", "rm" },    { "delete", "rm" },
    { "kill", "stop" }, { "ssh", "exec" }, { "images", "image" }, { "pause", "suspend" },
};

static const Command *find_command(const Command *group, const char *name)
{
    for (const Command *const *at = group ? group->subcommands : NULL; at && *at; at++)
        if (g_str_equal((*at)->name, name))
            return *at;
    return NULL;
}

static void add_names(GPtrArray *names, const Command *group)
{
    for (const Command *const *at = group ? group->subcommands : NULL; at && *at; at++)
        g_ptr_array_add(names, (char *)(*at)->name);
}

static int refuse_unknown(const char *path, const Command *group, const Command *shortened,
                          const char *word)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    add_names(names, group);
    add_names(names, shortened);
    const char *const *choices = (const char *const *)names->pdata;
    const char *likely = help_suggest(word, choices);
    for (size_t i = 0; i < G_N_ELEMENTS(habits); i++)
        if (g_str_equal(habits[i].theirs, word) && g_strv_contains(choices, habits[i].ours))
            likely = habits[i].ours;

    g_autofree char *hint =
        likely ? g_strdup_printf("; did you mean `%s %s`?", path, likely) : NULL;
    g_autoptr(GError) error = NULL;
    fail(&error, "usage.invalid", "unknown %s \"%s\"%s\n`%s --help` lists the commands.",
         word[0] == '-' ? "option" : "command", word, hint ? hint : "", path);
    print_error(error);
    return EXIT_USAGE;
}

static int invoke(const Command *command, const char *path, const char *const *words)
{
    g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    Invocation call = { .command = command, .path = path, .words = words, .owned = owned };
    g_autoptr(GError) error = NULL;
    bool done = command->run(&call, &error);
    if (approval_is_rehearsal() && call.exit_status == 0 &&
        (done || approval_was_rehearsed(error))) {
        g_clear_error(&error);
        done = approval_finish(&call, &error);
    }
    if (done && (fflush(stdout) != 0 || ferror(stdout)))
        done = fail_errno(&error, "cannot write to standard output");
    if (done)
        return call.exit_status;
    if (error)
        print_error(error);
    return exit_status_for(command, error);
}

int dispatch_command(const Command *root, const Command *shortened, const char *const *words)
{
    static const char *const ask_for_help[] = { "--help", NULL };
    bool wants_help = *words && g_str_equal(*words, "help");
    words += wants_help;

    g_autoptr(GString) path = g_string_new(root->name);
    const Command *command = root;
    for (; command->subcommands; words++, shortened = NULL) {
        if (!*words || g_str_equal(*words, "--help") || g_str_equal(*words, "-h")) {
            bool asked = *words || wants_help;
            help_print_group(asked ? stdout : stderr, path->str, command, shortened);
            return asked ? EXIT_SUCCESS : EXIT_USAGE;
        }
        const Command *next = find_command(command, *words);
        if (!next)
            next = find_command(shortened, *words);
        if (!next)
            return refuse_unknown(path->str, command, shortened, *words);
        g_string_append_printf(path, " %s", next->name);
        command = next;
    }
    return invoke(command, path->str, wants_help ? ask_for_help : words);
}
