#include <inttypes.h>

#include "evidence/report/sections.h"

/* For actions, and for the commonest reasons to refuse one. */
static const struct {
    const char *code, *words;
} phrases[] = {
    { "approval.consumed", "Use an approval" },
    { "approval.denied", "The approval was not valid for this." },
    { "approval.granted", "Accept an approval" },
    { "approval.required", "It needed an approval, and had none." },
    { "daemon.start", "Start kosa8" },
    { "daemon.stop", "Stop kosa8" },
    { "evidence.export", "Export evidence" },
    { "files.read", "Copy files out" },
    { "files.write", "Copy files in" },
    { "host.emulation", "Run machines without KVM" },
    { "host.kvm", "Run machines with KVM" },
    { "licence.install", "Install a site licence" },
    { "not_listed", "That destination is not allowed." },
    { "policy.denied", "The policy forbids it." },
    { "policy.install", "Put a policy in force" },
    { "sandbox.checkpoint", "Save a checkpoint" },
    { "sandbox.create", "Create a sandbox" },
    { "sandbox.egress", "Change what it may reach" },
    { "sandbox.egress.deny", "Reach the network" },
    { "sandbox.exec", "Run a command" },
    { "sandbox.fork", "Make clones" },
    { "sandbox.remove", "Remove a sandbox" },
    { "sandbox.restore", "Restore a snapshot" },
    { "sandbox.rewind", "Rewind to a checkpoint" },
    { "sandbox.start", "Start a sandbox" },
    { "sandbox.stop", "Stop a sandbox" },
    { "sandbox.suspend", "Suspend a sandbox" },
    { "seal.record", "Seal a saved machine" },
    { "secret.set", "Lend it a secret" },
    { "snapshot.create", "Save a snapshot" },
    { "snapshot.export", "Export a snapshot" },
    { "snapshot.pull", "Fetch a snapshot from a registry" },
    { "snapshot.push", "Send a snapshot to a registry" },
    { "snapshot.remove", "Remove a snapshot" },
    { "workspace.apply", "Apply its changes to the host" },
    { "workspace.load", "Copy the workspace in" },
    { "workspace.sync", "Bring the host's changes in" },
};

static const char *words_for(const char *code)
{
    for (size_t i = 0; i < G_N_ELEMENTS(phrases); i++)
        if (g_strcmp0(phrases[i].code, code) == 0)
            return phrases[i].words;
    return NULL;
}

static void add_action(GString *row, const AuditEntry *entry)
{
    g_autofree char *action = entry_text(entry, ENTRY_ACTION);
    const char *words = words_for(action);
    html_add(row, "<td class=action>%s<small>%s</small>", words ? words : action,
             words ? action : NULL);
}

/* Without what another column or section says better. */
static char *details_of(const AuditEntry *entry)
{
    static const char *const omitted[] = { "class",     "record", "envelope", "public_key",
                                           "statement", "policy", "id" };
    g_autoptr(json_t) detail = entry ? entry_object(entry, ENTRY_DETAIL) : NULL;
    g_autoptr(json_t) arguments = json_incref(json_object_get(detail, "args"));
    if (json_object_update_missing(detail, arguments) == 0)
        json_object_del(detail, "args");
    for (size_t i = 0; i < G_N_ELEMENTS(omitted); i++)
        json_object_del(detail, omitted[i]);
    g_autofree char *target = entry ? entry_text(entry, ENTRY_TARGET) : NULL;
    if (g_strcmp0(json_get_string(detail, "name"), target) == 0)
        json_object_del(detail, "name");
    /* This is the rule that would have allowed it, and reads as the one that denied it. */
    if (entry && entry_is(entry, "sandbox.egress.deny"))
        json_object_del(detail, "rule");
    g_autofree char *facts = html_words_of(detail);
    const char *why =
        words_for(json_get_string(detail, "error") ?: json_get_string(detail, "reason"));
    return why ? g_strdup_printf("%s (%s)", why, facts) : g_steal_pointer(&facts);
}

static void add_authority(GString *row, const Evidence *evidence, const AuditEntry *intent)
{
    g_autoptr(json_t) refs = entry_object(intent, ENTRY_REFS);
    const char *id = json_get_string(refs, "approval");
    const json_t *approval = id ? json_object_get(evidence->approvals, id) : NULL;
    g_autofree char *names = html_words_of(json_object_get(approval, "approvers"));
    if (approval)
        html_add(row, "<small><a href='#approval-%n'>Approved</a> by %s</small>",
                 json_get_integer(approval, "seq", 0), names);
    else if (json_object_get(refs, "approved_in_advance"))
        html_add(row, "<small>Approved in advance by the policy</small>");
}

static const char *badge_of(const AuditEntry *last)
{
    if (entry_has_status(last, "ok"))
        return "<td><span class='badge good'>Done</span>";
    if (entry_has_status(last, "denied"))
        return "<td><span class='badge bad'>Denied</span>";
    if (entry_has_status(last, "failed"))
        return "<td><span class='badge warn'>Failed</span>";
    return entry_has_status(last, "intent") ? "<td><span class=badge>No result</span>"
                                            : "<td><span class=badge>%s</span>";
}

