/* changes.h - what a guest proposes, held still on the host while it is judged, shown and written.
 */
#pragma once

#include "cli/workspace/sensitive.h"

#define CHANGES_MAX_ENTRIES 500000
#define CHANGES_MAX_BYTES ((uint64_t)8 << 30)
#define CHANGES_MAX_PATH_BYTES ((size_t)128 << 20) /* in all, since they are kept in memory */
#define CHANGES_MAX_BRANCHES 64

typedef enum {
    VERDICT_UNSELECTED, /* not among the paths that were asked for */
    VERDICT_SAME,       /* the host has it already */
    VERDICT_APPLY,
    VERDICT_HELD,     /* until --allow-sensitive names it */
    VERDICT_CONFLICT, /* it would undo work on the host */
    VERDICT_REFUSED,
    VERDICT_IGNORED,
} Verdict;

typedef struct {
    const char *path;
    Version guest, host;
    uint64_t base_mark;    /* the version that the guest says it began from */
    uint64_t offset, size; /* of its content, in the set's `content` */
    Verdict verdict;
    const char *reason;
    bool is_sensitive, written;
} Change;

typedef struct {
    char *source, *tip; /* "HEAD", or the guest's name for the branch; its commit */
    char *destination;  /* the host's name for it */
    char *replaced;     /* the commit that is there now, or NULL */
    GPtrArray *log;     /* "COMMIT SUBJECT", newest first */
    GTree *paths;       /* all that any of its commits touches; the value is whether as a link */
    GPtrArray *unshown; /* the keys of `paths` at which its tip is not what the person sees */
    Verdict verdict;
    char *reason, *held_path;
    bool written;
} Branch;

typedef struct {
    const Root *root;
    Baseline *baseline;
    int content;
    GTree *changes;      /* path to Change */
    GPtrArray *branches; /* of Branch */
    size_t path_bytes;
    bool has_stash;
    char *stranded; /* a nested repository with new commits */
} ChangeSet;

/* Borrows all three; `content` is an empty file. */
ChangeSet *changes_new(const Root *root, Baseline *baseline, int content);
void changes_free(ChangeSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChangeSet, changes_free)

#define changes_foreach(set, change)                                                               \
    for (GTreeNode *node_ = g_tree_node_first((set)->changes); node_;                              \
         node_ = g_tree_node_next(node_))                                                          \
        for (Change * (change) = g_tree_node_value(node_); (change); (change) = NULL)

/* Reads the output of the guest's workspace-changes. */
MUST_USE bool changes_parse(ChangeSet *set, TreeSource *source, void *context, GError **error);
/* The start of a change's content, up to `max_size`. */
GBytes *changes_content(const ChangeSet *set, const Change *change, size_t max_size);

/* Whether `path` is within one of `paths`, or there are none. */
bool paths_select(const char *const *paths, const char *path);
/* Gives a verdict to each change that `paths` selects. */
void changes_judge(ChangeSet *set, Sensitive *sensitive, const char *const *paths);
/* Why nothing may be written at `path`, or NULL. */
const char *changes_forbidden(const ChangeSet *set, const char *path);

/* Writes those to be applied, from a confined child, and marks them. After a failure, some may be
 * written. */
MUST_USE bool changes_write(ChangeSet *set, GError **error);
/* Brings the baseline up to date, and returns the input for the guest's workspace-applied. NULL if
 * there is no news. */
GBytes *changes_settle(ChangeSet *set);

/* Whether a verdict is one whose content a person is shown. */
bool verdict_is_shown(Verdict verdict);
