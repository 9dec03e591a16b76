#include "broker/report.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "egress/control.h"

static GMutex lock;
static EgressTally waiting = { .capacity = REPORT_MAX_WAITING };
static int timer = -1;
static Deadline quiet_until;

int report_start(void)
{
    timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return timer;
}

static void set_timer(long milliseconds)
{
    struct itimerspec once = { .it_value.tv_nsec = milliseconds * 1000 * 1000 };
    timerfd_settime(timer, 0, &once, NULL);
}

/* With the daemon gone, nothing that the broker allows would be on record. */
static void require_sent(bool sent)
{
    if (!sent)
        _exit(EXIT_FAILURE);
}

static void send_waiting(void)
{
    for (size_t i = 0; i < egress_tally_size(&waiting); i++)
        require_sent(control_send_event(BROKER_CONTROL_FD, egress_tally_at(&waiting, i)));
    egress_tally_clear(&waiting);
    set_timer(0);
}

void report_flush(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    send_waiting();
}

void report_synced(uint32_t number)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    send_waiting();
    require_sent(control_send_number(BROKER_CONTROL_FD, CONTROL_SYNCED, number, -1));
}

void report_event(const EgressEvent *event)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (event->kind == EVENT_SPENT) {
        require_sent(control_send_event(BROKER_CONTROL_FD, event));
        return;
    }
    if (egress_tally_size(&waiting) == 0)
        set_timer(REPORT_INTERVAL_MS);
    egress_tally_add(&waiting, event);

    bool urgent = event->kind == EVENT_DENIED && deadline_left(quiet_until) == 0;
    if (urgent)
        quiet_until = deadline_in(REPORT_INTERVAL_MS);
    if (urgent || egress_tally_size(&waiting) == REPORT_MAX_WAITING)
        send_waiting();
}

EgressEvent report_event_of(EgressEventKind kind, const EgressTarget *target)
{
    EgressEvent event = {
        .kind = kind, .address = target->address, .port = target->port, .count = 1
    };
    EVENT_SET(&event, protocol, egress_protocol_word(target->protocol));
    EVENT_SET(&event, name, target->name);
    return event;
}

void report_allowed(const EgressTarget *target, const EgressRule *rule)
{
    EgressEvent event = report_event_of(EVENT_ALLOWED, target);
    EVENT_SET(&event, rule, rule ? rule->text : NULL);
    report_event(&event);
}

void report_denied(const EgressTarget *target, EgressReason reason, uint32_t count)
{
    EgressEvent event = report_event_of(EVENT_DENIED, target);
    g_autofree char *rule = egress_suggest_rule(target, reason);
    EVENT_SET(&event, reason, egress_reason_word(reason));
    EVENT_SET(&event, rule, rule);
    event.count = MAX(count, 1);
    report_event(&event);
}
