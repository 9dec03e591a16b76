#include "net/capture.h"

#include <glib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/writer.h"
#include "net/packet.h"

#define PCAP_MAGIC 0xa1b2c3d4
#define PCAP_VERSION_2_4 0x00020004
#define PCAP_ETHERNET 1

static void stop(Capture *capture)
{
    if (capture->room)
        fd_close(&capture->fd);
    capture->room = 0;
}

/* One write, so that a reader of the file never meets half a record. */
static void append(Capture *capture, const Writer *header, Reader body)
{
    struct iovec parts[] = { { header->bytes, header->size }, { (void *)body.at, body.left } };
    size_t size = header->size + body.left;
    if (size >= capture->room || writev(capture->fd, parts, 2) != (ssize_t)size)
        stop(capture);
    else
        capture->room -= size;
}

void capture_start(Capture *capture, int fd, size_t limit)
{
    stop(capture);
    off_t written = lseek(fd, 0, SEEK_END);
    if (written < 0 || (size_t)written >= limit) {
        fd_close(&fd);
        return;
    }
    *capture = (Capture){ fd, limit - (size_t)written };
    if (written)
        return;

    uint8_t bytes[24];
    Writer header = writer_into(bytes, sizeof bytes);
    writer_number(&header, 4, PCAP_MAGIC);
    writer_number(&header, 4, PCAP_VERSION_2_4);
    writer_number(&header, 8, 0);
    writer_number(&header, 4, FRAME_MAX_SIZE);
    writer_number(&header, 4, PCAP_ETHERNET);
    append(capture, &header, reader_of(NULL, 0));
}

void capture_frame(Capture *capture, Reader frame)
{
    if (!capture->room)
        return;
    uint64_t now = (uint64_t)g_get_real_time();
    uint8_t bytes[16];
    Writer header = writer_into(bytes, sizeof bytes);
    writer_number(&header, 4, (uint32_t)(now / G_USEC_PER_SEC));
    writer_number(&header, 4, now % G_USEC_PER_SEC);
    writer_number(&header, 4, frame.left);
    writer_number(&header, 4, frame.left);
    append(capture, &header, frame);
}
