#include "broker/clerk.h"

#include "base/lock.h"
#include "broker/thread.h"
#include "crypto/hex.h"
#include "egress/control.h"
#include "rules/line.h"

typedef struct {
    char *question;
    json_t *answer;
    bool done;
    bool abandoned; /* then it is the clerk's to free */
} Errand;

static GMutex lock;
static GCond changed;
static GQueue waiting;
static bool started;
static Permits *permits;

static void errand_free(Errand *errand)
{
    g_free(errand->question);
    json_decref(errand->answer);
    g_free(errand);
}

static char *report_of(int64_t entry, RuleOutcome outcome)
{
    g_autoptr(json_t) report = json_pack("{sI si}", "entry", (json_int_t)entry, "outcome", outcome);
    return json_canonical(report);
}

static json_t *converse(const char *question)
{
    return rule_line_send(BROKER_RULES_FD, question) ? rule_line_receive(BROKER_RULES_FD) : NULL;
}

static void take_key(void)
{
    uint8_t key[PERMIT_KEY_SIZE];
    g_autoptr(json_t) greeting = rule_line_receive(BROKER_RULES_FD);
    const char *hex = json_get_string(greeting, "key");
    LOCK_SCOPE(&lock);
    if (hex && hex_decode(reader_of(hex, strlen(hex)), key, sizeof key))
        permits = permits_new(key);
}

static Errand *next_errand(void)
{
    LOCK_SCOPE(&lock);
    while (g_queue_is_empty(&waiting))
        g_cond_wait(&changed, &lock);
    return g_queue_pop_head(&waiting);
}

/* False if nobody waits for it any more. */
static bool deliver(Errand *errand, json_t *answer)
{
    LOCK_SCOPE(&lock);
    errand->answer = answer;
    errand->done = true;
    g_cond_broadcast(&changed);
    return !errand->abandoned;
}

static void *run_clerk(void *unused)
{
    take_key();
    for (;;) {
        Errand *errand = next_errand();
        if (deliver(errand, converse(errand->question)))
            continue;
        int64_t entry = json_get_integer(errand->answer, "entry", 0);
        g_autofree char *report = entry ? report_of(entry, OUTCOME_UNSENT) : NULL;
        if (report)
            json_decref(converse(report));
        errand_free(errand);
    }
    return NULL;
}

/* What is not `essential` is dropped if its turn has not come in time. */
static json_t *run_errand(char *question, bool essential)
{
    int64_t end = g_get_monotonic_time() + CLERK_ANSWER_MS * G_TIME_SPAN_MILLISECOND;
    Errand *errand = g_new0(Errand, 1);
    errand->question = question;
    LOCK_SCOPE(&lock);
    started = started || thread_start(run_clerk, NULL, NULL);
    if (!started || waiting.length >= CLERK_MAX_WAITING) {
        errand_free(errand);
        return NULL;
    }
    g_queue_push_tail(&waiting, errand);
    g_cond_broadcast(&changed);
    while (!errand->done && g_cond_wait_until(&changed, &lock, end))
        continue;

    json_t *answer = g_steal_pointer(&errand->answer);
    if (errand->done || (!essential && g_queue_remove(&waiting, errand)))
        errand_free(errand);
    else
        errand->abandoned = true;
    return answer;
}

json_t *clerk_ask(char *question)
{
    return run_errand(question, false);
}

void clerk_report(int64_t entry, RuleOutcome outcome)
{
    json_decref(run_errand(report_of(entry, outcome), true));
}

bool clerk_redeem(const char *permit, const char *digest)
{
    LOCK_SCOPE(&lock);
    return permits && permit_redeem(permits, permit, digest, permit_now(), NULL);
}
