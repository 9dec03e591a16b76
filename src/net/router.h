/* router.h - kosa8-net's loop: acts on the guard's judgements and on the broker's answers. */
#pragma once

#include "base/error.h"

typedef struct Router Router;

/* Borrows the descriptors, which must not block. `lan_fd` may be -1. */
Router *router_new(int frames_fd, int link_fd, int lan_fd);
void router_free(Router *router);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Router, router_free)

/* Waits for something to do, and does it. False once QEMU or the broker has gone. */
MUST_USE bool router_turn(Router *router);
