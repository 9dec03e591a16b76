#include "cli/workspace/receipt.h"

#include "base/text.h"

/* So many of the longest paths still fit one entry of the log. */
#define MAX_SENSITIVE_PATHS 32

static void add_to_digest(Digest *digest, const Change *change)
{
    g_autofree char *hex = text_hex(change->guest.digest, DIGEST_SIZE);
    g_autofree char *line =
        change->guest.kind == TREE_GONE
            ? g_strconcat("deleted ", change->path, NULL)
            : g_strdup_printf("%o %s %s", version_mode(&change->guest), hex, change->path);
    digest_add(digest, line, strlen(line) + 1);
}

json_t *receipt_for(const ChangeSet *set)
{
    g_autoptr(Digest) digest = digest_new();
    json_t *sensitive = json_array(), *branches = json_array();
    json_int_t files = 0;
    changes_foreach (set, change) {
        if (change->verdict != VERDICT_APPLY)
            continue;
        files++;
        add_to_digest(digest, change);
        if (change->is_sensitive && json_array_size(sensitive) < MAX_SENSITIVE_PATHS) {
            g_autofree char *path = text_escape(change->path, -1);
            json_array_append_new(sensitive, json_string(path));
        }
    }
    for (guint i = 0; i < set->branches->len; i++) {
        const Branch *branch = set->branches->pdata[i];
        if (branch->verdict == VERDICT_APPLY)
            json_array_append_new(branches, json_pack("{s:s, s:s}", "name", branch->destination,
                                                      "commit", branch->tip));
    }
    g_autofree char *hex = digest_finish_hex(digest);
    return json_pack("{s:I, s:s, s:o, s:o}", "files", files, "sha256", hex, "sensitive", sensitive,
                     "branches", branches);
}
