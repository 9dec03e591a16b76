#include "broker/resolve.h"

#include <net/if.h>
#include <netdb.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "base/offline.h"
#include "broker/report.h"
#include "broker/state.h"
#include "broker/thread.h"
#include "egress/control.h"

#define MAX_INTERFACES 1024

static atomic_uint lookups;

LinkStatus resolve_plainly(const char *name, Answers *ret)
{
    struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM }, *found;
    int failure = getaddrinfo(name, NULL, &hints, &found);
    ret->count = 0;
    if (failure)
        return failure == EAI_NONAME || failure == EAI_NODATA || failure == EAI_ADDRFAMILY
                   ? LINK_NOT_FOUND
                   : LINK_FAILED;
    for (struct addrinfo *each = found; each && ret->count < EGRESS_MAX_ANSWERS;
         each = each->ai_next)
        ret->addresses[ret->count++] =
            ntohl(((struct sockaddr_in *)each->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(found);
    return LINK_OK;
}

LinkStatus resolve_unvetted(const EgressSettings *settings, const char *name, Answers *ret)
{
    bool fake = egress_policy_mode(settings->direct) == EGRESS_FAKENET;
    /* Behind a proxy, the host often cannot resolve outside names. The proxy will. */
    LinkStatus status = fake ? LINK_NOT_FOUND : resolve_plainly(name, ret);
    if (status != LINK_OK && (fake || egress_proxy_serves(&settings->proxy, name))) {
        *ret = (Answers){ 1, { egress_stand_in(name) } };
        return LINK_OK;
    }
    for (size_t i = 0; status == LINK_OK && i < ret->count; i++) {
        AddressClass class = egress_address_class(ret->addresses[i]);
        /* A resolver must not be able to name the addresses that have a meaning of our own. */
        if (class == ADDRESS_SANDBOX || class == ADDRESS_STAND_IN)
            ret->addresses[i] = 0;
        else if (ret->addresses[i] == INADDR_LOOPBACK)
            ret->addresses[i] = EGRESS_HOST;
    }
    return status;
}

LinkStatus resolve_vetted(const EgressSettings *settings, const EgressPolicy *policy,
                          const char *name, uint16_t port, Answers *ret)
{
    *ret = (Answers){ 1, { EGRESS_HOST } };
    if (g_str_equal(name, EGRESS_HOST_NAME) || egress_address_parse(name, &ret->addresses[0]))
        return LINK_OK;

    ret->count = 0;
    EgressTarget target = { port ? EGRESS_TCP : EGRESS_DNS, name, 0, port };
    EgressReason reason = state_charge_name(policy, name).reason;
    Answers found = { 0 };
    LinkStatus status =
        reason == EGRESS_ALLOWED ? resolve_unvetted(settings, name, &found) : LINK_OK;
    if (status != LINK_OK)
        return status;
    for (size_t i = 0; i < found.count; i++) {
        target.address = found.addresses[i];
        reason = egress_judge_answer(policy, name, target.address).reason;
        if (reason == EGRESS_ALLOWED) {
            ret->addresses[ret->count++] = target.address;
            state_bind(name, target.address);
        }
    }
    if (ret->count == 0)
        report_denied(&target, reason, 1);
    return ret->count ? LINK_OK : LINK_REFUSED;
}

/* A failure to send means that kosa8-net is gone, which the main thread is about to learn. */
static bool answer(uint32_t id, LinkStatus status, const Answers *answers)
{
    LinkMessage reply = { .type = LINK_RESOLVED, .id = id, .status = status };
    reply.address_count = answers->count;
    memcpy(reply.addresses, answers->addresses, sizeof reply.addresses);
    return link_send(BROKER_LINK_FD, &reply, -1);
}

static void *run_lookup(void *data)
{
    g_autofree LinkMessage *request = data;
    g_autoptr(EgressSettings) settings = state_settings();
    Answers answers = { 0 };
    LinkStatus status = settings
                            ? resolve_vetted(settings, settings->frames, request->name, 0, &answers)
                            : LINK_REFUSED;
    if (settings && egress_policy_mode(settings->direct) == EGRESS_FAKENET) {
        EgressEvent event =
            report_event_of(EVENT_FAKED, &(EgressTarget){ EGRESS_DNS, request->name });
        report_event(&event);
    }
    lookups--;
    answer(request->id, status, &answers);
    return NULL;
}

void resolve_for_guest(const LinkMessage *request)
{
    LinkMessage *copy = g_memdup2(request, sizeof *request);
    if (++lookups <= LINK_MAX_LOOKUPS && thread_start(run_lookup, copy, NULL))
        return;
    lookups--;
    g_free(copy);
    answer(request->id, LINK_FAILED, &(Answers){ 0 });
}

bool resolve_is_own(uint32_t address)
{
    if (egress_address_class(address) != ADDRESS_PUBLIC || offline_is_on())
        return false; /* Its class already says more, or there is no socket to ask or dial with. */
    auto_fd probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    g_autofree struct ifreq *interfaces = g_new(struct ifreq, MAX_INTERFACES);
    struct ifconf list = { .ifc_len = MAX_INTERFACES * sizeof *interfaces, .ifc_req = interfaces };
    if (probe < 0 || ioctl(probe, SIOCGIFCONF, &list) != 0)
        return true;
    for (size_t i = 0; i < (size_t)list.ifc_len / sizeof *interfaces; i++)
        if (((struct sockaddr_in *)&interfaces[i].ifr_addr)->sin_addr.s_addr == htonl(address))
            return true;

    /* A whole range can be routed to the host. Connecting a datagram socket sends nothing. */
    struct sockaddr_in to = { AF_INET, htons(1), { htonl(address) } }, from = { 0 };
    return connect(probe, (struct sockaddr *)&to, sizeof to) == 0 &&
           getsockname(probe, (struct sockaddr *)&from, &(socklen_t){ sizeof from }) == 0 &&
           from.sin_addr.s_addr == to.sin_addr.s_addr;
}
