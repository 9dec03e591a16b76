#include "cli/workspace/proposal.h"

#include <unistd.h>

#include "cli/workspace/receipt.h"
#include "cli/workspace/records.h"
#include "cli/workspace/tool.h"

static char **parse_paths(const Root *root, const char *const *typed, GError **error)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    for (; *typed; typed++) {
        g_autofree char *path = root_parse_path(root, *typed, error);
        if (!path)
            return NULL;
        g_strv_builder_add(paths, path);
    }
    return g_strv_builder_end(paths);
}

/* Runs a tool to its end. Its output is in the file that is returned; -1 after a failure. */
static int fetch(const Proposal *proposal, const char *route, const GString *input,
                 uint64_t max_size, GError **error)
{
    auto_fd file = staging_file(proposal->staging, error);
    g_autoptr(Tool) tool = file < 0 ? NULL : tool_open(proposal->sandbox, route, NULL, error);
    if (tool && input)
        tool_sink(tool, input->str, input->len);
    if (!tool || !tool_finish(tool, file, max_size, error))
        return -1;
    lseek(file, 0, SEEK_SET);
    return fd_steal(&file);
}

static bool fetch_changes(Proposal *proposal, GError **error)
{
    if (!(proposal->staging = staging_new(error)) ||
        (proposal->content = staging_file(proposal->staging, error)) < 0)
        return false;
    proposal->set = changes_new(proposal->root, proposal->baseline, proposal->content);
    auto_fd stream = fetch(proposal, "/workspace/changes", NULL, CHANGES_MAX_BYTES, error);
    return stream >= 0 && changes_parse(proposal->set, tree_source_fd, &stream, error);
}

/* Submodules and other nested repositories have hooks and settings of their own. */
static bool learn_nested(Proposal *proposal, GError **error)
{
    g_autoptr(GTree) seen = path_map_new(NULL);
    changes_foreach (proposal->set, change)
        for (const char *end = change->path; (end = strchr(end + 1, '/'));) {
            g_autofree char *git =
                g_strdup_printf("%.*s/.git", (int)(end - change->path), change->path);
            if (g_tree_lookup_node(seen, git))
                continue;
            /* Only folders that the host has are remembered: the guest can name any number. */
            const char *name;
            auto_fd folder = root_open_parent(proposal->root, git, false, &name);
            if (folder < 0)
                break;
            g_tree_insert(seen, g_strdup(git), NULL);
            Version found;
            if (!root_look(proposal->root, git, &found) || found.kind == TREE_GONE)
                continue;
            git[end - change->path] = '\0';
            g_autofree char *top = g_build_filename(proposal->root->path, git, NULL);
            g_autoptr(Repository) nested = NULL;
            if (!repository_find(top, &nested, error))
                return false;
            if (nested)
                sensitive_add_repository(proposal->sensitive, nested);
        }
    return true;
}

static bool learn_sensitive(Proposal *proposal, char **allowed, GError **error)
{
    proposal->sensitive = sensitive_new(proposal->root);
    for (; *allowed; allowed++)
        sensitive_allow(proposal->sensitive, *allowed);
    if (!g_tree_nnodes(proposal->set->changes) && !proposal->set->branches->len)
        return true;
    if (!repository_find(proposal->root->path, &proposal->repository, error) ||
        !learn_nested(proposal, error))
        return false;
    if (proposal->repository)
        sensitive_add_repository(proposal->sensitive, proposal->repository);
    sensitive_add_host_links(proposal->sensitive, proposal->baseline);
    return true;
}

static bool fetch_commits(Proposal *proposal, GError **error)
{
    if (!proposal->baseline->has_git || !proposal->repository ||
        strcmp(proposal->repository->top, proposal->root->path) != 0)
        return fail(error, "git.not_found", "the host's folder is not the top of a repository");
    if (!(proposal->quarantine = quarantine_new(proposal->repository, proposal->staging, error)))
        return false;
    g_autoptr(GString) request = quarantine_request(proposal->quarantine, proposal->set, error);
    auto_fd pack =
        request ? fetch(proposal, "/workspace/commits", request, QUARANTINE_MAX_PACK, error) : -1;
    if (pack >= 0)
        quarantine_judge(proposal->quarantine, pack, proposal->set, proposal->sensitive,
                         proposal->sandbox);
    return pack >= 0;
}

