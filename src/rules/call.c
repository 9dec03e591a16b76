#include "rules/call.h"

#include "base/writer.h"
#include "rules/engine.h"

static void add_field(Digest *digest, Reader field)
{
    uint8_t length[4] = { 0 };
    Writer out = writer_into(length, sizeof length);
    writer_number(&out, sizeof length, field.left);
    digest_add(digest, length, out.size);
    if (field.left)
        digest_add(digest, field.at, field.left);
}

static void digest_fields(const char *const *texts, Reader last,
                          char ret[static DIGEST_HEX_LENGTH + 1])
{
    g_autoptr(Digest) digest = digest_new();
    for (; *texts; texts++)
        add_field(digest, reader_of(*texts, strlen(*texts)));
    add_field(digest, last);
    g_autofree char *hex = digest_finish_hex(digest);
    g_strlcpy(ret, hex, DIGEST_HEX_LENGTH + 1);
}

void rule_request_digest(const RuleRequest *request, char ret[static DIGEST_HEX_LENGTH + 1])
{
    g_autofree char *port = g_strdup_printf("%u", request->port);
    const char *type = request->content_type ? request->content_type : "";
    digest_fields((const char *[]){ "http", request->method, request->host, port, request->target,
                                    type, NULL },
                  request->body, ret);
}

RuleCall *rule_call_new(const char *tool, const json_t *arguments)
{
    RuleCall *call = g_new0(RuleCall, 1);
    g_autoptr(json_t) copy = arguments ? json_deep_copy(arguments) : json_object();
    for (size_t i = 0; i < LAYER_COUNT; i++)
        call->as[i] = (RuleReading){ g_strdup(tool), json_incref(copy) };
    g_autofree char *text = json_canonical(copy);
    digest_fields((const char *[]){ "tool", tool, NULL }, reader_of(text, strlen(text)),
                  call->digest);
    return call;
}

void rule_call_free(RuleCall *call)
{
    for (size_t i = 0; call && i < LAYER_COUNT; i++) {
        g_free(call->as[i].tool);
        json_decref(call->as[i].arguments);
    }
    g_free(call);
}

const RuleReading *rule_call_reading(const RuleCall *call, RuleLayer layer)
{
    return &call->as[call->as[layer].tool ? layer : LAYER_POLICY - layer];
}

const char *rule_for_refusal(const GError *error)
{
    return error_is(error, "rules.not_found") ? RULE_NO_TOOL : RULE_UNREADABLE;
}

bool rule_header_overrides(const char *name)
{
    static const char *const overrides[] = {
        "x-http-method-override", "x-http-method",    "x-method-override", "x-original-url",
        "x-rewrite-url",          "x-forwarded-host", "forwarded",         NULL,
    };
    /* To CGI and its heirs, '_' and '-' are the same. */
    g_autofree char *usual = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
    return g_strv_contains(overrides, usual);
}
