#include "cli/workspace/sync.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "channel/wire/tree_notes.h"
#include "cli/workspace/changes.h"
#include "cli/workspace/records.h"
#include "cli/workspace/staging.h"
#include "cli/workspace/tool.h"

#define MAX_ANSWER (2 * CHANGES_MAX_PATH_BYTES)

typedef struct {
    Sync *sync;
    GTree *resolved;
    GString *news; /* commits that the guest had not been told of */
    TreeOut out;
} Sending;

static void add_offer(Sync *sync, const char *path, const char *status)
{
    Offer offer = { status, SYNC_FAILED };
    g_tree_insert(sync->offers, g_strdup(path), g_memdup2(&offer, sizeof offer));
}

/* Notes the offer, and tells the guest if the person has settled that path. */
static bool announce(Sending *sending, const char *path, const char *status)
{
    add_offer(sending->sync, path, status);
    return !g_tree_lookup_node(sending->resolved, path) ||
           tree_out_note(&sending->out, NOTE_RESOLVED, "");
}

/* A file that is still there, but is now left out, is neither deleted nor sent. */
static bool send_deletions(Sending *sending, GError **error)
{
    const Workspace *workspace = sending->sync->workspace;
    for (GTreeNode *node = g_tree_node_first(sending->sync->baseline->versions); node;
         node = g_tree_node_next(node)) {
        const char *path = g_tree_node_key(node);
        const Version *given = g_tree_node_value(node);
        if (g_tree_lookup(workspace->baseline->versions, path))
            continue;
        Version now;
        if (!root_look(workspace->root, path, &now) || now.kind == TREE_FILE ||
            now.kind == TREE_LINK)
            continue;
        TreeEntry gone = { .kind = TREE_GONE, .mark = given->mark, .path = path };
        if (!announce(sending, path, "deleted") || !tree_out_entry(&sending->out, &gone, NULL))
            return workspace_cannot_send(workspace, path, error);
    }
    return true;
}

static bool send_files(Sending *sending, GError **error)
{
    Workspace *workspace = sending->sync->workspace;
    survey_foreach (workspace, item) {
        const char *path = item->path;
        const Version *given = g_tree_lookup(sending->sync->baseline->versions, path);
        const Version *now = g_tree_lookup(workspace->baseline->versions, path);
        if (!now || (given && version_equal(given, now)))
            continue;
        if (!announce(sending, path, given ? "modified" : "added"))
            return workspace_cannot_send(workspace, path, error);
        if (!workspace_send_item(workspace, path, given ? given->mark : 0, &sending->out, error))
            return false;
    }
    return true;
}

static bool send_history(Sending *sending, const SurveyItem *item, GError **error)
{
    Sync *sync = sending->sync;
    const char *followed = g_tree_lookup(sync->baseline->heads, item->path);
    g_autofree char *incoming = g_strdup_printf(
        "%.*s" SYNC_INCOMING, (int)(strlen(item->path) - strlen(".git")), item->path);
    if (!workspace_send_repository(sync->workspace, item, incoming,
                                   followed ? sync->baseline->known : NULL, &sending->out, error))
        return false;
    const char *head = g_tree_lookup(sync->workspace->baseline->heads, item->path);
    g_autofree char *note =
        g_strjoin("\n", followed ? "news" : "whole", followed ?: head, head, item->path, NULL);
    add_offer(sync, item->path, NULL);
    return tree_out_note(&sending->out, NOTE_REPOSITORY, note) ||
           workspace_cannot_send(sync->workspace, item->path, error);
}

static void find_news(Sending *sending)
{
    g_autoptr(GTree) told = path_map_new(NULL);
    g_autoptr(GString) before = g_string_new(sending->sync->baseline->known->str);
    size_t cursor = 0;
    for (char *commit; (commit = git_next(before, &cursor, '\n'));)
        g_tree_insert(told, g_strdup(commit), NULL);
    cursor = 0;
    for (char *commit;
         (commit = git_next(sending->sync->workspace->baseline->known, &cursor, '\n'));)
        if (!g_tree_lookup_node(told, commit))
            g_string_append_printf(sending->news, "%s\n", commit);
}

static bool send_everything(Sending *sending, GError **error)
{
    Workspace *workspace = sending->sync->workspace;
    /* Deletions make room, where a file has become a folder or a folder a file. */
    if (!send_deletions(sending, error) || !send_files(sending, error))
        return false;
    survey_foreach (workspace, item)
        if (item->repository && !send_history(sending, item, error))
            return false;
    find_news(sending);
    return ((!sending->news->len || tree_out_note(&sending->out, NOTE_KNOWN, sending->news->str)) &&
            tree_out_end(&sending->out)) ||
           workspace_cannot_send(workspace, "", error);
}

