#include "cli/variables.h"

#include "base/file.h"

#define MAX_FILE_SIZE ((size_t)1 << 20)

static bool is_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!g_ascii_isalnum(*at) && !strchr("_.-", *at))
            return false;
    return g_ascii_isalpha(name[0]) || name[0] == '_';
}

/* `value` is NULL for our own. */
static bool set_variable(json_t *variables, const char *name, const char *value, GError **error)
{
    if (!is_name(name))
        return fail(error, "env.invalid",
                    "a variable's name is missing or malformed\nWrite NAME=VALUE; a name starts "
                    "with a letter or _, and holds no spaces.");
    if (!value)
        value = g_getenv(name);
    if (!value)
        return fail(error, "env.invalid",
                    "a variable has no value, and none of that name is set here\nWrite NAME=VALUE, "
                    "or export NAME first.");
    if (json_object_set_new(variables, name, json_string(value)) < 0)
        return fail(error, "env.invalid", "the value of %s is not UTF-8 text", name);
    return true;
}

bool variables_assign(json_t *variables, const char *assignment, GError **error)
{
    const char *equals = strchr(assignment, '=');
    g_autofree char *name = g_strndup(assignment, strcspn(assignment, "="));
    if (!equals && is_name(name) && !g_getenv(name))
        return fail(error, "env.invalid",
                    "-e %s passes on a variable that is not set\nExport it first, or write "
                    "-e %s=VALUE.",
                    name, name);
    return set_variable(variables, name, equals ? equals + 1 : NULL, error);
}

/* As in a shell, a # begins a comment only after a space. */
static void cut_comment(char *text)
{
    for (char *at = text; *at; at++)
        if (g_ascii_isspace(at[0]) && at[1] == '#')
            at[1] = '\0';
    g_strstrip(text);
}

static bool unquote(char **value, GError **error)
{
    char *start = *value + strspn(*value, " \t");
    if (*start != '"' && *start != '\'') {
        cut_comment(*value);
        return true;
    }
    char *end = strchr(start + 1, *start);
    if (end)
        cut_comment(end + 1);
    if (!end || end[1] != '\0')
        return fail(error, "env.invalid",
                    "a quoted value must end at its next quote, on the same line\nUse the other "
                    "kind of quote around it, or pass it with -e.");
    *end = '\0';
    *value = start + 1;
    return true;
}

static bool read_line(json_t *variables, char *line, GError **error)
{
    g_strstrip(line);
    if (line[0] == '\0' || line[0] == '#')
        return true;
    if (g_str_has_prefix(line, "export "))
        line += strlen("export ");
    char *value = strchr(line, '=');
    if (value)
        *value++ = '\0';
    else
        cut_comment(line);
    return (!value || unquote(&value, error)) &&
           set_variable(variables, g_strstrip(line), value, error);
}

bool variables_read_file(json_t *variables, const char *path, GError **error)
{
    g_autofree char *text = file_read_text(path, MAX_FILE_SIZE, error);
    if (!text)
        return false;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (size_t i = 0; lines[i]; i++) {
        if (!read_line(variables, lines[i], error)) {
            g_prefix_error(error, "%s, line %zu: ", path, i + 1);
            return false;
        }
    }
    return true;
}

bool variables_add_to_request(json_t *request, const char *const *files,
                              const char *const *assignments, GError **error)
{
    g_autoptr(json_t) variables = json_object();
    for (const char *const *path = files; *path; path++)
        if (!variables_read_file(variables, *path, error))
            return false;
    for (const char *const *assignment = assignments; *assignment; assignment++)
        if (!variables_assign(variables, *assignment, error))
            return false;
    if (json_object_size(variables) > 0)
        json_object_set(request, "env", variables);
    return true;
}
