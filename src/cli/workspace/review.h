/* review.h - what `kosa8 diff` showed, so that `apply -y` can insist on exactly that. */
#pragma once

#include "cli/workspace/changes.h"

typedef struct {
    GTree *files;    /* path to Version */
    GTree *commits;  /* the tips of branches */
    bool is_pending; /* no whole apply has followed the diff */
} Review;

/* `bytes` may be empty. */
Review *review_parse(GBytes *bytes, GError **error);
GBytes *review_format(const Review *review);
void review_free(Review *review);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Review, review_free)

/* In each of these, `paths` are those that the set was judged with. */
void review_note_shown(Review *review, const ChangeSet *set, const char *const *paths);
void review_note_applied(Review *review, const ChangeSet *set, const char *const *paths);
/* A path or commit by which the set differs from what was shown, or NULL. */
const char *review_find_difference(const Review *review, const ChangeSet *set,
                                   const char *const *paths);
