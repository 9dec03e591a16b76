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
    Baseline *baseline;                    /* gains its versions as the files are sent */
};

/* Sends the whole workspace as a tree stream, and completes its baseline. */
MUST_USE bool workspace_send(Workspace *workspace, TreeSink *sink, void *context, GError **error);
