/* cable.h - the stream of frames to and from QEMU, each after its 4-byte length. Never blocks. */
#pragma once

#include "net/capture.h"
#include "net/compose.h"

typedef struct Cable Cable;

/* Borrows `fd`, which must not block. */
Cable *cable_new(int fd);
void cable_free(Cable *cable);
Capture *cable_capture(Cable *cable);

/* Reads what has arrived. Fails at the end of the stream, or if it has lost its framing. */
MUST_USE bool cable_receive(Cable *cable);
/* The frame lasts until the next cable_receive(). */
MUST_USE bool cable_next_frame(Cable *cable, Reader *ret);

/* Room for one frame. cable_commit() queues it, or drops it if the queue was full. */
Writer cable_reserve(Cable *cable);
void cable_commit(Cable *cable, const Writer *frame);
void cable_send_tcp(Cable *cable, const Segment *segment);
void cable_send_udp(Cable *cable, Endpoint from, Endpoint to, Reader payload);
void cable_send_unreachable(Cable *cable, Unreachable code, Reader datagram);

/* Writes what QEMU will take. Fails once QEMU has gone. */
MUST_USE bool cable_flush(Cable *cable);
bool cable_has_backlog(const Cable *cable);