bool sync_read_outcomes(GTree *offers, TreeSource *source, void *context)
{
    TreeIn in;
    TreeEntry entry;
    for (bool ok = tree_in_begin(&in, source, context); ok && tree_in_next(&in, &entry);) {
        if (entry.kind == TREE_END)
            return true;
        Offer *offer = entry.kind == TREE_RECORD ? g_tree_lookup(offers, entry.path) : NULL;
        errno = EBADMSG;
        ok =
            offer && (offer->status ? entry.mode <= SYNC_FAILED
                                    : entry.mode >= SYNC_FAILED && entry.mode < SYNC_OUTCOME_COUNT);
        if (ok)
            offer->outcome = entry.mode;
    }
    return false;
}

static char *name_host_version(const Sync *sync, const char *path)
{
    const Version *version = g_tree_lookup(sync->workspace->baseline->versions, path);
    g_autofree char *hex = version ? text_hex(version->digest, DIGEST_SIZE) : NULL;
    return version ? g_strdup_printf("%o:%s", version_mode(version), hex) : g_strdup("deleted");
}

/* Otherwise the next apply would undo a change on the host that nobody has merged. */
static bool check_resolvable(const Sync *sync, const char *path, GError **error)
{
    const char *named = g_tree_lookup(sync->baseline->conflicts, path);
    g_autofree char *now = name_host_version(sync, path);
    return g_strcmp0(named, now) == 0 ||
           fail(error, "workspace.conflict",
                "%s %s, so nothing was done\nRun sync without --resolved, merge what it names, and "
                "try again.",
                path,
                named ? "has changed on the host again" : "was not in conflict at the last sync");
}

static void settle(Sync *sync, const GString *news)
{
    static const Version gone = { .kind = TREE_GONE };
    Baseline *baseline = sync->baseline, *now = sync->workspace->baseline;
    bool has_commits = true;
    g_tree_remove_all(baseline->conflicts);
    for (GTreeNode *node = g_tree_node_first(sync->offers); node; node = g_tree_node_next(node)) {
        const char *path = g_tree_node_key(node);
        const Offer *offer = g_tree_node_value(node);
        if (offer->outcome == SYNC_WRITTEN || offer->outcome == SYNC_KEPT)
            baseline_set(baseline, path, g_tree_lookup(now->versions, path) ?: &gone);
        if (offer->outcome == SYNC_CONFLICT)
            g_tree_insert(baseline->conflicts, g_strdup(path), name_host_version(sync, path));
        if (offer->outcome == SYNC_MOVED || offer->outcome == SYNC_UNMOVED)
            g_tree_insert(baseline->heads, g_strdup(path),
                          g_strdup(g_tree_lookup(now->heads, path)));
        has_commits &=
            offer->status || (offer->outcome != SYNC_FAILED && offer->outcome != SYNC_NO_GIT);
    }
    if (has_commits)
        g_string_append(baseline->known, news->str);
    baseline->has_git |= now->has_git;

    /* What the guest has a version of may still come back. */
    g_tree_remove_all(baseline->left_out);
    for (GTreeNode *node = g_tree_node_first(now->left_out); node; node = g_tree_node_next(node)) {
        const char *path = g_tree_node_key(node);
        if (!g_tree_lookup(baseline->versions, path) && !path_map_first(baseline->versions, path))
            g_tree_insert(baseline->left_out, g_strdup(path), NULL);
    }
}

static bool converse(Sending *sending, const char *sandbox, GError **error)
{
    g_autoptr(Staging) staging = staging_new(error);
    auto_fd answer = staging ? staging_file(staging, error) : -1;
    g_autoptr(Tool) tool = answer < 0 ? NULL : tool_open(sandbox, "/workspace/sync", NULL, error);
    if (!tool)
        return false;
    tree_out_begin(&sending->out, tool_sink, tool);
    if (!send_everything(sending, error) && !tool_has_failed(tool))
        return false;
    g_clear_error(error);
    return tool_finish(tool, answer, MAX_ANSWER, error) &&
           ((lseek(answer, 0, SEEK_SET) == 0 &&
             sync_read_outcomes(sending->sync->offers, tree_source_fd, &answer)) ||
            fail(error, "workspace.damaged", "cannot read the sandbox's answer: %s\nTry again.",
                 tree_strerror(errno)));
}

bool sync_run(Sync *sync, const char *sandbox, const char *const *resolved, GError **error)
{
    sync->offers = path_map_new(g_free);
    Root *root = record_open_workspace(sandbox, &sync->baseline, error);
    if (!root || !(sync->workspace = workspace_survey_again(root, sync->baseline, error)) ||
        !workspace_read_versions(sync->workspace, error))
        return false;
    g_autoptr(GTree) paths = path_map_new(NULL);
    for (; *resolved; resolved++) {
        char *path = root_parse_path(root, *resolved, error);
        if (!path)
            return false;
        g_tree_insert(paths, path, NULL);
        if (!check_resolvable(sync, path, error))
            return false;
    }
    g_autoptr(GString) news = g_string_new(NULL);
    Sending sending = { sync, paths, news };
    if (!converse(&sending, sandbox, error))
        return false;
    settle(sync, news);
    return record_store(sandbox, "baseline", baseline_format(sync->baseline), error);
}

void sync_clear(Sync *sync)
{
    baseline_free(sync->baseline);
    workspace_free(sync->workspace);
    g_clear_pointer(&sync->offers, g_tree_unref);
}
