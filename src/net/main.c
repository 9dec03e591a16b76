/* kosa8-net - the guard between one machine's frames and its broker. egress/link.h says how it is
 * started. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/confine.h"
#include "egress/lan.h"
#include "net/router.h"
#include "net/streams.h"

/* libslirp's own calls land here, so it gets the broker's stream and cannot choose another. */
__attribute__((visibility("default"))) int socket(int domain, int type, int protocol)
{
    return streams_claim_socket();
}

__attribute__((visibility("default"))) int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    return 0;
}

static bool confine(GError **error)
{
    struct rlimit descriptors = { NET_MAX_FDS, NET_MAX_FDS };
    if (setrlimit(RLIMIT_NOFILE, &descriptors) < 0)
        return fail_errno(error, "cannot have %d descriptors\nraise `ulimit -Hn`", NET_MAX_FDS);

    g_autoptr(Confinement) confinement = confinement_new();
    /* For DNS over TCP. Each end of such a pair can reach only the other. */
    confinement_allow_call_with(confinement, "socketpair", 1, SOCK_STREAM | SOCK_NONBLOCK);
    return confinement_enter(confinement, error);
}

int main(int argc, char **argv)
{
    if (argc > 1 || !fd_set_nonblocking(NET_FRAMES_FD) || !fd_set_nonblocking(NET_LINK_FD)) {
        fputs("kosa8-net is started by kosa8d, once for each sandbox; try `kosa8 --help`\n",
              stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    int lan_fd = fd_set_nonblocking(NET_LAN_FD) ? NET_LAN_FD : -1;

    /* libslirp reads /dev/urandom as it starts, which it could not do later. */
    Router *router = router_new(NET_FRAMES_FD, NET_LINK_FD, lan_fd);
    g_autoptr(GError) error = NULL;
    if (!confine(&error)) {
        fprintf(stderr, "kosa8-net: %s\n", error->message);
        return EXIT_FAILURE;
    }
    while (router_turn(router))
        continue;
    /* Exit handlers may need what the confinement has taken away. */
    _exit(EXIT_SUCCESS);
}
