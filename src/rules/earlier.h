/* earlier.h - answers an `if_earlier` or `unless_earlier` from the history. */
#pragma once

#include "base/fd.h"
#include "rules/history.h"
#include "rules/rule.h"

/* Within one transaction of `history`. */
typedef struct {
    History *history;
    const RuleCaller *caller;
    int64_t now;
    Deadline pause; /* when indexing stops, to let other callers have a turn */
    bool paused;    /* it did: no answer is valid, so commit and ask again */
} Inquiry;

/* Whether such calls were made. The caller applies `negated`. */
Truth earlier_found(Inquiry *inquiry, const RuleSet *set, RuleLayer layer, const Earlier *earlier,
                    const RuleReading *call);
/* Indexes the calls that have come since it was last asked. */
HistoryView earlier_refresh(Inquiry *inquiry, const RuleSet *set, RuleLayer layer,
                            const Earlier *earlier);
