/* A stream of changes is parsed, judged and compared; nothing in a .git or above the root passes.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/workspace/changes.h"
#include "cli/workspace/patch.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static Root *root;

static void remove_root(void)
{
    rmdir(root->path);
}

static Reader reader_over(GBytes *bytes)
{
    return reader_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!root) {
        g_autofree char *folder = g_dir_make_tmp("kosa8-fuzz-XXXXXX", NULL);
        root = root_open(folder, NULL);
        atexit(remove_root);
    }
    auto_fd content = memfd_create("content", MFD_CLOEXEC);
    g_autoptr(Baseline) baseline = baseline_new();
    g_autoptr(ChangeSet) set = changes_new(root, baseline, content);
    g_autoptr(Sensitive) sensitive = sensitive_new(root);
    Reader source = reader_of(bytes, size);
    if (!changes_parse(set, tree_source_reader, &source, NULL))
        return 0;
    changes_judge(set, sensitive, NULL);

    g_autoptr(GBytes) previous = g_bytes_new(NULL, 0);
    changes_foreach (set, change) {
        g_autofree char *lower = g_ascii_strdown(change->path, -1);
        g_autofree char *slashed = g_strconcat("/", lower, "/", NULL);
        if (strstr(slashed, "/../") || strstr(slashed, "//") ||
            (change->verdict == VERDICT_APPLY && strstr(slashed, "/.git/")))
            g_error("a forbidden path passed");

        GBytes *text = changes_content(set, change, size);
        g_auto(Patch) patch = patch_between(reader_over(previous), reader_over(text));
        if (g_bytes_equal(previous, text) != (patch.hunks->len == 0))
            g_error("a patch hides a difference, or invents one");
        TreeIgnore *rules = tree_ignore_push(NULL, g_bytes_get_data(previous, NULL) ?: "", 0, "");
        tree_ignore_matches(rules, change->path, false);
        tree_ignore_pop(rules, NULL);
        g_bytes_unref(previous);
        previous = text;
    }
    return 0;
}
