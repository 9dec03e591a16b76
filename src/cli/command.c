#include "cli/command.h"

#include <stdlib.h>

#include "base/text.h"
#include "cli/approval.h"
#include "cli/help.h"

typedef struct {
    Invocation *call;
    GArray *options;          /* of Option: every table, then those of every command */
    GHashTable *lists;        /* from a list option's value to its GPtrArray */
    const char *const *words; /* those not yet read */
    bool wants_help;
} Parser;

bool command_misused(const Invocation *call, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, "usage.invalid", "%s\nUsage: %s %s (see `%s --help`)", cause, call->path,
                call->command->usage ? call->command->usage : "[OPTIONS]", call->path);
}

/* An empty vector that ends with NULL and lasts as long as the invocation. */
static GPtrArray *new_vector(Invocation *call)
{
    GPtrArray *vector = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_ptr_array_add(call->owned, vector);
    return vector;
}

static const Option *first_option(const Parser *parser)
{
    return &g_array_index(parser->options, Option, 0);
}

/* Where that option's value goes, or NULL if there is no such option. */
static void *find_value(const Parser *parser, const char *name)
{
    for (unsigned i = 0; i < parser->options->len; i++)
        if (g_str_equal(first_option(parser)[i].name, name))
            return first_option(parser)[i].value;
    return NULL;
}

/* The first option of a name is the one that counts. */
static void add_options(Parser *parser, const Option *table)
{
    for (const Option *option = table; option && option->name; option++) {
        if (option->type != OPTION_LIST && find_value(parser, option->name))
            continue;
        g_array_append_val(parser->options, *option);
        if (option->type != OPTION_LIST)
            continue;
        GPtrArray *list = new_vector(parser->call);
        g_hash_table_insert(parser->lists, option->value, list);
        *(const char *const **)option->value = (const char *const *)list->pdata;
    }
}

static bool set_value(Parser *parser, const Option *option, const char *text, GError **error)
{
    g_autofree char *what = g_strconcat("--", option->name, NULL);
    switch (option->type) {
    case OPTION_FLAG:
        *(bool *)option->value = g_str_equal(text, "true");
        return *(bool *)option->value || g_str_equal(text, "false") ||
               command_misused(parser->call, error, "%s takes no value but true or false", what);
    case OPTION_TEXT:
        *(const char **)option->value = text;
        return true;
    case OPTION_LIST: {
        GPtrArray *list = g_hash_table_lookup(parser->lists, option->value);
        g_ptr_array_add(list, (char *)text);
        *(const char *const **)option->value = (const char *const *)list->pdata;
        return true;
    }
    case OPTION_COUNT:
        return text_parse_count(what, text, 0, INT32_MAX, option->value, error);
    case OPTION_SIZE:
        return text_parse_size(what, text, option->value, error) &&
               (*(uint64_t *)option->value > 0 ||
                command_misused(parser->call, error, "%s must be above zero", what));
    case OPTION_DURATION:
        return text_parse_duration(what, text, option->value, error) &&
               (*(int64_t *)option->value > 0 ||
                command_misused(parser->call, error, "%s must be above zero", what));
    }
    return false;
}

/* `attached` is the value that came in the same word, or NULL. */
static bool take_option(Parser *parser, const Option *option, const char *attached, GError **error)
{
    if (attached || option->type == OPTION_FLAG)
        return set_value(parser, option, attached ? attached : "true", error);
    if (!*parser->words || g_str_equal(*parser->words, "--"))
        return command_misused(parser->call, error, "--%s needs a value: %s", option->name,
                               option->placeholder);
    return set_value(parser, option, *parser->words++, error);
}