/* `result` is NULL for an entry that stands alone. */
static void add_row(GString *row, const Evidence *evidence, const AuditEntry *entry,
                    const AuditEntry *result)
{
    const AuditEntry *last = result ? result : entry;
    g_autofree char *time = entry_text(entry, ENTRY_TIME);
    g_autofree char *actor = entry_text(entry, ENTRY_ACTOR);
    g_autofree char *kind = entry_text(entry, ENTRY_ACTOR_KIND);
    g_autofree char *target = entry_text(last, ENTRY_TARGET);
    g_autofree char *status = entry_text(last, ENTRY_STATUS);
    g_autofree char *asked = details_of(entry), *outcome = details_of(result);
    const json_t *approval = json_object_get(evidence->approvals, target);

    html_add(row, "<tr><td class=number>%n<td>%t<td><bdi>%s</bdi><small>%s</small>",
             (int64_t)entry->sequence, time, actor, kind);
    add_action(row, entry);
    if (approval)
        html_add(row, "<td><a href='#approval-%n'>approval %n</a>",
                 json_get_integer(approval, "seq", 0), json_get_integer(approval, "seq", 0));
    else
        html_add(row, "<td><bdi>%s</bdi>", target);
    html_add(row, badge_of(last), status);
    add_authority(row, evidence, entry);
    html_add(row, "<td class=details><bdi>%s</bdi><small><bdi>%s</bdi></small>\n", asked, outcome);
}

/* What kosa8 does by itself names no intent, so `waiting` keeps those by action and target. */
static uint64_t intent_of(const Evidence *evidence, const AuditEntry *entry, json_t *waiting)
{
    bool is_intent = entry_has_status(entry, "intent");
    g_autoptr(json_t) refs = entry_object(entry, ENTRY_REFS);
    uint64_t intent = (uint64_t)json_get_integer(refs, "intent", 0);
    if (!intent && reader_equals(entry->fields[ENTRY_ACTOR_KIND], "policy")) {
        g_autofree char *action = entry_text(entry, ENTRY_ACTION);
        g_autofree char *target = entry_text(entry, ENTRY_TARGET);
        g_autofree char *key = g_strconcat(action, " ", target, NULL);
        intent = (uint64_t)json_get_integer(waiting, key, 0);
        json_object_set_new(waiting, key,
                            json_integer(is_intent ? (json_int_t)entry->sequence : 0));
    }
    return intent >= evidence->first && intent < entry->sequence && !is_intent ? intent : 0;
}

typedef struct {
    const uint8_t *result; /* its line, if this is an intent that has one */
    bool in_scope, is_result;
} Link;

static Link *link_entries(const Evidence *evidence, Reader all)
{
    Link *links = g_new0(Link, evidence->last - evidence->first + 1);
    g_autoptr(Scope) scope = scope_new(json_object_get(evidence->manifest, "scope"));
    g_autoptr(json_t) waiting = json_object();
    Reader line;
    for (AuditEntry entry; entries_next(&all, &entry, &line);) {
        Link *link = &links[entry.sequence - evidence->first];
        link->in_scope = scope_includes(scope, &entry) || entry_is(&entry, ACTION_INSTALLED);
        uint64_t intent = intent_of(evidence, &entry, waiting);
        Link *of_intent = intent ? &links[intent - evidence->first] : NULL;
        if (!of_intent || of_intent->result)
            continue;
        of_intent->result = line.at;
        of_intent->in_scope = link->in_scope = of_intent->in_scope || link->in_scope;
        link->is_result = true;
    }
    return links;
}

static void add_event(Timeline *timeline, const Evidence *evidence, const AuditEntry *entry,
                      const AuditEntry *result)
{
    if (timeline->event_count++ < REPORT_MAX_ROWS)
        add_row(timeline->events, evidence, entry, result);
    if (entry_has_status(result ? result : entry, "denied") &&
        timeline->denial_count++ < REPORT_MAX_ROWS)
        add_row(timeline->denials, evidence, entry, result);
    if (!timeline->began)
        timeline->began = entry_text(entry, ENTRY_TIME);
    g_free(timeline->ended);
    timeline->ended = entry_text(entry, ENTRY_TIME);
}

void timeline_build(const Evidence *evidence, Timeline *ret)
{
    *ret = (Timeline){ g_string_new(NULL), g_string_new(NULL) };
    const Reader all = package_file(evidence->package, PACKAGE_ENTRIES);
    g_autofree Link *links = link_entries(evidence, all);
    Reader lines = all, line;
    for (AuditEntry entry, result; entries_next(&lines, &entry, &line);) {
        const Link *link = &links[entry.sequence - evidence->first];
        ret->outside += !link->in_scope;
        if (!link->in_scope || link->is_result)
            continue;
        Reader later = all;
        bool answered = link->result && reader_skip(&later, (size_t)(link->result - all.at)) &&
                        entries_next(&later, &result, &line);
        add_event(ret, evidence, &entry, answered ? &result : NULL);
    }
}

void timeline_clear(Timeline *timeline)
{
    g_string_free(timeline->events, TRUE);
    g_string_free(timeline->denials, TRUE);
    g_free(timeline->began);
    g_free(timeline->ended);
}