/* A broken repository in the guest must not keep the files from coming home. */
static void judge_commits(Proposal *proposal)
{
    GPtrArray *branches = proposal->set->branches;
    g_autoptr(GError) error = NULL;
    if (!branches->len || !paths_select((const char *const *)proposal->paths, "") ||
        fetch_commits(proposal, &error))
        return;
    for (guint i = 0; i < branches->len; i++) {
        Branch *branch = branches->pdata[i];
        branch->verdict = error_is(error, "git.not_found") ? VERDICT_IGNORED : VERDICT_REFUSED;
        branch->reason = error_cause(error);
    }
}

Proposal *proposal_fetch(const char *sandbox, const char *const *paths, const char *const *allowed,
                         GError **error)
{
    g_autoptr(Proposal) proposal = g_new(Proposal, 1);
    *proposal = (Proposal){ .sandbox = sandbox, .content = -1 };
    if (!(proposal->root = record_open_workspace(sandbox, &proposal->baseline, error)) ||
        !(proposal->paths = parse_paths(proposal->root, paths, error)))
        return NULL;
    g_auto(GStrv) allowed_paths = parse_paths(proposal->root, allowed, error);
    if (!allowed_paths || !fetch_changes(proposal, error) ||
        !learn_sensitive(proposal, allowed_paths, error))
        return NULL;
    changes_judge(proposal->set, proposal->sensitive, (const char *const *)proposal->paths);
    judge_commits(proposal);
    return g_steal_pointer(&proposal);
}

void proposal_free(Proposal *proposal)
{
    if (!proposal)
        return;
    changes_free(proposal->set);
    quarantine_free(proposal->quarantine);
    sensitive_free(proposal->sensitive);
    repository_free(proposal->repository);
    fd_close(&proposal->content);
    staging_free(proposal->staging);
    baseline_free(proposal->baseline);
    root_free(proposal->root);
    g_strfreev(proposal->paths);
    g_free(proposal);
}

size_t proposal_count(const Proposal *proposal, Verdict verdict)
{
    size_t count = 0;
    changes_foreach (proposal->set, change)
        count += change->verdict == verdict;
    for (guint i = 0; i < proposal->set->branches->len; i++)
        count += ((Branch *)proposal->set->branches->pdata[i])->verdict == verdict;
    return count;
}

static bool write_everything(Proposal *proposal, GError **error)
{
    if (!changes_write(proposal->set, error))
        return false;
    for (guint i = 0; i < proposal->set->branches->len; i++) {
        Branch *branch = proposal->set->branches->pdata[i];
        if (branch->verdict == VERDICT_APPLY &&
            !quarantine_release(proposal->quarantine, branch, error))
            return false;
    }
    return true;
}

/* The baseline goes first. If the guest never hears, it offers the same again, and that is found to
 * be on the host already. */
static bool settle(Proposal *proposal, Tool *tool, GError **error)
{
    g_autoptr(GBytes) news = changes_settle(proposal->set);
    if (!news)
        return true;
    if (!record_store(proposal->sandbox, "baseline", baseline_format(proposal->baseline), error))
        return false;
    tool_sink(tool, g_bytes_get_data(news, NULL), g_bytes_get_size(news));
    return tool_finish(tool, -1, 0, error);
}

bool proposal_apply(Proposal *proposal, GError **error)
{
    /* Opening it puts the intent in the audit log, so that comes before any write. */
    g_autoptr(json_t) request = json_pack("{s:o}", "change", receipt_for(proposal->set));
    g_autoptr(Tool) tool = tool_open_with(proposal->sandbox, "/workspace/applied", request, error);
    if (!tool)
        return false;
    bool written = write_everything(proposal, error);
    return settle(proposal, tool, written ? error : NULL) && written;
}
