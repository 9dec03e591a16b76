#include "guest/tools.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "channel/wire/addresses.h"
#include "guest/census.h"
#include "guest/container/tools.h"
#include "guest/files/tools.h"
#include "guest/problem.h"
#include "guest/storage/tools.h"
#include "guest/system.h"

#define BUFFER_SIZE 65536

static bool parse_number(const char *text, int base, unsigned long max, unsigned long *ret)
{
    char *end;
    *ret = strtoul(text, &end, base);
    return *text >= '0' && *text <= '9' && *end == '\0' && *ret <= max;
}

static int dial(const void *address, socklen_t size)
{
    auto_fd fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    return fd >= 0 && connect(fd, address, size) == 0 ? fd_steal(&fd) : -1;
}

/* A server may listen on any of the guest's three addresses. */
static int dial_own_port(uint16_t port)
{
    struct sockaddr_in loopback = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    struct sockaddr_in6 loopback6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    struct sockaddr_in ethernet = { AF_INET, htons(port), { htonl(ADDRESS_GUEST) } };
    int fd = dial(&loopback, sizeof loopback);
    if (fd < 0)
        fd = dial(&loopback6, sizeof loopback6);
    return fd < 0 ? dial(&ethernet, sizeof ethernet) : fd;
}

typedef struct {
    int from, to;
    bool ended;
    Reader held;
    uint8_t buffer[BUFFER_SIZE];
} Direction;

static bool carry(Direction *d)
{
    if (d->held.left == 0) {
        ssize_t size = read(d->from, d->buffer, sizeof d->buffer);
        if (size < 0)
            return errno == EAGAIN;
        d->held = reader_of(d->buffer, (size_t)size);
        d->ended = size == 0;
        if (d->ended)
            return d->to == STDOUT_FILENO ? close(d->to) == 0 : shutdown(d->to, SHUT_WR) == 0;
    }
    ssize_t size = write(d->to, d->held.at, d->held.left);
    return size < 0 ? errno == EAGAIN : reader_skip(&d->held, (size_t)size);
}

static bool tool_connect(int argc, char **argv)
{
    unsigned long port;
    if (argc != 2 || !parse_number(argv[1], 10, UINT16_MAX, &port))
        return problem("usage: connect PORT");
    auto_fd fd = dial_own_port((uint16_t)port);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        !fd_set_nonblocking(fd) || !fd_set_nonblocking(STDOUT_FILENO) ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return problem_errno("connecting to port %lu", port);

    Direction ways[2] = { { STDIN_FILENO, fd }, { fd, STDOUT_FILENO } };
    while (!ways[0].ended || !ways[1].ended) {
        struct pollfd fds[2];
        for (size_t i = 0; i < 2; i++)
            fds[i] = ways[i].held.left
                         ? (struct pollfd){ ways[i].to, POLLOUT }
                         : (struct pollfd){ ways[i].ended ? -1 : ways[i].from, POLLIN };
        if (poll(fds, 2, -1) < 0)
            continue;
        /* A server that stops reading may still have an answer on its way. */
        if (fds[0].revents && !carry(&ways[0]))
            ways[0] = (Direction){ .ended = true };
        if (fds[1].revents && !carry(&ways[1]))
            return problem_errno("reading from port %lu", port);
    }
    return true;
}

static bool already_holds(const char *path, Reader text, bool anywhere)
{
    ByteQueue content = { 0 };
    bool holds = system_read(path, &content) && content.size &&
                 (anywhere || content.size == text.left) &&
                 memmem(byte_queue_view(&content).at, content.size, text.at, text.left);
    byte_queue_clear(&content);
    return holds;
}

static bool store_text(const char *path, mode_t mode, bool append, Reader text)
{
    auto_fd fd = open(path, O_WRONLY | O_CREAT | (append ? O_APPEND : O_TRUNC), 0600);
    return (fd >= 0 && fchmod(fd, mode) == 0 &&
            fd_write_all(fd, text.at, text.left, DEADLINE_NEVER)) ||
           problem_errno("writing %s", path);
}

/* The host repeats this after a rewind, so text that is already there is left alone. */
static bool tool_write_file(int argc, char **argv)
{
    unsigned long mode;
    bool append = argc == 4 && strcmp(argv[3], "--append") == 0;
    if ((argc != 3 && !append) || !parse_number(argv[2], 8, 07777, &mode))
        return problem("usage: write-file PATH MODE [--append]");

    system_make_parents(argv[1]);
    ByteQueue input = { 0 };
    uint8_t buffer[BUFFER_SIZE];
    ssize_t size;
    while ((size = read(STDIN_FILENO, buffer, sizeof buffer)) > 0)
        byte_queue_add(&input, buffer, (size_t)size);
    bool ok = size == 0 || problem_errno("reading the text for %s", argv[1]);
    Reader text = byte_queue_view(&input);
    ok = ok && ((text.left && already_holds(argv[1], text, append)) ||
                store_text(argv[1], (mode_t)mode, append, text));
    byte_queue_clear(&input);
    return ok;
}

static int status_of(bool ok)
{
    if (!ok)
        (void)fprintf(stderr, "%s\n", problem_text());
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int tools_run(int argc, char **argv)
{
    if (strcmp(argv[0], "true") == 0)
        return EXIT_SUCCESS;
    if (strcmp(argv[0], "connect") == 0)
        return status_of(tool_connect(argc, argv));
    if (strcmp(argv[0], "write-file") == 0)
        return status_of(tool_write_file(argc, argv));
    if (strcmp(argv[0], "files-census") == 0)
        return tool_files_census(argc, argv);
    ContainerTool *tool = container_tool_named(argv[0]);
    if (tool)
        return status_of(tool(argc, argv));
    int status = storage_tool_run(argc, argv);
    return status >= 0 ? status : files_tool_main(argc, argv);
}
