#include "rules/line.h"

#include <arpa/inet.h>

#include "base/fd.h"

bool rule_line_send(int line, const char *json)
{
    uint32_t length = htonl((uint32_t)strlen(json));
    return fd_write_all(line, &length, sizeof length, DEADLINE_NEVER) &&
           fd_write_all(line, json, strlen(json), DEADLINE_NEVER);
}

json_t *rule_line_receive(int line)
{
    uint32_t length;
    if (!fd_read_all(line, &length, sizeof length, DEADLINE_NEVER))
        return NULL;
    length = ntohl(length);
    g_autofree char *text = length <= RULE_LINE_MAX_SIZE ? g_malloc(length) : NULL;
    return text && fd_read_all(line, text, length, DEADLINE_NEVER) ? json_parse(text, length, NULL)
                                                                   : NULL;
}

json_t *rule_call_to_json(const RuleCall *call)
{
    json_t *readings = json_array();
    for (size_t i = 0; i < LAYER_COUNT; i++)
        json_array_append_new(readings, json_pack("{ss* sO*}", "tool", call->as[i].tool,
                                                  "arguments", call->as[i].arguments));
    return json_pack("{ss so}", "digest", call->digest, "as", readings);
}

RuleCall *rule_call_from_json(const json_t *json)
{
    g_autoptr(RuleCall) call = g_new0(RuleCall, 1);
    const char *digest = json_get_string(json, "digest");
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        const json_t *reading = json_array_get(json_object_get(json, "as"), i);
        const char *tool = json_get_string(reading, "tool");
        json_t *arguments = json_object_get(reading, "arguments");
        if (tool && (strlen(tool) > RULES_MAX_TOOL_LENGTH || !json_is_object(arguments)))
            return NULL;
        if (tool)
            call->as[i] = (RuleReading){ g_strdup(tool), json_incref(arguments) };
    }
    if (!digest || !digest_is_hex(digest) || !rule_call_reading(call, LAYER_OWN)->tool)
        return NULL;
    g_strlcpy(call->digest, digest, sizeof call->digest);
    return g_steal_pointer(&call);
}

json_t *rule_layers_to_json(const RuleLayers *layers, bool digests)
{
    json_t *list = json_array();
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        const RuleSet *set = layers->sets[i];
        json_array_append_new(list, !set      ? json_null()
                                    : digests ? json_string(rule_set_digest(set))
                                              : json_deep_copy(rule_set_document(set)));
    }
    return list;
}

bool rule_layers_from_json(const json_t *json, RuleLayers *ret)
{
    *ret = (RuleLayers){ 0 };
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        const json_t *document = json_array_get(json, i);
        if (document && !json_is_null(document) && !(ret->sets[i] = rule_set_new(document, NULL)))
            return false;
    }
    return true;
}
