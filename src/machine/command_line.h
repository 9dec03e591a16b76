/* command_line.h - QEMU's arguments, and the descriptors that they name. */
#pragma once

#include "machine/hypervisor.h"

typedef struct {
    GPtrArray *argv;
    GArray *fds; /* its own copies, in the child's order */
} CommandLine;

CommandLine *command_line_new(const Hypervisor *hypervisor, int console_fd, int errors_fd);
void command_line_free(CommandLine *line);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CommandLine, command_line_free)

void command_line_add(CommandLine *line, const char *option, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Returns the number that `fd` will have in QEMU. */
int command_line_pass(CommandLine *line, int fd);
/* Lets QEMU open `fd` as /dev/fdset/SET. */
void command_line_add_fd(CommandLine *line, int set, int fd);

typedef struct {
    Shape shape;
    int ram_fd, monitor_fd, control_fd, frames_fd;
    const char *data_node; /* see block_graph.h */
    const char *share;     /* a host folder, or NULL */
} DeviceOptions;

/* The machine and its devices. Every saved machine depends on their exact set and order. */
void command_line_add_devices(CommandLine *line, const Hypervisor *hypervisor,
                              const DeviceOptions *options, bool booting);

void command_line_add_kernel(CommandLine *line, const Hypervisor *hypervisor, const char *kernel,
                             const char *initramfs);
void command_line_add_incoming(CommandLine *line);
