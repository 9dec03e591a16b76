/* Which sandbox came from which. A name that is used again gets a new node. */
#include <inttypes.h>

#include "evidence/report/sections.h"

#define MAX_DEPTH 64

/* A node is {name, kind, origin, checkpoints, rewinds, end?, children: [node]}. */
typedef struct {
    json_t *roots;
    json_t *sandboxes, *snapshots; /* the newest node of each name */
    json_t *sources;               /* the snapshot that a create names, by its intent's number */
    int64_t nodes, sandbox_count;
} Family;

static json_t *add_node(Family *family, json_t *parent, json_t *names, const char *name,
                        const char *origin)
{
    if (!name || family->nodes++ >= REPORT_MAX_ROWS)
        return NULL;
    bool is_sandbox = names == family->sandboxes;
    family->sandbox_count += is_sandbox;
    json_t *node =
        json_pack("{ss ss ss si si s[]}", "name", name, "kind", is_sandbox ? "sandbox" : "snapshot",
                  "origin", origin, "checkpoints", 0, "rewinds", 0, "children");
    json_array_append_new(parent ? json_object_get(parent, "children") : family->roots, node);
    json_object_set(names, name, node);
    return node;
}

static json_t *find_node(Family *family, json_t *names, const char *name)
{
    json_t *node = json_object_get(names, name);
    return node ? node : add_node(family, NULL, names, name, "made before these entries");
}

static void count(json_t *node, const char *key)
{
    json_object_set_new(node, key, json_integer(json_get_integer(node, key, 0) + 1));
}

static void note_creation(Family *family, const AuditEntry *entry, const char *name, const char *by)
{
    g_autoptr(json_t) refs = entry_object(entry, ENTRY_REFS);
    g_autofree char *intent = g_strdup_printf("%" PRId64, json_get_integer(refs, "intent", 0));
    const char *source = json_get_string(family->sources, intent);
    g_autofree char *origin = g_strconcat(source ? "restored " : "created ", by, NULL);
    add_node(family, source ? find_node(family, family->snapshots, source) : NULL,
             family->sandboxes, name, origin);
}

static void note_result(Family *family, const AuditEntry *entry, const json_t *detail)
{
    g_autofree char *target = entry_text(entry, ENTRY_TARGET);
    g_autofree char *time = entry_text(entry, ENTRY_TIME), *actor = entry_text(entry, ENTRY_ACTOR);
    g_autofree char *by = g_strdup_printf("%.19s by %s", g_strdelimit(time, "T", ' '), actor);
    json_t *sandboxes = family->sandboxes;
    const json_t *clones = json_object_get(detail, "sandboxes");
    if (entry_is(entry, "sandbox.create")) {
        note_creation(family, entry, target, by);
    } else if (entry_is(entry, "sandbox.fork")) {
        json_t *parent = find_node(family, sandboxes, target);
        g_autofree char *origin = g_strconcat("forked ", by, NULL);
        for (size_t i = 0; i < json_array_size(clones); i++)
            add_node(family, parent, sandboxes, json_get_string(json_array_get(clones, i), "name"),
                     origin);
    } else if (entry_is(entry, "snapshot.create")) {
        g_autofree char *origin = g_strconcat("saved ", by, NULL);
        add_node(family, find_node(family, sandboxes, target), family->snapshots,
                 json_get_string(detail, "name"), origin);
    } else if (entry_is(entry, "snapshot.import") || entry_is(entry, "snapshot.pull")) {
        g_autofree char *origin = g_strconcat("imported ", by, NULL);
        add_node(family, NULL, family->snapshots, target, origin);
    } else if (entry_is(entry, "sandbox.checkpoint")) {
        count(find_node(family, sandboxes, target), "checkpoints");
    } else if (entry_is(entry, "sandbox.rewind") || entry_is(entry, "sandbox.restore")) {
        count(find_node(family, sandboxes, target), "rewinds");
    } else if (entry_is(entry, "sandbox.remove") || entry_is(entry, "snapshot.remove")) {
        json_t *names = entry_is(entry, "sandbox.remove") ? sandboxes : family->snapshots;
        json_object_set_new(find_node(family, names, target), "end",
                            json_string(json_get_bool(detail, "wiped") ? "wiped" : "removed"));
    } else if (entry_is(entry, "sandbox.exec")) {
        find_node(family, sandboxes, target);
    }
}

static void add_count(GString *page, const json_t *node, const char *key, const char *noun)
{
    int64_t number = json_get_integer(node, key, 0);
    if (number)
        html_add(page, " <span class=badge>%n %s%s</span>", number, noun, number > 1 ? "s" : "");
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it
static void add_list(GString *page, const json_t *nodes, int depth)
{
    if (!json_array_size(nodes))
        return;
    html_add(page, depth < MAX_DEPTH ? "<ul class=tree>" : "<p class=none>And more beneath.</p>");
    for (size_t i = 0; depth < MAX_DEPTH && i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        html_add(page, "<li><b><bdi>%s</bdi></b> <span class=none>%s, <bdi>%s</bdi></span>",
                 json_get_string(node, "name"), json_get_string(node, "kind"),
                 json_get_string(node, "origin"));
        add_count(page, node, "checkpoints", "checkpoint");
        add_count(page, node, "rewinds", "rewind");
        if (json_get_string(node, "end"))
            html_add(page, " <span class='badge warn'>%s</span>", json_get_string(node, "end"));
        add_list(page, json_object_get(node, "children"), depth + 1);
    }
    html_add(page, depth < MAX_DEPTH ? "</ul>\n" : "");
}

int64_t family_tree_add(GString *page, const Evidence *evidence)
{
    g_autoptr(json_t) roots = json_array(), sandboxes = json_object(), snapshots = json_object(),
                      sources = json_object();
    Family family = { roots, sandboxes, snapshots, sources };
    g_autoptr(Scope) scope = scope_new(json_object_get(evidence->manifest, "scope"));
    Reader lines = package_file(evidence->package, PACKAGE_ENTRIES), line;
    for (AuditEntry entry; entries_next(&lines, &entry, &line);) {
        bool in_scope = scope_includes(scope, &entry);
        g_autoptr(json_t) detail = entry_object(&entry, ENTRY_DETAIL);
        if (entry_is(&entry, "sandbox.create") && entry_has_status(&entry, "intent")) {
            g_autofree char *number = g_strdup_printf("%" PRIu64, entry.sequence);
            json_object_set(sources, number,
                            json_object_get(json_object_get(detail, "args"), "from"));
        } else if (in_scope && entry_has_status(&entry, "ok")) {
            note_result(&family, &entry, detail);
        }
    }
    add_list(page, roots, 0);
    if (!family.nodes)
        html_add(page, "<p class=none>These entries are about no sandbox.</p>\n");
    if (family.nodes > REPORT_MAX_ROWS)
        html_add(page, "<p class=none>Only the first %n are shown.</p>\n",
                 (int64_t)REPORT_MAX_ROWS);
    return family.sandbox_count;
}
