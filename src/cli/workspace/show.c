#include "cli/workspace/show.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/confined.h"
#include "cli/print.h"
#include "cli/workspace/pager.h"
#include "cli/workspace/patch.h"

#define MAX_NOTICES 50
#define MAX_LOG_LINES 50

static const char *const verdict_names[] = {
    [VERDICT_APPLY] = "apply",     [VERDICT_HELD] = "held",       [VERDICT_CONFLICT] = "conflict",
    [VERDICT_REFUSED] = "refused", [VERDICT_IGNORED] = "ignored",
};
static const char *const verdict_words[] = {
    [VERDICT_HELD] = "held back",
    [VERDICT_CONFLICT] = "conflict in",
    [VERDICT_REFUSED] = "refused",
    [VERDICT_IGNORED] = "left behind",
};

typedef struct {
    const Showing *showing;
    bool colour;
} Printing;

/* One change, against the host's file as it is now. */
typedef struct {
    const Version *old; /* NULL for a new path */
    const char *status;
    bool binary;
    Patch patch;
} View;

static Reader text_of(GBytes *bytes)
{
    return reader_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static bool is_text(Reader content)
{
    return !content.left || !memchr(content.at, 0, content.left) || reader_literal(&content, "#!");
}

/* Most programs still run with a zero byte in a comment, so one must not hide an edit. */
static bool reads_as_text(GBytes *before, GBytes *after)
{
    return before && after && is_text(text_of(before)) &&
           (g_bytes_get_size(before) || is_text(text_of(after)));
}

static View view_of(const ChangeSet *set, const Change *change)
{
    /* A file that the guest never had, such as .git/config, is not ours to print. */
    const Version *given = g_tree_lookup(set->baseline->versions, change->path);
    bool on_host = given && (change->host.kind == TREE_FILE || change->host.kind == TREE_LINK);
    View view = { on_host ? &change->host : NULL, change->guest.kind == TREE_GONE ? "deleted"
                                                  : given                         ? "modified"
                                                                                  : "added" };
    if (!verdict_is_shown(change->verdict) ||
        (on_host && memcmp(change->host.digest, change->guest.digest, DIGEST_SIZE) == 0))
        return view;
    g_autoptr(GBytes) old =
        on_host ? root_read(set->root, change->path, SHOW_MAX_TEXT) : g_bytes_new(NULL, 0);
    g_autoptr(GBytes) new =
        change->size <= SHOW_MAX_TEXT ? changes_content(set, change, SHOW_MAX_TEXT) : NULL;
    view.binary = !reads_as_text(old, new);
    if (!view.binary)
        view.patch = patch_between(text_of(old), text_of(new));
    return view;
}

static void print_hunks(const Printing *printing, const GString *hunks)
{
    Reader rest = reader_of(hunks->str, hunks->len);
    for (Reader line; reader_until(&rest, '\n', &line);) {
        g_autofree char *safe = text_escape_lines((const char *)line.at, (gssize)line.left);
        int colour = safe[0] == '+' ? 32 : safe[0] == '-' ? 31 : safe[0] == '@' ? 36 : 0;
        if (printing->colour && colour)
            printf("\033[%dm%s\033[m\n", colour, safe);
        else
            puts(safe);
    }
}

static void print_patch(const Printing *printing, const Change *change, const View *view)
{
    g_autofree char *path = text_escape(change->path, -1);
    bool gone = change->guest.kind == TREE_GONE;
    if (change->verdict != VERDICT_APPLY)
        printf("# %s %s: %s\n", verdict_words[change->verdict], path, change->reason);
    printf("diff --git a/%s b/%s\n", path, path);
    if (gone && view->old)
        printf("deleted file mode %o\n", version_mode(view->old));
    else if (!gone && !view->old)
        printf("new file mode %o\n", version_mode(&change->guest));
    else if (!gone && version_mode(view->old) != version_mode(&change->guest))
        printf("old mode %o\nnew mode %o\n", version_mode(view->old), version_mode(&change->guest));

    g_autofree char *digest = text_hex(change->guest.digest, DIGEST_SIZE);
    if (view->binary && !gone)
        printf("Binary or large file: %" G_GUINT64_FORMAT " bytes, SHA-256 %s\n", change->size,
               digest);
    if (view->patch.hunks && view->patch.hunks->len) {
        printf("--- %s%s\n+++ %s%s\n", view->old ? "a/" : "/dev/null", view->old ? path : "",
               gone ? "/dev/null" : "b/", gone ? "" : path);
        print_hunks(printing, view->patch.hunks);
    }
}

static void print_stat(const Change *change, const View *view)
{
    g_autoptr(GString) facts = g_string_new(NULL);
    if (view->binary)
        g_string_append(facts, " binary");
    else if (view->patch.hunks)
        g_string_append_printf(facts, " +%zu -%zu", view->patch.additions, view->patch.deletions);
    if (change->guest.kind == TREE_LINK)
        g_string_append(facts, " link");
    else if (change->guest.kind == TREE_FILE &&
             version_mode(&change->guest) != (view->old ? version_mode(view->old) : 0100644))
        g_string_append_printf(facts, " mode %o", change->guest.mode & VERSION_MODE_BITS);
    if (change->verdict != VERDICT_APPLY)
        g_string_append_printf(facts, " (%s)", verdict_names[change->verdict]);
    print_line("%-8s %s |%s", view->status, change->path, facts->str);
}

static void print_branch(const Branch *branch)
{
    print_line("branch %s: %u new %s%s", branch->destination, branch->log->len,
               branch->log->len == 1 ? "commit" : "commits",
               branch->verdict == VERDICT_HELD ? " (held)" : "");
    for (guint i = 0; i < MIN(branch->log->len, MAX_LOG_LINES); i++)
        print_line("    %s", (char *)branch->log->pdata[i]);
    if (branch->log->len > MAX_LOG_LINES)
        print_line("    and %u more", branch->log->len - MAX_LOG_LINES);
}

static json_t *json_escaped(const char *text)
{
    g_autofree char *safe = text ? text_escape(text, -1) : NULL;
    return safe ? json_string(safe) : json_null();
}

static json_t *describe_change(const Showing *showing, const Change *change, const View *view)
{
    bool gone = change->guest.kind == TREE_GONE;
    g_autofree char *digest = gone ? NULL : text_hex(change->guest.digest, DIGEST_SIZE);
    g_autofree char *mode = gone ? NULL : g_strdup_printf("%o", version_mode(&change->guest));
    const GString *hunks = showing->stat ? NULL : view->patch.hunks;
    g_autofree char *patch = hunks ? text_escape_lines(hunks->str, (gssize)hunks->len) : NULL;
    return json_pack("{s:o, s:s, s:s, s:s?, s:s?, s:I, s:s?, s:b, s:I, s:I, s:s?}", "path",
                     json_escaped(change->path), "status", view->status, "verdict",
                     verdict_names[change->verdict], "reason", change->reason, "mode", mode, "size",
                     (json_int_t)change->size, "sha256", digest, "binary", view->binary,
                     "additions", (json_int_t)view->patch.additions, "deletions",
                     (json_int_t)view->patch.deletions, "patch", patch);
}

static json_t *describe_branch(const Branch *branch)
{
    json_t *commits = json_array();
    for (guint i = 0; i < branch->log->len; i++)
        json_array_append_new(commits, json_escaped(branch->log->pdata[i]));
    json_t *unshown = json_array();
    for (guint i = 0; i < branch->unshown->len; i++)
        json_array_append_new(unshown, json_escaped(branch->unshown->pdata[i]));
    return json_pack("{s:s?, s:o, s:s, s:s, s:o, s:o, s:o}", "name", branch->destination, "source",
                     json_escaped(branch->source), "tip", branch->tip, "verdict",
                     verdict_names[branch->verdict], "reason", json_escaped(branch->reason),
                     "commits", commits, "unshown", unshown);
}

/* Runs confined. */
static bool print_all(void *context, GError **error)
{
    const Printing *printing = context;
    const Showing *showing = printing->showing;
    const ChangeSet *set = showing->set;
    g_autoptr(json_t) changes = json_array();
    g_autoptr(json_t) branches = json_array();
    changes_foreach (set, change) {
        if (!verdict_names[change->verdict])
            continue;
        View view = view_of(set, change);
        if (showing->json)
            json_array_append_new(changes, describe_change(showing, change, &view));
        else if (verdict_is_shown(change->verdict) && showing->stat)
            print_stat(change, &view);
        else if (verdict_is_shown(change->verdict))
            print_patch(printing, change, &view);
        patch_clear(&view.patch);
    }
    for (guint i = 0; i < set->branches->len; i++) {
        const Branch *branch = set->branches->pdata[i];
        if (showing->json && verdict_names[branch->verdict])
            json_array_append_new(branches, describe_branch(branch));
        else if (verdict_is_shown(branch->verdict))
            print_branch(branch);
    }
    g_autoptr(json_t) report =
        json_pack("{s:s, s:o, s:O, s:O}", "sandbox", showing->sandbox, "workspace",
                  json_escaped(set->root->path), "changes", changes, "branches", branches);
    if (showing->json)
        print_json(report);
    return true;
}

bool show_changes(const Showing *showing, GError **error)
{
    const ChangeSet *set = showing->set;
    Printing printing = { showing, isatty(STDOUT_FILENO) && !g_getenv("NO_COLOR") };
    ConfinedJob job = {
        print_all, &printing, set->root->path, CONFINE_READ, { set->root->fd, set->content }
    };
    Pager pager = showing->paged ? pager_start() : (Pager){ 0 };
    bool ok = confined_start(&job, error) && confined_finish(&job, error);
    pager_finish(&pager);
    return ok;
}

static void explain(const char *what, Verdict verdict, const char *reason, const char *held_path)
{
    g_autofree char *quoted =
        verdict == VERDICT_HELD && held_path ? g_shell_quote(held_path) : NULL;
    print_notice("%s %s: %s%s%s", verdict_words[verdict], what, reason,
                 quoted ? "; to accept it, apply with --allow-sensitive " : "", quoted ?: "");
}

/* Not so for the likes of .git/config: the host's own was never in the sandbox, and so conflicts.
 */
static bool can_be_allowed(const ChangeSet *set, const Change *change)
{
    return change->host.kind != TREE_FILE || g_tree_lookup(set->baseline->versions, change->path);
}

static void warn_of_unshown(const Branch *branch)
{
    const GPtrArray *paths = branch->unshown;
    if (!verdict_is_shown(branch->verdict) || !paths->len)
        return;
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < MIN(paths->len, MAX_NOTICES); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", (char *)paths->pdata[i]);
    if (paths->len > MAX_NOTICES)
        g_string_append_printf(names, " and %u more", paths->len - MAX_NOTICES);
    print_notice("%s differs from the files shown, in %s; read it with 'git log -p' before you "
                 "merge it or check it out",
                 branch->destination, names->str);
}

void show_notices(const Showing *showing)
{
    const ChangeSet *set = showing->set;
    size_t count = 0;
    changes_foreach (set, change)
        if (verdict_words[change->verdict] && ++count <= MAX_NOTICES)
            explain(change->path, change->verdict, change->reason,
                    can_be_allowed(set, change) ? change->path : NULL);
    if (count > MAX_NOTICES)
        print_notice("%zu more stay behind; 'kosa8 diff %s --json' lists them", count - MAX_NOTICES,
                     showing->sandbox);
    for (guint i = 0; i < set->branches->len; i++) {
        const Branch *branch = set->branches->pdata[i];
        g_autofree char *what = g_strconcat("the commits on ", branch->source, NULL);
        if (verdict_words[branch->verdict])
            explain(what, branch->verdict, branch->reason, branch->held_path);
        warn_of_unshown(branch);
    }
    if (set->has_stash)
        print_notice("the sandbox has a git stash, which stays behind; pop or drop it there");
    if (set->stranded)
        print_notice("the commits in %s stay behind; only that repository's files come back",
                     set->stranded);
}
