#include "net/cable.h"

#include <errno.h>
#include <glib.h>
#include <sys/socket.h>

#define LENGTH_SIZE 4
#define INPUT_SIZE (256 << 10) /* above the 68 KiB of QEMU's largest frame */
/* The loop makes no more frames while any are queued, so this holds one turn's worth. */
#define OUTPUT_SIZE (4 << 20)

struct Cable {
    int fd;
    Capture capture;
    Reader unread;
    size_t written, queued;
    uint8_t input[INPUT_SIZE];
    uint8_t output[OUTPUT_SIZE];
};

Cable *cable_new(int fd)
{
    Cable *cable = g_new0(Cable, 1);
    cable->fd = fd;
    cable->unread = reader_of(cable->input, 0);
    return cable;
}

void cable_free(Cable *cable)
{
    g_free(cable);
}

Capture *cable_capture(Cable *cable)
{
    return &cable->capture;
}

bool cable_receive(Cable *cable)
{
    size_t kept = cable->unread.left;
    if (kept == INPUT_SIZE)
        return false;
    memmove(cable->input, cable->unread.at, kept);
    ssize_t size = recv(cable->fd, cable->input + kept, INPUT_SIZE - kept, 0);
    cable->unread = reader_of(cable->input, kept + (size_t)MAX(size, 0));
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

bool cable_next_frame(Cable *cable, Reader *ret)
{
    if (!reader_prefixed(&cable->unread, LENGTH_SIZE, ret))
        return false;
    if (ret->left <= FRAME_MAX_SIZE)
        capture_frame(&cable->capture, *ret);
    return true;
}

Writer cable_reserve(Cable *cable)
{
    size_t start = MIN(cable->queued + LENGTH_SIZE, OUTPUT_SIZE);
    return writer_into(cable->output + start, MIN(OUTPUT_SIZE - start, FRAME_MAX_SIZE));
}

void cable_commit(Cable *cable, const Writer *frame)
{
    if (frame->overflowed)
        return;
    Writer length = writer_into(cable->output + cable->queued, LENGTH_SIZE);
    writer_number(&length, LENGTH_SIZE, frame->size);
    cable->queued += LENGTH_SIZE + frame->size;
    capture_frame(&cable->capture, reader_of(frame->bytes, frame->size));
}

void cable_send_tcp(Cable *cable, const Segment *segment)
{
    Writer frame = cable_reserve(cable);
    compose_tcp(&frame, segment);
    cable_commit(cable, &frame);
}

void cable_send_udp(Cable *cable, Endpoint from, Endpoint to, Reader payload)
{
    Writer frame = cable_reserve(cable);
    compose_udp(&frame, from, to, payload);
    cable_commit(cable, &frame);
}

void cable_send_unreachable(Cable *cable, Unreachable code, Reader datagram)
{
    Writer frame = cable_reserve(cable);
    compose_unreachable(&frame, code, datagram);
    cable_commit(cable, &frame);
}

bool cable_flush(Cable *cable)
{
    if (!cable_has_backlog(cable))
        return true;
    ssize_t size = send(cable->fd, cable->output + cable->written, cable->queued - cable->written,
                        MSG_NOSIGNAL);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR;
    cable->written += (size_t)size;
    if (cable->written == cable->queued)
        cable->written = cable->queued = 0;
    return true;
}

bool cable_has_backlog(const Cable *cable)
{
    return cable->queued > 0;
}
