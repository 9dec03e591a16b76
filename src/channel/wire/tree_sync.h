/* tree_sync.h - the words of a sync, which host and guest share. */
#pragma once

/* To the guest. */
#define NOTE_RESOLVED "resolved" /* the next entry's conflict is settled: keep the guest's file */
/* "whole" or "news", the host's HEAD at the last sync, its HEAD now, and the path; a line each. It
 * follows the git folder that was sent as SYNC_INCOMING beneath that path. */
#define NOTE_REPOSITORY "repository"
#define SYNC_INCOMING ".git/kosa8-incoming"

/* To the host, as the mode of a record. Files have up to SYNC_FAILED, and repositories from it. */
typedef enum {
    SYNC_CONFLICT,
    SYNC_WRITTEN,
    SYNC_KEPT,
    SYNC_FAILED,
    SYNC_UNMOVED, /* the commits are there, and HEAD had no need to move */
    SYNC_MOVED,
    SYNC_APART, /* the commits are there, but HEAD lacks some */
    SYNC_NO_GIT,
    SYNC_OUTCOME_COUNT,
} SyncOutcome;
