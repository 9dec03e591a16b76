#include "rules/earlier.h"

#include <float.h>
#include <math.h>

#include "rules/pointer.h"

/* Amounts are summed in binary, where 0.1 + 0.2 is a little above 0.3. */
#define SUM_TOLERANCE (2 * DBL_EPSILON)

typedef struct {
    Inquiry *inquiry;
    const Earlier *earlier;
    const HistoryView *view;
} Indexing;

/* A path has only text, so 17, 17.0 and "17" are the same argument. NULL for any other type, in
 * which a server might find one of them. */
static json_t *spell(const json_t *value)
{
    if (json_is_number(value) && !condition_is_rounded(value))
        return json_sprintf("%.21Lg", condition_number(value) + 0.0L);
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    return json_is_string(value) ? json_copy((json_t *)value) : NULL;
}

/* The values at `pointers` as one text, or NULL if one cannot be told. */
static char *sameness(const GPtrArray *pointers, const json_t *arguments)
{
    g_autoptr(json_t) values = json_array();
    for (unsigned i = 0; i < pointers->len; i++) {
        const char *pointer = g_ptr_array_index(pointers, i);
        const json_t *value;
        pointer_find(arguments, pointer, &value);
        if (json_array_append_new(values, *pointer ? spell(value) : json_deep_copy(value)) < 0)
            return NULL;
    }
    return json_canonical(values);
}

/* With no `same`, the key of the calls that might be the same as any. */
static void make_key(const Earlier *earlier, const char *caller_id, const char *same,
                     uint8_t ret[static DIGEST_SIZE])
{
    g_autoptr(Digest) digest = digest_new();
    if (earlier->negated)
        digest_add(digest, caller_id, strlen(caller_id) + 1);
    if (same)
        digest_add(digest, same, strlen(same));
    digest_finish(digest, ret);
}

/* NAN unless it is a number and not negative: a negative one would make room under the limit. */
static double amount_of(const Earlier *earlier, const json_t *arguments)
{
    const json_t *value;
    pointer_find(arguments, earlier->sum, &value);
    return json_is_number(value) && json_number_value(value) >= 0 ? json_number_value(value) : NAN;
}

static void index_call(const Indexing *indexing, const HistoryCall *call)
{
    const Earlier *earlier = indexing->earlier;
    g_autoptr(json_t) arguments = json_parse(call->arguments.at, call->arguments.left, NULL);
    Truth matches = arguments ? conditions_test(earlier->calls.when, arguments) : TRUTH_UNKNOWN;
    g_autofree char *same = sameness(earlier->theirs, arguments);
    double amount = earlier->sum ? amount_of(earlier, arguments) : 1;
    if (!same || isnan(amount))
        matches = truth_and(matches, TRUTH_UNKNOWN);
    if (!truth_holds(matches, earlier->generous) || amount == 0)
        return;
    uint8_t key[DIGEST_SIZE];
    make_key(earlier, call->caller_id, same, key);
    history_mark(indexing->inquiry->history, indexing->view, key, call,
                 isnan(amount) ? DBL_MAX : amount);
}

static bool consider(void *context, const HistoryCall *call)
{
    const Indexing *indexing = context;
    if (call->tool && call->outcome != OUTCOME_UNSENT &&
        selector_names(&indexing->earlier->calls, call->tool))
        index_call(indexing, call);
    return deadline_left(indexing->inquiry->pause) > 0;
}

HistoryView earlier_refresh(Inquiry *inquiry, const RuleSet *set, RuleLayer layer,
                            const Earlier *earlier)
{
    bool everyone = set->host_history && !earlier->negated;
    HistoryView view = history_view(inquiry->history, earlier->identity,
                                    everyone ? NULL : inquiry->caller->lineage, layer);
    if (!inquiry->paused)
        inquiry->paused = !history_advance(inquiry->history, &view, consider,
                                           &(Indexing){ inquiry, earlier, &view });
    return view;
}

static void search_as(const Indexing *indexing, const char *caller_id, const char *same,
                      HistorySearch *search)
{
    const Earlier *earlier = indexing->earlier;
    uint8_t key[DIGEST_SIZE];
    make_key(earlier, caller_id, same, key);
    history_search(indexing->inquiry->history, indexing->view, key, search);
    if (earlier->generous && earlier->theirs->len) {
        make_key(earlier, caller_id, NULL, key);
        history_search(indexing->inquiry->history, indexing->view, key, search);
    }
}

static HistorySearch search_all(const Indexing *indexing, const char *same)
{
    const Earlier *earlier = indexing->earlier;
    const Inquiry *inquiry = indexing->inquiry;
    bool windowed = earlier->within_ms && earlier->within_ms < inquiry->now / 1000;
    HistorySearch search = {
        .outcomes = earlier->outcomes,
        .after = windowed ? inquiry->now - earlier->within_ms * 1000 : INT64_MIN,
        .until = INT64_MAX,
        .enough = earlier->sum ? -1 : earlier->at_least,
    };
    search_as(indexing, inquiry->caller->id, same, &search);
    const json_t *ancestors = earlier->negated ? inquiry->caller->ancestors : NULL;
    for (size_t i = MIN(json_array_size(ancestors), RULES_MAX_ANCESTORS); i-- > 0;) {
        const json_t *ancestor = json_array_get(ancestors, i);
        const char *id = json_get_string(ancestor, "id");
        search.until = json_get_integer(ancestor, "until", 0);
        if (id && search.count != search.enough)
            search_as(indexing, id, same, &search);
    }
    return search;
}

static Truth exceeds(const Earlier *earlier, long double sum)
{
    long double slack = sum == (long double)(int64_t)MIN(sum, 0x1p62L) ? 0 : sum * SUM_TOLERANCE;
    return truth_of(sum - slack > earlier->above);
}

Truth earlier_found(Inquiry *inquiry, const RuleSet *set, RuleLayer layer, const Earlier *earlier,
                    const RuleReading *call)
{
    g_autofree char *same = sameness(earlier->ours, call->arguments);
    if (!same)
        return TRUTH_UNKNOWN;
    HistoryView view = earlier_refresh(inquiry, set, layer, earlier);
    if (inquiry->paused)
        return TRUTH_UNKNOWN;
    HistorySearch search = search_all(&(Indexing){ inquiry, earlier, &view }, same);
    if (!earlier->sum)
        return truth_of(search.count >= earlier->at_least);

    /* A limit is on the total that this call would bring about. */
    if (!truth_holds(selector_test(&earlier->calls, call), earlier->generous))
        return exceeds(earlier, search.sum);
    double amount = amount_of(earlier, call->arguments);
    return isnan(amount) ? TRUTH_UNKNOWN : exceeds(earlier, search.sum + amount);
}
