/* kosa8-broker - one sandbox's only way to the outside, and the holder of its secrets.
 * egress/control.h says how it is started. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "broker/confinement.h"
#include "broker/flow.h"
#include "broker/gateway.h"
#include "broker/governed.h"
#include "broker/report.h"
#include "broker/resolve.h"
#include "broker/state.h"
#include "broker/upstream.h"
#include "egress/control.h"

#define LINK_REQUEST_SIZE 1024
#define MALLOC_ARENAS 2
/* Above what one request allocates, so that its buffers are not given back and faulted in again. */
#define MALLOC_KEPT_SIZE (1 << 20)

static bool take_settings(Reader text)
{
    g_autoptr(json_t) json = json_parse(text.at, text.left, NULL);
    g_autoptr(EgressSettings) settings = json ? egress_settings_parse(json, NULL) : NULL;
    if (!settings || (settings->route_count && !settings->routes->placeholder))
        return false;
    bool governs_more;
    if (!governed_apply(settings, &governs_more))
        return false;
    sessions_apply(settings);
    if (governs_more)
        sessions_cut_ungoverned(settings);
    upstream_pool_expire(true);

    g_autofree char *policy = egress_policy_format(settings->frames);
    LinkMessage message = { .type = LINK_POLICY, .policy = reader_of(policy, strlen(policy)) };
    return link_send(BROKER_LINK_FD, &message, -1);
}

static bool take_secret(Reader body)
{
    Reader field;
    char name[UINT8_MAX + 1];
    return reader_prefixed(&body, 1, &field) && reader_to_string(field, name, sizeof name) &&
           state_set_secret(name, body);
}

static bool hear_daemon(void)
{
    g_auto(ControlMessage) message = { .fd = -1 };
    uint32_t number = 0;
    if (!control_receive_from_daemon(BROKER_CONTROL_FD, &message))
        return false;
    if (message.type == CONTROL_SETTINGS)
        return take_settings(message.body);
    if (message.type == CONTROL_SECRET)
        return take_secret(message.body);
    if (message.type == CONTROL_FORGET) {
        state_forget_secrets();
        sessions_cut_upstreams();
        upstream_pool_expire(true);
        return true;
    }
    if (!reader_be32(&message.body, &number))
        return false;
    if (message.type == CONTROL_CAPTURE)
        return link_send(BROKER_LINK_FD, &(LinkMessage){ .type = LINK_CAPTURE, .count = number },
                         message.fd);
    if (message.type == CONTROL_GATEWAY)
        gateway_set_door(fd_steal(&message.fd));
    else
        report_synced(number);
    return true;
}

static bool hear_net(void)
{
    uint8_t buffer[LINK_REQUEST_SIZE];
    LinkMessage message;
    if (!link_receive(BROKER_LINK_FD, buffer, sizeof buffer, &message, NULL))
        return false;
    EgressTarget target = { message.protocol, *message.name ? message.name : NULL, message.address,
                            message.port };
    if (message.type == LINK_OPEN)
        flow_open(&message);
    else if (message.type == LINK_RESOLVE && target.name)
        resolve_for_guest(&message);
    else if (message.type == LINK_DENIED && message.reason != EGRESS_ALLOWED)
        report_denied(&target, message.reason, message.count);
    else
        return false;
    return true;
}

static void serve(int report_timer, int pool_timer)
{
    struct pollfd fds[] = {
        { BROKER_LINK_FD, POLLIN },
        { BROKER_CONTROL_FD, POLLIN },
        { report_timer, POLLIN },
        { pool_timer, POLLIN },
    };
    for (;;) {
        if (poll(fds, G_N_ELEMENTS(fds), -1) < 0) {
            if (errno == EINTR)
                continue;
            return;
        }
        if ((fds[0].revents && !hear_net()) || (fds[1].revents && !hear_daemon()))
            return;
        if (fds[2].revents)
            report_flush();
        if (fds[3].revents)
            upstream_pool_expire(false);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 || fcntl(BROKER_CONTROL_FD, F_GETFD) < 0 || fcntl(BROKER_LINK_FD, F_GETFD) < 0) {
        fputs("kosa8-broker is started by kosa8d, once for each sandbox; try `kosa8 --help`\n",
              stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    mallopt(M_TRIM_THRESHOLD, MALLOC_KEPT_SIZE);
    json_object_seed(0); /* It reads /dev/urandom, which it could not do later. */

    g_autoptr(GError) error = NULL;
    int report_timer = report_start(), pool_timer = upstream_pool_start();
    bool ready =
        (report_timer >= 0 && pool_timer >= 0) || fail_errno(&error, "cannot make a timer");
    if (!ready || !broker_confine(&error)) {
        fprintf(stderr, "kosa8-broker: %s\n", error->message);
        return EXIT_FAILURE;
    }
    serve(report_timer, pool_timer);
    report_flush();
    /* Not exit(): other threads may still be using what its handlers would free. */
    bool net_left = fd_wait(BROKER_LINK_FD, 0, deadline_in(0));
    _exit(net_left ? EXIT_SUCCESS : EXIT_FAILURE);
}