static bool take_long(Parser *parser, const char *word, GError **error)
{
    const char *equals = strchr(word, '=');
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    for (const Option *option = first_option(parser); option->name; option++) {
        if (g_str_equal(option->name, name))
            return take_option(parser, option, equals ? equals + 1 : NULL, error);
        g_ptr_array_add(names, (char *)option->name);
    }
    const char *likely = help_suggest(name, (const char *const *)names->pdata);
    if (likely)
        return command_misused(parser->call, error, "unknown option --%s; did you mean --%s?", name,
                               likely);
    return command_misused(parser->call, error, "unknown option --%s", name);
}

static bool take_letters(Parser *parser, const char *letters, GError **error)
{
    for (const char *at = letters; *at; at++) {
        const Option *option = first_option(parser);
        while (option->name && option->letter != *at)
            option++;
        if (!option->name)
            return command_misused(parser->call, error, "unknown option -%c", *at);
        if (at[1] == '=')
            return take_option(parser, option, at + 2, error);
        if (option->type != OPTION_FLAG)
            return take_option(parser, option, at[1] ? at + 1 : NULL, error);
        *(bool *)option->value = true;
    }
    return true;
}

static bool take_words(Parser *parser, size_t min_args, size_t max_args, GError **error)
{
    Invocation *call = parser->call;
    GPtrArray *args = new_vector(call);
    bool options_ended = false, has_guest = call->command->runs_guest_command;
    while (*parser->words && !parser->wants_help) {
        const char *word = *parser->words;
        bool is_option = !options_ended && word[0] == '-' && word[1] != '\0';
        if (has_guest && !is_option && args->len >= (options_ended ? min_args : max_args))
            break;
        parser->words++;
        if (!is_option)
            g_ptr_array_add(args, (char *)word);
        else if (g_str_equal(word, "--"))
            options_ended = true;
        else if (word[1] == '-' ? !take_long(parser, word + 2, error)
                                : !take_letters(parser, word + 1, error))
            return false;
    }
    call->args = (const char *const *)args->pdata;
    call->arg_count = args->len;
    call->guest_argv = parser->words;
    return true;
}

bool command_parse_tables(Invocation *call, const Option *const *tables, size_t min_args,
                          size_t max_args, GError **error)
{
    g_autoptr(GArray) options = g_array_new(TRUE, TRUE, sizeof(Option));
    g_autoptr(GHashTable) lists = g_hash_table_new(NULL, NULL);
    Parser parser = { call, options, lists, call->words, false };
    const Option common[] = {
        { "json", 0, OPTION_FLAG, &call->json, NULL, "Print the result as JSON" },
        { "help", 'h', OPTION_FLAG, &parser.wants_help, NULL, "Show this help" },
        { 0 },
    };
    for (; *tables; tables++)
        add_options(&parser, *tables);
    const char *const *own_key = find_value(&parser, "key");
    if (call->command->gated)
        add_options(&parser, approval_options);
    add_options(&parser, call->command->reports ? &common[0] : &common[1]);

    if (!take_words(&parser, min_args, max_args, error))
        return false;
    if (parser.wants_help) {
        help_print_command(call->path, call->command, first_option(&parser));
        exit(EXIT_SUCCESS);
    }
    if (call->arg_count < min_args)
        return command_misused(call, error, "an argument is missing");
    if (call->arg_count > max_args)
        return command_misused(call, error, "unexpected argument \"%s\"", call->args[max_args]);
    return !call->command->gated || approval_begin(call, own_key ? *own_key : NULL, error);
}

bool command_parse(Invocation *call, const Option *options, size_t min_args, size_t max_args,
                   GError **error)
{
    const Option *const tables[] = { options, NULL };
    return command_parse_tables(call, tables, min_args, max_args, error);
}

int exit_status_for(const Command *command, const GError *error)
{
    if (error && g_str_has_suffix(error_code(error), ".invalid"))
        return EXIT_USAGE;
    return command->runs_guest_command ? EXIT_OWN_FAILURE : EXIT_FAILURE;
}

void command_keep(Invocation *call, void *memory)
{
    GPtrArray *holder = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(holder, memory);
    g_ptr_array_add(call->owned, holder);
}
