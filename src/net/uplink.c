#include "net/uplink.h"

#include <errno.h>

struct Uplink {
    int fd;
    GQueue queue; /* LinkMessage */
    Deadline window_end;
    size_t report_count;
    uint32_t unnamed;
    LinkMessage reports[UPLINK_REPORTS_PER_WINDOW]; /* each `count` is of repeats not yet sent */
};

Uplink *uplink_new(int fd)
{
    Uplink *uplink = g_new0(Uplink, 1);
    uplink->fd = fd;
    return uplink;
}

void uplink_free(Uplink *uplink)
{
    g_queue_clear_full(&uplink->queue, g_free);
    g_free(uplink);
}

void uplink_request(Uplink *uplink, const LinkMessage *request)
{
    g_queue_push_tail(&uplink->queue, g_memdup2(request, sizeof *request));
}

static LinkMessage *find_report(Uplink *uplink, const EgressTarget *target, EgressReason reason)
{
    for (size_t i = 0; i < uplink->report_count; i++) {
        LinkMessage *report = &uplink->reports[i];
        if (report->address == target->address && report->port == target->port &&
            report->protocol == target->protocol && report->reason == reason &&
            g_str_equal(report->name, target->name ? target->name : ""))
            return report;
    }
    return NULL;
}

void uplink_report(Uplink *uplink, const EgressTarget *target, EgressReason reason)
{
    LinkMessage *report = find_report(uplink, target, reason);
    if (report) {
        report->count += report->count < UINT32_MAX;
        return;
    }
    if (uplink->report_count == UPLINK_REPORTS_PER_WINDOW) {
        uplink->unnamed += uplink->unnamed < UINT32_MAX;
        return;
    }
    if (uplink->report_count == 0)
        uplink->window_end = deadline_in(UPLINK_REPORT_WINDOW_MS);
    report = &uplink->reports[uplink->report_count++];
    *report = (LinkMessage){ .type = LINK_DENIED,
                             .protocol = target->protocol,
                             .reason = reason,
                             .count = 1,
                             .address = target->address,
                             .port = target->port };
    g_strlcpy(report->name, target->name ? target->name : "", sizeof report->name);
    uplink_request(uplink, report);
    report->count = 0;
}

void uplink_report_once(Uplink *uplink, const EgressTarget *target, EgressReason reason)
{
    if (!find_report(uplink, target, reason))
        uplink_report(uplink, target, reason);
}

static void end_window(Uplink *uplink)
{
    for (size_t i = 0; i < uplink->report_count; i++)
        if (uplink->reports[i].count)
            uplink_request(uplink, &uplink->reports[i]);
    if (uplink->unnamed)
        uplink_request(uplink, &(LinkMessage){ .type = LINK_DENIED,
                                               .protocol = EGRESS_IP,
                                               .reason = EGRESS_TOO_MANY,
                                               .count = uplink->unnamed });
    uplink->report_count = 0;
    uplink->unnamed = 0;
}

static bool send_queue(Uplink *uplink)
{
    while (uplink_has_backlog(uplink)) {
        if (!link_send(uplink->fd, g_queue_peek_head(&uplink->queue), -1))
            return errno == EAGAIN;
        g_free(g_queue_pop_head(&uplink->queue));
    }
    return true;
}

bool uplink_flush(Uplink *uplink, Watch *watch)
{
    if (!send_queue(uplink))
        return false;
    /* While the broker is behind, the window stays open: counts grow, and the queue does not. */
    if (uplink->report_count == 0 || uplink_has_backlog(uplink))
        return true;
    if (deadline_left(uplink->window_end) > 0) {
        watch_until(watch, uplink->window_end);
        return true;
    }
    end_window(uplink);
    return send_queue(uplink);
}

bool uplink_has_backlog(const Uplink *uplink)
{
    return uplink->queue.length > 0;
}
