#include "broker/host.h"

#include "broker/report.h"
#include "broker/resolve.h"
#include "broker/state.h"

/* Whether the guest was given this connection's address for `host`. */
static bool leads_here(const Session *session, const char *host)
{
    uint32_t address = EGRESS_HOST;
    if (g_str_equal(host, EGRESS_HOST_NAME) || egress_address_parse(host, &address))
        return address == session->asked.address;
    return state_bound(host, session->asked.address);
}

bool host_has_route(const Session *session, const EgressSettings *settings, const char *host)
{
    for (size_t i = 0; i < settings->route_count; i++) {
        const EgressRoute *route = &settings->routes[i];
        if (route->intercept && route->place.port == session->asked.port &&
            (!host || g_str_equal(host, route->place.name)) &&
            leads_here(session, route->place.name))
            return true;
    }
    return false;
}

bool host_may_intercept(const Session *session, const EgressSettings *settings)
{
    char name[EGRESS_NAME_SIZE];
    return host_has_route(session, settings, NULL) ||
           state_judge(settings->downloads, &session->asked, name).reason == EGRESS_ALLOWED;
}

static bool allows(const Session *session, const EgressPolicy *policy, const char *host, Grant *ret)
{
    ret->target = session->asked;
    if (host && state_bound(host, session->asked.address)) {
        g_strlcpy(ret->name, host, sizeof ret->name);
        ret->target.name = ret->name;
        return egress_judge(policy, &ret->target).reason == EGRESS_ALLOWED;
    }
    EgressVerdict verdict = state_judge(policy, &session->asked, ret->name);
    ret->target.name = verdict.name;
    return verdict.reason == EGRESS_ALLOWED && !(host && verdict.by_name);
}

GrantKind host_grant(const Session *session, const EgressSettings *settings, const char *host,
                     Grant *ret)
{
    if (allows(session, settings->direct, host, ret))
        ret->kind = GRANT_DIRECT;
    else if (host && allows(session, settings->downloads, host, ret))
        ret->kind = GRANT_DOWNLOAD;
    else
        ret->kind = GRANT_NONE;
    return ret->kind;
}

void host_report_denied(const Session *session, const EgressSettings *settings, const char *host)
{
    char name[EGRESS_NAME_SIZE];
    EgressTarget target = session->asked;
    EgressVerdict verdict = state_judge(settings->direct, &target, name);
    bool literal = host && egress_address_parse(host, &(uint32_t){ 0 });
    target.name = literal ? NULL : host ? host : verdict.name;
    if (host && !state_bound(host, target.address))
        verdict.reason = EGRESS_WRONG_NAME;
    else if (host)
        verdict = egress_judge(settings->direct, &target);
    report_denied(&target, verdict.reason, 1);
}

LinkStatus host_redirect(Session *session, const EgressSettings *settings, const EgressPlace *place)
{
    Answers answers;
    LinkStatus status =
        resolve_vetted(settings, settings->frames, place->name, place->port, &answers);
    if (status != LINK_OK)
        return status;

    uint32_t address = answers.addresses[0];
    EgressTarget target = { EGRESS_TCP, NULL, address, place->port, resolve_is_own(address) };
    session->asked = target;
    target.name = state_bound(place->name, address) ? place->name : NULL;
    EgressReason reason = address == EGRESS_BROKER ? EGRESS_UNSUPPORTED
                                                   : egress_judge(settings->frames, &target).reason;
    if (reason != EGRESS_ALLOWED)
        report_denied(&target, reason, 1);
    return reason == EGRESS_ALLOWED ? LINK_OK : LINK_REFUSED;
}
