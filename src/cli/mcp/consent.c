/* consent.c - shows a person what they approve, and signs for them. */
#include "cli/key.h"
#include "cli/mcp/mcp.h"
#include "cli/print.h"
#include "crypto/envelope.h"

char *mcp_visible_json(const json_t *value)
{
    g_autofree char *text =
        json_dumps(value, JSON_INDENT(2) | JSON_SORT_KEYS | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    return g_strconcat(text ? text : "", text ? "\n" : "", NULL);
}

void mcp_print_indented(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        if (**line)
            print_line("    %s", *line);
}

bool mcp_check_key(const Consent *consent, const json_t *reply, GError **error)
{
    return consent->key || !json_get_bool(reply, "needs_signature") ||
           fail(error, "signature.required",
                "under the policy, this needs a listed person's signature\nAdd --key KEY.");
}

bool mcp_sign(const Consent *consent, const char *statement, json_t *args, GError **error)
{
    if (!consent->key)
        return true;
    g_autoptr(Key) key = cli_open_private_key(consent->key, error);
    json_t *signature =
        key ? envelope_sign(key, PURPOSE_TOOL, statement, strlen(statement), error) : NULL;
    return signature && json_object_set_new(args, "signature", signature) == 0;
}
