#include "mcp/gateway/scorer.h"

#include "mcp/message.h"

#define MAX_TEXT_LENGTH 256
#define MAX_VALUES 32
/* A run of this many letters and digits is more likely a key or a payload than a word. */
#define MAX_WORD_LENGTH 23
/* No shell syntax, query language or escape can be spelled with only these. */
#define PLAIN_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS " _-./,"

#define POINTS_FOR_VERB 50
#define POINTS_FOR_HINT 50
#define COST_OF_MANY_VALUES 20
#define FEW_VALUES 8

static const char *const reading_verbs[] = {
    "read", "get",  "list",     "show",    "search", "find", "view",
    "stat", "tree", "describe", "inspect", "count",  "diff", NULL,
};

static const char *const acting_words[] = {
    "add",      "apply",  "approve", "cancel", "clear",   "close",    "command", "commit", "create",
    "delete",   "deploy", "drop",    "edit",   "eval",    "exec",     "execute", "force",  "grant",
    "install",  "kill",   "merge",   "move",   "pay",     "post",     "publish", "purge",  "push",
    "put",      "remove", "rename",  "reset",  "restore", "revoke",   "rewind",  "rm",     "run",
    "send",     "set",    "shell",   "start",  "stop",    "sudo",     "update",  "upload", "wipe",
    "truncate", "write",  "insert",  "alter",  "isolate", "transfer", NULL,
};

static const char *const private_words[] = {
    "secret", "secrets", "token",  "tokens",   "password",   "passwords",   "passwd",  "key",
    "keys",   "apikey",  "shadow", "env",      "environ",    "environment", "ssh",     "rsa",
    "pem",    "etc",     "proc",   "keychain", "credential", "credentials", "private", NULL,
};

/* Words end at anything but a letter or digit, and where camelCase rises. */
static char **words_of(const char *text)
{
    g_autoptr(GString) spaced = g_string_new(NULL);
    for (size_t i = 0; text[i]; i++) {
        if (i > 0 && g_ascii_isupper(text[i]) && g_ascii_islower(text[i - 1]))
            g_string_append_c(spaced, ' ');
        g_string_append_c(spaced, g_ascii_isalnum(text[i]) ? g_ascii_tolower(text[i]) : ' ');
    }
    return g_strsplit(spaced->str, " ", -1);
}

static bool mentions(const char *text, const char *const *listed)
{
    g_auto(GStrv) words = words_of(text);
    for (char **word = words; *word; word++)
        if (g_strv_contains(listed, *word))
            return true;
    return false;
}

static bool has_long_word(const char *text)
{
    for (size_t run = 0; *text; text++) {
        run = g_ascii_isalnum(*text) ? run + 1 : 0;
        if (run > MAX_WORD_LENGTH)
            return true;
    }
    return false;
}

static const char *veto_text(const char *text, size_t length)
{
    if (length > MAX_TEXT_LENGTH || strspn(text, PLAIN_CHARACTERS) != length || has_long_word(text))
        return "text that is long or not plain";
    if (*text == '-' || strstr(text, " -"))
        return "an option";
    if (strstr(text, "..") || strstr(text, "//") || strstr(text, "/.") || (*text == '.' && text[1]))
        return "a hidden or climbing path";
    if (mentions(text, private_words))
        return "a word for something private";
    return mentions(text, acting_words) ? "a word for a change" : NULL;
}

/* The count of values bounds the depth. */
static const char *veto_value(json_t *value, unsigned *count) // NOLINT(misc-no-recursion)
{
    if (++*count > MAX_VALUES)
        return "many arguments";
    if (json_is_string(value))
        return veto_text(json_string_value(value), json_string_length(value));
    const char *key, *veto = NULL;
    size_t i;
    json_t *member;
    json_object_foreach (value, key, member)
        if ((veto = veto_text(key, strlen(key))) || (veto = veto_value(member, count)))
            return veto;
    json_array_foreach (value, i, member)
        if ((veto = veto_value(member, count)))
            return veto;
    return NULL;
}

Score scorer_judge(const json_t *definition, const json_t *arguments)
{
    const char *name = mcp_text(definition, "name");
    const json_t *hints = json_object_get(definition, "annotations");
    unsigned count = 0;
    const char *veto = name ? veto_text(name, strlen(name)) : "no name";
    if (!veto && json_get_bool(hints, "destructiveHint"))
        veto = "a destructive tool";
    /* A web search only reads, yet carries its words out. MCP takes a missing hint as true. */
    if (!veto && !json_is_false(json_object_get(hints, "openWorldHint")))
        veto = "a tool that may reach the outside world";
    if (!veto)
        veto = veto_value((json_t *)arguments, &count);
    if (veto)
        return (Score){ veto };

    unsigned score = (mentions(name, reading_verbs) ? POINTS_FOR_VERB : 0) +
                     (json_get_bool(hints, "readOnlyHint") ? POINTS_FOR_HINT : 0);
    return (Score){ NULL, count > FEW_VALUES ? score - MIN(score, COST_OF_MANY_VALUES) : score };
}
