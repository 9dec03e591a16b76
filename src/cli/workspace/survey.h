/* survey.h - what of a folder goes into a sandbox, and what stays out. */
#pragma once

#include "cli/workspace/beneath.h"
#include "cli/workspace/load.h"
#include "cli/workspace/repository.h"

#define WORKSPACE_MAX_ENTRIES 500000
#define WORKSPACE_MAX_BYTES ((uint64_t)8 << 30)

typedef enum {
    OUT_IGNORED,
    OUT_ENV,
    OUT_EXCLUDED,
    OUT_STATE,
    OUT_GIT,
    OUT_SPECIAL,
    OUT_REASON_COUNT,
} OutReason;

typedef struct {
    char *path;
    Repository *repository; /* if this is a .git, which is built and not copied */
} SurveyItem;

struct Workspace {
    Root *root;
    GArray *items;                         /* of SurveyItem, each folder before what it holds */
    GPtrArray *left_out[OUT_REASON_COUNT]; /* paths, those of folders ending with a slash */
    GTree *absent;                         /* tracked files that are left out */
    char *outer_repository;                /* its top, if the workspace is only a part of it */
    uint64_t size;                         /* of its files */
    Baseline *baseline;                    /* gains its versions as the files are sent */
};

/* The same folder again, by the choices in `earlier`. Takes `root`. */
Workspace *workspace_survey_again(Root *root, const Baseline *earlier, GError **error);

#define survey_foreach(workspace, item)                                                            \
    for (guint at_ = 0; at_ < (workspace)->items->len; at_++)                                      \
        for (const SurveyItem *(item) = &g_array_index((workspace)->items, SurveyItem, at_);       \
             (item); (item) = NULL)

/* Sends one file, link or folder, and notes its version in the baseline. `mark` goes with it. */
MUST_USE bool workspace_send_item(Workspace *workspace, const char *path, uint64_t mark,
                                  TreeOut *out, GError **error);
/* Builds the .git of an item, and sends it as `path`. `had` is as for guest_git_build(). */
MUST_USE bool workspace_send_repository(Workspace *workspace, const SurveyItem *item,
                                        const char *path, const GString *had, TreeOut *out,
                                        GError **error);
/* Notes each version in the baseline, and sends nothing. */
MUST_USE bool workspace_read_versions(Workspace *workspace, GError **error);
/* Explains errno. */
bool workspace_cannot_send(const Workspace *workspace, const char *path, GError **error);

/* Sends the whole workspace as a tree stream, and completes its baseline. */
MUST_USE bool workspace_send(Workspace *workspace, TreeSink *sink, void *context, GError **error);
