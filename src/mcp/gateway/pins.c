#include "mcp/gateway/pins.h"

#include "base/text.h"
#include "crypto/digest.h"
#include "mcp/definition.h"
#include "mcp/message.h"

static json_t *unusable(const char *digest, const char *problem)
{
    return json_pack("{ss ss}", "digest", digest, "problem", problem);
}

static json_t *examine(json_t *tool, const char *digest)
{
    g_autoptr(GError) error = NULL;
    if (definition_check(tool, &error))
        return json_pack("{ss sO}", "digest", digest, "definition", tool);
    g_autofree char *cause = error_cause(error);
    return unusable(digest, cause);
}

json_t *pins_survey(const json_t *tools, const json_t *earlier)
{
    json_t *offered = json_object(), *tool;
    size_t i;
    json_array_foreach (tools, i, tool) {
        g_autofree char *text = json_canonical(tool);
        g_autofree char *digest = digest_hex_of(text, strlen(text));
        g_autofree char *number = g_strdup_printf("#%zu", i + 1);
        const char *name = mcp_text(tool, "name");
        name = definition_name_is_valid(name) ? name : number;

        json_t *known = json_object_get(earlier, name);
        if (json_object_get(offered, name))
            json_object_set_new(offered, name, unusable(digest, "it is listed twice"));
        else if (json_object_get(known, "definition") &&
                 g_strcmp0(json_get_string(known, "digest"), digest) == 0)
            json_object_set(offered, name, known);
        else
            json_object_set_new(offered, name, examine(tool, digest));
    }
    return offered;
}

static json_t *entry_of(const json_t *record, const char *table, const char *tool)
{
    return json_object_get(json_object_get(record, table), tool);
}

PinState pins_state(const json_t *record, const char *tool)
{
    const json_t *offer = entry_of(record, "offered", tool), *pin = entry_of(record, "pins", tool);
    if (!offer)
        return PIN_GONE;
    if (!json_object_get(offer, "definition"))
        return PIN_UNUSABLE;
    if (!pin)
        return PIN_NEW;
    return json_equal(json_object_get(pin, "digest"), json_object_get(offer, "digest"))
               ? PIN_HOLDS
               : PIN_CHANGED;
}

const char *pins_state_word(PinState state)
{
    static const char *const words[] = { "gone", "unusable", "new", "changed", "pinned" };
    return words[state];
}

json_t *pins_definition(const json_t *record, const char *tool)
{
    return pins_state(record, tool) == PIN_HOLDS
               ? json_object_get(entry_of(record, "pins", tool), "definition")
               : NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *pins_describe(const json_t *record)
{
    g_autoptr(json_t) all = json_copy(json_object_get(record, "pins"));
    json_object_update(all, json_object_get(record, "offered"));
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    const char *name;
    json_t *list = json_array(), *entry;
    json_object_foreach (all, name, entry)
        g_ptr_array_add(names, (char *)name);
    g_ptr_array_sort(names, compare_names);

    for (guint i = 0; i < names->len; i++) {
        name = names->pdata[i];
        entry = json_object_get(all, name);
        const json_t *pin = entry_of(record, "pins", name);
        PinState state = pins_state(record, name);
        bool awaits = state == PIN_NEW || state == PIN_CHANGED;
        json_array_append_new(
            list, json_pack("{ss ss ss ss* sO* sO* ss* ss*}", "tool", name, "state",
                            pins_state_word(state), "digest", json_get_string(entry, "digest"),
                            "problem", json_get_string(entry, "problem"), "offered",
                            awaits ? json_object_get(entry, "definition") : NULL, "pinned",
                            json_object_get(pin, "definition"), "by", json_get_string(pin, "by"),
                            "time", json_get_string(pin, "time")));
    }
    return list;
}

char *pins_statement(const json_t *record, const json_t *digests)
{
    g_autoptr(json_t) statement =
        json_pack("{si ss sO? sO? sO? sO?}", "version", 1, "approves", "pins", "server",
                  json_object_get(record, "name"), "id", json_object_get(record, "id"), "serial",
                  json_object_get(record, "serial"), "tools", digests);
    return json_canonical(statement);
}

json_t *pins_accept(const json_t *record, const json_t *digests, const char *by, GError **error)
{
    g_autoptr(json_t) pins = json_copy(json_object_get(record, "pins"));
    g_autofree char *now = text_format_time(g_get_real_time());
    const char *tool;
    json_t *digest;
    json_object_foreach ((json_t *)digests, tool, digest) {
        const json_t *offer = entry_of(record, "offered", tool);
        json_t *definition = json_object_get(offer, "definition");
        if (!definition || !json_equal(digest, json_object_get(offer, "digest")))
            return fail_null(error, "pin.conflict",
                             "the server no longer offers that definition of %.128s, so nothing "
                             "was pinned\nLook again with `kosa8 mcp pins accept %s`.",
                             tool, json_get_string(record, "name"));
        json_object_set_new(pins, tool,
                            json_pack("{sO sO ss ss}", "digest", digest, "definition", definition,
                                      "by", by, "time", now));
    }
    json_t *next = json_copy((json_t *)record);
    json_object_set(next, "pins", pins);
    json_object_set_new(next, "serial", json_integer(json_get_integer(record, "serial", 0) + 1));
    return next;
}
