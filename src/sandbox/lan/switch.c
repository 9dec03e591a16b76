#include "sandbox/lan/switch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/paths.h"
#include "base/writer.h"
#include "egress/lan.h"

#define ANSWER_MS 10000
/* The kernel lowers it to what the host allows. */
#define PORT_BUFFER_SIZE (1 << 20)

struct Switch {
    Child *child;
    int control;
};

static bool make_pair(int *ret_one, int *ret_other, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot connect to the network's switch");
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){ PORT_BUFFER_SIZE }, sizeof(int));
    *ret_one = ends[0];
    *ret_other = ends[1];
    return true;
}

Switch *switch_start(GError **error)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!make_pair(&ours, &theirs, error))
        return NULL;
    g_autofree char *program = paths_program("kosa8-switch");
    const int fds[] = { -1, -1, -1, [SWITCH_CONTROL_FD] = theirs };
    Child *child = child_start(&(ChildOptions){ .argv = (const char *[]){ program, NULL },
                                                .fds = fds,
                                                .fd_count = G_N_ELEMENTS(fds) },
                               error);
    return child ? g_memdup2(&(Switch){ child, fd_steal(&ours) }, sizeof(Switch)) : NULL;
}

void switch_free(Switch *hub)
{
    if (!hub)
        return;
    child_free(hub->child);
    fd_close(&hub->control);
    g_free(hub);
}

bool switch_has_ended(const Switch *hub)
{
    return child_wait(hub->child, deadline_in(0)) >= 0;
}

/* With no `news`, it is for the switch. */
static bool send_address(int line, uint32_t address, LanNews news, int passed)
{
    uint8_t bytes[LAN_ADDRESS_SIZE + 1];
    Writer message = writer_into(bytes, sizeof bytes);
    writer_number(&message, LAN_ADDRESS_SIZE, address);
    if (news)
        writer_number(&message, 1, news);
    return fd_send(line, bytes, message.size, passed) == (ssize_t)message.size;
}

static bool set_port(Switch *hub, uint32_t address, int port)
{
    char answer;
    if (send_address(hub->control, address, 0, port) &&
        fd_read_all(hub->control, &answer, 1, deadline_in(ANSWER_MS)))
        return true;
    child_kill(hub->child);
    child_wait(hub->child, deadline_in(ANSWER_MS));
    return false;
}

bool switch_plug(Switch *hub, uint32_t address, int line, GError **error)
{
    auto_fd members_end = -1;
    auto_fd switchs_end = -1;
    if (!make_pair(&members_end, &switchs_end, error))
        return false;
    if (!set_port(hub, address, switchs_end))
        return fail(error, "network.failed",
                    "the network's switch does not answer\nRun 'kosa8 doctor'.");
    return send_address(line, address, LAN_PORT, members_end) ||
           fail(error, "network.failed",
                "the sandbox's network helpers have ended\nStop it and start it again.");
}

void switch_unplug(Switch *hub, uint32_t address)
{
    set_port(hub, address, -1);
}

int switch_names_file(const GByteArray *names)
{
    auto_fd file = memfd_create("names", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || !fd_write_all(file, names->data, names->len, DEADLINE_NEVER) ||
        fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
        return -1;
    return fd_steal(&file);
}

void switch_tell_names(int line, uint32_t address, int file)
{
    if (!send_address(line, address, LAN_NAMES, file))
        g_debug("a member of a network did not hear of the others");
}
