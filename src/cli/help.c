#include "cli/help.h"

#include "base/text.h"

static void print_example(FILE *out, const char *example)
{
    if (!example)
        return;
    g_auto(GStrv) lines = g_strsplit(example, "\n", -1);
    fprintf(out, "\nExample:\n");
    for (char **line = lines; *line; line++)
        if (**line)
            fprintf(out, "  %s\n", *line);
}

static char *spell_option(const Option *option)
{
    char letter[] = { '-', option->letter, ',', '\0' };
    return g_strdup_printf("%3s --%s %s", option->letter ? letter : "", option->name,
                           option->placeholder ? option->placeholder : "");
}

void help_print_command(const char *path, const Command *command, const Option *options)
{
    printf("%s.\n\nUsage: %s %s\n\nOptions:\n", command->summary, path,
           command->usage ? command->usage : "[OPTIONS]");
    int width = 0;
    for (const Option *option = options; option->name; option++) {
        g_autofree char *spelling = spell_option(option);
        width = MAX(width, (int)strlen(spelling));
    }
    for (const Option *option = options; option->name; option++) {
        g_autofree char *spelling = spell_option(option);
        printf("  %-*s  %s\n", width, spelling, option->help);
    }
    print_example(stdout, command->example);
}

static void print_commands(FILE *out, const char *heading, const Command *const *commands)
{
    fprintf(out, "\n%s:\n", heading);
    for (; *commands; commands++)
        fprintf(out, "  %-12s %s\n", (*commands)->name, (*commands)->summary);
}

void help_print_group(FILE *out, const char *path, const Command *group, const Command *shortened)
{
    fprintf(out, "%s.\n\nUsage: %s COMMAND [OPTIONS]\n", group->summary, path);
    print_commands(out, "Commands", group->subcommands);
    if (shortened) {
        g_autofree char *heading =
            g_strdup_printf("Short for `%s %s COMMAND`", path, shortened->name);
        print_commands(out, heading, shortened->subcommands);
    }
    print_example(out, group->example ? group->example : group->subcommands[0]->example);
    fprintf(out, "\nFor more, run `%s COMMAND --help`.\n", path);
}

/* Whether the two share most of their letters, in any order. */
static bool resembles(const char *word, const char *choice)
{
    g_autofree char *unmatched = g_strdup(choice);
    size_t shared = 0;
    for (const char *at = word; *at; at++) {
        char *match = strchr(unmatched, g_ascii_tolower(*at));
        if (match) {
            *match = ' ';
            shared++;
        }
    }
    return shared * 3 >= MAX(strlen(word), strlen(choice)) * 2;
}

const char *help_suggest(const char *word, const char *const *choices)
{
    const char *nearest = text_nearest(word, choices);
    if (nearest && resembles(word, nearest))
        return nearest;
    for (; *choices && strlen(word) > 2; choices++)
        if (g_str_has_prefix(*choices, word))
            return *choices;
    return NULL;
}
