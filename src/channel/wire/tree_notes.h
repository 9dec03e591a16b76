/* tree_notes.h - the keys of the notes that host and guest exchange. */
#pragma once

/* To the guest, and in the baseline. */
#define NOTE_IGNORE "ignore"   /* rules from outside the tree; see tree_ignore_push_note() */
#define NOTE_EXCLUDE "exclude" /* the --exclude globs, one a line */
#define NOTE_KNOWN "known"     /* commits that the host has, one a line */

/* To the host. */
#define NOTE_TIP "tip"           /* "COMMIT REF": a new commit at HEAD or on a branch */
#define NOTE_STASH "stash"       /* there is a stash */
#define NOTE_STRANDED "stranded" /* the path of a nested repository with new commits */
#define NOTE_SKIPPED "skipped"   /* cp met devices, sockets or pipes */
