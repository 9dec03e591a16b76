/* sections.h - the parts of the report that come from the entries. */
#pragma once

#include "evidence/entries.h"
#include "evidence/report.h"
#include "evidence/report/html.h"

/* The rows of two tables, with an intent and its result as one event. */
typedef struct {
    GString *events, *denials;
    int64_t event_count, denial_count;
    int64_t outside; /* entries that are there only to keep the chain whole */
    char *began, *ended;
} Timeline;

void timeline_build(const Evidence *evidence, Timeline *ret);
void timeline_clear(Timeline *timeline);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Timeline, timeline_clear)

/* Nested lists of the sandboxes and snapshots. Returns the number of sandboxes. */
int64_t family_tree_add(GString *page, const Evidence *evidence);
