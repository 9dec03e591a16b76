/* The shell-like words of a Dockerfile. */
#include "docker/build/dockerfile.h"

#define MAX_NESTING 16
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

typedef struct {
    const char *at;
    char escape;
    const json_t *variables;
    unsigned depth;
} Lexer;

static bool expand_until(Lexer *lexer, char end, GString *out, GError **error);

/* After a $. */
static bool expand_variable(Lexer *lexer, GString *out, GError **error) // NOLINT(misc-no-recursion)
{
    bool braced = *lexer->at == '{';
    g_autofree char *name = g_strndup(lexer->at + braced, strspn(lexer->at + braced, NAME_LETTERS));
    const char *value = json_get_string(lexer->variables, name);
    lexer->at += braced + strlen(name);
    if (!braced || *lexer->at == '}') {
        lexer->at += braced;
        g_string_append(out, !braced && !*name ? "$" : value ? value : "");
        return true;
    }
    bool colon = *lexer->at == ':', set = value && (*value || !colon);
    char modifier = lexer->at[colon];
    if (!*name || !modifier || !strchr("-+?", modifier))
        return fail(error, "dockerfile.invalid",
                    "${%.40s...} is not a form that is known\n"
                    "Use ${NAME}, ${NAME:-DEFAULT}, ${NAME:+TEXT} or ${NAME:?MESSAGE}.",
                    name);
    lexer->at += colon + 1;
    g_autoptr(GString) word = g_string_new(NULL);
    if (!expand_until(lexer, '}', word, error))
        return false;
    if (modifier == '?' && !set)
        return fail(error, "dockerfile.invalid", "%s is not set: %.200s", name, word->str);
    g_string_append(out, modifier == '+' ? (set ? word->str : "") : set ? value : word->str);
    return true;
}

/* Consumes `end` too, unless that is the NUL. */
static bool expand_until(Lexer *lexer, char end, GString *out,
                         GError **error) // NOLINT(misc-no-recursion)
{
    if (++lexer->depth > MAX_NESTING)
        return fail(error, "dockerfile.invalid", "quotes and variables nest more than %d deep",
                    MAX_NESTING);
    for (char c; (c = *lexer->at) != end;) {
        if (!c)
            return fail(error, "dockerfile.invalid", "a closing %c is missing", end);
        char next = *++lexer->at;
        bool quoted = end == '\'' || end == '"', fine = true;
        if (end != '\'' && c == '$')
            fine = expand_variable(lexer, out, error);
        else if (!quoted && (c == '\'' || c == '"'))
            fine = expand_until(lexer, c, out, error);
        else if (c == lexer->escape && next &&
                 (!quoted || (end == '"' && (next == '"' || next == '$' || next == c))))
            g_string_append_c(out, *lexer->at++);
        else
            g_string_append_c(out, c);
        if (!fine)
            return false;
        if (out->len > DOCKERFILE_MAX_WORD_SIZE)
            return fail(error, "dockerfile.too_large", "a word grows past %zu KiB",
                        DOCKERFILE_MAX_WORD_SIZE >> 10);
    }
    lexer->at += end != '\0';
    lexer->depth--;
    return true;
}

char *words_expand(const char *text, char escape, const json_t *variables, GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    Lexer lexer = { text, escape, variables };
    return expand_until(&lexer, '\0', out, error) ? g_string_free(g_steal_pointer(&out), FALSE)
                                                  : NULL;
}

char **words_split(const char *text, char escape)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    while (*(text += strspn(text, " \t"))) {
        size_t length = 0;
        for (char quote = 0, c; (c = text[length]) && (quote || (c != ' ' && c != '\t'));
             length++) {
            if (c == escape && quote != '\'' && text[length + 1])
                length++;
            else if (c == quote || (!quote && (c == '"' || c == '\'')))
                quote = quote ? 0 : c;
        }
        g_autofree char *word = g_strndup(text, length);
        g_strv_builder_add(words, word);
        text += length;
    }
    return g_strv_builder_end(words);
}

char **instruction_words(const Instruction *instruction, const json_t *variables, GError **error)
{
    g_autoptr(json_t) holder = json_pack("{sO*}", "list", instruction->list);
    g_auto(GStrv) written = instruction->list ? json_get_strings(holder, "list")
                                              : words_split(instruction->rest, instruction->escape);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    size_t total = 0;
    for (char **each = written; *each; each++) {
        g_autofree char *word = words_expand(*each, instruction->escape, variables, error);
        if (!word)
            return NULL;
        if ((total += strlen(word)) > DOCKERFILE_MAX_WORD_SIZE)
            return fail_null(error, "dockerfile.too_large", "an instruction grows past %zu KiB",
                             DOCKERFILE_MAX_WORD_SIZE >> 10);
        g_strv_builder_add(words, word);
    }
    return g_strv_builder_end(words);
}
