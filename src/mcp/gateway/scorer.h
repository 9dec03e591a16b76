/* scorer.h - a heuristic that may spare a person an `ask`, for a call that plainly only reads.
 *
 * It is never consulted about a denial. No I/O. */
#pragma once

#include "base/json.h"

#define SCORER_THRESHOLD 90

typedef struct {
    const char *veto; /* why only a person may allow this call; or NULL */
    unsigned score;   /* up to 100; 0 after a veto */
} Score;

/* `definition` is the pinned one. */
Score scorer_judge(const json_t *definition, const json_t *arguments);
