#include "docker/build/dockerfile.h"

#include "base/text.h"
#include "docker/values.h"

#define SPACES " \t"

static const char *const keywords[] = {
    "ADD",        "ARG",         "CMD",    "COPY",       "ENTRYPOINT", "ENV", "EXPOSE",
    "FROM",       "HEALTHCHECK", "LABEL",  "MAINTAINER", "ONBUILD",    "RUN", "SHELL",
    "STOPSIGNAL", "USER",        "VOLUME", "WORKDIR",    NULL,
};

static void instruction_free(void *data)
{
    Instruction *instruction = data;
    g_free(instruction->keyword);
    g_free(instruction->text);
    g_free(instruction->rest);
    json_decref(instruction->flags);
    json_decref(instruction->list);
    g_free(instruction);
}

bool instruction_is(const Instruction *instruction, const char *keyword)
{
    return g_str_equal(instruction->keyword, keyword);
}

bool instruction_check_flags(const Instruction *instruction, const char *known, GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach (instruction->flags, name, value) {
        g_autofree char *word = g_strconcat(" ", name, " ", NULL);
        g_autofree char *what = g_strconcat(instruction->keyword, " --", name, NULL);
        if (!strstr(known, word))
            return fail_unsupported(
                what, "This is the classic builder, not BuildKit. Leave it out.", error);
    }
    return true;
}

static char *take_word(const char **text)
{
    size_t length = strcspn(*text, SPACES);
    char *word = g_strndup(*text, length);
    *text += length + strspn(*text + length, SPACES);
    return word;
}

static json_t *parse_list(const char *text)
{
    g_autoptr(json_t) list = *text == '[' ? json_parse(text, strlen(text), NULL) : NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return NULL;
    return g_steal_pointer(&list);
}

static bool add_instruction(GPtrArray *instructions, const char *text, unsigned line, char escape,
                            GError **error)
{
    if (instructions->len == DOCKERFILE_MAX_INSTRUCTIONS)
        return fail(error, "dockerfile.too_large", "the Dockerfile has more than %d instructions",
                    DOCKERFILE_MAX_INSTRUCTIONS);
    const Instruction *last = instructions->len ? instructions->pdata[instructions->len - 1] : NULL;
    Instruction *instruction = g_new(Instruction, 1);
    *instruction =
        (Instruction){ line, escape, .text = g_strstrip(g_strdup(text)), .flags = json_object() };
    g_ptr_array_add(instructions, instruction);
    text = instruction->text;
    g_autofree char *first = take_word(&text);
    instruction->keyword = g_ascii_strup(first, -1);
    while (g_str_has_prefix(text, "--")) {
        g_autofree char *flag = take_word(&text);
        g_auto(GStrv) parts = g_strsplit(flag + 2, "=", 2);
        if (!parts[0])
            break;
        json_object_set_new(instruction->flags, parts[0], json_string(parts[1] ? parts[1] : ""));
    }
    instruction->rest = g_strdup(text);
    instruction->list = parse_list(text);

    if (g_strv_contains(keywords, instruction->keyword))
        return *text ||
               fail(error, "dockerfile.invalid", "Dockerfile line %u: %s needs an argument", line,
                    instruction->keyword);
    if (last && strstr(last->rest, "<<"))
        return fail(error, "dockerfile.invalid",
                    "Dockerfile line %u: a here-document needs BuildKit\nJoin the lines with && or "
                    "COPY a script.",
                    last->line);
    return fail(error, "dockerfile.invalid",
                "Dockerfile line %u: there is no instruction '%.40s'\nDid you mean %s?", line,
                first, text_nearest(instruction->keyword, keywords));
}

/* Directives are comments like "# escape=`" before all else. */
static char escape_character(char **lines)
{
    for (; *lines && g_regex_match_simple("^\\s*#\\s*\\w+\\s*=", *lines, 0, 0); lines++)
        if (g_regex_match_simple("^\\s*#\\s*escape\\s*=\\s*`\\s*$", *lines, G_REGEX_CASELESS, 0))
            return '`';
    return '\\';
}

GPtrArray *dockerfile_parse(const char *text, GError **error)
{
    if (strlen(text) > DOCKERFILE_MAX_SIZE || !g_utf8_validate(text, -1, NULL))
        return fail_null(error, "dockerfile.invalid",
                         "the Dockerfile is not text, or is over %zu KiB",
                         DOCKERFILE_MAX_SIZE >> 10);
    g_autoptr(GPtrArray) instructions = g_ptr_array_new_with_free_func(instruction_free);
    g_autoptr(GString) joined = g_string_new(NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    char escape = escape_character(lines);
    unsigned start = 0;
    for (unsigned i = 0; lines[i]; i++) {
        char *line = g_strchomp(lines[i]);
        char first = line[strspn(line, SPACES)];
        if (first == '\0' || first == '#')
            continue;
        start = joined->len ? start : i + 1;
        bool continues = line[strlen(line) - 1] == escape;
        g_string_append_len(joined, line, (gssize)strlen(line) - continues);
        if (continues)
            continue;
        if (!add_instruction(instructions, joined->str, start, escape, error))
            return NULL;
        g_string_truncate(joined, 0);
    }
    if (joined->str[strspn(joined->str, SPACES)] &&
        !add_instruction(instructions, joined->str, start, escape, error))
        return NULL;
    return g_steal_pointer(&instructions);
}
