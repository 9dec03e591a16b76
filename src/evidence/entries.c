#include "evidence/entries.h"

#include "audit/query.h"

bool entries_next(Reader *lines, AuditEntry *ret, Reader *ret_line)
{
    Reader rest = *lines;
    if (!reader_until(&rest, '\n', ret_line) || ret_line->left >= AUDIT_MAX_LINE_SIZE ||
        !audit_entry_parse(*ret_line, ret))
        return false;
    *lines = rest;
    return true;
}

bool entry_is(const AuditEntry *entry, const char *action)
{
    return reader_equals(entry->fields[ENTRY_ACTION], action);
}

bool entry_has_status(const AuditEntry *entry, const char *status)
{
    return reader_equals(entry->fields[ENTRY_STATUS], status);
}

json_t *entry_object(const AuditEntry *entry, EntryField field)
{
    Reader text = entry->fields[field];
    return json_loadb((const char *)text.at, text.left, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL,
                      NULL);
}

char *entry_text(const AuditEntry *entry, EntryField field)
{
    Reader text = entry->fields[field];
    g_autofree char *spelled = g_strndup((const char *)text.at, text.left);
    if (!strchr(spelled, '\\'))
        return g_steal_pointer(&spelled);
    g_autofree char *quoted = g_strconcat("\"", spelled, "\"", NULL);
    g_autoptr(json_t) value = json_loads(quoted, JSON_DECODE_ANY, NULL);
    return g_strdup(json_is_string(value) ? json_string_value(value) : spelled);
}

struct Scope {
    AuditQuery period;
    const char *sandbox;
    json_t *family; /* a set of names */
};

Scope *scope_new(const json_t *description)
{
    Scope *scope = g_new(Scope, 1);
    *scope = (Scope){ .period = { .since = json_get_string(description, "since"),
                                  .until = json_get_string(description, "until") },
                      .sandbox = json_get_string(description, "sandbox"),
                      .family = json_object() };
    if (scope->sandbox)
        json_object_set_new(scope->family, scope->sandbox, json_true());
    return scope;
}

void scope_free(Scope *scope)
{
    json_decref(scope->family);
    g_free(scope);
}

static bool is_in_family(const Scope *scope, const char *name)
{
    return name && json_object_get(scope->family, name);
}

static bool follow_name(Scope *scope, bool from_family, const char *name)
{
    if (from_family && name)
        json_object_set_new(scope->family, name, json_true());
    return is_in_family(scope, name);
}

static bool concerns_family(Scope *scope, const AuditEntry *entry)
{
    g_autofree char *target = entry_text(entry, ENTRY_TARGET);
    bool concerns = is_in_family(scope, target);
    bool renames = entry_is(entry, "sandbox.rename");
    if (!renames && !entry_is(entry, "sandbox.fork")) {
        Reader spelled = entry->fields[ENTRY_REFS];
        bool may_name = !concerns && memmem(spelled.at, spelled.left, "sandbox", strlen("sandbox"));
        g_autoptr(json_t) refs = may_name ? entry_object(entry, ENTRY_REFS) : NULL;
        return concerns || is_in_family(scope, json_get_string(refs, "sandbox"));
    }
    g_autoptr(json_t) detail = entry_object(entry, ENTRY_DETAIL);
    const json_t *clones = json_object_get(detail, "sandboxes");
    bool makes_it = renames && follow_name(scope, concerns, json_get_string(detail, "name"));
    for (size_t i = 0; i < json_array_size(clones); i++)
        makes_it |=
            follow_name(scope, concerns, json_get_string(json_array_get(clones, i), "name"));
    return concerns || makes_it;
}

bool scope_includes(Scope *scope, const AuditEntry *entry)
{
    /* An export names its sandbox, which would stretch each package up to the present. */
    if (entry_is(entry, "evidence.export") && (scope->sandbox || entry_has_status(entry, "intent")))
        return false;
    return (!scope->sandbox || concerns_family(scope, entry)) &&
           audit_query_matches(&scope->period, entry);
}
