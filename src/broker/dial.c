#include "broker/dial.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "broker/credential.h"
#include "broker/resolve.h"
#include "broker/state.h"

#define KEEPALIVE_IDLE_SECONDS 60

static const char *host_of(const EgressTarget *target, char text[static EGRESS_ADDRESS_SIZE])
{
    return target->name ? target->name : egress_address_format(target->address, text);
}

bool dial_uses_proxy(const EgressSettings *settings, const EgressTarget *target)
{
    char text[EGRESS_ADDRESS_SIZE];
    AddressClass class = egress_address_class(target->address);
    bool outside = (class == ADDRESS_PUBLIC && !target->own) || class == ADDRESS_STAND_IN;
    return outside && egress_proxy_serves(&settings->proxy, host_of(target, text));
}

/* The address on the host's network for one that the guest sees, if it stands for any. */
static bool real_address(const Session *session, const EgressSettings *settings, uint32_t *ret)
{
    uint32_t address = session->grant.target.address;
    AddressClass class = egress_address_class(address);
    *ret = address == EGRESS_HOST ? INADDR_LOOPBACK : address;
    return session->grant.kind != GRANT_NONE &&
           egress_policy_mode(settings->direct) != EGRESS_FAKENET && class != ADDRESS_STAND_IN &&
           (class != ADDRESS_SANDBOX || address == EGRESS_HOST);
}

static int begin_connect(int type, uint32_t address, uint16_t port)
{
    auto_fd fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in to = { AF_INET, htons(port), { htonl(address) } };
    if (fd < 0 || (connect(fd, (struct sockaddr *)&to, sizeof to) != 0 && errno != EINPROGRESS))
        return -1;
    return fd_steal(&fd);
}

static Stream *connect_tcp(Session *session, uint32_t address, uint16_t port)
{
    int fd = begin_connect(SOCK_STREAM, address, port), failure = 0;
    if (fd < 0)
        return NULL;
    g_autoptr(Stream) stream = stream_new(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    /* Silence is no reason to give up on a stream, but a peer that has vanished is. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_IDLE_SECONDS }, sizeof(int));

    stream_tie(stream, &session->lifeline, NULL);
    stream_set_deadline(stream, deadline_in(DIAL_CONNECT_MS));
    if (!stream_wait(stream, POLLOUT) ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure }) != 0 ||
        failure)
        return NULL;
    stream_set_deadline(stream, DEADLINE_NEVER);
    return g_steal_pointer(&stream);
}

/* The user chose the proxy, so its address is not for the policy to judge. */
static Stream *connect_proxy(Session *session, const EgressProxy *proxy)
{
    Answers answers;
    Stream *stream = NULL;
    resolve_plainly(proxy->place.name, &answers);
    for (size_t i = 0; i < answers.count && !stream; i++)
        stream = connect_tcp(session, answers.addresses[i], proxy->place.port);
    return stream;
}

bool dial_authorize_proxy(const EgressSettings *settings, HttpHead *head, Secret **ret_value)
{
    if (!settings->proxy.credentials)
        return true;
    g_autoptr(Secret) pair = state_secret(EGRESS_PROXY_SECRET, NULL);
    *ret_value = pair ? secret_new(credential_size(pair), NULL) : NULL;
    if (!*ret_value || !http_header_add(head, "Proxy-Authorization", "", NULL))
        return false;
    Writer out = writer_into(secret_bytes(*ret_value), secret_size(*ret_value));
    credential_write(&(Presentation){ .basic = true }, pair, &out);
    head->headers[head->header_count - 1].value = secret_bytes(*ret_value);
    return !out.overflowed;
}

static bool ask_for_tunnel(Stream *stream, const EgressSettings *settings,
                           const EgressTarget *target)
{
    char text[EGRESS_ADDRESS_SIZE];
    g_autofree char *authority = g_strdup_printf("%s:%u", host_of(target, text), target->port);
    g_autoptr(HttpHead) request = http_head_new_request("CONNECT", authority);
    g_autoptr(HttpConnection) http = stream_http(stream);
    g_autoptr(Secret) credentials = NULL;
    stream_set_deadline(stream, deadline_in(DIAL_CONNECT_MS));
    if (!http_header_add(request, "Host", authority, NULL) ||
        !dial_authorize_proxy(settings, request, &credentials) ||
        !http_write_head(http, request, NULL))
        return false;
    g_autoptr(HttpHead) response = http_read_response(http, "CONNECT", NULL);
    stream_reclaim(stream, http);
    stream_set_deadline(stream, DEADLINE_NEVER);
    return response && response->status / 100 == 2;
}

Refusal dial_http(Session *session, const EgressSettings *settings, Stream **ret)
{
    const EgressTarget *target = &session->grant.target;
    if (dial_uses_proxy(settings, target)) {
        *ret = connect_proxy(session, &settings->proxy);
        return *ret ? REFUSAL_NONE : REFUSAL_PROXY;
    }
    uint32_t address;
    *ret = real_address(session, settings, &address) ? connect_tcp(session, address, target->port)
                                                     : NULL;
    return *ret ? REFUSAL_NONE : REFUSAL_UNREACHABLE;
}

Refusal dial_tcp(Session *session, const EgressSettings *settings, Stream **ret)
{
    const EgressTarget *target = &session->grant.target;
    Refusal refusal = dial_http(session, settings, ret);
    if (refusal || !dial_uses_proxy(settings, target) || ask_for_tunnel(*ret, settings, target))
        return refusal;
    g_clear_pointer(ret, stream_free);
    return REFUSAL_PROXY;
}

int dial_udp(const Session *session, const EgressSettings *settings)
{
    uint32_t address;
    if (!real_address(session, settings, &address))
        return -1;
    return begin_connect(SOCK_DGRAM, address, session->grant.target.port);
}
