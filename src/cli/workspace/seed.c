#include "cli/workspace/seed.h"

#include <unistd.h>

#include "base/file.h"
#include "cli/client.h"
#include "cli/print.h"
#include "cli/workspace/guest_git.h"
#include "cli/workspace/staging.h"

static bool sink_digest(void *digest, const void *bytes, size_t size)
{
    digest_add(digest, bytes, size);
    return true;
}

static bool add_part(TreeOut *out, const char *name, const char *bytes, size_t size)
{
    g_autofree char *hex = digest_hex_of(bytes, size);
    return tree_out_note(out, name, hex);
}

/* All that decides what a .git will hold. The index counts without its stat data, which every
 * `git status` may refresh. */
static bool describe_repository(Baseline *baseline, const SurveyItem *item, TreeOut *out)
{
    static const char *const parts[] = { "config",  "HEAD",         "packed-refs",
                                         "shallow", "info/exclude", "info/sparse-checkout" };
    g_autoptr(Staging) staging = staging_new(NULL);
    g_autoptr(GString) index = git_run(&(GitCall){ item->repository->top },
                                       WORDS("ls-files", "-z", "--stage", "-v"), NULL);
    if (!staging || !index || !add_part(out, "index", index->str, index->len) ||
        !guest_git_outline(item->repository, staging->path, baseline->known, NULL))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = g_build_filename(staging->path, parts[i], NULL);
        size_t size;
        g_autofree char *content = file_read(path, GIT_MAX_OUTPUT, &size, NULL);
        if (content && !add_part(out, parts[i], content, size))
            return false;
    }
    char *head = guest_git_head(staging->path, NULL);
    if (head)
        g_tree_insert(baseline->heads, g_strdup(item->path), head);
    return head != NULL;
}

/* Names the content of the workspace, given the versions in its baseline. */
static char *key_of(Workspace *workspace)
{
    Baseline *baseline = workspace->baseline;
    g_autoptr(Digest) digest = digest_new();
    TreeOut out;
    tree_out_begin(&out, sink_digest, digest);
    g_string_truncate(baseline->known, 0);
    survey_foreach (workspace, item)
        if (!tree_out_note(&out, "path", item->path) ||
            (item->repository && !describe_repository(baseline, item, &out)))
            return NULL;
    return baseline_write_notes(baseline, &out) && versions_write(baseline->versions, &out) &&
                   tree_out_end(&out)
               ? digest_finish_hex(digest)
               : NULL;
}

static bool send_seed(Workspace *workspace, const char *sandbox, const char *key)
{
    g_autoptr(Staging) staging = staging_new(NULL);
    auto_fd stream = staging ? staging_file(staging, NULL) : -1;
    if (stream < 0 || !workspace_send(workspace, tree_sink_fd, &stream, NULL) ||
        lseek(stream, 0, SEEK_SET) < 0)
        return false;
    /* What changed on the way must not be kept under the old name. */
    g_autofree char *sent = key_of(workspace);
    g_autofree char *path = client_path("/v1/sandboxes/%s/workspace/seed", sandbox);
    g_autoptr(json_t) answer =
        g_strcmp0(sent, key) == 0 ? client_send_file("PUT", path, stream, NULL) : NULL;
    return json_get_bool(answer, "loaded");
}

bool seed_load(Workspace *workspace, const char *sandbox)
{
    if (workspace->items->len < SEED_MIN_ENTRIES && workspace->size < SEED_MIN_BYTES)
        return false;
    g_autofree char *key = workspace_read_versions(workspace, NULL) ? key_of(workspace) : NULL;
    g_autoptr(json_t) request = json_pack("{s:s}", "key", key);
    g_autoptr(json_t) answer =
        key ? client_call_sandbox("POST", sandbox, "/workspace/seed", request, NULL) : NULL;
    if (!json_get_bool(answer, "loaded"))
        return json_get_bool(answer, "wanted") && send_seed(workspace, sandbox, key);
    print_notice("copied nothing: %s is as it was at an earlier start", workspace->root->path);
    return true;
}
