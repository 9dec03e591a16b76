#include "guest/control.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "guest/identity.h"
#include "guest/interface.h"
#include "guest/jobs.h"
#include "guest/loop.h"
#include "guest/problem.h"
#include "guest/root.h"
#include "guest/workload.h"

/* A virtio port hands over one page at a time. */
#define READ_SIZE 4096
#define LAST_OUTPUT_MS 500

static int port_fd;
static WireReceiver receiver;
static ByteQueue unsent, request_bytes;

static bool send_unsent(void)
{
    size_t before = unsent.size;
    ssize_t size;
    while (unsent.size && (size = loop_write(port_fd, byte_queue_view(&unsent))) > 0)
        byte_queue_drop(&unsent, (size_t)size);
    return unsent.size < before;
}

static Deadline move_output(void)
{
    Deadline next = jobs_advance(&unsent);
    return send_unsent() ? 0 : next;
}

bool control_shut_down(void)
{
    jobs_cut();
    jobs_hang_up_terminals();
    workload_end();

    Deadline deadline = deadline_in(LAST_OUTPUT_MS);
    do
        loop_wait(0);
    while (move_output() == 0 && deadline_left(deadline) > 0);
    return root_settle();
}

static bool wake(const WireRequest *request)
{
    if (!identity_reseed(request->seed) ||
        !identity_set_names(request->hostname, request->machine_id))
        return false;
    /* On a kernel that cannot do this, the host resets each connection at its next packet. */
    if (!workload_is_empty() && !interface_reset_connections())
        problem_report();
    return identity_set_clock(request->clock) &&
           ((request->flags & WIRE_REHEARSE) || workload_thaw());
}

static bool perform(const WireRequest *request)
{
    switch (request->operation) {
    case WIRE_MOUNT:
        return identity_set_clock(request->clock) && root_mount();
    case WIRE_MOUNT_SHARE:
        return root_mount_share();
    case WIRE_WAKE:
        return wake(request);
    case WIRE_FREEZE:
        return workload_freeze();
    case WIRE_THAW:
        identity_set_clock(request->clock);
        return workload_thaw();
    case WIRE_SYNC:
        sync();
        return true;
    case WIRE_SHUT_DOWN:
        return control_shut_down();
    default:
        return problem("this guest does not know operation %u", request->operation);
    }
}

static void answer(uint32_t stream, bool succeeded)
{
    WireEnd end = { .status = succeeded ? 0 : WIRE_STATUS_FAILED };
    if (!succeeded)
        (void)snprintf(end.message, sizeof end.message, "%s", problem_text());
    wire_put_end(&unsent, stream, &end);
}

static void accept_request(const WireFrame *frame)
{
    if (request_bytes.size <= WIRE_MAX_REQUEST)
        byte_queue_add(&request_bytes, frame->payload.at, frame->payload.left);
    if (frame->type == WIRE_REQUEST_PART)
        return;

    WireRequest request;
    if (!wire_get_request(byte_queue_view(&request_bytes), &request))
        answer(frame->stream, problem("the request is malformed"));
    else if (request.operation == WIRE_RUN)
        jobs_start(&unsent, frame->stream, &request);
    else
        answer(frame->stream, perform(&request));
    wire_request_clear(&request);
    byte_queue_clear(&request_bytes);
}

static void restart(const WireGreeting *greeting)
{
    jobs_cut();
    jobs_reset_log();
    byte_queue_clear(&request_bytes);
    byte_queue_clear(&unsent);
    wire_put_greeting(&unsent, greeting->nonce);
}

/* A broken frame is one that a snapshot cut: the marker that follows it starts afresh. */
static void accept_bytes(Reader bytes)
{
    while (bytes.left) {
        WireEvent event = wire_receive(&receiver, &bytes);
        const WireFrame *frame = &receiver.frame;
        if (event == WIRE_GOT_GREETING)
            restart(&receiver.greeting);
        else if (event != WIRE_GOT_FRAME)
            continue;
        else if (frame->type == WIRE_REQUEST || frame->type == WIRE_REQUEST_PART)
            accept_request(frame);
        else
            jobs_accept(&unsent, frame);
    }
}

bool control_start(int port)
{
    port_fd = port;
    return loop_watch(port, EPOLLIN | EPOLLOUT);
}

Deadline control_advance(void)
{
    uint8_t buffer[READ_SIZE];
    ssize_t size;
    while ((size = loop_read(port_fd, buffer, sizeof buffer)) > 0)
        accept_bytes(reader_of(buffer, (size_t)size));
    return move_output();
}
