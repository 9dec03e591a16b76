#include "broker/confinement.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/confine.h"
#include "crypto/provider.h"

bool broker_confine(GError **error)
{
    struct rlimit descriptors = { 0 };
    if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0)
        return fail_errno(error, "cannot read the limit on descriptors");
    descriptors.rlim_cur = descriptors.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &descriptors) != 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0)
        return fail_errno(error, "cannot set the broker's limits");

    g_autoptr(Confinement) confinement = confinement_new();
    confinement_allow_dialling(confinement);
    /* Unlike a datagram pair, these cannot be pointed at another socket. */
    confinement_allow_call_with(confinement, "socketpair", 1, SOCK_STREAM | SOCK_NONBLOCK);
    confinement_allow_call_with(confinement, "socketpair", 1, SOCK_SEQPACKET | SOCK_NONBLOCK);
    confinement_allow_call_with(confinement, "ioctl", 1, SIOCGIFCONF);
    confinement_allow_call_with(confinement, "ioctl", 1, SIOCOUTQ);
    return provider_load(error) && confinement_enter(confinement, error);
}
